"""Fitting the whole pipeline on seen classes: pooling, a learner, and adaptation."""

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem

from xv_jax.zeroshot import baselines
from xv_jax.zeroshot.estimator import URL
from xv_jax.zeroshot.pooling import Pooling, Videos, fit_pooling, own_similarity
from xv_jax.zeroshot.spaces import Space, unit
from xv_jax.zeroshot.tjm import compare
from xv_jax.zeroshot.validation import choose_setting

Scorer = Callable[[Videos, np.ndarray], np.ndarray]  # videos, class embeddings -> similarities
_TABLE_ADAPTATION = 1.0


class Labelled(NamedTuple):
    videos: Videos
    labels: np.ndarray
    embeddings: np.ndarray
    hops: np.ndarray | None = None  # each class's branch of the dataset's taxonomy

    def rows(self, kept: Sequence[bool]) -> "Labelled":
        return self._replace(
            videos=list(itertools.compress(self.videos, kept)), labels=self.labels[np.array(kept)]
        )

    def readable(self) -> "Labelled":
        return self.rows([len(frames) > 0 for frames in self.videos])

    def only(self, classes: np.ndarray) -> "Labelled":
        """The videos of these ascending classes, numbered from 0."""
        own = self.rows(np.isin(self.labels, classes).tolist())
        hops = None if self.hops is None else self.hops[classes]
        return Labelled(
            own.videos, np.searchsorted(classes, own.labels), self.embeddings[classes], hops
        )


@dataclasses.dataclass(frozen=True)
class Method:
    """The config's `zeroshot` section, which explains each field."""

    pooling: str = "mean"
    bags: int = 5
    neighbours: int = 200
    rank: str = ""
    affinity: str = "gaussian"
    readout: str = "ridge"
    rhos: tuple[float, ...] = (0.1,)
    adaptations: tuple[float, ...] = (0.0,)
    blends: tuple[float, ...] = ()  # none unless videos and names share the encoder's space
    transductive: bool = False
    seed: int = 0

    def pool(self, seen: Labelled, kind: str) -> tuple[Pooling, np.ndarray]:
        """A pooling fitted on the seen videos, and their own features under it."""
        pooling = fit_pooling(
            kind,
            seen.videos,
            seen.labels,
            bags=self.bags,
            neighbours=self.neighbours,
            seed=self.seed,
        )
        return pooling, unit(pooling(seen.videos, are_seen=True))

    def estimator(self) -> URL:
        return URL(
            int(self.rank) if self.rank.isdecimal() else self.rank or None,
            affinity=self.affinity,
            readout=self.readout,
            transductive=self.transductive,
            random_state=self.seed,
        )


@dataclasses.dataclass(frozen=True)
class Fitted:
    """URL on pooled features; with a `blend`, as a correction to the encoder's own similarity."""

    pooling: Pooling
    url: URL
    blend: float | None

    def __call__(self, videos: Videos, embeddings: np.ndarray) -> np.ndarray:
        learned = self.url.decision_function(self.pooling(videos), embeddings)
        return (
            learned
            if self.blend is None
            else own_similarity(videos, embeddings) + self.blend * learned
        )


def fit_method(method: Method, seen: Labelled) -> Fitted:
    """Chooses among the method's settings on held-out seen classes, then fits on all of them."""
    pooling, features = method.pool(seen, method.pooling)
    url = method.estimator()
    setting = choose_setting(
        url,
        features,
        seen.labels,
        seen.embeddings,
        (method.rhos, method.adaptations, method.blends or (0.0,)),
        own_similarity=own_similarity(seen.videos, seen.embeddings) if method.blends else None,
        hops=seen.hops,
        column_classes=pooling.arrays.get("column_classes"),
    )
    url.set_params(rho=setting.rho, adaptation=setting.adaptation)
    with warnings.catch_warnings(
        action="ignore", category=ConvergenceWarning
    ):  # the run records it
        url.fit(features, seen.labels, seen.embeddings)
    return Fitted(pooling, url, setting.blend if method.blends else None)


def fit_rivals(method: Method, seen: Labelled) -> Iterator[tuple[str, Scorer]]:
    """The rows of the paper's Table 3, and other poolings and read-outs, at fixed settings."""
    pooled = {kind: method.pool(seen, kind) for kind in ("gmil", "fisher", "nbnn", "mean")}
    labels, embeddings = seen.labels, seen.embeddings

    def url(kind: str, **changes: object) -> Space:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = clone(method.estimator()).set_params(**changes)
            return model.fit(pooled[kind][1], labels, embeddings).space_

    # Many rows and splits test the same videos, so each is pooled once.
    known: dict[tuple[str, int], tuple[np.ndarray, np.ndarray]] = {}

    def pool_once(kind: str, videos: Videos) -> np.ndarray:
        if new := [video for video in videos if (kind, id(video)) not in known]:
            for video, row in zip(new, unit(pooled[kind][0](new)), strict=True):
                known[kind, id(video)] = video, row  # the video is kept, so its id stays its own
        return np.stack([known[kind, id(video)][1] for video in videos])

    def scorer(
        space: Space,
        kind: str,
        adaptation: float = 0.0,
        transductive: bool = False,
        through: Callable = np.asarray,
    ) -> Scorer:
        return lambda videos, unseen: compare(
            space, through(pool_once(kind, videos)), unseen, adaptation, transductive
        )

    def both_settings(
        name: str, space: Space, kind: str, adaptation: float, through: Callable = np.asarray
    ) -> Iterator[tuple[str, Scorer]]:
        yield name, scorer(space, kind, adaptation, through=through)
        yield f"{name}, transductive", scorer(space, kind, _TABLE_ADAPTATION, True, through)

    bags = pooled["gmil"][1]
    kernel = Nystroem(gamma=1.0, n_components=min(len(bags), 2000), random_state=method.seed).fit(
        bags
    )
    rbf = baselines.eszsl(kernel.transform(bags), labels, embeddings)
    yield from both_settings("GMIL + ESZSL (RBF)", rbf, "gmil", 0.0, kernel.transform)
    for size, share in [("low", 4), ("high", 2)]:
        whole = url("gmil", rank=size)
        rank = (bags.shape[1] + embeddings.shape[1]) // share
        for name, space, kind in [
            ("Fisher vector + URL + TJM", url("fisher", rank=size), "fisher"),
            ("GMIL + NMF + TJM", url("gmil", rank=size, rho=0), "gmil"),
            ("GMIL + CCA + TJM", baselines.cca(bags, labels, embeddings, rank), "gmil"),
            ("GMIL + URL + TJM", whole, "gmil"),
        ]:
            yield from both_settings(f"{name}, {size} rank", space, kind, _TABLE_ADAPTATION)
        yield f"GMIL + URL, {size} rank", scorer(whole, "gmil")
    yield "NBNN + URL", scorer(url("nbnn"), "nbnn")
    for readout in ("ridge", "centred", "paper"):
        yield f"Mean + URL, {readout} read-out", scorer(url("mean", readout=readout), "mean")
    yield "Mean + ESZSL", scorer(baselines.eszsl(pooled["mean"][1], labels, embeddings), "mean")
    yield (
        "Mean + ridge",
        scorer(baselines.regression(pooled["mean"][1], labels, embeddings), "mean"),
    )
