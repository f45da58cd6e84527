"""Class names as words, and which names mean the same class."""

import difflib
import re
from collections.abc import Sequence

from xv_jax.errors import InputError

MAX_CLASSES, MAX_NAME_LENGTH = 10_000, 200
FILLERS = frozenset({"a", "an", "and", "the", "of", "to"})
_MISSPELT = 0.9  # the share of matching letters from which two names are one


def split_name(name: str) -> list[str]:
    """`ApplyEyeMakeup`, `apply_eye_makeup` and "Apply eye makeup" give the same words."""
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name.replace("'", ""))
    return re.sub(r"[\s_!-/:-@\[-`{-~]+", " ", spaced).lower().split()


def check_names(names: Sequence[str]) -> None:
    """Refuses a list that cannot be told apart."""
    if not 2 <= len(names) <= MAX_CLASSES:
        raise InputError(f"there are {len(names)} class names; give from 2 to {MAX_CLASSES:,}")
    seen: dict[str, str] = {}
    for name in names:
        words = " ".join(split_name(name))
        if not words or len(name) > MAX_NAME_LENGTH:
            raise InputError(
                f"the class name {name[:40]!r} needs words, in at most {MAX_NAME_LENGTH} characters"
            )
        if words in seen:
            raise InputError(
                f"the class name {name!r} repeats {seen[words]!r}; remove or reword one"
            )
        seen[words] = name


def find_overlaps(source: Sequence[str], target: Sequence[str]) -> dict[str, str]:
    """The source names that are a target's but for spacing, word order, endings or a misspelling.

    Synonyms are not found.
    """
    exact = {form: name for name in reversed(target) for form in _forms(name)}
    letters = {"".join(split_name(name)): name for name in target}
    overlaps = {}
    for name in source:
        found = [exact[form] for form in _forms(name) if form in exact]
        close = difflib.get_close_matches("".join(split_name(name)), letters, 1, _MISSPELT)
        if found or close:
            overlaps[name] = found[0] if found else letters[close[0]]
    return overlaps


def _forms(name: str) -> tuple[str, ...]:
    words = [word for word in split_name(name) if word not in FILLERS] or split_name(name)
    return "".join(words), _stem("".join(words)), "".join(sorted(map(_stem, words)))


def _stem(word: str) -> str:
    stem = re.sub(r"(?<=\w{3})(ing|es|s|e)$", "", word)
    return re.sub(r"(\w)\1$", r"\1", stem)
