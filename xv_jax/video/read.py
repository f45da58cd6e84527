"""Reading frames and clips into arrays."""

import contextlib
import os
from collections.abc import Iterator, Sequence

import numpy as np

from xv_jax.errors import InputError, VideoError
from xv_jax.video.crops import WHOLE, Converter, Crop, convert
from xv_jax.video.file import open_file
from xv_jax.video.sampling import Segment, find_segment, spread
from xv_jax.video.stored import open_folder
from xv_jax.video.timeline import Source

MAX_BYTES = 4 << 30


@contextlib.contextmanager
def open_video(path: str, fps: float | None = None) -> Iterator[Source]:
    """A video file; or, given its frame rate, a folder of frames."""
    if fps is not None and os.path.isdir(path):
        yield open_folder(path, fps)
    else:
        with open_file(path) as video:
            yield video


def read_clips(source: Source, times: np.ndarray, crops: Sequence[Crop], size: int) -> np.ndarray:
    """Every crop of the clips at times [clips, frames], as [clips * crops, frames, size, size, 3].

    The video is decoded once, however the clips overlap.
    """
    moments, places = np.unique(times, return_inverse=True)
    pixels = convert(source.frames_at(moments), len(moments), source.timeline, crops, (size, size))
    if len(times) == 1 and len(moments) == times.size:
        return pixels
    return (
        pixels[:, places.reshape(times.shape)]
        .swapaxes(0, 1)
        .reshape(-1, times.shape[1], size, size, 3)
    )


def read_video(
    path: str | os.PathLike[str],
    start: float = 0.0,
    end: float | None = None,
    num_frames: int | None = None,
    size: int | tuple[int, int] | None = None,
) -> np.ndarray:
    """Reads upright RGB frames, as uint8 [frames, height, width, 3], up to 4 GB of them.

    Args:
        path: A video, or a still image, which is a video of one frame.
        start: Seconds from the first frame.
        end: Where to stop, exclusive. None, or a time past the end, reads to the end.
        num_frames: How many frames to spread evenly from the first to the last. They repeat if
            there are too few, and a single one is the middle. None reads every frame.
        size: A side, or (height, width): the largest central box of that shape, scaled to it.
            None keeps the video's own size.

    Raises:
        InputError: The file cannot be read, or the request makes no sense for it.
    """
    sides = () if size is None else tuple(np.ravel(size).tolist())
    for value in sides if num_frames is None else (num_frames, *sides):
        if not isinstance(value, int | np.integer) or value < 1 or len(sides) > 2:
            raise InputError(f"num_frames={num_frames!r}, size={size!r}: use positive integers")
    with open_file(os.fspath(path), threads=0) as video:
        timeline = video.timeline
        segment = find_segment(video, start, end)
        shape = (sides[0], sides[-1]) if sides else timeline.shape
        crop = Crop(aspect=shape[1] / shape[0]) if sides else WHOLE
        if num_frames is None:
            frames = _every_frame(video, segment, Converter(timeline, crop, shape), shape)
            if len(frames):
                return frames
            num_frames = 1  # the segment lies between two frames: give the one on display
        _check_size(video, num_frames, shape)
        margin = min(timeline.step, segment.end - segment.start) / 2
        last = max(segment.end - margin, timeline.last if segment.end > timeline.last else 0)
        times = np.interp(spread(num_frames), [0, 1], [segment.start + margin, last])
        return convert(video.frames_at(times), num_frames, timeline, [crop], shape)[0]


def _every_frame(
    video: Source, segment: Segment, converter: Converter, shape: tuple[int, int]
) -> np.ndarray:
    length = min(segment.end, video.timeline.last + video.timeline.step) - segment.start
    _check_size(video, int(length / video.timeline.step), shape)

    def frames() -> Iterator[np.ndarray]:
        for count, (_, frame) in enumerate(video.frames_between(segment.start, segment.end), 1):
            _check_size(video, count, shape)
            yield converter(frame)

    return np.fromiter(frames(), np.dtype((np.uint8, (*shape, 3))))


def _check_size(video: Source, frames: int, shape: tuple[int, int]) -> None:
    if frames * shape[0] * shape[1] * 3 > MAX_BYTES:
        raise VideoError(
            f"{video.path}: {frames} frames of {shape[1]} x {shape[0]} exceed the limit of 4 GB; "
            "pass start and end, num_frames or size"
        )
