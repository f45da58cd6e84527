"""What training and validation clips have in common, and should not."""

import collections
import contextlib
import hashlib
import os
from collections.abc import Iterable

from xv_jax.datasets.clips import Dataset


def shared_keys(dataset: Dataset) -> list[str]:
    """Videos, subjects and pairs on both sides of the split."""
    leaks = []
    for kind, field in [("video", "path"), ("subject", "subject"), ("pair", "pair")]:
        train, val = (
            {getattr(clip, field) for clip in clips} for clips in (dataset.train, dataset.val)
        )
        leaks += [f"{kind} {value}" for value in sorted(train & val) if value]
    return leaks


def copied_videos(dataset: Dataset) -> list[str]:
    """Validation files with the same bytes as a training file of another path."""
    train, val = (_by_size(clip.path for clip in clips) for clips in (dataset.train, dataset.val))
    leaks = []
    for size in train.keys() & val.keys():
        originals = {_digest(path): path for path in train[size]}
        for path in sorted(val[size] - train[size]):
            if original := originals.get(_digest(path)):
                leaks.append(f"video {path}, a copy of {original}")
    return sorted(leaks)


def _by_size(paths: Iterable[str]) -> dict[int, set[str]]:
    sizes = collections.defaultdict(set)
    for path in set(paths):
        with contextlib.suppress(OSError, ValueError):  # the audit names those
            if (
                os.path.isfile(path)
                and os.access(path, os.R_OK)
                and (size := os.path.getsize(path))
            ):
                sizes[size].add(path)
    return sizes


def _digest(path: str) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
