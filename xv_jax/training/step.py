"""One data-parallel optimiser step, for any objective."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from xv_jax.models.network import Params
from xv_jax.runtime.hosts import AXIS

Metrics = dict[str, jax.Array]
# (params, constants, one device's rows) -> that device's loss, and figures to log. The mean of
# the devices' losses is what is minimised.
Objective = Callable[[Params, Any, Any], tuple[jax.Array, Metrics]]


class State(NamedTuple):
    params: Params
    optimizer: Any


@dataclasses.dataclass(frozen=True)
class Schedule:
    """The config's `train` section, which explains each field."""

    steps: int
    batch_size: int
    optimizer: str = "adamw"
    learning_rate: float = 1e-3
    head_rate: float = 1.0
    warmup: float = 0.05
    weight_decay: float = 0.05
    clip_norm: float = 1.0
    label_smoothing: float = 0.0
    checkpoint_every: int = 1000
    validate_every: int = 0
    log_every: int = 50

    def rate(self) -> optax.Schedule:
        """A linear warm-up, then cosine decay."""
        warm = int(self.warmup * self.steps)
        peak = self.learning_rate
        return optax.warmup_cosine_decay_schedule(peak / (warm + 1), peak, warm, self.steps)

    def transformation(self) -> optax.GradientTransformation:
        def decayed(params: Params) -> dict[str, bool]:
            return {name: name.endswith(".kernel") for name in params}

        def in_heads(params: Params) -> dict[str, bool]:
            return {name: name.startswith("heads.") for name in params}

        if self.optimizer == "adamw":
            descend = optax.adamw(self.rate(), weight_decay=self.weight_decay, mask=decayed)
        elif self.optimizer == "muon":
            descend = optax.contrib.muon(
                self.rate(),
                weight_decay=self.weight_decay,
                muon_weight_dimension_numbers=_hidden_matrices,
                consistent_rms=0.2,  # so that one learning rate serves it and Adam
            )
        else:
            decay = optax.add_decayed_weights(self.weight_decay, decayed)
            descend = optax.chain(decay, optax.sgd(self.rate(), momentum=0.9))
        clip = optax.clip_by_global_norm(self.clip_norm) if self.clip_norm else optax.identity()
        return optax.chain(clip, descend, optax.masked(optax.scale(self.head_rate), in_heads))


def _hidden_matrices(params: Params) -> dict[str, Any]:
    """What Muon orthogonalises. It leaves the other parameters to Adam."""
    matrix = optax.contrib.MuonDimensionNumbers()
    return {
        name: matrix
        if name.startswith("backbone.") and name.endswith(".kernel") and np.ndim(value) == 2
        else None
        for name, value in params.items()
    }


def make_step(objective: Objective, optimizer: optax.GradientTransformation, mesh: Any) -> Any:
    """The jitted `(state, constants, batch, stop) -> (state, metrics)`. It consumes `state`.

    `stop` has a number for each device, and comes back averaged, so that hosts agree on stopping.
    """

    def on_device(
        state: State, constants: Any, batch: Any, stop: jax.Array
    ) -> tuple[State, Metrics]:
        differentiate = jax.value_and_grad(objective, has_aux=True)
        (loss, metrics), gradients = differentiate(state.params, constants, batch)
        # Without `check_vma`, each device holds the gradient of its own loss, with what other
        # devices' losses sent back through collectives; their mean is the global gradient.
        gradients, metrics = jax.lax.pmean(
            (gradients, {**metrics, "loss": loss, "stop": stop[0]}), AXIS
        )
        updates, moments = optimizer.update(gradients, state.optimizer, state.params)
        params: Any = optax.apply_updates(state.params, updates)
        return State(params, moments), {**metrics, "gradient_norm": optax.tree.norm(gradients)}

    whole, split = jax.P(), jax.P(AXIS)
    sharded = jax.shard_map(
        on_device,
        mesh=mesh,
        in_specs=(whole, whole, split, split),
        out_specs=whole,
        check_vma=False,
    )
    return jax.jit(sharded, donate_argnums=0)
