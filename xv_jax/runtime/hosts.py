"""Starting JAX on one host or many, and moving values between hosts and devices."""

import contextlib
import glob
import importlib.util
import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from xv_jax.errors import InputError, RunError
from xv_jax.runtime.files import cache_home

AXIS = "batch"  # the mesh's only axis
Item = TypeVar("Item")


def cache_compilations() -> None:
    """Keeps compiled programs between processes, unless the user has chosen a place for them."""
    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(cache_home() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def join_hosts(coordinator: str | None, count: int | None, index: int | None) -> None:
    """Joins the hosts that the flags name, or else those of a Slurm step or TPU pod."""
    if coordinator or count is not None or index is not None:
        if not (coordinator and count and index is not None and 0 <= index < count):
            raise InputError("give --coordinator, --hosts and a --host-index below it together")
        jax.distributed.initialize(
            coordinator,
            count,
            index,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator,
        )
    elif int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1 or _on_tpu_pod():
        jax.distributed.initialize()
    barrier("start")  # connects the hosts while they are still in step


@contextlib.contextmanager
def explain_lost_hosts() -> Iterator[None]:
    """A collective fails when another host has died; this says so."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if jax.process_count() == 1 or not re.search("Gloo|NCCL|UNAVAILABLE|DEADLINE", str(error)):
            raise
        raise RunError(
            f"lost contact with another host ({str(error)[:200]}). Its log has the cause. Run the "
            "same command on every host to go on from the last checkpoint."
        ) from None


def _on_tpu_pod() -> bool:
    if "TPU_WORKER_HOSTNAMES" in os.environ:
        return "," in os.environ["TPU_WORKER_HOSTNAMES"]
    chips = glob.glob("/dev/accel[0-9]*") + glob.glob("/dev/vfio/[0-9]*")
    return bool(chips and importlib.util.find_spec("libtpu"))


def cores() -> int:
    """How many processor cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_lead() -> bool:
    """Whether this host is the one that writes logs and results."""
    return jax.process_index() == 0


def barrier(name: str) -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)


def my_share(items: Sequence[Item]) -> Sequence[Item]:
    """This host's items. Each item belongs to exactly one host."""
    return items[jax.process_index() :: jax.process_count()]


def join_shares(share: np.ndarray, total: int) -> np.ndarray:
    """Undoes `my_share`: every host gets all `total` rows, in order."""
    hosts = jax.process_count()
    if hosts == 1:
        return share
    padded = np.zeros((-(-total // hosts), *share.shape[1:]), share.dtype)
    padded[: len(share)] = share
    shares = np.asarray(multihost_utils.process_allgather(padded))
    return shares.swapaxes(0, 1).reshape(-1, *share.shape[1:])[:total]


def from_every_host(value: Any) -> list[Any]:
    """Each host's JSON value."""
    hosts = jax.process_count()
    if hosts == 1:
        return [value]
    text = json.dumps(value).encode()
    longest = int(join_shares(np.array([len(text)], np.int32), hosts).max())
    texts = join_shares(np.frombuffer(text.ljust(longest), np.uint8)[None], hosts)
    return [json.loads(row.tobytes()) for row in texts]


def make_mesh(local: bool = False) -> Mesh:
    """All devices in a row, host by host; or this host's alone."""
    devices = jax.local_devices() if local else jax.devices()
    return Mesh(np.array(sorted(devices, key=lambda d: (d.process_index, d.id))), (AXIS,))


def replicate(tree: Any, mesh: Mesh) -> Any:
    """Puts a whole copy on every device. All hosts pass the same values."""
    sharding = NamedSharding(mesh, PartitionSpec())
    if not mesh.is_multi_process:
        return jax.device_put(local_copy(tree), sharding)
    return jax.tree.map(
        lambda x: jax.make_array_from_process_local_data(sharding, np.asarray(x)), local_copy(tree)
    )


def local_copy(tree: Any) -> Any:
    """Replicated arrays as arrays that this host can use alone."""
    return jax.tree.map(
        lambda x: (
            x.addressable_data(0) if isinstance(x, jax.Array) and not x.is_fully_addressable else x
        ),
        tree,
    )


def shard(tree: Any, mesh: Mesh) -> Any:
    """Splits this host's rows among its devices, as its part of a global batch."""
    sharding = NamedSharding(mesh, PartitionSpec(AXIS))
    if not mesh.is_multi_process:
        return jax.device_put(tree, sharding)
    return jax.tree.map(lambda x: jax.make_array_from_process_local_data(sharding, x), tree)
