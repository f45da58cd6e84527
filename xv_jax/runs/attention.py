"""A model's CLS attention on a video, beside the frames that it saw."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from xv_jax.datasets.clips import Clip
from xv_jax.datasets.records import open_clip
from xv_jax.errors import InputError
from xv_jax.models.network import Params
from xv_jax.runs.model import Model
from xv_jax.runtime.hosts import local_copy
from xv_jax.video.read import read_clips
from xv_jax.video.sampling import Segment, clip_times, find_segment, view_crops

_MAX_FPS = 30


class Attended(NamedTuple):
    frames: np.ndarray  # uint8 [frames, size, size, 3]
    maps: np.ndarray  # probabilities [layers, tubelets, rows, columns]
    seconds: float  # that the frames cover


def attend(
    model: Model, params: Params, clip: Clip, size: int, whole: bool = False
) -> Iterator[Attended]:
    """The middle clip's own frames, `size` pixels wide; or, if `whole`, every clip's, smoothly."""
    if not model.architecture.has_attention_maps:
        raise InputError(
            f"a {model.architecture.kind} has no CLS attention; use a vivit or timesformer run"
        )
    crops = view_crops(model.clip, 1)
    grid = model.architecture.grid(model.clip.frames, model.clip.size)
    params = jax.device_put(local_copy(params), jax.local_devices()[0])
    with open_clip(clip) as video:
        segment = find_segment(video, clip.start, clip.end)
        length = segment.end - segment.start
        count = max(round(length / model.clip.seconds), 1) if whole and model.clip.seconds else 1
        seconds = length / count
        for start in segment.start + seconds * np.arange(count):
            times = shown = clip_times(Segment(start, start + seconds), model.clip)
            if whole:
                frames = max(round(seconds * min(1 / segment.step, _MAX_FPS)), 1)
                shown = start + (np.arange(frames) + 0.5) * seconds / frames
            maps = _maps(model)(params, read_clips(video, times[None], crops, model.clip.size))
            pictures = read_clips(video, shown[None], crops, size)[0]
            yield Attended(pictures, np.exp(np.asarray(maps)).reshape(-1, *grid), seconds)


@functools.lru_cache(maxsize=4)
def _maps(model: Model) -> Any:
    return jax.jit(lambda params, pixels: model.network.bind(params)(pixels).log_attention)
