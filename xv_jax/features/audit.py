"""Opening every video before anything compiles, and setting aside the ones that fail."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from etils import epath

from xv_jax.datasets.clips import Clip
from xv_jax.datasets.inference import map_clips
from xv_jax.datasets.records import open_clip
from xv_jax.errors import InputError, first_few
from xv_jax.features.store import compute_once

_NAMED = 30
_FRAME_OVERHEAD = 10_000  # bytes of padding and bookkeeping that FFmpeg adds to a decoded frame


class Audit(NamedTuple):
    durations: np.ndarray  # of each clip's whole video; NaN if it cannot be read
    decoded_bytes: float  # the memory that all the videos' frames would take
    problems: dict[int, str]  # why a clip cannot be used, by its place in the list


def _measure(clip: Clip) -> np.ndarray:
    with open_clip(clip) as video:
        timeline = video.timeline
    frame = 1.6 * timeline.width * timeline.height + _FRAME_OVERHEAD
    return np.array([[timeline.duration, frame * timeline.duration / timeline.step]])


def audit(clips: Sequence[Clip], cache: epath.Path, origin: str = "") -> Audit:
    """Each file is opened once, and not again until it changes."""
    places: dict[tuple[str, float | None, int | None], int] = {}
    file_of = [places.setdefault((clip.path, clip.fps, clip.record), len(places)) for clip in clips]
    files = [Clip(path, fps=fps, record=record) for path, fps, record in places]
    stored = compute_once(cache, "audit", files, lambda some: map_clips(_measure, some), "Checking")
    measures = stored.first_rows(2)
    durations = measures[file_of, 0]

    problems = {}
    for index in np.flatnonzero(~(durations > [clip.start for clip in clips])).tolist():
        clip = clips[index]
        cause = stored.errors.get(file_of[index]) or (
            f"{clip.path}: the segment starts at {clip.start:g} s, but the video ends at "
            f"{durations[index]:g} s"
        )
        if clip.line:
            cause = cause.replace("check the path", "paths are relative to the list's folder")
        problems[index] = f"{origin} line {clip.line}: {cause}" if clip.line else cause
    return Audit(durations, float(np.nansum(measures[:, 1])), problems)


def tolerate(problems: dict[int, str], total: int, limit: float, name: str, fate: str) -> None:
    """Names the unreadable clips, and stops if they are more than the share `limit`."""
    if not problems:
        return
    summary = f"{len(problems):,} of the {total:,} clips of {name} cannot be read"
    listed = first_few(problems.values(), _NAMED)
    listed += "\nxv-jax check --json lists them all." * (len(problems) > _NAMED)
    if len(problems) > limit * total or len(problems) == total:
        raise InputError(
            f"{summary}, which is over the {limit:.0%} that data.max_unreadable allows:{listed}"
        )
    logging.getLogger(__name__).warning("%s, and %s:%s", summary, fate, listed)
