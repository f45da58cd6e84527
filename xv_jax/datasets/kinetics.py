"""Kinetics-400, as the Common Visual Data Foundation distributes it."""

from pathlib import Path

from xv_jax.datasets.clips import Classes, Clip, Dataset
from xv_jax.datasets.download import Download
from xv_jax.datasets.tables import parse_seconds, read_columns
from xv_jax.errors import InputError

_ADVICE = (
    "Get the videos and annotations with the scripts of github.com/cvdfoundation/kinetics-dataset."
)
_EXPECTED_LOSS = 0.5  # videos leave YouTube, and every copy lacks different ones


def read_rows(path: Path) -> list[tuple[str, str, str]]:
    """Each clip's label, YouTube id and file name without its suffix."""
    rows = []
    for where, (label, video, *times) in read_columns(
        path, ["label", "youtube_id", "time_start", "time_end"]
    ):
        start, end = (int(parse_seconds(time, where)) for time in times)
        rows.append((label, video, f"{video}_{start:06d}_{end:06d}"))
    return rows


def read(folder: Path) -> Dataset:
    """Classes are the sorted names. Copies in class folders, or named by id alone, work too."""
    download = Download(folder, "Kinetics-400", _ADVICE)
    files = {
        split: download.require(f"{split}.csv", f"kinetics-400_{split}.csv")
        for split in ("train", "val")
    }
    rows = {split: read_rows(path) for split, path in files.items()}
    names = sorted({label for label, _, _ in rows["train"]})
    places = {name: (place,) for place, name in enumerate(names)}
    if unknown := {label for label, _, _ in rows["val"]} - set(names):
        raise InputError(
            f"{files['val']} has the class {min(unknown)!r}, and {files['train']} has not; use "
            "one release"
        )
    train, val = (
        [
            Clip(
                download.videos.get(video.lower()) or download.video(name, f"{split}/{name}.mp4"),
                places[label],
                name=name,
            )
            for label, video, name in rows[split]
        ]
        for split in files
    )
    download.require_videos(train, _EXPECTED_LOSS)
    return Dataset(
        Classes({"class": names}), train, download.if_present(val), expected_loss=_EXPECTED_LOSS
    )
