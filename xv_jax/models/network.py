"""A backbone with classification heads, and its parameters as a flat dictionary."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from xv_jax.models.architecture import Architecture
from xv_jax.models.motion import motion
from xv_jax.models.resnet import ResNet
from xv_jax.models.siglip import ImageTower
from xv_jax.models.swin import VideoSwin
from xv_jax.models.transformer import Compute, Encoded, Layers
from xv_jax.models.vivit import ViViT

if TYPE_CHECKING:
    from jaxtyping import Shaped

Params = dict[str, Any]  # arrays by path, such as "backbone.blocks.0.norm.scale"
Module = TypeVar("Module", bound=nnx.Module)

_BACKBONES: dict[str, Callable[..., Any]] = {
    "vivit": ViViT,
    "timesformer": functools.partial(ViViT, divided=True),
    "swin": VideoSwin,
    "siglip": ImageTower,
    "resnet": ResNet,
}


class Classifier(nnx.Module):
    """Pixels to features, and features to each head's logits."""

    def __init__(
        self,
        architecture: Architecture,
        shape: tuple[int, int, int, int],
        heads: Mapping[str, int],
        compute: Compute,
        rngs: nnx.Rngs,
    ) -> None:
        self.mean, self.std = tuple(architecture.mean), tuple(architecture.std)
        self.motion, self.cell = architecture.motion, architecture.cell
        shape = shape[0], shape[1] // self.cell, shape[2] // self.cell, shape[3]
        layers = Layers(compute, rngs, architecture.epsilon, architecture.activation)
        self.backbone = _BACKBONES[architecture.kind](shape, layers, **architecture.options)
        start = nnx.initializers.normal(0.01)
        self.heads = nnx.Dict(
            {
                name: nnx.Linear(self.backbone.width, count, kernel_init=start, rngs=rngs)
                for name, count in heads.items()
            }
        )

    def __call__(
        self, pixels: Shaped[Array, "batch frames rows columns 3"], kept: Array | None = None
    ) -> Encoded:
        """Encodes RGB clips with values from 0 to 255. A ViViT can see only `kept` tokens."""
        if self.motion:
            clips = motion(pixels, self.cell)
        else:
            clips = (pixels / 255 - jnp.array(self.mean)) / jnp.array(self.std)
        return self.backbone(clips) if kept is None else self.backbone(clips, kept)


class Network(Generic[Module]):
    """A module's structure without its parameters, which plain JAX functions pass around."""

    def __init__(self, build: Callable[[nnx.Rngs], Module]) -> None:
        self._build = build

        def outline() -> Module:
            key = jax.random.key(0)  # shapes need only one, and tracing a stream of them is slow
            rngs: Any = types.SimpleNamespace(params=lambda: key)
            return build(rngs)

        self._graph, state = nnx.split(nnx.eval_shape(outline))
        self._tree = jax.tree.structure(state)
        self.shapes = _flatten(state)

    def initial(self, seed: int) -> Params:
        """Random parameters."""
        return _flatten(nnx.state(self._build(nnx.Rngs(seed))))

    def bind(self, params: Params) -> Module:
        """The module, holding these parameters."""
        return nnx.merge(
            self._graph, jax.tree.unflatten(self._tree, (params[name] for name in self.shapes))
        )


def classifier(
    architecture: Architecture,
    shape: tuple[int, int, int, int],
    heads: Mapping[str, int],
    compute: Compute,
) -> Network[Classifier]:
    """The network for clips of `shape`, with heads of the given sizes."""
    return Network(functools.partial(Classifier, architecture, shape, heads, compute))


def _flatten(state: Any) -> Params:
    return {
        jax.tree_util.keystr(path[:-1], simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }
