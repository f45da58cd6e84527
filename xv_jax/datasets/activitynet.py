"""ActivityNet: a clip for each annotated segment, and each class's branch of the taxonomy."""

import json
from pathlib import Path
from typing import Any

from xv_jax.datasets.clips import Classes, Clip, Dataset
from xv_jax.datasets.download import Download
from xv_jax.datasets.tables import read_text
from xv_jax.errors import InputError

_ADVICE = "Get activity_net.v1-3.min.json and the videos from activity-net.org."
_EXPECTED_LOSS = 0.5  # videos leave YouTube
# Names are embedded as words, so the release's misspellings matter.
_SPELLING = {
    "Mooping": "Mopping",
    "guitarra": "guitar",
    "Plataform": "Platform",
    "forniture": "furniture",
}


def read_annotations(path: Path) -> Dataset:
    """Clips whose `path` is still the video's id. Empty segments are left out."""
    try:
        content = json.loads(read_text(path))
        rows = [
            (
                video,
                entry["subset"],
                note["label"],
                max(note["segment"][0], 0),
                min(note["segment"][1], entry["duration"]),
            )
            for video, entry in content["database"].items()
            for note in entry["annotations"]
        ]
        names = sorted({label for _, _, label, _, _ in rows})
        branches = {_spell(name): _branch(name, content["taxonomy"]) for name in names}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not ActivityNet's annotation file ({error!r}); download it again"
        ) from None
    places = {name: (place,) for place, name in enumerate(names)}
    train, val = (
        [
            Clip(video, places[label], start, end, name=video)
            for video, subset, label, start, end in rows
            if subset == wanted and start < end
        ]
        for wanted in ("training", "validation")
    )
    return Dataset(
        Classes({"class": list(branches)}),
        train,
        val,
        expected_loss=_EXPECTED_LOSS,
        branches=branches,
    )


def read(folder: Path) -> Dataset:
    download = Download(folder, "ActivityNet", _ADVICE)
    dataset = read_annotations(
        download.require("activity_net.v1-3.min.json", "activity_net.v1-2.min.json")
    )
    for clips in (dataset.train, dataset.val):
        clips[:] = [
            clip._replace(
                path=download.videos.get(clip.name.lower())
                or download.video(f"v_{clip.name}", f"v_{clip.name}.mp4")
            )
            for clip in clips
        ]
    download.require_videos(dataset.train, _EXPECTED_LOSS)
    return dataset


def _spell(name: str) -> str:
    return " ".join(_SPELLING.get(word, word) for word in name.split())


def _branch(name: str, taxonomy: list[dict[str, Any]]) -> str:
    """The ancestor just under the root. Ids repeat among leaves, so the leaf is found by name."""
    by_id = {node["nodeId"]: node for node in taxonomy}
    node = next((node for node in taxonomy if node["nodeName"] == name), None)
    for _ in taxonomy:
        parent = by_id.get(node["parentId"]) if node else None
        if parent is None or parent["parentId"] is None:
            break
        node = parent
    return node["nodeName"] if node else ""
