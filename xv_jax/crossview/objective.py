"""The cross-view term inside the sharded step."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xv_jax.crossview.distances import ATTENTION_DISTANCES, squared_distances
from xv_jax.crossview.loss import pair_errors
from xv_jax.runtime.hosts import AXIS
from xv_jax.training.objective import Seen
from xv_jax.training.step import Metrics


@dataclasses.dataclass(frozen=True)
class CrossView:
    """Ties this device's source clips to the target clips of the whole batch.

    The step's constants are the calibration `scale` of Dx, and the parameters of `live`.
    """

    weight: float
    alpha: float
    beta: float
    attention_distance: str = "kl"
    layers: tuple[int, ...] = ()  # counted from 1; none means all
    paired: bool = False
    live: Callable[[Any, jax.Array], jax.Array] | None = None  # in place of cached features

    def __call__(self, constants: Any, seen: dict[str, Seen]) -> tuple[jax.Array, Metrics]:
        exo_features, exo_maps = self._inputs(constants, seen["source"])
        ego_features, ego_maps = self._inputs(constants, seen["target"])
        if self.paired:  # partners share a row, and so a device
            counted = jnp.diag(seen["target"].rows["paired"])
        else:
            ego_features = jax.lax.all_gather(ego_features, AXIS, axis=0, tiled=True)
            ego_maps = jax.lax.all_gather(ego_maps, AXIS, axis=1, tiled=True)
            counted = jnp.ones((len(exo_features), len(ego_features)))
        # Scaled so that the mean over devices is the mean over all counted pairs.
        shares = counted / jnp.maximum(jax.lax.pmean(counted.sum(), AXIS), 1e-6)

        def mean(values: jax.Array) -> jax.Array:
            return jnp.sum(values * shares, axis=(-2, -1)).mean()

        video = constants["scale"] * squared_distances(exo_features, ego_features)
        attention = ATTENTION_DISTANCES[self.attention_distance](exo_maps, ego_maps)
        loss = self.weight * mean(pair_errors(video, attention, self.alpha, self.beta))
        return loss, {
            "loss/cross_view": loss,
            "distance/video": mean(video),
            "distance/attention": mean(attention),
            "clamped/video": mean(video > self.beta),
            "clamped/attention": mean(attention > self.beta),
        }

    def _inputs(self, constants: Any, view: Seen) -> tuple[jax.Array, jax.Array]:
        assert view.log_attention is not None
        maps = view.log_attention[np.array(self.layers) - 1] if self.layers else view.log_attention
        if self.live is None:
            return view.rows["teacher"], maps
        return self.live(constants["teacher"], view.pixels), maps
