"""Sources whose frames are all at hand: a folder of images, or a video decoded into memory."""

import functools
import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from av import VideoFrame

from xv_jax.errors import VideoError
from xv_jax.video.crops import WHOLE, Converter
from xv_jax.video.file import file_status, open_file
from xv_jax.video.timeline import Source, Timeline, on_display

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp")


class StoredFrames:
    """Frames that can be fetched by number."""

    def __init__(
        self, path: str, timeline: Timeline, times: np.ndarray, fetch: Callable[[int], VideoFrame]
    ) -> None:
        self.path, self.timeline, self._times, self._fetch = path, timeline, times, fetch

    def frames_at(self, times: np.ndarray) -> Iterator[VideoFrame]:
        """The frame on display at each of the ascending times."""
        return map(self._fetch, on_display(self._times, times + self.timeline.slack).tolist())

    def frames_between(self, start: float, end: float) -> Iterator[tuple[float, VideoFrame]]:
        """Every frame that appears in [start, end), with its time."""
        first, stop = np.searchsorted(self._times + self.timeline.slack, [start, end])
        return ((self._times[i], self._fetch(i)) for i in range(first, stop))


def decode_whole(source: Source) -> StoredFrames:
    """Keeps the decoder's own frames, so that clips cut from them equal clips from the file."""
    times, frames = zip(*source.frames_between(0, np.inf), strict=True)
    return StoredFrames(source.path, source.timeline, np.array(times), frames.__getitem__)


class Thumbnails(NamedTuple):
    """Every frame of a video, whole, as small RGB squares."""

    path: str
    timeline: Timeline
    times: np.ndarray
    pixels: np.ndarray

    @classmethod
    def of(cls, source: Source, side: int) -> "Thumbnails":
        convert = Converter(source.timeline, WHOLE, (side, side))
        frames = ((time, convert(frame)) for time, frame in source.frames_between(0, np.inf))
        return cls(source.path, source.timeline, *map(np.array, zip(*frames, strict=True)))

    def at(self, times: np.ndarray) -> np.ndarray:
        return self.pixels[on_display(self.times, times + self.timeline.slack)]


def open_folder(path: str, fps: float) -> StoredFrames:
    """A folder of numbered images, shown at `fps`."""
    names = _image_names(path, file_status(path).st_mtime_ns)
    with open_file(os.path.join(path, names[0])) as image:
        timeline = image.timeline._replace(
            duration=len(names) / fps, last=(len(names) - 1) / fps, step=1 / fps, slack=1e-6
        )

    def fetch(index: int) -> VideoFrame:
        with open_file(os.path.join(path, names[index])) as image:
            return next(image.frames_at(np.zeros(1)))

    return StoredFrames(path, timeline, np.arange(len(names)) / fps, fetch)


class _NumberedNames:
    """File names that differ only by a running number, kept without a string for each."""

    def __init__(self, prefix: str, digits: int, suffix: str, numbers: range) -> None:
        self._prefix, self._digits, self._suffix, self._numbers = prefix, digits, suffix, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: int) -> str:
        return f"{self._prefix}{self._numbers[index]:0{self._digits}d}{self._suffix}"


@functools.lru_cache(maxsize=1 << 16)
def _image_names(path: str, changed: int) -> _NumberedNames:
    images = [n for n in os.listdir(path) if n.lower().endswith(IMAGE_SUFFIXES) and n[0] != "."]
    first = min(images, key=lambda name: (len(name), name), default="")
    parts = re.fullmatch(r"(.*?)(\d+)(\.\w+)", first)
    if parts is None:
        raise VideoError(f"{path}: holds no numbered frames; unpack the frames into it")
    prefix, number, suffix = parts.groups()
    numbers = range(int(number), int(number) + len(images))
    names = _NumberedNames(prefix, len(number), suffix, numbers)
    missing = {names[i] for i in range(len(names))}.difference(images)
    if missing:
        raise VideoError(f"{path}: frame {min(missing)} is missing; unpack the frames again")
    return names
