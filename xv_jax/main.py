"""Runs every missing stage of an experiment, and resumes it when run again."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence

from xv_jax.errors import InputError

_EXAMPLES = """\
Any config key is set as --config.KEY=VALUE; xv_jax/config.py lists them.

examples:
  python -m xv_jax.main --config=demo
  python -m xv_jax.main --config=configs/charades_ego.py:paper --workdir=runs/paper
  python -m xv_jax.main --config=custom --config.source.train=wall --config.target.train=headset
"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m xv_jax.main",
        description=__doc__,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "--config", required=True, metavar="NAME[:paper]", help="a config's file, or a shipped name"
    )
    add("--workdir", metavar="DIR", help="where the run is kept (default: runs/NAME)")
    add("--trial", action="store_true", help="shrink the run to a few clips and small models")
    add("--control", action="store_true", help="also train with loss.weight=0, and report the gain")
    add = parser.add_argument_group(
        "several hosts (found by themselves on Slurm and TPU pods)"
    ).add_argument
    add("--coordinator", metavar="HOST:PORT", help="the address of host 0")
    add("--hosts", type=int, metavar="N", help="how many processes take part")
    add("--host-index", type=int, metavar="I", help="this one's number, from 0")
    return parser


def parse_overrides(words: Sequence[str]) -> dict[str, str]:
    """`--config.KEY=VALUE`, `--config.KEY VALUE`, or a bare `--config.KEY` for True."""
    overrides, open_key = {}, None
    for word in words:
        if word.startswith("--config."):
            key, equals, value = word.removeprefix("--config.").partition("=")
            overrides[key], open_key = (value, None) if equals else ("True", key)
        elif open_key and not word.startswith("--"):
            overrides[open_key], open_key = word, None
        else:
            raise InputError(f"unknown argument {word}; set a config key as --config.KEY=VALUE")
    return overrides


def _run(flags: argparse.Namespace, words: Sequence[str]) -> None:
    from xv_jax.settings import load_config

    config, name = load_config(flags.config, parse_overrides(words), flags.trial)

    from xv_jax.experiment import run_experiment
    from xv_jax.runtime import hosts
    from xv_jax.runtime.console import print_metrics

    hosts.join_hosts(flags.coordinator, flags.hosts, flags.host_index)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that every stage saves its work
    metrics = run_experiment(
        config, flags.workdir or os.path.join("runs", name), control=flags.control
    )
    if hosts.is_lead():
        print_metrics(metrics)


def main(argv: Sequence[str] | None = None) -> int:
    flags, words = _parser().parse_known_args(argv)
    from xv_jax.runtime.console import run_command

    return run_command(lambda: _run(flags, words))


if __name__ == "__main__":
    status = main()
    if status:  # leave at once: a failed host must not wait for the others to finish
        sys.stdout.flush()
        os._exit(status)
