"""Action recognition across viewpoints (CVAR) and classes (URL), in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xv_jax.crossview.loss import cross_view_loss as cross_view_loss
    from xv_jax.errors import InputError as InputError
    from xv_jax.experiment import train as train
    from xv_jax.report.page import write_report as write_report
    from xv_jax.runs.backbones import import_weights as import_weights
    from xv_jax.runs.export import export as export
    from xv_jax.runs.trained import load as load
    from xv_jax.tasks import draw_attention as draw_attention
    from xv_jax.tasks import evaluate as evaluate
    from xv_jax.tasks import extract_features as extract_features
    from xv_jax.video.read import read_video as read_video
    from xv_jax.zeroshot.estimator import URL as URL
    from xv_jax.zeroshot.recogniser import load_zero_shot as load_zero_shot
    from xv_jax.zeroshot.solver import fit_url as fit_url

# Imported on first use, so that `--help` and `read_video` do not wait for JAX.
_HOMES = {
    "URL": "zeroshot.estimator",
    "InputError": "errors",
    "cross_view_loss": "crossview.loss",
    "draw_attention": "tasks",
    "evaluate": "tasks",
    "export": "runs.export",
    "extract_features": "tasks",
    "fit_url": "zeroshot.solver",
    "import_weights": "runs.backbones",
    "load": "runs.trained",
    "load_zero_shot": "zeroshot.recogniser",
    "read_video": "video.read",
    "train": "experiment",
    "write_report": "report.page",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'xv_jax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"xv_jax.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
