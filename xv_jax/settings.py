"""From a config's name and the command line's overrides to a checked config."""

import ast
import math
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from xv_jax.config import base, shrink_to_trial
from xv_jax.errors import InputError, require_choice, suggest

_CHOICES = {
    "task": ("crossview", "zeroshot"),
    "train.optimizer": ("adamw", "muon", "sgd"),
    "loss.video_distance": ("teacher", "pixels"),
    "loss.attention_distance": ("kl", "l2"),
    "test.pool": ("mean", "max"),
    "zeroshot.pooling": ("mean", "gmil", "nbnn", "fisher"),
    "zeroshot.affinity": ("gaussian", "cross_entropy"),
    "zeroshot.readout": ("ridge", "centred", "paper"),
    "compute.dtype": ("auto", "float32", "bfloat16"),
}
# Closed ranges. Every other number must be finite and at least 0.
_RANGES = {
    **dict.fromkeys(["augment.zoom", "augment.trim", "test.zoom", "test.trim"], (0.01, 1)),
    **dict.fromkeys(["augment.colour", "data.max_unreadable"], (0, 1)),
    **dict.fromkeys(["data.holdout", "train.warmup", "train.label_smoothing"], (0, 0.9)),
    **dict.fromkeys(["train.checkpoint_every", "train.log_every"], (1, math.inf)),
    **dict.fromkeys(["model.drop_tokens", "teacher.drop_tokens"], (0, 0.9)),
    "train.batch_size": (1, 65536),
    "seed": (0, 2**31 - 1),
    "clip.frames": (1, 1024),
    "clip.size": (2, 2048),
    "data.processes": (-1, 1024),
    **dict.fromkeys(["zeroshot.frames", "zeroshot.bags", "zeroshot.splits"], (1, 1024)),
    "test.clips": (0, 100),
    "test.crops": (1, 9),
}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def shipped_configs() -> dict[str, Path]:
    """Inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parent
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def load_config(
    spec: str, overrides: Mapping[str, str] | None = None, trial: bool = False
) -> tuple[ConfigDict, str]:
    """The config `NAME[:paper]` or `FILE.py[:paper]`, and a name for its work directory."""
    location, colon, variant = spec.rpartition(":")
    if not colon or variant.endswith(".py"):
        location, variant = spec, ""
    if variant not in ("", "paper"):
        raise InputError(f"--config={spec}: the only variant is :paper")
    path, shipped = Path(location), shipped_configs()
    if not path.is_file():
        if path.stem not in shipped or str(path.parent) not in (".", "configs"):
            raise InputError(
                f"--config={location}: not found{suggest(path.stem, shipped)}; give a file, "
                f"or one of {', '.join(shipped)}"
            )
        path = shipped[path.stem]
    get_config: Callable[..., ConfigDict] | None = runpy.run_path(str(path)).get("get_config")
    if get_config is None:
        raise InputError(
            f"{path} has no function get_config; start from a copy of configs/custom.py"
        )
    config = get_config(variant) if variant else get_config()
    if trial:
        shrink_to_trial(config)
    for key, text in (overrides or {}).items():
        _override(config, key, text)
    check(config)
    return config, "_".join(filter(None, [path.stem, variant, "trial" * trial]))


def flatten(config: ConfigDict, prefix: str = "") -> dict[str, Any]:
    """Values by dotted key."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= (
            flatten(value, f"{prefix}{key}.")
            if isinstance(value, ConfigDict)
            else {prefix + key: value}
        )
    return flat


def check(config: ConfigDict) -> None:
    """Refuses unknown keys, and values that no run could use."""
    known = flatten(base())
    for key, value in flatten(config).items():
        if key not in known:
            raise InputError(f"the config sets {key}, which is not a key{suggest(key, known)}")
        if key in _CHOICES:
            require_choice(key, value, _CHOICES[key])
        elif isinstance(value, tuple):
            if min(value, default=0 if key in ("loss.layers", "zeroshot.blends") else -1) < 0:
                raise InputError(f"{key} is {value}; it needs numbers that are at least 0")
        elif isinstance(value, int | float):
            low, high = _RANGES.get(key, (0, math.inf))
            if not (low <= value <= high and math.isfinite(value)):
                limits = f"at least {low}" if high == math.inf else f"from {low} to {high}"
                raise InputError(f"{key} is {value}; it must be {limits}")


def _override(config: ConfigDict, key: str, text: str) -> None:
    known = flatten(config)
    if key not in known:
        raise InputError(
            f"--config.{key} is not a config key{suggest(key, known)}; xv_jax/config.py lists them"
        )
    kind = type(known[key])
    try:
        value = _parse(text, kind)
    except (ValueError, KeyError, SyntaxError, TypeError, OverflowError):
        wanted = {bool: "True or False", int: "a whole number", float: "a number"}
        raise InputError(
            f"--config.{key}={text}: give {wanted.get(kind, 'numbers between commas, as 1,2,3')}"
        ) from None
    config.update_from_flattened_dict({key: value})


def _parse(text: str, kind: type) -> Any:
    if kind is bool:
        return _BOOLEANS[text.lower()]
    if kind is int and float(text) == int(float(text)):  # so that 1e4 is a number of steps
        return int(float(text))
    if kind is tuple:
        numbers = ast.literal_eval(f"[{text.strip('()[] ')}]")
        if not all(isinstance(number, int | float) for number in numbers):
            raise ValueError(text)
        return tuple(numbers)
    return kind(text)
