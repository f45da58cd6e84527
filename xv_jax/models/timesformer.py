"""TimeSformer's divided space-time attention (Bertasius et al., 2021)."""

import jax.numpy as jnp
from einops import rearrange, reduce, repeat
from jax import Array

from xv_jax.models.transformer import Attention, Block, Layers


class DividedBlock(Block):
    """Each patch attends across time, and then within its frame beside a copy of CLS."""

    def __init__(self, width: int, heads: int, hidden: int, layers: Layers, frames: int) -> None:
        super().__init__(width, heads, hidden, layers)
        self.frames = frames
        self.time_norm = layers.norm(width)
        self.time_attention = Attention(width, heads, layers)
        self.time_output = layers.linear(width, width)

    def __call__(self, tokens: Array, only: slice = slice(None)) -> tuple[Array, Array]:
        """As `Block`, for all tokens or CLS alone. Each frame holds an equal share of the map."""
        batch, frames = tokens.shape[0], self.frames
        cls, patches = tokens[:, :1], tokens[:, 1:]

        tracks = rearrange(self.time_norm(patches), "b (t n) d -> (b n) t d", t=frames)
        update = self.time_output(self.time_attention(tracks, tracks)[0])
        patches += rearrange(update, "(b n) t d -> b (t n) d", b=batch)

        copies = repeat(cls, "b 1 d -> (b t) 1 d", t=frames)
        pictures = rearrange(patches, "b (t n) d -> (b t) n d", t=frames)
        normed = self.norm(jnp.concatenate([copies, pictures], axis=1))
        update, log_attention = self.attention(normed[:, only], normed)
        tokens = cls + reduce(update[:, :1], "(b t) 1 d -> b 1 d", "mean", b=batch)
        if update.shape[1] > 1:
            patches += rearrange(update[:, 1:], "(b t) n d -> b (t n) d", b=batch)
            tokens = jnp.concatenate([tokens, patches], axis=1)
        return self.feed_forward(tokens), log_attention.reshape(batch, -1) - jnp.log(frames)
