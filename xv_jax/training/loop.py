"""The training loop: resume, step, log, validate, save."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import grain
import jax
import jax.numpy as jnp
import numpy as np
from clu import parameter_overview
from etils import epath

from xv_jax.errors import RunError
from xv_jax.models.network import Params
from xv_jax.runs.workdir import CHECKPOINTS
from xv_jax.runtime import checkpoints, hosts
from xv_jax.runtime.signals import stop_requests
from xv_jax.training.monitor import Monitor
from xv_jax.training.step import Objective, Schedule, State, make_step

_LOG = logging.getLogger(__name__)


def train(
    workdir: epath.Path,
    schedule: Schedule,
    objective: Objective,
    batches: Callable[[range], grain.IterDataset],
    *,
    shapes: Params,
    initial: Callable[[], Params],
    constants: Any = (),
    validate: Callable[[Params], Mapping[str, float]] | None = None,
    views: int = 1,
    max_unreadable: float = 0.05,
    label: str = "Training",
) -> Params:
    """Trains from the newest checkpoint, or from `initial`, and returns the final parameters.

    SIGTERM or Ctrl-C saves a checkpoint and raises KeyboardInterrupt.
    """
    mesh, optimizer = hosts.make_mesh(), schedule.transformation()
    first, state = _resume(workdir, State(shapes, jax.eval_shape(optimizer.init, shapes)))
    if state is None:
        params = initial()
        state = State(params, jax.jit(optimizer.init)(params))
    if first >= schedule.steps:
        return state.params
    if first:
        _LOG.info("Resuming from step %d.", first)
    state, constants = hosts.replicate((state, constants), mesh)
    step_function = make_step(objective, optimizer, mesh)
    flags = [hosts.shard(np.full(jax.local_device_count(), up, np.float32), mesh) for up in (0, 1)]
    on_devices = batches(range(first, schedule.steps)).map(lambda batch: hosts.shard(batch, mesh))

    with (
        checkpoints.Saver(workdir / CHECKPOINTS) as saver,
        contextlib.closing(
            Monitor(workdir, label, schedule, first, views, max_unreadable)
        ) as monitor,
        contextlib.closing(
            iter(grain.experimental.ThreadPrefetchIterDataset(on_devices, prefetch_buffer_size=2))
        ) as stream,
        stop_requests() as stop_requested,
        _explain_failures(),
    ):
        saver.discard_after(first)
        overview = parameter_overview.get_parameter_overview(shapes, include_stats=False)
        monitor.curves.add_text("parameters", overview)
        unread: list[tuple[int, Any]] = []
        stopping = False

        def read_metrics(keep: int) -> None:
            nonlocal stopping
            while len(unread) > keep:
                step, metrics = unread.pop(0)
                values = {name: float(value) for name, value in jax.device_get(metrics).items()}
                stopping |= values.pop("stop") > 0
                monitor.record(step, values)

        for step in range(first + 1, schedule.steps + 1):
            # The devices are idle only if they have finished the step before.
            asked = time.perf_counter()
            batch = next(stream)
            if not unread or unread[-1][1]["loss"].is_ready():
                monitor.waited += time.perf_counter() - asked
            state, metrics = step_function(state, constants, batch, flags[stop_requested.is_set()])
            unread.append((step, metrics))
            read_metrics(keep=1)  # a step behind, so that the devices always have work

            is_last = step == schedule.steps
            if validate and schedule.validate_every and step % schedule.validate_every == 0:
                read_metrics(keep=0)
                scores = validate(state.params)
                monitor.curves.add(step, {f"validation/{name}": v for name, v in scores.items()})
                _LOG.info("Step %d: %s", step, ", ".join(f"{n} {v:.1f}" for n, v in scores.items()))
                monitor.restart_clock()
            if stopping or is_last or step % schedule.checkpoint_every == 0:
                read_metrics(keep=0)
                if not _is_finite(state):
                    raise RunError(
                        f"the weights overflowed at step {step}; lower train.learning_rate"
                    )
                monitor.curves.save()
                saver.save(step, {"params": state.params, "optimizer": _by_name(state.optimizer)})
                if stopping:
                    saver.wait()
                    _LOG.info("Saved step %d.", step)
                    raise KeyboardInterrupt
        if any(hosts.from_every_host(stop_requested.is_set())):
            raise KeyboardInterrupt
    return hosts.local_copy(state.params)


def _resume(workdir: epath.Path, shapes: State) -> tuple[int, Any]:
    if not checkpoints.saved_steps(workdir / CHECKPOINTS):
        return 0, None
    moments = _by_name(shapes.optimizer)
    step, saved = checkpoints.restore(
        workdir / CHECKPOINTS, {"params": shapes.params, "optimizer": moments}
    )
    leaves = [saved["optimizer"][name] for name in moments]
    return step, State(
        saved["params"], jax.tree.unflatten(jax.tree.structure(shapes.optimizer), leaves)
    )


def _by_name(tree: Any) -> dict[str, Any]:
    """A flat dictionary, so that checkpoints do not depend on Optax's classes."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


@jax.jit
def _is_finite(tree: Any) -> jax.Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


@contextlib.contextmanager
def _explain_failures() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, MemoryError) as error:
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
            raise RunError(
                "the step does not fit in memory. Pass --config.compute.remat=True, which changes "
                "no result; or lower train.batch_size, clip.frames or clip.size."
            ) from None
        if "Worker process was terminated" in str(error):
            raise RunError(
                "a decoding process died, perhaps for lack of memory. Run the same command to go "
                "on from the last checkpoint; if it dies again, lower data.processes."
            ) from None
        raise
