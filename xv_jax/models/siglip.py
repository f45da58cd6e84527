"""SigLIP's image and text towers (Zhai et al., 2023)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp
from flax import nnx
from jax import Array

from xv_jax.models.transformer import Attention, Block, Encoded, FeedForward, Layers, cut_tubelets

if TYPE_CHECKING:
    from jaxtyping import Float, Int


class ImageTower(nnx.Module):
    """A ViT pooled by a learned query. A clip's feature is the mean of its frames'."""

    def __init__(
        self,
        shape: tuple[int, int, int, int],
        layers: Layers,
        *,
        width: int,
        depth: int,
        heads: int,
        hidden: int,
        patch: int,
    ) -> None:
        _, rows, columns, channels = shape
        self.patch, self.width, self.compute = patch, width, layers.compute
        self.embed = layers.linear(patch * patch * channels, width)
        self.positions = layers.table(1, rows // patch, columns // patch, width)
        self.blocks = nnx.List(Block(width, heads, hidden, layers) for _ in range(depth))
        self.norm = layers.norm(width)
        self.probe = layers.table(width)
        self.pool = Attention(width, heads, layers)
        self.feed_forward = FeedForward(width, hidden, layers)

    def __call__(self, clips: Float[Array, "batch frames rows columns channels"]) -> Encoded:
        batch, frames = clips.shape[:2]
        tokens = self.embed(cut_tubelets(clips, 1, self.patch)) + self.positions[...]
        tokens = tokens.reshape(batch * frames, -1, self.width)
        for block in self.blocks:
            tokens, _ = self.compute.run(block, tokens)
        probe = jnp.broadcast_to(self.probe[...], (tokens.shape[0], 1, self.width))
        pooled = self.feed_forward(self.pool(probe, self.norm(tokens))[0].astype(jnp.float32))
        return Encoded(pooled.reshape(batch, frames, -1).mean(axis=1))


class TextTower(nnx.Module):
    """A transformer over a padded text, read at the last position."""

    def __init__(
        self,
        layers: Layers,
        *,
        width: int,
        depth: int,
        heads: int,
        hidden: int,
        vocabulary: int,
        length: int,
        outputs: int,
    ) -> None:
        self.words = layers.table(vocabulary, width)
        self.positions = layers.table(length, width)
        self.blocks = nnx.List(Block(width, heads, hidden, layers) for _ in range(depth))
        self.norm = layers.norm(width)
        self.head = layers.linear(width, outputs)

    def __call__(self, ids: Int[Array, "batch length"]) -> Float[Array, "batch outputs"]:
        tokens = self.words[ids] + self.positions[...]
        for block in self.blocks:
            tokens, _ = block(tokens, slice(-1 if block is self.blocks[-1] else 0, None))
        return self.head(self.norm(tokens[:, -1])).astype(jnp.float32)
