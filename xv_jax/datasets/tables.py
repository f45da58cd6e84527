"""Text files and the values in them, with errors that name the line."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from xv_jax.errors import InputError

MAX_BYTES = 2 << 30
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:\.\d*)?(?:e[-+]?\d+)?|\.\d+)\s*s?", re.IGNORECASE)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of 2 GB for an annotation file")
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise InputError(f"{path}: not found; check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None


def split_rows(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Rows that are not blank, with their line numbers and stripped cells."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path} line {reader.line_num}: {error}; check its quotes") from None


def read_columns(path: Path, columns: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """A benchmark's CSV file: where each row is, and its cells in the named columns."""
    rows = split_rows(read_text(path), ",", path)
    _, header = next(rows, (0, []))
    if missing := [column for column in columns if column not in header]:
        raise InputError(f"{path} has no column {missing[0]!r}; use the dataset's own file")
    places = [header.index(column) for column in columns]
    for line, cells in rows:
        if len(cells) <= max(places):
            raise InputError(f"{path} line {line} is cut short; download the file again")
        yield f"{path} line {line}", [cells[place] for place in places]


def parse_seconds(text: str, where: str) -> float:
    """Seconds, `mm:ss` or `hh:mm:ss`, with any decimals."""
    found = _TIME.fullmatch(text)
    if found is None:
        raise InputError(f"{where}: {text!r} is not a time; write seconds, as 12.5, or hh:mm:ss")
    hours, minutes, seconds = found.groups("0")
    return round(3600 * int(hours) + 60 * int(minutes) + float(seconds), 9)


def parse_index(text: str, count: int, where: str) -> int:
    if not (text.isdecimal() and int(text) < count):
        raise InputError(f"{where}: {text!r} is not a class from 0 to {count - 1}; correct the row")
    return int(text)
