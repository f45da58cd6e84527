"""Which moments and which boxes of a video make a model's input."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from xv_jax.errors import VideoError
from xv_jax.video.crops import WHOLE, Crop
from xv_jax.video.stored import Thumbnails
from xv_jax.video.timeline import Source

MAX_VIEWS = 32


@dataclasses.dataclass(frozen=True)
class ClipFormat:
    """The clips that a model takes."""

    frames: int
    size: int
    seconds: float = 0.0  # the time that a clip covers; 0 for the whole segment
    squash: bool = False  # resize the whole picture to a square, where others crop one

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.frames, self.size, self.size, 3


@dataclasses.dataclass(frozen=True)
class Views:
    """The clips that are cut from a video at test time."""

    clips: int = 1  # spread from start to end; 0 for as many as cover it, up to MAX_VIEWS
    crops: int = 1  # spread from top left to bottom right
    pool: str = "mean"  # how their scores are joined: "mean" or "max"
    zoom: float = 1.0  # each crop's side, as a share of the largest
    trim: float = 1.0  # each clip's time, as a share of its usual time


class Segment(NamedTuple):
    """A stretch of a video that is known to exist, in seconds."""

    start: float
    end: float
    step: float = 1e-6  # between frames


def find_segment(source: Source | Thumbnails, start: float, end: float | None) -> Segment:
    """Cuts a requested stretch to the frames that exist."""
    duration = source.timeline.duration
    if not 0 <= start < (math.inf if end is None else end):
        raise VideoError(f"{source.path}: cannot read from {start} to {end}; need 0 <= start < end")
    if start >= duration:
        raise VideoError(
            f"{source.path}: the segment starts at {start:g} s, but the video ends at "
            f"{duration:g} s; give times in seconds from the first frame"
        )
    return Segment(start, duration if end is None else min(end, duration), source.timeline.step)


def spread(count: int) -> np.ndarray:
    """Positions from 0 to 1 that reach both ends; a single one is the middle."""
    return np.linspace(0, 1, count) if count > 1 else np.array([0.5])


def clip_times(
    segment: Segment,
    clip: ClipFormat,
    position: float = 0.5,
    share: float = 1.0,
    offsets: np.ndarray | float = 0.5,
) -> np.ndarray:
    """The middles of equal parts of a clip, which slides from position 0 to 1 in the segment.

    `share` shortens the clip, and `offsets` moves the frames within their parts. A segment
    shorter than the clip is stretched over it, so that its frames repeat evenly: this is the
    only padding rule.
    """
    available = segment.end - segment.start
    length = min(clip.seconds or available, available) * share
    middles = (np.arange(clip.frames) + offsets) / clip.frames
    return segment.start + (available - length) * position + middles * length


def view_times(segment: Segment, clip: ClipFormat, clips: int, trim: float = 1.0) -> np.ndarray:
    """Times [clips, frames] of distinct temporal views; one view if there is room for no more."""
    if clip.frames == 1 and not clip.seconds:  # an image model: TSN's middles of equal parts
        count = min(clips or MAX_VIEWS, max(round((segment.end - segment.start) / segment.step), 1))
        return clip_times(segment, dataclasses.replace(clip, frames=count))[:, None]
    room = (max((segment.end - segment.start) / clip.seconds, 1) if clip.seconds else 1) / trim
    count = 1 if room <= 1 else clips or min(math.ceil(room - 0.25), MAX_VIEWS)
    return np.stack([clip_times(segment, clip, position, trim) for position in spread(count)])


def view_crops(clip: ClipFormat, crops: int, zoom: float = 1.0) -> list[Crop]:
    """Crops from top left to bottom right; one if there is room for no more."""
    if clip.squash and zoom == 1:
        return [WHOLE]
    return [Crop(None if clip.squash else 1.0, zoom, place, place) for place in spread(crops)]
