"""A run as a `jax.export` artefact."""

import dataclasses
import os

import jax
import numpy as np

from xv_jax.errors import InputError
from xv_jax.models.transformer import Compute
from xv_jax.runs.trained import Run
from xv_jax.runtime.files import Location, write_bytes, write_json

FORMAT = 1
_MAX_BYTES = 1900 << 20  # the container's limit is 2 GB


def export(run: Location, output: Location, *, view: str | None = None) -> None:
    """Writes a function from uint8 [batch, frames, size, size, 3] to class probabilities.

    It holds the weights, takes any batch size, and runs on CPU, CUDA and TPU in float32.
    `OUTPUT.json` has the class names and how clips are cut.
    """
    opened = Run(run)
    view, params = opened.head(view), opened.stored_params
    if sum(value.nbytes for value in params.values()) > _MAX_BYTES:
        raise InputError(f"{run} has over 1.9 GB of weights, which is more than an artefact holds")
    model = dataclasses.replace(opened.model, fixed_compute=Compute())
    pixels = jax.ShapeDtypeStruct(
        (*jax.export.symbolic_shape("batch"), *model.clip.shape), np.uint8
    )
    function = jax.jit(lambda clips: model.probabilities(params, clips)[view])
    write_bytes(
        output,
        bytes(jax.export.export(function, platforms=("cpu", "cuda", "tpu"))(pixels).serialize()),
    )
    described = model.to_json()
    details = {
        "format": FORMAT,
        "classes": described["heads"][view],
        "clip": described["clip"],
        "views": described["views"],
    }
    write_json(f"{os.fspath(output)}.json", details)
