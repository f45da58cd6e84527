"""`attention`, `features`, `evaluate`, `report`, `export` and `import-weights`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from xv_jax.cli.arguments import JSON, RUN, VIDEOS, VIEW, add_command, expand_folders, positive
from xv_jax.errors import InputError, VideoError


def add_commands(commands: Any) -> None:
    def output(add: Any, meaning: str, required: bool = True) -> None:
        add("-o", "--output", required=required, metavar="OUT", help=meaning)

    add = add_command(commands, _attention)
    add("run", **RUN)
    add("video", metavar="VIDEO")
    output(add, "a .png of the middle clip's frames, or an .mp4 of the whole video")
    add("--layer", type=int, default=-1, help="from 1; or from -1, the last and the default")
    add("--start", type=float, default=0.0, metavar="S", help="in seconds")
    add("--end", type=float, metavar="S")

    add = add_command(commands, _features)
    add("encoder", metavar="RUN_OR_ENCODER", help="a work directory, hub name or checkpoint")
    add("videos", **VIDEOS)
    output(add, "an .npz file, with [frames or clips, width] under each video's path")
    add("--count", type=positive(int), help="frames or clips of each video")

    add = add_command(commands, _evaluate)
    add("run", **RUN)
    add(
        "--data",
        default="",
        metavar="PATH",
        help="a list or class folders (default: the run's val)",
    )
    add("--view", **VIEW)
    add("--clips", type=positive(int), help="temporal views (default: the run's)")
    add("--crops", type=positive(int), help="spatial views (default: the run's)")
    add("--json", **JSON)

    add = add_command(commands, _report)
    add("runs", nargs="+", **RUN)
    output(add, "the page (default: RUN/report.html; for several runs, comparison.html)", False)

    add = add_command(commands, _export)
    add("run", **RUN)
    output(add, "the artefact; its classes and input format go beside it, in OUT.json")
    add("--view", **VIEW)

    add = add_command(commands, _import_weights)
    add("checkpoint", metavar="CHECKPOINT", help="a hub name, URL, file, folder or run")
    output(add, "a .safetensors file, for model.weights or teacher.weights")


def _attention(flags: argparse.Namespace) -> None:
    """Draw where a run's model looks in a video."""
    _require_suffix(flags.output, ".png", ".mp4", beside=flags.video)
    from xv_jax.tasks import draw_attention

    draw_attention(
        flags.run, flags.video, flags.output, layer=flags.layer, start=flags.start, end=flags.end
    )
    print(flags.output)


def _features(flags: argparse.Namespace) -> int:
    """Save a backbone's features of videos."""
    _require_suffix(flags.output, ".npz")
    from xv_jax.runtime.files import write_arrays
    from xv_jax.tasks import extract_features

    found = extract_features(flags.encoder, expand_folders(flags.videos), flags.count)
    arrays = {path: rows for path, rows in found.items() if not isinstance(rows, VideoError)}
    for path in found.keys() - arrays.keys():
        print(f"error: {found[path]}", file=sys.stderr)
    if arrays:
        write_arrays(flags.output, arrays)
        print(flags.output)
    return int(len(arrays) < len(found))


def _evaluate(flags: argparse.Namespace) -> None:
    """Test a run on its validation clips, or on others. The run's files stay as they are."""
    from xv_jax.runtime.console import print_metrics
    from xv_jax.tasks import evaluate

    metrics = evaluate(flags.run, flags.data, view=flags.view, clips=flags.clips, crops=flags.crops)
    print_metrics(metrics, flags.json)


def _report(flags: argparse.Namespace) -> None:
    """Write a run's HTML report, or a comparison of several runs."""
    from xv_jax.report.page import write_report

    if flags.output:
        _require_suffix(flags.output, ".html")
    print(write_report(*flags.runs, output=flags.output))


def _export(flags: argparse.Namespace) -> None:
    """Save a run as a jax.export artefact, which runs without xv_jax."""
    from xv_jax.runs.export import export

    export(flags.run, flags.output, view=flags.view)
    print(flags.output)


def _import_weights(flags: argparse.Namespace) -> None:
    """Convert a checkpoint into one file that needs neither PyTorch nor the network."""
    _require_suffix(flags.output, ".safetensors", beside=flags.checkpoint)
    from xv_jax.runs.backbones import import_weights

    import_weights(flags.checkpoint, flags.output)
    print(flags.output)


def _require_suffix(output: str, *suffixes: str, beside: str = "") -> None:
    if Path(output).suffix.lower() not in suffixes:
        raise InputError(f"-o {output}: the name must end in {' or '.join(suffixes)}")
    if beside and Path(output).resolve() in (
        Path(beside).resolve(),
        Path(beside, "model.safetensors").resolve(),
    ):
        raise InputError(f"-o {output} would overwrite the input; choose another name")
