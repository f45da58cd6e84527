"""Reading PyTorch tensors into our layout, so that none is missed and none is left over."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from xv_jax.errors import InputError, first_few
from xv_jax.models.architecture import Architecture
from xv_jax.models.network import Params

_ACTIVATIONS = {
    "gelu": "gelu",
    "gelu_fast": "gelu_tanh",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
}


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A backbone with its weights, at the clip size that it was trained on."""

    architecture: Architecture
    params: Params
    size: int = 224


class Foreign:
    """A foreign checkpoint, emptied tensor by tensor into `params`."""

    def __init__(self, tensors: Mapping[str, np.ndarray], origin: str, prefix: str = "") -> None:
        self.origin = origin
        self.tensors = {name.removeprefix(prefix): value for name, value in tensors.items()}
        self.params: Params = {}

    def take(self, name: str) -> np.ndarray:
        if name not in self.tensors:
            raise InputError(f"{self.origin}: the tensor {name} is missing; use a whole checkpoint")
        return self.tensors.pop(name).astype(np.float32, copy=False)

    def count(self, pattern: str) -> int:
        """How many different numbers the pattern's group takes among the tensors' names."""
        return len({found[1] for name in self.tensors if (found := re.match(pattern, name))})

    def linear(self, ours: str, theirs: str, bias: bool = True) -> None:
        """A linear layer, or a convolution over non-overlapping patches, which is the same."""
        weight = np.moveaxis(self.take(f"{theirs}.weight"), 1, -1)
        self.params[f"{ours}.kernel"] = weight.reshape(len(weight), -1).T
        if bias:
            self.params[f"{ours}.bias"] = self.take(f"{theirs}.bias")

    def norm(self, ours: str, theirs: str) -> None:
        self.params[f"{ours}.scale"] = self.take(f"{theirs}.weight")
        self.params[f"{ours}.bias"] = self.take(f"{theirs}.bias")

    def attention(self, ours: str, theirs: str, inputs: str | tuple[str, ...], output: str) -> None:
        """`inputs` names the query, key and value layers, or is the prefix of a joint one."""
        parts = ("query", "key", "value")
        if isinstance(inputs, str):
            weights = np.split(self.take(f"{theirs}.{inputs}weight"), 3)
            biases = np.split(self.take(f"{theirs}.{inputs}bias"), 3)
            for part, weight, bias in zip(parts, weights, biases, strict=True):
                self.params |= {f"{ours}.{part}.kernel": weight.T, f"{ours}.{part}.bias": bias}
        else:
            for part, name in zip(parts, inputs, strict=True):
                self.linear(f"{ours}.{part}", f"{theirs}.{name}")
        self.linear(f"{ours}.output", f"{theirs}.{output}")

    def feed_forward(self, ours: str, theirs: str, norm: str, expand: str, reduce: str) -> None:
        self.norm(f"{ours}.norm", f"{theirs}.{norm}")
        self.linear(f"{ours}.expand", f"{theirs}.{expand}")
        self.linear(f"{ours}.reduce", f"{theirs}.{reduce}")

    def block(self, ours: str, theirs: str, names: "BlockNames") -> None:
        self.norm(f"{ours}.norm", f"{theirs}.{names.norm}")
        self.attention(f"{ours}.attention", theirs, names.inputs, names.output)
        self.feed_forward(f"{ours}.feed_forward", theirs, *names.feed_forward)

    def finish(self, unused: str, prefix: str = "backbone.") -> Params:
        """The parameters. Only tensors that match `unused`, such as a classifier, may remain."""
        left = [name for name in self.tensors if not re.search(unused, name)]
        if left:
            raise InputError(
                f"{self.origin} has tensors that the model has no place for, so it is another "
                f"variant; choose a supported checkpoint:{first_few(left)}"
            )
        return {prefix + name: value for name, value in self.params.items()}


@dataclasses.dataclass(frozen=True)
class BlockNames:
    """What one library calls the parts of a transformer block."""

    norm: str
    inputs: str | tuple[str, ...]
    output: str
    feed_forward: tuple[str, str, str]


def transformer_options(config: Mapping[str, Any]) -> dict[str, Any]:
    """Sizes from a `transformers` config, which leaves out those that equal ViT-B's."""
    return {
        "width": config.get("hidden_size", 768),
        "depth": config.get("num_hidden_layers", 12),
        "heads": config.get("num_attention_heads", 12),
        "hidden": config.get("intermediate_size", 3072),
    }


def activation(name: str, origin: str) -> str:
    if name not in _ACTIVATIONS:
        raise InputError(f"{origin}: the activation {name!r} is not supported; only GELU is")
    return _ACTIVATIONS[name]
