"""Randomly placed, cropped and scaled clips of 16 x 224 x 224, on one thread."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tools.suites.footage import crop_and_scale, decord_frames, torchcodec_frames, write_footage
from tools.suites.timing import Row, close, race
from xv_jax.video import file
from xv_jax.video.crops import Crop
from xv_jax.video.read import open_video, read_clips
from xv_jax.video.sampling import ClipFormat, Segment, clip_times

_CLIP = ClipFormat(16, 224, 64 / 30)


def _case(name: str, path: Path, seconds: float, count: int) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    draws = [
        (
            clip_times(Segment(0, seconds), _CLIP, (index + 0.5) / count),
            Crop(1, rng.uniform(0.7, 1), *rng.random(2)),
        )
        for index in range(count)
    ]

    def ours() -> list[np.ndarray]:
        clips = []
        for times, crop in draws:
            file._probe_slot.cache_clear()  # each clip as if from a file not seen before
            with open_video(str(path)) as video:
                clips.append(read_clips(video, times[None], [crop], _CLIP.size)[0])
        return clips

    def peer(read: Callable[[Path, np.ndarray], Any]) -> list[np.ndarray]:
        return [
            crop_and_scale(read(path, times), crop, _CLIP.size).permute(0, 2, 3, 1).numpy()
            for times, crop in draws
        ]

    peers = {
        "decord": functools.partial(peer, decord_frames),
        "torchcodec": functools.partial(peer, torchcodec_frames),
    }
    yield from race(name, ours, peers, close(0.03))


def run(scratch: Path) -> Iterator[Row]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    for height, width, count in [(256, 456, 8), (720, 1280, 3), (1080, 1920, 2)]:
        yield from _case(
            f"{height}p", write_footage(scratch / f"{height}.mp4", height, width, 8), 8, count
        )
    yield from _case(
        "an hour at 256p", write_footage(scratch / "hour.mp4", 256, 456, 8, 450), 3600, 4
    )
    torch.set_num_threads(threads)
