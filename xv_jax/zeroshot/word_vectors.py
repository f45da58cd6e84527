"""Class embeddings from a word2vec or GloVe file, as in the paper."""

import gzip
from collections.abc import Iterator, Sequence
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from xv_jax.errors import InputError, first_few
from xv_jax.zeroshot.names import FILLERS, split_name
from xv_jax.zeroshot.spaces import unit


def embed_with_words(path: Path, names: Sequence[str]) -> np.ndarray:
    """The unit-norm sum of each name's word vectors. Only the needed ones are kept in memory."""
    words = {word for name in names for word in split_name(name)}
    spellings = {
        word: [form.encode() for form in (word, word.capitalize(), word.upper())] for word in words
    }
    found = _read(path, {form for forms in spellings.values() for form in forms})
    vectors = {}
    for word, forms in spellings.items():
        if known := [found[form] for form in forms if form in found]:
            vectors[word] = known[0]

    # Google's vectors leave out the commonest words.
    needed = {
        name: [w for w in split_name(name) if w in vectors or w not in FILLERS] or split_name(name)
        for name in names
    }
    unknown = [
        f"{word!r} in {name!r}" for name in names for word in needed[name] if word not in vectors
    ]
    if unknown:
        raise InputError(
            f"{path} lacks words of the class names. Reword them (in a config, as "
            f'zeroshot.rename="Skijet=jet ski;..."):{first_few(unknown, 30)}'
        )
    return unit(
        np.stack([np.sum([vectors[word] for word in needed[name]], axis=0) for name in names])
    )


def _read(path: Path, wanted: set[bytes]) -> dict[bytes, np.ndarray]:
    """Binary if the name has `.bin`, and otherwise text, with or without word2vec's header."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            rows = _binary_rows if ".bin" in path.suffixes else _text_rows
            return dict(reversed(list(rows(file, wanted))))  # the first of any repeats wins
    except (ValueError, EOFError, gzip.BadGzipFile) as error:
        raise InputError(
            f"{path} is not a whole word2vec or GloVe file ({error}); fetch it again"
        ) from None


def _text_rows(file: BufferedIOBase, wanted: set[bytes]) -> Iterator[tuple[bytes, np.ndarray]]:
    first = file.readline().split()
    width = int(first[1]) if len(first) == 2 else len(first) - 1
    file.seek(0)
    for line in file:
        word, _, rest = line.partition(b" ")
        # GloVe has a few entries with spaces in them, which show as rows of the wrong length.
        if word in wanted and len(numbers := rest.split()) == width:
            yield word, np.array(numbers, np.float32)


def _binary_rows(file: BufferedIOBase, wanted: set[bytes]) -> Iterator[tuple[bytes, np.ndarray]]:
    count, width = map(int, file.readline().split())
    buffer, place = b"", 0
    for _ in range(count):
        if len(buffer) - place < 4 * width + 4096:
            buffer, place = buffer[place:] + file.read(1 << 24), 0
        space = buffer.index(b" ", place)
        word, place = buffer[place:space].lstrip(b"\n"), space + 1 + 4 * width
        if word in wanted:
            yield word, np.frombuffer(buffer, "<f4", width, space + 1).copy()
