"""The `xv-jax` command: argument parsing and printing only. Each subcommand imports late."""

import argparse
from collections.abc import Sequence

from xv_jax.cli import data, labelling, runs


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="xv-jax",
        description="Use trained runs and check data. To train, run python -m xv_jax.main.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (labelling, runs, data):
        module.add_commands(commands)
    flags = parser.parse_args(argv)

    from xv_jax.runtime.console import run_command

    return run_command(lambda: flags.command(flags))
