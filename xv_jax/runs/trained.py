"""Loading a trained run and labelling videos with it."""

import functools
import os
from collections.abc import Iterator, Sequence
from typing import TypedDict

import numpy as np

from xv_jax.datasets.clips import Classes, Clip
from xv_jax.errors import InputError, VideoError, require_choice
from xv_jax.models.network import Params
from xv_jax.runs.model import Model
from xv_jax.runs.workdir import CHECKPOINTS, read_record
from xv_jax.runtime import checkpoints, hosts
from xv_jax.runtime.files import Location, absolute

_MOST_PAIRS = 100


class Prediction(TypedDict):
    label: str
    score: float


class Run:
    """A trained model. It needs only its work directory, wherever that has been moved."""

    def __init__(self, workdir: Location) -> None:
        self.workdir = absolute(workdir)
        record = read_record(self.workdir)
        if "zeroshot" in record:
            raise InputError(f"{workdir} is a zero-shot run; use it with xv-jax zero-shot --run")
        if "model" not in record:
            raise InputError(
                f"{workdir} holds no checkpoint yet; run its command again to train it"
            )
        self.model = Model.from_json(record["model"])
        self.step, saved = checkpoints.restore(
            self.workdir / CHECKPOINTS, {"params": self.model.network.shapes}
        )
        self.stored_params: Params = saved["params"]

    @functools.cached_property
    def params(self) -> Params:
        """The weights, on this host's devices."""
        return hosts.replicate(self.stored_params, hosts.make_mesh(local=True))

    def head(self, view: str | None = None) -> str:
        """The named head; by default the target's, or the only one."""
        view = view or ("target" if "target" in self.model.heads else "source")
        require_choice("the view", view, self.model.heads)
        return view

    def predict(
        self,
        path: str | os.PathLike[str],
        start: float = 0.0,
        end: float | None = None,
        *,
        view: str | None = None,
    ) -> list[Prediction]:
        """Every class as `{"label", "score"}`, best first, from the run's test views."""
        (result,) = self.predict_clips([Clip(os.fspath(path), start=start, end=end)], view=view)
        if isinstance(result, VideoError):
            raise result
        return result

    def predict_clips(
        self, clips: Sequence[Clip], *, view: str | None = None
    ) -> Iterator[list[Prediction] | VideoError]:
        """As `predict` for many clips, in batches. A bad video gives its error in its place."""
        view = self.head(view)
        for scores in self.model.score(self.params, clips, view, self.model.views):
            yield (
                scores if isinstance(scores, VideoError) else ranked(scores, self.model.heads[view])
            )


def load(run: Location) -> Run:
    """Opens a work directory at its newest checkpoint."""
    hosts.cache_compilations()
    return Run(run)


def ranked(scores: np.ndarray, classes: Classes) -> list[Prediction]:
    """Names the scores, best first. Verbs and nouns are joined into the likeliest actions."""
    groups = list(classes.groups.values())
    joint = functools.reduce(np.multiply.outer, np.split(scores, np.cumsum(classes.sizes)[:-1]))
    order = np.argsort(-joint, axis=None, kind="stable")[
        : None if len(groups) == 1 else _MOST_PAIRS
    ]
    return [
        Prediction(
            label=" ".join(group[i] for group, i in zip(groups, place, strict=True)),
            score=float(joint[place]),
        )
        for place in zip(*np.unravel_index(order, joint.shape), strict=True)
    ]
