"""A ray tracer for spheres on a tiled floor."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

SIZE = 64
_LIGHT = (0.37, 0.84, 0.4)


def _unit(vectors: Array) -> Array:
    return vectors / jnp.linalg.norm(vectors, axis=-1, keepdims=True)


@jax.jit
@functools.partial(jax.vmap, in_axes=(0, 0, None, 0, None, None, None))
def film(
    eye: Float[Array, "3"],
    gaze: Float[Array, "3"],
    half_view: float,
    centres: Float[Array, "spheres 3"],
    radii: Float[Array, "spheres"],
    colours: Float[Array, "spheres 3"],
    room: Float[Array, "2 3"],
) -> UInt8[Array, "rows columns 3"]:
    """A frame for each eye, gaze and set of centres. `half_view` is a tangent."""
    ahead = _unit(gaze)
    right = _unit(jnp.cross(jnp.array([0.0, 1.0, 0.0]), ahead))
    steps = jnp.linspace(-half_view, half_view, SIZE)
    rays = _unit(ahead + steps[:, None] * right - steps[:, None, None] * jnp.cross(ahead, right))

    offsets = centres - eye
    along = rays @ offsets.T
    inside = radii**2 - jnp.sum(offsets**2, -1) + along**2
    depths = along - jnp.sqrt(jnp.maximum(inside, 0))
    depths = jnp.where((inside > 0) & (depths > 0), depths, jnp.inf)  # not the sphere we are in
    nearest, depth = depths.argmin(-1), depths.min(-1, keepdims=True)
    normals = _unit(depth * rays - offsets[nearest])
    body = colours[nearest] * (0.7 + 0.3 * normals @ jnp.array(_LIGHT))[..., None]

    reach = -eye[1] / rays[..., 1:2]
    tiles = jnp.floor((eye + reach * rays)[..., ::2] / 0.6).sum(-1, keepdims=True) % 2
    floor, wall = room
    backdrop = jnp.where((reach > 0) & (reach < 7), floor * (0.85 + 0.15 * tiles), wall)
    return (255 * jnp.where(jnp.isfinite(depth), body, backdrop)).astype(jnp.uint8)
