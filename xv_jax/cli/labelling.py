"""`predict` and `zero-shot`."""

import argparse
import csv
import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xv_jax.cli.arguments import JSON, RUN, VIDEOS, VIEW, add_command, expand_folders, positive
from xv_jax.errors import InputError, VideoError

if TYPE_CHECKING:
    from xv_jax.datasets.clips import Clip

_TABLE_LABELS = 3


def add_commands(commands: Any) -> None:
    for function in (_predict, _zero_shot):
        add = add_command(commands, function)
        if function is _predict:
            add("run", **RUN)
            add("--view", **VIEW)
        else:
            add("--classes", required=True, help='names, as "a,b,c"; or @FILE with one to a line')
            add("--run", help="a fitted zero-shot run (default: untrained SigLIP)")
            add("--encoder", help="another SigLIP checkpoint, by hub name or folder")
            add("--frames", type=positive(int), help="how many frames of each video to look at")
        add("videos", **VIDEOS)
        add("--window", type=positive(float), metavar="S", help="label each S seconds separately")
        add(
            "--top",
            type=positive(int),
            metavar="N",
            help="show N classes (default: 3; all in JSON)",
        )
        add("--json", **JSON)


def _predict(flags: argparse.Namespace) -> int:
    """Label videos with a trained run's classes."""
    from xv_jax.runs.trained import load

    clips = _clips(flags)
    return _print(clips, load(flags.run).predict_clips(clips, view=flags.view), flags)


def _zero_shot(flags: argparse.Namespace) -> int:
    """Label videos with classes given by name, with no training."""
    from xv_jax.datasets.tables import read_text
    from xv_jax.zeroshot.names import check_names

    if flags.classes.startswith("@"):
        typed = read_text(Path(flags.classes[1:])).split("\n")
    else:
        typed = [
            name
            for row in csv.reader(flags.classes.splitlines(), skipinitialspace=True)
            for name in row
        ]
    classes = [name.strip() for name in typed if name.strip()]
    check_names(classes)
    options = {key: value for key in ("encoder", "frames") if (value := getattr(flags, key))}
    if flags.run and options:
        raise InputError("a --run has its own encoder and frames; leave out --encoder and --frames")

    from xv_jax.zeroshot.recogniser import load_zero_shot

    clips = _clips(flags)
    return _print(clips, load_zero_shot(flags.run, **options).predict_clips(clips, classes), flags)


def _clips(flags: argparse.Namespace) -> list["Clip"]:
    from xv_jax.datasets.clips import Clip
    from xv_jax.datasets.inference import split_into_windows

    clips = [Clip(path) for path in expand_folders(flags.videos)]
    return split_into_windows(clips, flags.window) if flags.window else clips


def _print(clips: Sequence["Clip"], results: Iterable[Any], flags: argparse.Namespace) -> int:
    """A bad video is named on stderr and left out, and the exit status is then 1."""
    entries, failed = [], False
    width = min(max(len(clip.path) for clip in clips), 60)
    for clip, result in zip(clips, results, strict=True):
        if isinstance(result, VideoError):
            print(f"error: {result}", file=sys.stderr)
            failed = True
        elif flags.json:
            window = {"start": clip.start, "end": clip.end} if flags.window else {}
            entries.append({"video": clip.path, **window, "predictions": result[: flags.top]})
        else:
            span = f"  {clip.start:8.1f} to {clip.end:.1f} s" if flags.window else ""
            best = result[: flags.top or _TABLE_LABELS]
            labels = "  ".join(f"{entry['score']:4.0%} {entry['label']:<14}" for entry in best)
            print(f"{clip.path:<{width}}{span}  {labels}".rstrip(), flush=True)
    if flags.json:
        print(json.dumps(entries, indent=2))
    return int(failed)
