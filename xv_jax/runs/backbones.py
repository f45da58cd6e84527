"""Choosing a backbone and its starting weights: a named size, a checkpoint or another run."""

import dataclasses
import logging
import os
from typing import Any

import numpy as np

from xv_jax.errors import InputError, require_choice
from xv_jax.models.architecture import NAMED, Architecture
from xv_jax.models.network import Params
from xv_jax.runs.model import Model, digest
from xv_jax.runs.trained import Run
from xv_jax.runs.workdir import RECORD
from xv_jax.runtime.files import Location, absolute
from xv_jax.weights.adapt import adapt
from xv_jax.weights.checkpoint import load_pretrained, save_pretrained
from xv_jax.weights.foreign import Pretrained

_LOG = logging.getLogger(__name__)


def is_run(name: str) -> bool:
    return not name.startswith(("http://", "https://")) and (absolute(name) / RECORD).exists()


class Backbone:
    """An architecture, and the weights that it starts from, if any."""

    def __init__(
        self,
        name: str = "",
        weights: str = "",
        *,
        motion: bool = False,
        cell: int = 0,
        **sizes: int,
    ) -> None:
        """With weights, the sizes follow them, but for the tubelet. A size of 0 is unset."""
        self.origin = weights
        self.run = Run(weights) if weights and is_run(weights) else None
        self.pretrained: Pretrained | None = None
        if self.run:
            model = self.run.model
            self.pretrained = Pretrained(
                model.architecture, self.run.stored_params, model.clip.size
            )
        elif weights:
            self.pretrained = load_pretrained(weights)
        if name or not weights:
            require_choice("the model's name", name, NAMED)

        architecture = self._inflated(NAMED.get(name)) if self.pretrained else NAMED[name]
        options: dict[str, Any] = dict(architecture.options)
        for key, value in sizes.items():
            if value and key not in options:
                raise InputError(f"a {architecture.kind} has no {key} to set; leave it at 0")
            if value and self.pretrained and key != "tubelet" and value != options[key]:
                raise InputError(
                    f"{weights} was trained with {key}={options[key]}, so it cannot have {value}; "
                    f"leave {key} at 0, or clear the weights to train from scratch"
                )
            options |= {key: value} if value else {}
        self.architecture = dataclasses.replace(
            architecture,
            options=options,
            motion=motion or architecture.motion,
            cell=cell or architecture.cell,
        )

    def _inflated(self, named: Architecture | None) -> Architecture:
        """An image model becomes the named kind of video model, with that kind's tubelet."""
        assert self.pretrained
        own = self.pretrained.architecture
        is_image = own.options.get("tubelet") == 1 and own.kind != "timesformer" and not self.run
        if named is None or not is_image or (own.kind == "swin") != (named.kind == "swin"):
            if named and named.kind != own.kind:
                _LOG.info("%s is a %s, so the model is one too.", self.origin, own.kind)
            return own
        options = own.options | {"tubelet": named.options["tubelet"]}
        return dataclasses.replace(own, kind=named.kind, options=options)

    def identity(self) -> str:
        """Stays the same when the weights' file moves, and changes with its contents."""
        return f"weights {digest(self.pretrained.params)}" if self.pretrained else "random weights"

    def initial(self, model: Model, seed: int = 0) -> Params:
        """The model's first parameters. A run's head is kept if it has the same classes."""
        shapes = model.network.shapes
        if self.pretrained is None:
            return model.network.initial(seed)
        params = adapt(self.pretrained, model.architecture, shapes, self.origin)
        for view, classes in model.heads.items():
            names = [name for name in shapes if name.startswith(f"heads.{view}.")]
            if self.run and self.run.model.heads.get(view) == classes:
                params |= {name: self.pretrained.params[name] for name in names}
            else:
                _LOG.info(
                    "The %s head starts afresh: %s has none for its classes.", view, self.origin
                )
                params |= {name: np.zeros(shapes[name].shape, np.float32) for name in names}
        return params


def import_weights(checkpoint: Location, output: Location) -> None:
    """Saves the backbone of any checkpoint or run as one `.safetensors` file."""
    pretrained = Backbone(weights=os.fspath(checkpoint)).pretrained
    if pretrained is None:
        raise InputError("no checkpoint is named; give a hub name, URL, file, folder or run")
    params = {
        name: value for name, value in pretrained.params.items() if name.startswith("backbone.")
    }
    save_pretrained(dataclasses.replace(pretrained, params=params), output)
