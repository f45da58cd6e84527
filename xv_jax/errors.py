"""Errors that the user can fix. The commands print them without a traceback."""

import difflib
from collections.abc import Collection, Iterable


class InputError(ValueError):
    """Bad input. The message says what is wrong, where, and what to do."""


class VideoError(InputError):
    """A video that cannot be read. The message names the file and the cause."""


class RunError(RuntimeError):
    """A run that cannot go on, although its input was accepted."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A hint to append to a message about a mistyped word, or nothing."""
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuses a setting that is not among its choices."""
    if value not in choices:
        raise InputError(f"{name} is {value!r}; choose from {', '.join(map(repr, choices))}")


def first_few(lines: Collection[str], limit: int = 10) -> str:
    """The first of many findings, indented one to a line, and how many more there are."""
    shown = list(lines)[:limit]
    if len(lines) > limit:
        shown.append(f"... and {len(lines) - limit} more")
    return "".join(f"\n  {line}" for line in shown)
