"""The pictures and distances that a report shows, saved so that it never needs the videos."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from xv_jax.crossview.distances import ATTENTION_DISTANCES, squared_distances
from xv_jax.crossview.objective import CrossView
from xv_jax.datasets.clips import Clip, Dataset
from xv_jax.datasets.inference import read_views
from xv_jax.datasets.pipeline import Stream
from xv_jax.errors import VideoError
from xv_jax.metrics.accuracy import worst_mistakes
from xv_jax.models.network import Params
from xv_jax.runs.attention import attend
from xv_jax.runs.model import Model
from xv_jax.runtime.hosts import local_copy
from xv_jax.video.sampling import ClipFormat, Views

_SIZE, _ATTENDED, _RELATED = 112, 3, 12


def pictures(
    model: Model, params: Params, datasets: Mapping[str, Dataset], scores: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """For each view, attention on a few clips, and frames of the worst mistakes."""
    arrays: dict[str, np.ndarray] = {}
    for view, dataset in datasets.items():
        clips = dataset.val or dataset.train
        for index in (
            _spaced(len(clips), _ATTENDED) if model.architecture.has_attention_maps else ()
        ):
            with contextlib.suppress(VideoError):
                frames, maps, _ = next(attend(model, params, clips[index], _SIZE))
                label = ", ".join(dataset.classes.names[label] for label in clips[index].labels)
                parts = {"frames": frames, "maps": maps, "label": np.array(label)}
                arrays |= {f"{view}/attention/{index}/{name}": part for name, part in parts.items()}
        if dataset.val:
            arrays |= _mistake_frames(
                view, dataset.val, scores[f"{view}/scores"], scores[f"{view}/labels"]
            )
    return arrays


def relation(
    model: Model, params: Params, streams: Mapping[str, Stream], term: CrossView, constants: Mapping
) -> dict[str, np.ndarray]:
    """Dx and each tied layer's Da, between a few training clips of each view."""
    features: list[Any] = []
    maps: list[Any] = []
    live: Any = term.live
    for stream in streams.values():
        rows = []
        for index in _spaced(len(stream.clips), _RELATED):
            with contextlib.suppress(VideoError):
                frames, own, _ = next(attend(model, params, stream.clips[index], model.clip.size))
                windows = (
                    stream.features(index)
                    if stream.features
                    else live(local_copy(constants["teacher"]), frames[None])
                )
                rows.append((windows[len(windows) // 2], np.log(own.reshape(len(own), -1) + 1e-38)))
        if not rows:
            return {}
        features.append(np.stack([feature for feature, _ in rows]))
        maps.append(np.stack([own for _, own in rows], axis=1))
    layers = np.array(term.layers or range(1, len(maps[0]) + 1))
    return {
        "relation/video": np.asarray(constants["scale"] * squared_distances(*features)),
        "relation/attention": np.asarray(ATTENTION_DISTANCES[term.attention_distance](*maps))[
            layers - 1
        ],
        "relation/alpha": np.array(term.alpha),
    }


def _mistake_frames(
    view: str, clips: Sequence[Clip], scores: np.ndarray, labels: np.ndarray
) -> dict[str, np.ndarray]:
    arrays = {}
    for index in worst_mistakes(scores, labels):
        with contextlib.suppress(VideoError):
            arrays[f"{view}/mistake/{index}"] = read_views(
                clips[index], ClipFormat(3, _SIZE), Views()
            )[0]
    return arrays


def _spaced(total: int, count: int) -> list[int]:
    """Spread over a list, but off its period, since lists often cycle through the classes."""
    return sorted({int(total * (0.618034 * i % 1)) for i in range(count)})
