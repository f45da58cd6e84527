"""Classifying each view of a batch with its own head (CVAR Eq. 1)."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from xv_jax.models.network import Classifier, Network, Params
from xv_jax.training.jitter import jitter
from xv_jax.training.step import Metrics


class Head(NamedTuple):
    sizes: tuple[int, ...]  # of its groups of classes
    multi_label: bool = False


class Seen(NamedTuple):
    """One view's rows on one device, after the backbone."""

    rows: Mapping[str, jax.Array]
    pixels: jax.Array  # as augmented
    features: jax.Array
    log_attention: jax.Array | None


Extra = Callable[[Any, dict[str, Seen]], tuple[jax.Array, Metrics]]


def cross_entropy(logits: jax.Array, labels: jax.Array, head: Head, smoothing: float) -> jax.Array:
    """The batch's mean loss: softmax within each group, or a sigmoid for each class."""
    if head.multi_label:
        return optax.sigmoid_binary_cross_entropy(logits, labels).sum(axis=1).mean()
    edges = np.cumsum(head.sizes)[:-1]
    groups = zip(jnp.split(logits, edges, 1), jnp.split(labels, edges, 1), strict=True)
    losses = [optax.softmax_cross_entropy(z, optax.smooth_labels(y, smoothing)) for z, y in groups]
    return jnp.sum(jnp.stack(losses), axis=0).mean()


@dataclasses.dataclass(frozen=True)
class Classification:
    """The sum of the views' cross-entropies, and of any `extra` term."""

    network: Network[Classifier]
    heads: Mapping[str, Head]
    size: int  # of the clips that the network takes
    smoothing: float = 0.0
    rotate: bool = False
    drop_tokens: float = 0.0
    extra: Extra | None = None

    def __call__(self, params: Params, constants: Any, batch: Any) -> tuple[jax.Array, Metrics]:
        module = self.network.bind(params)
        pixels = {view: jitter(batch[view], self.size, self.rotate) for view in self.heads}
        # Flow needs no colour. The work of `pixels` is then compiled away, unless `extra` looks.
        inputs = [jitter(batch[view], self.size, self.rotate, module.motion) for view in self.heads]
        encoded = module(jnp.concatenate(inputs), self._kept(module, batch))

        total, metrics, seen = jnp.zeros(()), {}, {}
        for index, (view, head) in enumerate(self.heads.items()):
            rows = batch[view]
            own = slice(index * len(rows["labels"]), (index + 1) * len(rows["labels"]))
            maps = None if encoded.log_attention is None else encoded.log_attention[:, own]
            seen[view] = Seen(rows, pixels[view], encoded.features[own], maps)
            logits = module.heads[view](encoded.features[own])
            loss = cross_entropy(logits, rows["labels"].astype(jnp.float32), head, self.smoothing)
            total += loss
            metrics[f"loss/{view}"] = loss
            metrics[f"data/{view}_skipped"] = rows["skipped"].mean()
            if maps is not None:
                metrics[f"attention/{view}_entropy"] = -(jnp.exp(maps) * maps).sum(-1).mean()
        if self.extra is not None:
            loss, more = self.extra(constants, seen)
            total, metrics = total + loss, metrics | more
        return total, metrics

    def _kept(self, module: Classifier, batch: Any) -> jax.Array | None:
        """One draw for every clip on every device, so that their maps stay comparable."""
        if not self.drop_tokens:
            return None
        tokens = math.prod(module.backbone.positions.shape[:3])
        key = jax.random.key(next(iter(batch.values()))["step_seed"][0])
        return jax.random.permutation(key, tokens)[: math.ceil(tokens * (1 - self.drop_tokens))]
