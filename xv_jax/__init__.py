"""Action recognition across viewpoints (CVAR) and classes (URL), in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xv_jax.crossview.loss import cross_view_loss
    from xv_jax.errors import InputError
    from xv_jax.runs.trained import load
    from xv_jax.video.read import read_video
    from xv_jax.zeroshot.estimator import URL
    from xv_jax.zeroshot.recogniser import load_zero_shot
    from xv_jax.zeroshot.solver import fit_url

__all__ = ["URL", "InputError", "cross_view_loss", "fit_url", "load", "load_zero_shot", "read_video"]

# Imported on first use, so that `--help` and `read_video` do not wait for JAX.
_HOMES = {
    "URL": "zeroshot.estimator",
    "InputError": "errors",
    "cross_view_loss": "crossview.loss",
    "fit_url": "zeroshot.solver",
    "load": "runs.trained",
    "load_zero_shot": "zeroshot.recogniser",
    "read_video": "video.read",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'xv_jax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"xv_jax.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
