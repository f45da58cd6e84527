"""Charades-Ego: trained on its action intervals, and tested on whole videos."""

import re
from pathlib import Path
from typing import NamedTuple

from xv_jax.datasets.clips import Classes, Clip, Dataset
from xv_jax.datasets.download import Download
from xv_jax.datasets.tables import parse_index, parse_seconds, read_columns, read_text
from xv_jax.errors import InputError

CLASSES = 157
_FPS = 24  # of the frame folders
_ADVICE = "Get the annotations, and videos or frames, from prior.allenai.org/projects/charades-ego."


class Video(NamedTuple):
    name: str
    subject: str
    length: float
    actions: list[tuple[int, float, float]]  # class, start and end, as written

    @property
    def labels(self) -> tuple[int, ...]:
        """Every listed class counts in the test, even if its interval is reversed."""
        return tuple(sorted({label for label, _, _ in self.actions}))


def read_videos(path: Path) -> list[Video]:
    videos = []
    for where, (name, subject, actions, length) in read_columns(
        path, ["id", "subject", "actions", "length"]
    ):
        intervals = []
        for action in filter(None, actions.split(";")):
            found = re.fullmatch(r"\s*c(\d+) (\S+) (\S+)\s*", action)
            if found is None:
                raise InputError(f"{where}: {action!r} is not like 'c008 0.0 4.2'; correct it")
            start, end = parse_seconds(found[2], where), parse_seconds(found[3], where)
            intervals.append((parse_index(found[1], CLASSES, where), start, end))
        videos.append(Video(name, subject, parse_seconds(length, where), intervals))
    return videos


def read(folder: Path, person: str) -> Dataset:
    """The "1st" or the "3rd" person's videos."""
    download = Download(folder, "Charades-Ego", _ADVICE, frames="-000001.jpg")
    train, test = (
        read_videos(download.require(f"CharadesEgo_v1_{s}_only{person}.csv"))
        for s in ("train", "test")
    )

    def whole(video: Video) -> Clip:
        path = download.video(video.name, f"CharadesEgo_v1/{video.name}.mp4")
        return Clip(path, video.labels, subject=video.subject, name=video.name, fps=_FPS)

    clips = [clip for video in train for clip in _intervals(video, whole(video))]
    download.require_videos(clips)
    classes = Classes(
        {"class": _class_names(download.find("Charades_v1_classes.txt"))}, multi_label=True
    )
    return Dataset(classes, clips, [whole(video) for video in test], benchmark="charades_ego")


def _intervals(video: Video, whole: Clip) -> list[Clip]:
    """A clip for each interval that exists, with every action that covers at least half of it.

    Its pair is the same action in the partner video, which is `X` for `XEGO`.
    """
    spans = [(label, start, min(end, video.length)) for label, start, end in video.actions]
    spans = [(label, start, end) for label, start, end in spans if start < end]
    return [
        whole._replace(
            labels=tuple(
                sorted(
                    {
                        other
                        for other, a, b in spans
                        if 2 * (min(b, end) - max(a, start)) >= end - start
                    }
                )
            ),
            start=start,
            end=end,
            pair=f"{video.name[:5]} c{label:03d}",
        )
        for label, start, end in spans
    ]


def _class_names(path: Path | None) -> list[str]:
    rows = (line.partition(" ") for line in (read_text(path).split("\n") if path else ()))
    described = {code: words.strip() for code, _, words in rows}
    return [f"c{i:03d} {described.get(f'c{i:03d}', '')}".strip() for i in range(CLASSES)]
