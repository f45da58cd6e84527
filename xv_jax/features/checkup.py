"""Everything that `xv-jax check` finds out about a dataset."""

import collections
from typing import Any

from etils import epath

from xv_jax.datasets.clips import Dataset
from xv_jax.datasets.leaks import copied_videos, shared_keys
from xv_jax.features.audit import audit

_ROUNDING = 0.1  # seconds by which an annotation may overshoot unremarked


def check_dataset(dataset: Dataset, cache: epath.Path) -> dict[str, Any]:
    """Clip counts by split and class, and a list of findings for each kind of problem."""
    names = dataset.classes.names
    counts, overshooting = {}, []
    unreadable: list[str] = []
    for split, clips in [("train", dataset.train), ("val", dataset.val)]:
        if not clips:
            continue
        origin = dataset.origins.get(split, "")
        found = audit(clips, cache, origin)
        unreadable += found.problems.values()
        overshooting += [
            (f"{origin} line {clip.line}: " if clip.line else "")
            + f"{clip.path}: the segment ends at {clip.end:g} s, and the video at {duration:g} s"
            for clip, duration in zip(clips, found.durations, strict=True)
            if clip.end and clip.start < duration < clip.end - _ROUNDING
        ]
        tally = collections.Counter(label for clip in clips for label in clip.labels)
        counts[split] = {
            "clips": len(clips),
            "classes": [tally[label] for label in range(len(names))],
        }
    problems = {
        "unreadable": unreadable,
        "past the end": overshooting,
        "on both sides of the split": shared_keys(dataset) + copied_videos(dataset),
    }
    return {"classes": names, "counts": counts, "problems": problems}
