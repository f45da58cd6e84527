"""Running a config, whichever task it is for."""

import importlib
import logging

from ml_collections import ConfigDict

from xv_jax.runs.workdir import claim
from xv_jax.runtime import hosts
from xv_jax.runtime.console import print_metrics, show_messages
from xv_jax.runtime.files import Location, absolute, cache_home


def run_experiment(config: ConfigDict, workdir: Location) -> dict[str, float]:
    """Runs every missing stage in the work directory, and returns the metrics."""
    hosts.cache_compilations()
    show_messages(hosts.is_lead())
    folder = absolute(workdir)
    config = config.copy_and_resolve_references()
    with claim(folder):
        if "demo" in config.source.dataset or "demo" in config.target.dataset:
            from xv_jax.demo.videos import render_once

            config.data_dir = str(render_once(cache_home()))
        metrics = importlib.import_module(f"xv_jax.{config.task}.flow").run(config, folder)
    if hosts.is_lead():
        print_metrics(metrics)
    logging.getLogger(__name__).info("The run is in %s.", workdir)
    return metrics
