"""The augmentations that run on the device, from amounts that the pipeline drew."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

_LUMA = (0.299, 0.587, 0.114)


def jitter(rows: Mapping[str, Array], rotate: bool) -> Float[Array, "batch frames rows columns 3"]:
    """Flips, rotates and recolours uint8 clips, every frame of a clip alike."""
    clips = jnp.where(
        rows["flip"][:, None, None, None, None], rows["pixels"][..., ::-1, :], rows["pixels"]
    )
    clips = jax.vmap(_rotate)(clips, rows["angle"]) if rotate else clips.astype(jnp.float32)
    return jax.vmap(_recolour)(clips, rows["colour"])


def _recolour(clip: Array, factors: Array) -> Array:
    brightness, contrast, saturation = factors
    grey = sum(share * clip[..., channel, None] for channel, share in enumerate(_LUMA))
    clip = saturation * clip + (1 - saturation) * grey
    return jnp.clip(brightness * (contrast * clip + (1 - contrast) * jnp.mean(grey)), 0, 255)


def _rotate(clip: Array, angle: Array) -> Array:
    """Bilinear, about the centre. Corners take the nearest edge's colour."""
    size = clip.shape[1]
    y, x = jnp.indices((size, size)).reshape(2, -1) - (size - 1) / 2
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    places = jnp.stack([cos * y + sin * x, cos * x - sin * y]) + (size - 1) / 2
    places = jnp.clip(places, 0, size - 1)
    corner = jnp.minimum(places.astype(jnp.int32), size - 2)
    down, right = (places - corner)[..., None]
    # With time and colour last, each lookup copies a whole row.
    table = rearrange(clip, "t h w c -> (h w) (t c)")
    a, b, c, d = (table[corner[0] * size + corner[1] + step] for step in (0, 1, size, size + 1))
    mixed = (1 - down) * ((1 - right) * a + right * b) + down * ((1 - right) * c + right * d)
    return rearrange(mixed, "(h w) (t c) -> t h w c", h=size, c=3)
