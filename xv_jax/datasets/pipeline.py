"""Training batches. Each is a function of the seed and the step, whoever loads it."""

import collections
import dataclasses
import functools
import logging
import math
import multiprocessing
import os
import signal
import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import grain
import numpy as np

from xv_jax.datasets.clips import Classes, Clip
from xv_jax.datasets.records import open_clip
from xv_jax.errors import VideoError
from xv_jax.video.crops import WHOLE, Crop
from xv_jax.video.read import read_clips
from xv_jax.video.sampling import ClipFormat, clip_times, find_segment
from xv_jax.video.stored import StoredFrames, Thumbnails, decode_whole
from xv_jax.video.timeline import Source

Row = dict[str, Any]
_ATTEMPTS = 10  # clips tried in place of one that turns out to be damaged
# Up to this side, calling FFmpeg costs more than its work. Squashed clips are then kept whole, and
# cropped on the device. Such a frame is smaller than the padding of a decoded one.
_THUMBNAIL = 56


@dataclasses.dataclass(frozen=True)
class Augment:
    """How far training clips vary. The config's `augment` section explains each."""

    zoom: float = 1.0
    stretch: float = 0.0
    trim: float = 1.0
    colour: float = 0.0
    rotate: float = 0.0
    flip: bool = False
    scatter: bool = False


@dataclasses.dataclass(frozen=True)
class Stream:
    """One view's training clips."""

    clips: Sequence[Clip]
    classes: Classes
    augment: Augment
    features: Callable[[int], np.ndarray] | None = None  # a clip's teacher features, by window
    in_memory: bool = False  # decode each video once, and keep its frames


@dataclasses.dataclass(frozen=True)
class Loading:
    """How batches are made. None of it changes their contents."""

    threads: int = 1
    processes: int = 0
    host: int = 0
    hosts: int = 1


@functools.lru_cache(maxsize=4)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch, 2]).permutation(count)


class _Sampler:
    """The endless, shuffled, augmented rows of one stream."""

    def __init__(self, name: str, stream: Stream, clip_format: ClipFormat, seed: int) -> None:
        self.stream, self._format = stream, clip_format
        self.seed = zlib.crc32(f"{seed} {name}".encode())
        self._decoded: dict[tuple[str, int | None], StoredFrames | Thumbnails] = {}
        side = math.ceil(clip_format.size / stream.augment.zoom)
        self._thumbnail = side if clip_format.squash and side <= _THUMBNAIL else 0

    def row(self, number: int, index: int | None = None, position: float | None = None) -> Row:
        """Row `number` of the stream; `index` and `position` override its clip and its moment."""
        rng = np.random.default_rng([self.seed, number])
        if index is None:
            epoch, place = divmod(number, len(self.stream.clips))
            index = int(_shuffled(len(self.stream.clips), self.seed, epoch)[place])
        position = rng.random() if position is None else position
        for attempt in range(_ATTEMPTS):
            try:
                return self._load(index, position, rng) | {"skipped": np.float32(attempt > 0)}
            except VideoError as error:
                if attempt == _ATTEMPTS - 1:
                    raise
                logging.getLogger(__name__).warning("Skipped %s", error)
                index = int(rng.integers(len(self.stream.clips)))
        raise AssertionError

    def _load(self, index: int, position: float, rng: np.random.Generator) -> Row:
        stream, augment, clip = self.stream, self.stream.augment, self.stream.clips[index]
        aspect = None if self._format.squash else np.exp(augment.stretch * rng.uniform(-1, 1))
        crop = Crop(aspect, rng.uniform(augment.zoom, 1), *rng.random(2))
        share = rng.uniform(augment.trim, 1)
        offsets = rng.random(self._format.frames) if augment.scatter else 0.5

        def cut(video: Source | Thumbnails) -> np.ndarray:
            segment = find_segment(video, clip.start, clip.end)
            times = clip_times(segment, self._format, position, share, offsets)
            if isinstance(video, Thumbnails):
                return video.at(times)
            box, side = (WHOLE, self._thumbnail) if self._thumbnail else (crop, self._format.size)
            return read_clips(video, times[None], [box], side)[0]

        file = clip.path, clip.record
        if stream.in_memory and file not in self._decoded:
            with open_clip(clip) as video:
                side = self._thumbnail
                self._decoded[file] = Thumbnails.of(video, side) if side else decode_whole(video)
        if stream.in_memory:
            pixels = cut(self._decoded[file])
        else:
            with open_clip(clip) as video:
                pixels = cut(video)
        row = {
            "pixels": pixels,
            "labels": stream.classes.indicate([clip])[0],
            "index": np.int32(index),
            "position": np.float32(position),
            # Drawn here and applied on the device, where they cost almost nothing.
            "flip": np.bool_(rng.random() < 0.5 * augment.flip),
            "angle": np.float32(np.radians(augment.rotate) * rng.uniform(-1, 1)),
            "colour": (1 + augment.colour * rng.uniform(-1, 1, 3)).astype(np.float32),
        }
        if self._thumbnail:
            row["box"] = np.array(crop[1:], np.float32)
        if stream.features is not None:
            windows = stream.features(index)
            row["teacher"] = windows[round(position * (len(windows) - 1))]
        return row


