"""Things to do with a finished run that join several parts of the library."""

import dataclasses
import itertools
import json
import os
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from xv_jax.config import base
from xv_jax.datasets.clips import Clip
from xv_jax.errors import InputError, VideoError
from xv_jax.report.overlay import contact_sheet, overlay
from xv_jax.runs.attention import attend
from xv_jax.runs.backbones import Backbone
from xv_jax.runs.trained import Run, load
from xv_jax.runtime import hosts
from xv_jax.runtime.files import Location, absolute, cache_home, write_bytes
from xv_jax.video.sampling import ClipFormat, view_crops
from xv_jax.video.write import encode_png, encode_video

_PICTURE_SIZE, _VIDEO_SIZE = 224, 384


def draw_attention(
    run: Location,
    video: Location,
    output: Location,
    *,
    layer: int = -1,
    start: float = 0.0,
    end: float | None = None,
) -> None:
    """Writes the middle clip as a `.png`, or the whole segment as an `.mp4`, with a layer's map.

    Layers count from 1, or backwards from -1. The picture is the square that the model sees.
    """
    opened = load(run)
    depth = opened.model.architecture.options.get("depth", 1)
    if not 1 <= abs(layer) <= depth:
        raise InputError(f"there is no layer {layer}; the model's are 1 to {depth}")
    index, clip = layer - (layer > 0), Clip(os.fspath(video), start=start, end=end)
    if os.fspath(output).lower().endswith(".png"):
        frames, maps, _ = next(attend(opened.model, opened.stored_params, clip, _PICTURE_SIZE))
        write_bytes(output, encode_png(contact_sheet(frames, maps[index])))
        return
    parts = attend(opened.model, opened.stored_params, clip, _VIDEO_SIZE, whole=True)
    first = next(parts)
    pictures = (
        picture
        for part in itertools.chain([first], parts)
        for picture in overlay(part.frames, part.maps[index])
    )
    write_bytes(output, encode_video(pictures, len(first.frames) / first.seconds))


def extract_features(
    encoder: Location, videos: Sequence[Location], count: int | None = None
) -> dict[str, np.ndarray | VideoError]:
    """For each video's path, [count, width] features from a run or a checkpoint; or its error.

    An image model sees frames, and a video model sees clips. A short video gives fewer rows.
    """
    from xv_jax.zeroshot.encoder import Encoder

    hosts.cache_compilations()
    defaults, paths = base(), [os.fspath(video) for video in videos]
    encode = Encoder.of(
        Backbone(weights=os.fspath(encoder)),
        count or defaults.zeroshot.frames,
        ClipFormat(**defaults.clip),
    )
    rows = encode(
        [Clip(path) for path in paths], absolute(cache_home() / "features"), normalise=False
    )
    return dict(zip(paths, rows, strict=True))


def evaluate(
    run: Location,
    data: Location = "",
    *,
    view: str | None = None,
    clips: int | None = None,
    crops: int | None = None,
) -> dict[str, float]:
    """Tests a run on a list or class folders; or, by default, on its own validation clips."""
    from xv_jax.datasets.own import index_labels, read_labelled
    from xv_jax.training.evaluation import score_clips, summarise_clips

    opened = load(run)
    model = opened.model
    views = dataclasses.replace(
        model.views,
        clips=clips or model.views.clips,
        crops=len(view_crops(model.clip, crops or model.views.crops, model.views.zoom)),
    )
    if data:
        view = opened.head(view)
        lists = {
            view: index_labels(read_labelled(os.fspath(data)), model.heads[view], os.fspath(data))
        }
    else:
        lists = {
            name: own
            for name, own in _validation_clips(opened).items()
            if own and view in (None, name)
        }
    if not lists:
        raise InputError(f"{run} has no validation clips for that view; give some with --data")
    metrics: dict[str, float] = {}
    for name, own in reversed(lists.items()):
        scores, errors = score_clips(model, opened.params, own, name, views)
        if len(errors) == len(own):
            raise InputError(f"none of the {name} clips can be read; give others with --data")
        metrics |= {
            f"{name}/{key}": value
            for key, value in summarise_clips(scores, own, model.heads[name]).items()
        }
    return metrics | {"test/clips": views.clips, "test/crops": views.crops}


def _validation_clips(run: Run) -> dict[str, list[Clip]]:
    from xv_jax.crossview.flow import read_views

    try:
        config = base()
        config.update(ConfigDict(json.loads((run.workdir / "config.json").read_text())))
        datasets = read_views(config)
    except (InputError, FileNotFoundError) as error:
        raise InputError(
            f"{error}\nThe run's own data is gone; name the clips with --data"
        ) from None
    for view, dataset in datasets.items():
        if dataset.classes != run.model.heads.get(view):
            raise InputError(
                f"the {view} classes have changed since training; name the clips with --data"
            )
    return {view: dataset.val for view, dataset in datasets.items()}
