"""`score`, `check` and `prepare`."""

import argparse
from pathlib import Path
from typing import Any

from xv_jax.cli.arguments import JSON, add_command
from xv_jax.runtime.console import print_metrics


def add_commands(commands: Any) -> None:
    add = add_command(commands, _score)
    add("submission", type=Path, metavar="SUBMISSION")
    add("--dataset", required=True, choices=["charades_ego", "epic55", "epic100"])
    add("--annotations", required=True, type=Path, metavar="FILE", help="the split's CSV file")
    add("--json", **JSON)


def _score(flags: argparse.Namespace) -> None:
    """Compute a saved submission's official metrics."""
    from xv_jax.datasets.submissions import score_submission

    print_metrics(score_submission(flags.dataset, flags.annotations, flags.submission), flags.json)
