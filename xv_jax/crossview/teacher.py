"""Where Dx comes from: a teacher's cached features, a live teacher, or the pixels themselves."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from etils import epath

from xv_jax.crossview.loss import mean_video_distance
from xv_jax.datasets.clips import Clip
from xv_jax.datasets.inference import apply_to_views
from xv_jax.errors import InputError, VideoError
from xv_jax.features.encode import cached_features
from xv_jax.features.store import Stored
from xv_jax.models.network import Params
from xv_jax.runs.model import Model
from xv_jax.video.sampling import ClipFormat, Views

_CACHED_SAMPLE, _LIVE_SAMPLE = 4096, 64  # clips of each view that the mean of Dx is taken over
Describe = Callable[[Any, jax.Array], jax.Array]


class Teacher(NamedTuple):
    """Either `cached` by view, or `live` with its `params`."""

    mean_distance: float
    cached: Mapping[str, Stored]
    live: Describe | None = None
    params: Any = ()

    def scale(self, wanted_mean: float) -> float:
        """The factor that gives Dx this mean; 1 if the mean is 0, as in the paper."""
        if not wanted_mean:
            return 1.0
        if not self.mean_distance > 1e-12:
            raise InputError("the teacher gives every clip the same feature; use another teacher")
        logging.getLogger(__name__).info(
            "The teacher's mean Dx is %.3g, and is scaled to %g.", self.mean_distance, wanted_mean
        )
        return wanted_mean / self.mean_distance


def cached_teacher(
    model: Model, params: Params, clips: Mapping[str, Sequence[Clip]], cache: epath.Path
) -> Teacher:
    """One feature for each time window of each clip."""
    stores = {
        view: cached_features(model, params, own, cache, f"Caching {view}")
        for view, own in clips.items()
    }
    samples = [
        np.concatenate([store[i] for i in _thin(np.flatnonzero(store.present), _CACHED_SAMPLE)])
        for store in stores.values()
    ]
    return Teacher(mean_video_distance(*samples), stores)


def live_teacher(
    describe: Describe, params: Any, clips: Mapping[str, Sequence[Clip]], clip_format: ClipFormat
) -> Teacher:
    """Describes each augmented clip inside the step, as the paper does."""
    samples = []
    for own in clips.values():
        found = apply_to_views(describe, params, _thin(own, _LIVE_SAMPLE), clip_format, Views())
        samples.append(np.concatenate([rows for rows in found if not isinstance(rows, VideoError)]))
    return Teacher(mean_video_distance(*samples), {}, describe, params)


def describe_pixels(params: Any, pixels: jax.Array) -> jax.Array:
    """The Euclidean rival of Eq. 12 in CVAR's Table 2."""
    return pixels.reshape(len(pixels), -1) / 255


def _thin(items: Any, most: int) -> Any:
    return items[:: -(-len(items) // most)]
