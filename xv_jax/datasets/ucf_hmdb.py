"""UCF101 and HMDB51 as zero-shot tests: every video, tagged with its official test splits."""

import collections
import os
import re
from collections.abc import Iterable
from pathlib import Path

from xv_jax.datasets.clips import Classes, Clip, Dataset
from xv_jax.datasets.download import Download
from xv_jax.datasets.tables import read_text
from xv_jax.errors import InputError

Entry = tuple[str, str, str]  # class, file name, and the test split that it is in, if any
_SPLITS = (1, 2, 3)
_UCF_ADVICE = "Get the videos and the recognition splits from crcv.ucf.edu/data/UCF101.php."
_HMDB_ADVICE = (
    "Get hmdb51_org.rar and test_train_splits.rar from the Serre Lab, "
    "and unpack each class's archive too."
)


def ucf101_entries(download: Download) -> Iterable[Entry]:
    for split in _SPLITS:
        for side, tag in [("train", ""), ("test", f"split{split}")]:
            path = download.require(f"{side}list{split:02d}.txt")
            for found in _lines(path, r"([^/]+)/(\S+)(?: \d+)?"):
                yield found[1], found[2], tag


def hmdb51_entries(download: Download) -> Iterable[Entry]:
    download.require(
        *[name for name in download.annotations if "_test_split" in name]
        or ["CLASS_test_split1.txt"]
    )
    for name, path in sorted(download.annotations.items()):
        if listed := re.fullmatch(r"(.+)_test_split([123])\.txt", name):
            for found in _lines(path, r"(.+) ([012])"):
                yield listed[1], found[1], f"split{listed[2]}" if found[2] == "2" else ""


def read_ucf101(folder: Path) -> Dataset:
    download = Download(folder, "UCF101", _UCF_ADVICE)
    return _dataset(download, ucf101_entries(download))


def read_hmdb51(folder: Path) -> Dataset:
    download = Download(folder, "HMDB51", _HMDB_ADVICE)
    return _dataset(download, hmdb51_entries(download))


def _lines(path: Path, pattern: str) -> Iterable[re.Match[str]]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if found := re.fullmatch(pattern, line.strip()):
            yield found
        elif line.strip():
            raise InputError(
                f"{path} line {number} is not a row of an official split; download it again"
            )


def _dataset(download: Download, entries: Iterable[Entry]) -> Dataset:
    tags: dict[tuple[str, str], list[str]] = collections.defaultdict(list)
    for label, video, tag in entries:
        tags[label, video] += [tag] if tag else []
    names = sorted({label for label, _ in tags}, key=str.lower)
    clips = [
        Clip(
            download.video(os.path.splitext(video)[0], f"{label}/{video}"),
            (names.index(label),),
            name=video,
            tags=tuple(own),
        )
        for (label, video), own in sorted(tags.items())
    ]
    download.require_videos(clips)
    return Dataset(Classes({"class": names}), clips, [])
