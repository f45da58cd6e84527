"""Runs small enough for tests."""

import json
import os
import subprocess
import sys

SMALL = {
    "model.name": "vivit_micro",
    "model.weights": "",
    "model.heads": 0,
    "model.patch": 8,
    "model.depth": 2,
    "model.motion": False,
    "teacher.name": "vivit_micro",
    "teacher.weights": "",
    "teacher.depth": 1,
    "teacher.steps": 2,
    "clip.frames": 2,
    "clip.size": 16,
    "train.batch_size": 4,
}


def tiny(colours, **changes):
    """Overrides of `custom` for the colour videos. Write `train__steps` for `train.steps`."""
    settings = {
        "source.train": colours / "wall",
        "target.train": colours / "head",
        "target.val": colours / "val",
        "clip.seconds": 0.4,
        "train.steps": 20,
        "train.learning_rate": 0.01,
        "train.checkpoint_every": 5,
        "train.validate_every": 10,
        "train.log_every": 5,
    }
    return SMALL | settings | {key.replace("__", "."): value for key, value in changes.items()}


def arguments(workdir, settings, config="custom"):
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    return [f"--config={config}", f"--workdir={workdir}", *flags]


def train(workdir, settings, config="custom", flags=()):
    from xv_jax.main import main

    assert main([*arguments(workdir, settings, config), *flags]) == 0
    return json.loads((workdir / "metrics.json").read_text())


def launch(workdir, settings, *flags, devices=1, environment=None):
    """The same in a process of its own."""
    return subprocess.Popen(
        [sys.executable, "-m", "xv_jax.main", *arguments(workdir, settings), *flags],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)} | (environment or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, status=0):
    try:
        output, _ = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == status, output
    return output


def weights(workdir):
    import xv_jax

    return xv_jax.load(workdir).stored_params
