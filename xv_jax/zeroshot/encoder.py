"""The frame encoder: a pretrained image model, or the backbone of a run."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from etils import epath

from xv_jax.datasets.clips import Clip
from xv_jax.errors import VideoError
from xv_jax.features.encode import cached_features
from xv_jax.models.architecture import Architecture
from xv_jax.models.network import Params
from xv_jax.runs.backbones import Backbone
from xv_jax.runs.model import Model, digest
from xv_jax.runtime import hosts
from xv_jax.video.sampling import ClipFormat, Views
from xv_jax.zeroshot.spaces import unit


@dataclasses.dataclass(frozen=True)
class Encoder:
    """Gives each video a few instances: its frames' features, or its clips' for a video model."""

    model: Model
    params: Params

    @classmethod
    def of(
        cls, backbone: Backbone, instances: int, clip: ClipFormat, dtype: str = "auto"
    ) -> "Encoder":
        """`clip` is used for a video model that does not come with a run's own format."""
        assert backbone.pretrained
        clip = (
            backbone.run.model.clip
            if backbone.run
            else dataclasses.replace(clip, size=backbone.pretrained.size)
        )
        if _is_image_model(backbone.architecture):
            # SigLIP was trained on whole pictures resized to a square, and ResNets on crops.
            clip = ClipFormat(1, clip.size, squash=backbone.architecture.kind == "siglip")
        model = Model(backbone.architecture, clip, {}, Views(clips=instances), dtype)
        return cls(model, backbone.initial(model))

    @functools.cached_property
    def digest(self) -> str:
        return digest(self.params)

    @functools.cached_property
    def _on_devices(self) -> Params:
        return hosts.replicate(self.params, hosts.make_mesh(local=True))

    def __call__(
        self, clips: Sequence[Clip], cache: epath.Path, normalise: bool = True
    ) -> list[np.ndarray | VideoError]:
        """Each clip's instances, or its error."""
        stored = cached_features(
            self.model, self._on_devices, clips, cache, "Encoding", self.digest
        )
        finish = unit if normalise else np.asarray
        return [
            VideoError(stored.errors[index]) if index in stored.errors else finish(stored[index])
            for index in range(len(clips))
        ]


def _is_image_model(architecture: Architecture) -> bool:
    still = architecture.options.get("tubelet", 1) == 1 and not architecture.motion
    return still and architecture.kind != "timesformer"
