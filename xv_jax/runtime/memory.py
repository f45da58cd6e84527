"""A setting of the C allocator that matters when JAX computes on the CPU."""

import ctypes
import importlib.util
import os
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # mallopt's parameters


def reuse_freed_memory() -> None:
    """Keeps freed blocks in the process. Call it before any threads start.

    XLA allocates a step's scratch space anew each time. By default glibc hands large blocks back
    to the kernel, and faulting them in again takes up to a quarter of the step.
    """
    accelerated = any(importlib.util.find_spec(plugin) for plugin in ("jax_plugins", "libtpu"))
    on_cpu = os.environ.get("JAX_PLATFORMS") == "cpu" or not accelerated
    if on_cpu and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_MAX, 0)
        mallopt(_ARENA_MAX, 1)
        mallopt(_TRIM_THRESHOLD, -1)
