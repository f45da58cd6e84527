"""What every source of frames offers: a video file, a folder of images, or frames in memory."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from av import VideoFrame

MAX_PIXELS = 8192 * 8192
MAX_SECONDS = 48 * 3600


class Timeline(NamedTuple):
    """A video's extent, measured from its frames and not taken from its header."""

    duration: float  # seconds from the first frame to the end of the last
    last: float  # when the last frame appears
    step: float  # seconds between frames, on average
    slack: float  # how far the container may have rounded a timestamp
    width: int  # as stored, before any rotation
    height: int
    pixel_aspect: float = 1.0
    transposed: bool = False  # to be upright: transpose, then mirror
    mirrored_x: bool = False
    mirrored_y: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """Upright height and width."""
        return (self.width, self.height) if self.transposed else (self.height, self.width)


class Source(Protocol):
    """Frames by time, in seconds from the first frame."""

    path: str
    timeline: Timeline

    def frames_at(self, times: np.ndarray) -> Iterator[VideoFrame]:
        """The frame on display at each of the ascending times."""

    def frames_between(self, start: float, end: float) -> Iterator[tuple[float, VideoFrame]]:
        """Every frame that appears in [start, end), with its time."""


def on_display(appearances: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each time, the index of the last frame to have appeared (or of the first frame)."""
    return np.maximum(np.searchsorted(appearances, times, side="right") - 1, 0)
