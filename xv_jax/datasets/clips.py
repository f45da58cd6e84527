"""The records that every dataset is read into."""

import dataclasses
import hashlib
import itertools
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Clip(NamedTuple):
    """A labelled stretch of a video."""

    path: str
    labels: tuple[int, ...] = ()  # indices into `Classes.names`
    start: float = 0.0
    end: float | None = None
    subject: str = ""
    pair: str = ""  # shared by the views of one performance
    name: str = ""  # the benchmark's own identifier
    fps: float | None = None  # set where the path may be a folder of frames
    tags: tuple[str, ...] = ()  # the evaluation subsets that it belongs to
    record: int | None = None  # its place in a prepared shard, which `path` then names
    line: int = 0  # in the list that it came from


@dataclasses.dataclass(frozen=True)
class Classes:
    """What a head predicts: one class from each group, or any number of them if `multi_label`."""

    groups: dict[str, list[str]]  # usually the one group "class"; EPIC has "verb" and "noun"
    multi_label: bool = False

    @property
    def names(self) -> list[str]:
        return list(itertools.chain(*self.groups.values()))

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.groups.values()))

    def indicate(self, clips: Sequence[Clip]) -> np.ndarray:
        """Boolean [clips, classes], true at each clip's labels."""
        marks = np.zeros((len(clips), sum(self.sizes)), bool)
        for row, clip in zip(marks, clips, strict=True):
            row[list(clip.labels)] = True
        return marks


@dataclasses.dataclass(frozen=True)
class Dataset:
    """One view's clips."""

    classes: Classes
    train: list[Clip]
    val: list[Clip]
    benchmark: str = ""  # names the submission format, if there is one
    test: list[Clip] = dataclasses.field(default_factory=list)  # unlabelled, for a submission
    origins: dict[str, str] = dataclasses.field(default_factory=dict)  # each split's list file
    expected_loss: float = 0.0  # the share of videos that copies of it commonly lack
    branches: dict[str, str] = dataclasses.field(default_factory=dict)  # by class, in a taxonomy


def fingerprint(clips: Sequence[Clip], classes: Classes) -> str:
    """Changes with the clips, their order or their labels, but not when their folder moves."""
    digest = hashlib.blake2b(ascii(classes.names).encode(), digest_size=8)
    for clip in clips:
        fields = os.path.basename(clip.path), clip.labels, clip.start, clip.end, clip.pair
        digest.update(ascii(fields).encode())
    return digest.hexdigest()


def version_key(clip: Clip) -> bytes:
    """Sixteen bytes that change whenever the clip's frames may have."""
    try:
        status = os.stat(clip.path)
        version = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    except (OSError, ValueError):
        version = 0, 0, 0
    path = clip.path if "://" in clip.path else os.path.abspath(clip.path)
    fields = path, version, clip.start, clip.end, clip.fps, clip.record
    return hashlib.blake2b(ascii(fields).encode(), digest_size=16).digest()
