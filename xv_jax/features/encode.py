"""A backbone's features of clips, through the store."""

from collections.abc import Sequence

from etils import epath

from xv_jax.datasets.clips import Clip
from xv_jax.datasets.inference import apply_to_views
from xv_jax.features.store import Stored, compute_once
from xv_jax.models.network import Params
from xv_jax.runs.model import Model, digest


def cached_features(
    model: Model,
    params: Params,
    clips: Sequence[Clip],
    cache: epath.Path,
    label: str,
    known_digest: str = "",
) -> Stored:
    """A row for each of the model's views of each clip, keyed by everything that decides it."""
    weights = known_digest or digest(params)
    identity = {"model": model.to_json(), "weights": weights, "dtype": model.compute.dtype}
    return compute_once(
        cache,
        identity,
        clips,
        lambda missing: apply_to_views(model.features, params, missing, model.clip, model.views),
        label,
    )
