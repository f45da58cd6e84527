"""Fitting pretrained weights to other clips: more frames, another size, longer tubelets."""

import logging

import jax
import numpy as np

from xv_jax.errors import InputError, first_few
from xv_jax.models.architecture import Architecture
from xv_jax.models.network import Params
from xv_jax.weights.foreign import Pretrained

_LOG = logging.getLogger(__name__)
_EMBED, _POSITIONS = "backbone.embed.kernel", "backbone.positions"


def adapt(
    pretrained: Pretrained, architecture: Architecture, shapes: Params, origin: str
) -> Params:
    """The backbone's parameters in the given shapes. One left over or missing is an error."""
    params = {n: value for n, value in pretrained.params.items() if n.startswith("backbone.")}
    if _EMBED in params:
        params[_EMBED] = _inflate(params[_EMBED], pretrained.architecture, architecture)
    if _POSITIONS in params and params[_POSITIONS].shape != shapes[_POSITIONS].shape:
        before, after = params[_POSITIONS].shape, shapes[_POSITIONS].shape
        _LOG.info("Resized the positions of %s from %s to %s.", origin, before[:3], after[:3])
        params[_POSITIONS] = _resize(params[_POSITIONS], after)
    if (pretrained.architecture.kind, architecture.kind) == ("vivit", "timesformer"):
        params |= _time_attention(params)

    found = {name: value.shape for name, value in params.items()}
    needed = {name: value.shape for name, value in shapes.items() if name.startswith("backbone.")}
    misfits = [
        f"{name}: it has {found.get(name, 'none')}, and the model has {needed.get(name, 'none')}"
        for name in sorted(found | needed)
        if found.get(name) != needed.get(name)
    ]
    if misfits:
        raise InputError(
            f"{origin} does not fit the model; leave its sizes unset:{first_few(misfits)}"
        )
    return params


def _inflate(kernel: np.ndarray, before: Architecture, after: Architecture) -> np.ndarray:
    """Shares the filter out over the new tubelet, so that a still video gives the same tokens."""
    old, new = before.options.get("tubelet", 1), after.options.get("tubelet", 1)
    if old == new:
        return kernel
    return np.tile(kernel.reshape(old, -1, kernel.shape[-1]).sum(axis=0) / new, (new, 1))


def _resize(positions: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    in_space = jax.image.resize(positions, (len(positions), *shape[1:]), "cubic")
    return np.asarray(jax.image.resize(in_space, shape, "linear"))


def _time_attention(params: Params) -> Params:
    """TimeSformer's start from an image model: copies of its attention, whose output is zero."""
    added = {}
    for name, value in params.items():
        words = name.split(".")
        if words[1] == "blocks" and words[3] in ("norm", "attention"):
            added[name.replace(f".{words[3]}.", f".time_{words[3]}.")] = value.copy()
        if ".attention.output." in name:
            added[name.replace(".attention.output.", ".time_output.")] = np.zeros_like(value)
    return added
