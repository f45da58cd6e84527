"""List files, as people and other libraries save them."""

import functools
import itertools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from unicodedata import normalize

from xv_jax.datasets.clips import Clip
from xv_jax.datasets.folders import MEDIA_SUFFIXES
from xv_jax.datasets.tables import parse_seconds, read_text, split_rows
from xv_jax.errors import InputError

Labelled = tuple[Clip, tuple[str, ...]]  # a clip without label indices yet, and its labels' names

_COLUMNS = {
    "path": ("path", "file", "filename", "filepath", "video", "videopath", "videofile"),
    "label": ("label", "labels", "class", "classes", "classname", "action", "category"),
    "start": ("start", "starttime", "begin"),
    "end": ("end", "endtime", "stop", "stoptime"),
    "subject": ("subject", "person", "participant"),
    "pair": ("pair",),
}
_DELIMITERS = ",;\t|"
_PREAMBLE = 20  # lines that may stand above the header
_MEDIA = "|".join(map(re.escape, MEDIA_SUFFIXES))
_BARE_ROW = re.compile(rf'"?(.+?(?:{_MEDIA}))"?(\s*[,;|]\s*|\s+)"?(\S.*?)"?', re.IGNORECASE)
_EXPECTED = "start the list with the header path,label (and optionally start,end,subject,pair)"


def read_list(path: Path) -> Iterator[Labelled]:
    """A table with a header, or the bare `path label` lines of PySlowFast and MMAction2."""
    text = read_text(path)
    opening = "\n".join(text[:65536].split("\n")[:_PREAMBLE])
    for delimiter in _DELIMITERS:
        for line, header in split_rows(opening, delimiter, path):
            if columns := _find_columns(header, f"{path} line {line}"):
                return _table(text, delimiter, line, len(header), columns, path)
    return _bare_lines(text, path)


def _find_columns(header: list[str], where: str) -> dict[str, int]:
    """The place of each known column, or nothing if this row is not a header."""
    words = [re.sub(r"[(\[](s|sec|secs|seconds)[)\]]|[\W_]", "", cell.lower()) for cell in header]
    places = {
        column: [i for i, word in enumerate(words) if word == column]
        or [i for i, word in enumerate(words) if word in names]
        for column, names in _COLUMNS.items()
    }
    if not (places["path"] and places["label"]):
        return {}
    for column, found in places.items():
        if len(found) > 1:
            rivals = " and ".join(repr(header[place]) for place in found)
            raise InputError(f"{where}: {rivals} could each be the {column}; rename one of them")
        if not found and column in ("start", "end"):
            # Ignoring a column such as "start_frame" would silently train on whole videos.
            for cell, word in zip(header, words, strict=True):
                if word.startswith(_COLUMNS[column]) or word.endswith(f"time{column}"):
                    raise InputError(
                        f"{where}: the unit of {cell!r} is unclear; name it {column!r} and give "
                        "seconds, or rename it if it is not the segment's time"
                    )
    return {column: found[0] for column, found in places.items() if found}


def _table(
    text: str, delimiter: str, header_line: int, width: int, columns: dict[str, int], path: Path
) -> Iterator[Labelled]:
    folder = os.path.abspath(path.parent)
    places = [columns.get(column, width) for column in _COLUMNS]
    for line, cells in split_rows(text, delimiter, path):
        if line <= header_line:
            continue
        where = f"{path} line {line}"
        if any(cells[width:]):
            raise InputError(
                f"{where} has more cells than the header; put quotes around a cell with "
                f"{delimiter!r}"
            )
        cells += [""] * (width + 1 - len(cells))
        video, label, start, end, subject, pair = (cells[place] for place in places)
        if not (video and _split_labels(label)):
            raise InputError(
                f"{where} has no {'label' if video else 'path'}; fill it in or remove it"
            )
        first = _seconds(start, delimiter, where) if start else 0.0
        last = _seconds(end, delimiter, where) if end else None
        if last is not None and last <= first:
            raise InputError(
                f"{where}: the end {end} is not after the start {start or 0}; correct it"
            )
        clip = Clip(_resolve(video, folder), (), first, last, sys.intern(subject), pair, line=line)
        yield clip, _split_labels(label)


def _bare_lines(text: str, path: Path) -> Iterator[Labelled]:
    folder = os.path.abspath(path.parent)
    lines = ((number, line.strip(" \t,;")) for number, line in enumerate(text.split("\n"), 1))
    filled = ((number, line) for number, line in lines if line and not line.startswith("# "))
    for position, (number, line) in zip(itertools.count(), filled, strict=False):
        row = _BARE_ROW.fullmatch(line)
        if row is None and position == 0 and not re.search(rf"{_MEDIA}|[,;\t/\\]", line, re.I):
            continue  # a title
        if row is None or re.search(r"[,\t]" if row[2] != ";" else "[,;\t]", row[3]):
            raise InputError(f"{path} line {number} is not a video and its label; {_EXPECTED}")
        numbers = row[3].split()
        labels = tuple(numbers) if all(map(str.isdecimal, numbers)) else _split_labels(row[3])
        yield Clip(_resolve(row[1], folder), line=number), labels


@functools.lru_cache(maxsize=1 << 16)
def _split_labels(cell: str) -> tuple[str, ...]:
    names = (" ".join(name.split()) for name in re.split("[;|]", normalize("NFC", cell)))
    return tuple(dict.fromkeys(name for name in names if name))


def _seconds(cell: str, delimiter: str, where: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell) and delimiter != ";":
        raise InputError(
            f"{where}: {cell!r} may have decimals or thousands; write it without a comma"
        )
    return parse_seconds(cell if "." in cell else cell.replace(",", "."), where)


def _resolve(video: str, folder: str) -> str:
    return os.path.join(folder, video.replace("\\", "/").removeprefix("./"))
