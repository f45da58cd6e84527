"""Labelling videos with classes given by name, untrained or with a fitted run."""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from etils import epath

from xv_jax.config import SIGLIP, base
from xv_jax.datasets.clips import Classes, Clip
from xv_jax.errors import InputError, VideoError
from xv_jax.runs.backbones import Backbone
from xv_jax.runs.model import Model
from xv_jax.runs.trained import Prediction, ranked
from xv_jax.runs.workdir import read_record
from xv_jax.runtime import hosts
from xv_jax.runtime.files import Location, absolute, cache_home, read_arrays, write_arrays
from xv_jax.video.sampling import ClipFormat
from xv_jax.zeroshot.encoder import Encoder
from xv_jax.zeroshot.pooling import Pooling, own_similarity
from xv_jax.zeroshot.text import embed_names

if TYPE_CHECKING:
    from xv_jax.zeroshot.methods import Fitted

# Similarities to softmax logits: about SigLIP's own factor, and one that suits URL's cosines.
_OWN_SCALE, _LEARNED_SCALE = 100.0, 10.0


@dataclasses.dataclass(frozen=True)
class Recogniser:
    """An encoder, a way to embed names, and perhaps a model fitted on seen classes."""

    encoder: Encoder
    embedder: str
    fitted: "Fitted | None" = None

    def predict(self, path: str | os.PathLike[str], classes: Sequence[str]) -> list[Prediction]:
        """Every class as `{"label", "score"}`, best first. The scores sum to 1."""
        (result,) = self.predict_clips([Clip(os.fspath(path))], classes)
        if isinstance(result, VideoError):
            raise result
        return result

    def predict_clips(
        self, clips: Sequence[Clip], classes: Sequence[str]
    ) -> list[list[Prediction] | VideoError]:
        """As `predict` for many clips. Each answer is independent of the other clips."""
        if isinstance(classes, str):
            raise InputError(f"classes is the one string {classes!r}; give a list of names")
        cache = absolute(cache_home() / "features")
        embeddings = self._embed(tuple(classes), cache)
        videos = self.encoder(clips, cache)
        readable = [video for video in videos if not isinstance(video, VideoError)]
        rows = iter(
            self.probabilities((self.fitted or own_similarity)(readable, embeddings))
            if readable
            else ()
        )
        names = Classes({"class": list(classes)})
        return [
            video if isinstance(video, VideoError) else ranked(next(rows), names)
            for video in videos
        ]

    @functools.cached_property
    def _embed(self) -> Callable[[tuple[str, ...], epath.Path], np.ndarray]:
        return functools.lru_cache(maxsize=4)(functools.partial(embed_names, self.embedder))

    def probabilities(self, similarities: np.ndarray) -> np.ndarray:
        is_learned = self.fitted is not None and self.fitted.blend is None
        logits = (_LEARNED_SCALE if is_learned else _OWN_SCALE) * similarities
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)

    def save(self, workdir: epath.Path, origin: str) -> dict[str, object]:
        """Writes the fitted model, and returns its part of the run's record.

        An encoder from this machine is copied into the run; one from the hub or a URL is named.
        """
        assert self.fitted
        is_local = Path(origin).expanduser().exists() or origin.startswith("gs://")
        if hosts.is_lead():
            self.fitted.url.save(workdir / "url.npz")
            write_arrays(workdir / "pooling.npz", self.fitted.pooling.arrays)
            if is_local:
                write_arrays(workdir / "encoder.npz", self.encoder.params)
        local_names = Path(self.embedder).expanduser()
        return {
            "encoder": self.encoder.model.to_json(),
            "weights": None if is_local else origin,
            "digest": self.encoder.digest,
            "names": str(local_names.absolute()) if local_names.exists() else self.embedder,
            "pooling": self.fitted.pooling.kind,
            "blend": self.fitted.blend,
        }


def load_zero_shot(
    run: Location | None = None, *, encoder: str = SIGLIP, frames: int | None = None
) -> Recogniser:
    """A zero-shot run's model; or, with no run, a SigLIP `encoder` that sees `frames` frames."""
    hosts.cache_compilations()
    if run is None:
        frames = base().zeroshot.frames if frames is None else frames
        if not 1 <= frames <= 1024:
            raise InputError(f"frames is {frames}; it must be from 1 to 1024")
        backbone = Backbone(weights=encoder)
        if backbone.architecture.kind != "siglip":
            raise InputError(f"{encoder} is not SigLIP; another encoder needs a fitted --run")
        return Recogniser(Encoder.of(backbone, frames, ClipFormat(1, 224)), encoder)

    from xv_jax.zeroshot.estimator import URL  # scikit-learn is slow to import
    from xv_jax.zeroshot.methods import Fitted

    workdir = absolute(run)
    record = read_record(workdir).get("zeroshot")
    if record is None:
        raise InputError(
            f"{run} is not a finished zero-shot run; for a trained one, use xv-jax predict"
        )
    model = Model.from_json(record["encoder"])
    if record["weights"] is None:
        frozen = Encoder(model, read_arrays(workdir / "encoder.npz"))
    else:
        frozen = Encoder(model, Backbone(weights=record["weights"]).initial(model))
        if frozen.digest != record["digest"]:
            raise InputError(
                f"{record['weights']} has changed since {run} was fitted; fit it again"
            )
    url = URL.load(workdir / "url.npz").set_params(transductive=False)
    pooling = Pooling(record["pooling"], read_arrays(workdir / "pooling.npz"))
    return Recogniser(frozen, record["names"], Fitted(pooling, url, record["blend"]))
