"""Finding videos in folders."""

import os
from collections.abc import Iterator
from pathlib import Path

from xv_jax.datasets.clips import Clip
from xv_jax.errors import InputError, first_few
from xv_jax.video.stored import IMAGE_SUFFIXES

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".ogv"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".mxf", ".y4m", ".gif"),
)
MEDIA_SUFFIXES = VIDEO_SUFFIXES + IMAGE_SUFFIXES
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def walk(folder: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    """`os.walk` in sorted order, through links but not round them, past hidden files."""
    seen = set()
    for parent, children, names in os.walk(os.path.abspath(folder), followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            children.clear()
            continue
        seen.add(real)
        children[:] = sorted(c for c in children if c[0] != "." and c not in _SYSTEM_FOLDERS)
        yield parent, children, sorted(name for name in names if name[0] != ".")


def find_media(folder: Path) -> list[str]:
    """Every video and image at any depth."""
    return [
        os.path.join(parent, name)
        for parent, _, names in walk(folder)
        for name in names
        if name.lower().endswith(MEDIA_SUFFIXES)
    ]


def without_thumbnails(paths: list[str]) -> list[str]:
    """The videos; or, if there are none, the images, each a video of one frame."""
    return [path for path in paths if path.lower().endswith(VIDEO_SUFFIXES)] or paths


def read_class_folders(folder: Path) -> Iterator[tuple[Clip, tuple[str, ...]]]:
    """Each video, labelled by the top folder that it lies in."""
    root = os.path.abspath(folder)
    paths = without_thumbnails(find_media(folder))
    if loose := [path for path in paths if os.path.dirname(path) == root]:
        raise InputError(
            f"{folder} has videos outside any class folder; move each into a folder named "
            f"after its class:{first_few(loose, 3)}"
        )
    labels = [os.path.relpath(path, root).split(os.sep)[0] for path in paths]
    if labels and {name.lower() for name in labels} <= {
        "train",
        "val",
        "valid",
        "validation",
        "test",
    }:
        raise InputError(f"{folder} holds splits, not classes; give one, as {folder / labels[0]}")
    return ((Clip(path), (label,)) for path, label in zip(paths, labels, strict=True))
