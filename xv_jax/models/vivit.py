"""ViViT with joint space-time attention (Arnab et al., 2021), CVAR's student."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import jax.numpy as jnp
from einops import rearrange
from flax import nnx
from jax import Array

from xv_jax.models.timesformer import DividedBlock
from xv_jax.models.transformer import Block, Encoded, Layers, cut_tubelets

if TYPE_CHECKING:
    from jaxtyping import Float


class ViViT(nnx.Module):
    """A transformer over a CLS token and every tubelet of the clip.

    With `divided` attention and tubelets of one frame, it is TimeSformer.
    """

    def __init__(
        self,
        shape: tuple[int, int, int, int],
        layers: Layers,
        *,
        width: int,
        depth: int,
        heads: int,
        hidden: int = 0,
        tubelet: int = 2,
        patch: int = 16,
        divided: bool = False,
    ) -> None:
        frames, rows, columns, channels = shape
        self.tubelet, self.patch, self.width, self.compute = tubelet, patch, width, layers.compute
        self.embed = layers.linear(tubelet * patch * patch * channels, width)
        self.cls = layers.table(width)
        self.positions = layers.table(
            frames // tubelet, rows // patch, columns // patch, width, scale=0.2
        )
        block = functools.partial(DividedBlock, frames=frames // tubelet) if divided else Block
        self.blocks = nnx.List(
            [block(width, heads, hidden or 4 * width, layers) for _ in range(depth)]
        )
        self.norm = layers.norm(width)

    def __call__(
        self, clips: Float[Array, "batch frames rows columns channels"], kept: Array | None = None
    ) -> Encoded:
        """`kept` numbers the only tubelets that are seen, the same ones in every clip."""
        tubelets = rearrange(
            cut_tubelets(clips, self.tubelet, self.patch), "b t h w v -> b (t h w) v"
        )
        positions = self.positions[...].reshape(-1, self.width)
        if kept is not None:
            tubelets, positions = tubelets[:, kept], positions[kept]
        cls = jnp.broadcast_to(self.cls[...], (clips.shape[0], 1, self.width))
        tokens = jnp.concatenate([cls, self.embed(tubelets) + positions], axis=1)
        maps = []
        for block in self.blocks:
            # Nothing reads the patches after the last block.
            only = slice(1 if block is self.blocks[-1] else None)
            tokens, log_attention = self.compute.run(functools.partial(block, only=only), tokens)
            maps.append(log_attention)
        return Encoded(self.norm(tokens[:, 0]).astype(jnp.float32), jnp.stack(maps))
