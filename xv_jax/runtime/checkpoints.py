"""Orbax checkpoints that open on any number of devices."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from etils import epath
from orbax.checkpoint import v1 as ocp

from xv_jax.errors import InputError, RunError

_KEPT = 2


def saved_steps(directory: epath.Path) -> list[int]:
    """The steps of finished checkpoints, ascending."""
    if not directory.exists():
        return []
    from orbax.checkpoint.path import step

    folders = (path for path in directory.iterdir() if path.name.isdigit())
    return sorted(int(path.name) for path in folders if step.is_path_finalized(path))


def restore(directory: epath.Path, shapes: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    """The newest checkpoint that can be read: its step, and the named trees as NumPy arrays."""
    template = jax.tree.map(lambda x: np.broadcast_to(np.zeros((), x.dtype), x.shape), shapes)
    for step in reversed(saved_steps(directory)):
        try:
            return step, ocp.load_checkpointables(directory / str(step), template)
        except Exception as error:  # Orbax and TensorStore raise all kinds for a damaged file
            logging.getLogger(__name__).warning(
                "Checkpoint %s is damaged: %.200s", directory / str(step), error
            )
    raise InputError(
        f"{directory} holds no checkpoint that can be read; train the run first, "
        "or restore its files from a copy"
    )


class Saver:
    """Writes checkpoints in the background. An old one goes only after a newer one is whole."""

    def __init__(self, directory: epath.Path) -> None:
        self._directory = directory
        self._pending: Any = None
        with self._reported():
            self._orbax = ocp.training.Checkpointer(
                directory,
                preservation_policy=ocp.training.preservation_policies.LatestN(_KEPT),  # type: ignore[arg-type]
                cleanup_tmp_directories=True,
            )

    def discard_after(self, step: int) -> None:
        """Removes the damaged checkpoints that `restore` passed over."""
        for later in self._orbax.checkpoints:
            if later.step > step:
                self._orbax.delete(later.step)

    def save(self, step: int, trees: dict[str, Any]) -> None:
        self.wait()
        with self._reported():
            self._pending = self._orbax.save_checkpointables_async(step, trees, force=True)

    def wait(self) -> None:
        pending, self._pending = self._pending, None
        if pending is not None:
            with self._reported():
                pending.result()

    def __enter__(self) -> "Saver":
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        # Closing waits for the other hosts, which a failed one must not do.
        if failure is None or jax.process_count() == 1:
            self.wait()
            self._orbax.close()

    @contextlib.contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise RunError(
                f"could not write a checkpoint in {self._directory}: {str(error)[:300]}\n"
                "Earlier checkpoints are intact. Free some space, and run the same command again."
            ) from None
