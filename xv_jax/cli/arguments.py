"""What the subcommands' parsers share."""

import argparse
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from xv_jax.errors import InputError

RUN = {"metavar": "RUN", "help": "a work directory"}
VIDEOS = {"nargs": "+", "metavar": "VIDEO", "help": "video files, or folders of them"}
VIEW = {"choices": ["source", "target"], "help": "which head to use (default: the target's)"}
JSON = {"action": "store_true", "help": "print JSON"}


def add_command(
    commands: Any, function: Callable[[argparse.Namespace], int | None]
) -> Callable[..., Any]:
    """Names and describes a subcommand after its function, and returns its `add_argument`."""
    name = function.__name__.strip("_").replace("_", "-")
    parser = commands.add_parser(name, help=function.__doc__, description=function.__doc__)
    parser.set_defaults(command=function)
    return parser.add_argument


def positive(kind: type) -> Callable[[str], Any]:
    def positive_number(text: str) -> Any:
        if not 0 < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not above 0")
        return kind(text)

    return positive_number


def expand_folders(paths: Sequence[str]) -> list[str]:
    """Files stay as they were typed, and a folder gives the videos in it."""
    from xv_jax.datasets.folders import find_media, without_thumbnails

    videos = []
    for path in paths:
        if not os.path.isdir(path):
            videos.append(path)
        elif found := without_thumbnails(find_media(Path(path))):
            videos += [os.path.join(path, os.path.relpath(video, path)) for video in found]
        else:
            raise InputError(f"{path} holds no videos; give video files, or a folder that has some")
    return videos
