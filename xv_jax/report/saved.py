"""What a finished run left in its work directory, and the tables that follow from it."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from xv_jax.errors import InputError
from xv_jax.metrics.accuracy import accuracies, ranks, wilson_interval
from xv_jax.metrics.charades import average_precisions, mean_average_precision
from xv_jax.runs.workdir import read_record
from xv_jax.runtime.curves import read_curves
from xv_jax.runtime.files import Location, absolute, read_arrays

_RESAMPLES = 100


class Group(NamedTuple):
    """One view's scores over one group of classes."""

    title: str
    names: list[str]
    scores: np.ndarray
    labels: np.ndarray  # boolean, like the scores
    multi_label: bool

    def per_class(self) -> np.ndarray:
        """Average precision, or top-1 accuracy; NaN for a class with no clip."""
        if self.multi_label:
            return 100 * average_precisions(self.scores, self.labels)
        right = ranks(self.scores, self.labels.argmax(axis=1)) < 1
        with np.errstate(invalid="ignore"):
            return 100 * self.labels[right].sum(axis=0) / self.labels.sum(axis=0)

    def confusion(self) -> np.ndarray:
        read = ~np.isnan(self.scores[:, 0])
        counts = np.zeros((len(self.names),) * 2, int)
        np.add.at(counts, (self.labels[read].argmax(axis=1), self.scores[read].argmax(axis=1)), 1)
        return counts


class Saved:
    """A finished run's results."""

    def __init__(self, workdir: Location) -> None:
        folder = absolute(workdir)
        read_record(folder)
        if not (folder / "metrics.json").exists():
            raise InputError(f"{workdir} has no results yet; run its command again to finish it")

        def read(name: str) -> Any:
            return json.loads((folder / name).read_text()) if (folder / name).exists() else {}

        self.folder, self.curves = folder, read_curves(folder)
        self.metrics, self.config, self.methods = (
            read("metrics.json"),
            read("config.json"),
            read("methods.json"),
        )
        self.arrays = read_arrays(folder / "scores.npz")
        self.samples = (
            read_arrays(folder / "samples.npz") if (folder / "samples.npz").exists() else {}
        )
        self.views = [view for view in ("target", "source") if f"{view}/scores" in self.arrays]

    def groups(self, view: str) -> Iterator[Group]:
        scores, labels, names, sizes, multi_label = (
            self.arrays[f"{view}/{key}"]
            for key in ("scores", "labels", "classes", "group_sizes", "multi_label")
        )
        titles = [view] if len(sizes) == 1 else [f"{view} verbs", f"{view} nouns"]
        for title, own in zip(
            titles, np.split(np.arange(len(names)), np.cumsum(sizes)[:-1]), strict=True
        ):
            yield Group(
                title, names[own].tolist(), scores[:, own], labels[:, own], bool(multi_label)
            )

    def interval(self, key: str) -> tuple[float, float] | None:
        """The 95% interval over clips: Wilson's, or a bootstrap's for a mean over classes."""
        view, _, name = key.partition("/")
        if view not in self.views or self.methods:  # zero-shot figures have a spread over splits
            return None
        if name.removeprefix("verb_").removeprefix("noun_").removeprefix("action_") in (
            "top1",
            "top5",
        ):
            return wilson_interval(self.metrics[key], self.metrics[f"{view}/count"])
        if name not in ("map", "mean_class_accuracy"):
            return None
        scores, labels = self.arrays[f"{view}/scores"], self.arrays[f"{view}/labels"]
        draws = np.random.default_rng(0).integers(len(scores), size=(_RESAMPLES, len(scores)))
        if name == "map":
            figures = [mean_average_precision(scores[rows], labels[rows])[name] for rows in draws]
        else:
            truth = labels.argmax(axis=1)
            rank = ranks(scores, truth)
            figures = [accuracies(rank[rows], truth[rows])[name] for rows in draws]
        half = 1.96 * float(np.std(figures))
        return max(self.metrics[key] - half, 0), min(self.metrics[key] + half, 100)
