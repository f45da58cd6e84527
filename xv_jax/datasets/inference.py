"""Running a function over the test views of many clips, decoding ahead of the devices."""

import collections
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np

from xv_jax.datasets.clips import Clip
from xv_jax.datasets.records import open_clip
from xv_jax.errors import InputError, VideoError
from xv_jax.runtime import hosts
from xv_jax.video.read import read_clips
from xv_jax.video.sampling import ClipFormat, Views, find_segment, view_crops, view_times

Result = TypeVar("Result")


def map_clips(
    function: Callable[[Clip], Result], clips: Iterable[Clip]
) -> Iterator[Result | VideoError]:
    """Results in order, from threads that stay a few clips ahead. A bad video gives its error."""

    def attempt(clip: Clip) -> Result | VideoError:
        try:
            return function(clip)
        except VideoError as error:
            return error.with_traceback(None)

    threads = min(hosts.cores(), 32)
    with ThreadPoolExecutor(threads) as pool:
        futures = (pool.submit(attempt, clip) for clip in clips)
        pending = collections.deque(itertools.islice(futures, 2 * threads))
        while pending:
            pending.extend(itertools.islice(futures, 1))
            yield pending.popleft().result()


def read_views(clip: Clip, clip_format: ClipFormat, views: Views) -> np.ndarray:
    """The clip's test views, as uint8 [views, frames, size, size, 3]."""
    with open_clip(clip) as video:
        segment = find_segment(video, clip.start, clip.end)
        times = view_times(segment, clip_format, views.clips, views.trim)
        crops = view_crops(clip_format, views.crops, views.zoom)
        return read_clips(video, times, crops, clip_format.size)


def apply_to_views(
    function: Callable[[Any, jax.Array], jax.Array],
    params: Any,
    clips: Sequence[Clip],
    clip_format: ClipFormat,
    views: Views,
) -> Iterator[np.ndarray | VideoError]:
    """For each clip in order, a row of `function(params, pixels)` for each view, or its error.

    Views of different clips share batches of one size, on this host's devices.
    """
    mesh = hosts.make_mesh(local=True)
    params = hosts.replicate(params, mesh)
    budget = 1 << 19 if jax.default_backend() == "cpu" else 1 << 24  # pixels for each device
    fitting = max(budget // (clip_format.frames * clip_format.size**2), 1)
    run = _sharded(function, mesh)
    waiting: collections.deque[int | VideoError] = collections.deque()  # each clip's view count

    def each_view() -> Iterator[np.ndarray]:
        for pixels in map_clips(lambda clip: read_views(clip, clip_format, views), clips):
            waiting.append(pixels if isinstance(pixels, VideoError) else len(pixels))
            yield from () if isinstance(pixels, VideoError) else pixels

    def each_row() -> Iterator[np.ndarray]:
        running: Any = []
        size = mesh.size * fitting
        with contextlib.closing(each_view()) as stream:  # type: ignore[type-var]
            while batch := list(itertools.islice(stream, size)):
                if not len(running):  # a job smaller than one batch gets a smaller batch
                    size = len(batch) + -len(batch) % mesh.size
                padded = np.stack(batch + batch[-1:] * (size - len(batch)))
                done, running = running, run(params, hosts.shard(padded, mesh))
                yield from np.asarray(done)  # one batch behind, so that the devices never wait
        yield from np.asarray(running)

    rows = each_row()
    upcoming = next(rows, None)
    while waiting:
        count = waiting.popleft()
        if isinstance(count, VideoError):
            yield count
            continue
        *own, upcoming = upcoming, *(next(rows, None) for _ in range(count))
        yield np.stack(own)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=8)
def _sharded(function: Callable[[Any, jax.Array], jax.Array], mesh: jax.sharding.Mesh) -> Any:
    whole, split = jax.P(), jax.P(hosts.AXIS)
    return jax.jit(
        jax.shard_map(
            function, mesh=mesh, in_specs=(whole, split), out_specs=split, check_vma=False
        )
    )


def split_into_windows(clips: Sequence[Clip], seconds: float) -> list[Clip]:
    """Consecutive windows of whole videos. A remainder under half a window joins the last one.

    An unreadable video stays whole, to fail where its error can be reported in order.
    """

    def split(clip: Clip) -> list[Clip]:
        with open_clip(clip) as video:
            duration, step = video.timeline.duration, video.timeline.step
        if seconds < step / 2:
            raise InputError(
                f"{clip.path}: a window of {seconds} s is shorter than a frame; lengthen it"
            )
        edges = [round(i * seconds, 6) for i in range(max(round(duration / seconds), 1))]
        return [
            clip._replace(start=a, end=b)
            for a, b in itertools.pairwise([*edges, round(duration, 6)])
        ]

    windows = zip(clips, map_clips(split, clips), strict=True)
    return [
        part for clip, own in windows for part in ([clip] if isinstance(own, VideoError) else own)
    ]
