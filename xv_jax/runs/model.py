"""A classifier together with what it expects and what its outputs mean."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xv_jax.datasets.clips import Classes, Clip
from xv_jax.datasets.inference import apply_to_views
from xv_jax.errors import VideoError
from xv_jax.models.architecture import Architecture
from xv_jax.models.network import Classifier, Network, Params, classifier
from xv_jax.models.transformer import Compute
from xv_jax.video.sampling import ClipFormat, Views


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """Everything about a model but its weights."""

    architecture: Architecture
    clip: ClipFormat
    heads: dict[str, Classes] = dataclasses.field(default_factory=dict)  # by view
    views: Views = dataclasses.field(default_factory=Views)
    dtype: str = "auto"
    remat: bool = False
    fixed_compute: Compute | None = None  # in place of this platform's

    def to_json(self) -> dict[str, Any]:
        """Without the precision and rematerialisation, which belong to the machine."""
        stored = dataclasses.asdict(self)
        return {key: stored[key] for key in ("architecture", "clip", "heads", "views")}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Model":
        return cls(
            Architecture(**stored["architecture"]),
            ClipFormat(**stored["clip"]),
            {view: Classes(**classes) for view, classes in stored["heads"].items()},
            Views(**stored["views"]),
        )

    @functools.cached_property
    def compute(self) -> Compute:
        return self.fixed_compute or Compute.for_platform(self.dtype, self.remat)

    @functools.cached_property
    def network(self) -> Network[Classifier]:
        heads = {view: len(classes.names) for view, classes in self.heads.items()}
        return classifier(self.architecture, self.clip.shape, heads, self.compute)

    def features(self, params: Params, pixels: jax.Array) -> jax.Array:
        """The backbone's feature of each clip."""
        return self.network.bind(params)(pixels).features

    def probabilities(self, params: Params, pixels: jax.Array) -> dict[str, jax.Array]:
        """Each head's class probabilities for each clip."""
        module = self.network.bind(params)
        features = module(pixels).features
        outputs = {}
        for view, classes in self.heads.items():
            squash = jax.nn.sigmoid if classes.multi_label else jax.nn.softmax
            groups = jnp.split(module.heads[view](features), np.cumsum(classes.sizes)[:-1], axis=1)
            outputs[view] = jnp.concatenate([squash(group) for group in groups], axis=1)
        return outputs

    def score(
        self, params: Params, clips: Sequence[Clip], view: str, views: Views
    ) -> Iterator[np.ndarray | VideoError]:
        """Each clip's probabilities from one head, pooled over its test views; or its error."""
        for rows in apply_to_views(self._scorers[view], params, clips, self.clip, views):
            yield rows if isinstance(rows, VideoError) else getattr(rows, views.pool)(axis=0)

    @functools.cached_property
    def _scorers(self) -> dict[str, Any]:
        # Kept, because a new function would be compiled again.
        return {
            view: lambda params, pixels, view=view: self.probabilities(params, pixels)[view]
            for view in self.heads
        }


def digest(params: Params) -> str:
    """A hash of the weights."""
    hashed = hashlib.sha256()
    for name in sorted(params):
        hashed.update(name.encode())
        value = np.asarray(params[name])
        hashed.update(np.ravel(value, order="K").data)
    return hashed.hexdigest()[:16]
