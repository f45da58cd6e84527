"""Class embeddings from SigLIP's text tower, or from word vectors."""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
import sentencepiece
from etils import epath

from xv_jax.errors import InputError
from xv_jax.features.store import compute_once
from xv_jax.models.network import Network
from xv_jax.models.siglip import TextTower
from xv_jax.models.transformer import Compute, Layers
from xv_jax.weights.checkpoint import Checkpoint
from xv_jax.weights.siglip import convert_text
from xv_jax.zeroshot.names import check_names, split_name
from xv_jax.zeroshot.spaces import unit
from xv_jax.zeroshot.word_vectors import embed_with_words

_VOCABULARY = "spiece.model"
PROMPTS = (
    "a photo of a person {}",
    "a still from a video of someone doing the action {}",
    "someone practicing {}",
)


def embed_names(embedder: str, names: Sequence[str], cache: epath.Path) -> np.ndarray:
    """Unit-norm [classes, width]. `embedder` is a SigLIP checkpoint or a file of word vectors."""
    check_names(names)
    path = Path(embedder).expanduser()
    if path.suffix in (".bin", ".txt", ".vec", ".gz"):
        if not path.is_file():
            raise InputError(f"{path}: not found; download the word vectors, or set zeroshot.names")
        return embed_with_words(path, names)

    checkpoint = Checkpoint(embedder, needs=_VOCABULARY)
    if checkpoint.config.get("model_type") != "siglip":
        raise InputError(f"{embedder} has no text tower; use a SigLIP checkpoint or word vectors")
    versions = [
        (str(file.resolve()), file.stat().st_size, file.stat().st_ctime_ns)
        for file in checkpoint.files
    ]
    stored = compute_once(
        cache,
        {"text tower": versions, "prompts": PROMPTS},
        [" ".join(split_name(name)) for name in names],
        lambda phrases: encode_texts(
            checkpoint, [[prompt.format(p) for prompt in PROMPTS] for p in phrases]
        ),
        "Reading names",
        key=lambda phrase: hashlib.blake2b(ascii(phrase).encode(), digest_size=16).digest(),
    )
    return unit(np.stack([unit(stored[index]).mean(axis=0) for index in range(len(names))]))


def encode_texts(checkpoint: Checkpoint, groups: Sequence[Sequence[str]]) -> Iterator[np.ndarray]:
    """The tower's outputs for each group of texts, which are in lower case without punctuation."""
    tower = convert_text(checkpoint, checkpoint.config, str(checkpoint.folder))
    architecture = tower.architecture
    layers = functools.partial(
        Layers, Compute(), epsilon=architecture.epsilon, activation=architecture.activation
    )
    network = Network(lambda rngs: TextTower(layers(rngs), **architecture.options))
    encode = jax.jit(lambda params, ids: network.bind(params)(ids))
    params = jax.device_put(tower.params)
    vocabulary = checkpoint.folder / _VOCABULARY
    if not vocabulary.exists():
        raise InputError(f"{vocabulary}: not found; use a whole first-generation SigLIP checkpoint")
    pieces = sentencepiece.SentencePieceProcessor(model_proto=vocabulary.read_bytes())
    length = architecture.options["length"]
    for texts in groups:
        ids = np.full((len(texts), length), pieces.eos_id())  # which is also the padding
        for row, text in zip(ids, texts, strict=True):
            tokens = pieces.encode(text)[: length - 1]
            row[: len(tokens)] = tokens
        yield np.asarray(encode(params, ids))