class _Rows:
    """Row by row, a clip of each stream. With `paired`, the source's is the target's partner."""

    def __init__(self, samplers: dict[str, _Sampler], paired: bool, batch_size: int) -> None:
        self._samplers, self._paired, self._batch_size = samplers, paired, batch_size
        self._partners = collections.defaultdict(list)
        for index, clip in enumerate(samplers["source"].stream.clips if paired else ()):
            if clip.pair:
                self._partners[clip.pair].append(index)

    def __call__(self, number: int) -> dict[str, Row]:
        seed = next(iter(self._samplers.values())).seed + number // self._batch_size
        shared = {"step_seed": np.uint32(seed % 2**32)}  # for what a whole batch draws once
        return {name: row | shared for name, row in self._choose(number).items()}

    def _choose(self, number: int) -> dict[str, Row]:
        if not self._paired:
            return {name: sampler.row(number) for name, sampler in self._samplers.items()}
        source, target = self._samplers["source"], self._samplers["target"]
        ego = target.row(number)
        partners = self._partners.get(target.stream.clips[ego["index"]].pair)
        choice = np.random.default_rng([source.seed, number, 1])
        exo = source.row(
            number, choice.choice(partners) if partners else None, float(ego["position"])
        )
        ego["paired"] = np.float32(bool(partners) and not exo["skipped"])
        return {"source": exo, "target": ego}


def batches(
    streams: Mapping[str, Stream],
    clip_format: ClipFormat,
    steps: range,
    *,
    batch_size: int,
    seed: int,
    paired: bool = False,
    loading: Loading = Loading(),
) -> grain.IterDataset:
    """This host's rows of each step's global batch, by stream. Pixels are uint8."""
    samplers = {name: _Sampler(name, stream, clip_format, seed) for name, stream in streams.items()}
    local = batch_size // loading.hosts

    def global_number(mine: int) -> int:
        step, row = divmod(mine, local)
        return step * batch_size + loading.host * local + row

    numbers = grain.MapDataset.range(steps.start * local, steps.stop * local).map(global_number)
    rows = numbers.map(_Rows(samplers, paired, batch_size))
    if loading.processes:
        whole = rows.batch(local).to_iter_dataset(grain.ReadOptions(0, 0))
        return whole.mp_prefetch(grain.MultiprocessingOptions(loading.processes, 1), _follow_parent)
    # A thread hands over several rows at once, so that small clips do not drown in handovers.
    group = max(
        d for d in range(1, 9) if local % d == 0 and (d == 1 or d * clip_format.size <= 1024)
    )
    ahead = grain.ReadOptions(loading.threads, max(2 * loading.threads, local // group))
    return (
        rows.batch(group, batch_fn=list)
        .to_iter_dataset(ahead)
        .batch(local // group, batch_fn=_stack)
    )


def _follow_parent(index: int, count: int) -> None:
    """A decoding process leaves signals to the trainer, which saves first, and ends with it."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _stack(groups: Sequence[list[dict[str, Row]]]) -> dict[str, Row]:
    rows = [row for group in groups for row in group]
    return {
        name: {key: np.stack([row[name][key] for row in rows]) for key in fields}
        for name, fields in rows[0].items()
    }
