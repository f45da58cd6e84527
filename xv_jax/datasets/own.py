"""Users' own data: lists or class folders, with classes matched by name."""

import collections
import functools
import unicodedata
from pathlib import Path

from xv_jax.datasets.clips import Classes, Clip, Dataset
from xv_jax.datasets.folders import read_class_folders
from xv_jax.datasets.lists import Labelled, read_list
from xv_jax.errors import InputError, suggest

MAX_CLASSES = 100_000


def read_own(train: str, val: str = "") -> Dataset:
    """The classes are the training labels, sorted."""
    rows = read_labelled(train)
    names = _class_names(rows, train)
    val_rows = read_labelled(val) if val else []
    multi_label = any(len(labels) > 1 for _, labels in rows)
    classes = Classes({"class": names}, multi_label)
    return Dataset(
        classes,
        index_labels(rows, classes, train),
        index_labels(val_rows, classes, val),
        origins={"train": train, "val": val},
    )


def read_labelled(location: str) -> list[Labelled]:
    path = Path(location).expanduser()
    rows = list(read_class_folders(path) if path.is_dir() else read_list(path))
    if not rows:
        raise InputError(
            f"{location} holds no videos; give a list of path,label rows, or a folder with a "
            "folder of videos for each class"
        )
    return rows


def index_labels(rows: list[Labelled], classes: Classes, origin: str) -> list[Clip]:
    """Replaces label names by their places among the classes."""
    places = {_fold(name): place for place, name in enumerate(classes.names)}

    @functools.cache
    def look_up(labels: tuple[str, ...]) -> tuple[int, ...]:
        if len(labels) > 1 and not classes.multi_label and len(classes.groups) == 1:
            raise LookupError("has several labels, but no training clip does; keep one")
        for name in labels:
            if _fold(name) not in places:
                raise LookupError(
                    f"has the label {name!r}, which no training clip has"
                    f"{suggest(name, classes.names)}; correct it, or add training clips of it"
                )
        return tuple(places[_fold(name)] for name in labels)

    clips = []
    for clip, labels in rows:
        try:
            clips.append(clip._replace(labels=look_up(labels)))
        except LookupError as problem:
            raise InputError(f"{_where(clip, origin)} {problem}") from None
    return clips


def _class_names(rows: list[Labelled], origin: str) -> list[str]:
    first_use: dict[str, Clip] = {}
    for clip, labels in rows:
        for name in labels:
            first_use.setdefault(name, clip)
    spellings = collections.defaultdict(list)
    for name in first_use:
        spellings[_fold(name)].append(name)
    for first, *others in spellings.values():
        if others:
            raise InputError(
                f"{_where(first_use[others[0]], origin)} has the label {others[0]!r}, and "
                f"{_where(first_use[first], origin)} has {first!r}; spell them alike if they are "
                "one class, and more differently if they are two"
            )
    if len(first_use) > MAX_CLASSES:
        raise InputError(f"{origin} has over {MAX_CLASSES:,} classes; check its label column")
    if all(name.isdecimal() for name in first_use):
        return sorted(first_use, key=int)
    return sorted(first_use, key=_fold)


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()  # macOS stores accents decomposed


def _where(clip: Clip, origin: str) -> str:
    return f"{origin} line {clip.line}" if clip.line else clip.path
