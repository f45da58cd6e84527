"""Running a config, whichever task it is for."""

import importlib
import logging
from collections.abc import Mapping

from etils import epath
from ml_collections import ConfigDict

from xv_jax.errors import InputError
from xv_jax.runs.workdir import claim
from xv_jax.runtime import hosts
from xv_jax.runtime.console import show_messages
from xv_jax.runtime.files import Location, absolute, cache_home, write_json
from xv_jax.settings import load_config

_HEADLINES = ("top1", "map", "verb_top1", "noun_top1", "action_top1")


def train(
    config: str,
    workdir: Location,
    overrides: Mapping[str, object] | None = None,
    *,
    control: bool = False,
) -> dict[str, float]:
    """What `python -m xv_jax.main` does: `train("custom", "runs/a", {"source.train": "wall"})`."""
    typed = {key: str(value) for key, value in (overrides or {}).items()}
    return run_experiment(load_config(config, typed)[0], workdir, control=control)


def run_experiment(
    config: ConfigDict, workdir: Location, *, control: bool = False
) -> dict[str, float]:
    """Runs every missing stage in the work directory, and returns the metrics.

    With `control`, the same run with `loss.weight=0` follows in its subfolder `control`.
    """
    from xv_jax.report.page import write_report

    views = [config[view] for view in ("source", "target")]
    has_two_views = all(view.train or view.dataset != "own" for view in views)
    if control and not (config.task == "crossview" and config.loss.weight and has_two_views):
        raise InputError("--control needs a cross-view run with both views and loss.weight above 0")
    hosts.cache_compilations()
    show_messages(hosts.is_lead())
    folder, config = absolute(workdir), config.copy_and_resolve_references()
    with hosts.explain_lost_hosts(), claim(folder):
        if any(view.dataset.startswith("demo") for view in views):
            from xv_jax.demo.videos import render_once

            config.data_dir = str(render_once(cache_home()))
        metrics = importlib.import_module(f"xv_jax.{config.task}.flow").run(config, folder)
        if control:
            metrics |= _compare_with_control(config, folder, metrics)
        if hosts.is_lead():
            write_json(folder / "metrics.json", metrics)
            logging.getLogger(__name__).info("The report is %s", write_report(folder))
            if control:
                write_report(folder, folder / "control", output=folder / "comparison.html")
        hosts.barrier("finished")
    return metrics


def _compare_with_control(
    config: ConfigDict, folder: epath.Path, metrics: Mapping[str, float]
) -> dict[str, float]:
    logging.getLogger(__name__).info("Training the control, with loss.weight=0.")
    plain = config.copy_and_resolve_references()
    plain.loss.weight = 0.0
    control = run_experiment(plain, folder / "control")
    keys = [key for name in _HEADLINES if (key := f"target/{name}") in metrics]
    return {f"control/{key}": control[key] for key in keys} | {
        f"gain/{key}": metrics[key] - control[key] for key in keys
    }
