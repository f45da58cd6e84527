"""Runs CVAR's ablations over seeds, resumes them, and prints tables with standard errors.

python tools/sweep.py --config=charades_ego alpha layers --seeds=3 [--config.KEY=VALUE ...]
python tools/sweep.py --config=ixmas --vary loss.weight=0 loss.weight=0.1
"""

import argparse
import json
import math
import shutil
import statistics
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from xv_jax.errors import InputError, require_choice
from xv_jax.main import parse_overrides
from xv_jax.models.architecture import NAMED
from xv_jax.runtime.console import run_command
from xv_jax.settings import flatten, load_config

Row = dict[str, object]  # overrides; "ensemble" is another row, to be averaged with
_PLAIN: Row = {"loss.weight": 0.0}
_HEADLINES = ("top1", "map", "verb_top1", "noun_top1")


def _distances(config: ConfigDict) -> dict[str, Row]:
    return {
        f"Dx {video}, Da {attention}": {
            "loss.video_distance": video,
            "loss.attention_distance": attention,
        }
        for video in ("pixels", "teacher")
        for attention in ("l2", "kl")
    }


def _layers(config: ConfigDict) -> dict[str, Row]:
    depth = config.model.depth or NAMED[config.model.name].options["depth"]
    lasts = sorted({math.ceil(depth * quarter / 4) for quarter in (1, 2, 3, 4)})
    return {
        f"layers 1 to {last}": {"loss.layers": tuple(range(1, last + 1)) if last < depth else ()}
        for last in lasts
    }


def _backbones(config: ConfigDict) -> dict[str, Row]:
    swin = _PLAIN | {f"model.{key}": config.teacher[key] for key in config.model}
    rows = {"Swin": swin}
    for title, kind in [("ViT", "vivit"), ("TimeSformer", "timesformer")]:
        own: Row = {"model.name": f"{kind}_{config.model.name.partition('_')[2]}"}
        rows |= {
            title: own | _PLAIN,
            f"{title} and Swin": own | _PLAIN | {"ensemble": swin},
            f"{title} + CVAR": own,
        }
    return rows


ABLATIONS: dict[str, Callable[[ConfigDict], dict[str, Row]]] = {
    "weight": lambda _: {"weight 0": _PLAIN, "CVAR": {}},
    "alpha": lambda _: {
        f"alpha {alpha}": {"loss.alpha": alpha} for alpha in (0.0, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0)
    },
    "distances": _distances,
    "layers": _layers,
    "backbone": _backbones,
    "pairing": lambda _: {"unpaired": {"loss.paired": False}, "paired": {"loss.paired": True}},
    "teacher": lambda _: {"cached": {"teacher.live": False}, "live": {"teacher.live": True}},
}


class Sweep:
    """Rows with the same settings share a run, and runs of one seed share a trained teacher."""

    def __init__(
        self, spec: str, overrides: dict[str, str], workdir: Path | None, trial: bool
    ) -> None:
        self._load = lambda row: load_config(
            spec, overrides | {k: str(v) for k, v in row.items()}, trial
        )
        self.base, name = self._load({})
        self.workdir = workdir or Path("runs") / f"{name}_sweep"

    def run(self, row: Row, seed: int) -> Path:
        from xv_jax.experiment import run_experiment

        other = row.get("ensemble")
        alone = {key: value for key, value in row.items() if key != "ensemble"}
        config, _ = self._load(alone | {"seed": seed})
        base = flatten(self.base)
        changes = {k: v for k, v in flatten(config).items() if v != base[k] and k != "seed"}
        name = "".join(
            c if c.isalnum() or c in ".=" else "_"
            for c in ",".join(f"{k}={v}" for k, v in changes.items())
        )
        folder = self.workdir / f"seed{seed}" / (name[:200] or "default")
        trained_teacher = self.workdir / f"seed{seed}" / "teacher"
        shares_teacher = all(key.startswith(("loss.", "model.", "teacher.live")) for key in changes)
        source = self.run(alone, seed) if isinstance(other, dict) else None
        if isinstance(other, dict):
            config.ensemble, folder = (
                str(self.run(other, seed)),
                folder.with_name(f"{folder.name}_ensemble"),
            )

        done, settings = folder / "swept.json", config.to_json(sort_keys=True)
        if not (done.exists() and done.read_text() == settings):
            print(f"Running {folder}", file=sys.stderr)
            if source:
                _copy_once(source, folder)
            elif shares_teacher and config.loss.weight:
                _copy_once(trained_teacher, folder / "teacher")
            run_experiment(config, folder)
            if shares_teacher:
                _copy_once(folder / "teacher", trained_teacher)
            done.write_text(settings)
        return folder

    def metrics(self, row: Row, seed: int) -> dict[str, float]:
        return json.loads((self.run(row, seed) / "metrics.json").read_text())

    def table(self, title: str, rows: dict[str, Row], seeds: int) -> str:
        """Markdown: each row's mean and standard error over seeds."""
        results = {
            name: [self.metrics(row, seed) for seed in range(seeds)] for name, row in rows.items()
        }
        first = next(iter(results.values()))[0]
        keys = [key for key in first if key.partition("/")[2] in _HEADLINES]
        lines = [[title, *keys], ["---"] * (len(keys) + 1)]
        lines += [
            [name, *(mean_and_error([run[key] for run in runs]) for key in keys)]
            for name, runs in results.items()
        ]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _copy_once(source: Path, target: Path) -> None:
    if source.exists() and not target.exists():
        partial = target.with_name(f"{target.name}.partial")
        shutil.copytree(source, partial, dirs_exist_ok=True)
        partial.rename(target)


def mean_and_error(values: Sequence[float]) -> str:
    error = f" ± {statistics.stdev(values) / math.sqrt(len(values)):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{error}"


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("ablations", nargs="*", metavar="ABLATION", help=", ".join(ABLATIONS))
    parser.add_argument("--config", required=True, metavar="NAME[:paper]")
    parser.add_argument(
        "--vary", nargs="+", default=[], metavar="'KEY=VALUE ...'", help="a row for each"
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workdir", type=Path, help="default: runs/NAME_sweep")
    parser.add_argument("--trial", action="store_true")
    flags, words = parser.parse_known_intermixed_args(argv)

    def sweep_all() -> None:
        if flags.seeds < 1 or not (flags.ablations or flags.vary):
            raise InputError("name at least one ablation or --vary row, and at least one seed")
        for name in flags.ablations:
            require_choice("the ablation", name, ABLATIONS)
        sweep = Sweep(flags.config, parse_overrides(words), flags.workdir, flags.trial)
        tables = {name: ABLATIONS[name](sweep.base) for name in flags.ablations}
        if flags.vary:
            tables["settings"] = {
                row: dict(parse_overrides([f"--config.{w}" for w in row.split()]))
                for row in flags.vary
            }
        for title, rows in tables.items():
            print(sweep.table(title, rows, flags.seeds), flush=True)

    return run_command(sweep_all)


if __name__ == "__main__":
    sys.exit(main())
