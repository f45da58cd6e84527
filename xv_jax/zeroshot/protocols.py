"""Which classes are seen and which are tested (URL Tables 1 and 2), with spread over splits."""

import collections
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from xv_jax.metrics.accuracy import percent, ranks
from xv_jax.runtime.console import progress
from xv_jax.zeroshot.methods import Labelled, Scorer

Results = dict[str, dict[str, list[float]]]  # top-1 by method, protocol and split
_FEW = 20


def score_all(scorer: Scorer, unseen: Labelled) -> np.ndarray:
    """Similarities, with a row of NaN for each video that has no frames."""
    readable = [row for row, frames in enumerate(unseen.videos) if len(frames)]
    scores = np.full((len(unseen.labels), len(unseen.embeddings)), np.nan, np.float32)
    if readable:
        scores[readable] = scorer([unseen.videos[row] for row in readable], unseen.embeddings)
    return scores


def top1(scorer: Scorer, unseen: Labelled) -> float:
    return percent(ranks(score_all(scorer, unseen), unseen.labels) < 1)


def random_classes(classes: int, count: int, split: int) -> np.ndarray:
    """The same ascending classes for every method and run."""
    return np.sort(np.random.default_rng(split).permutation(classes)[:count])


def across_datasets(
    scorers: Mapping[str, Scorer], target: Labelled, tags: Sequence[Sequence[str]], splits: int
) -> Results:
    """All of the target's classes, random halves of them, and random twenties.

    If the videos' `tags` name official test splits, all classes are scored on each of those.
    """
    classes = len(target.embeddings)
    official = sorted({tag for own in tags for tag in own})
    tests = {"all": [target.rows([tag in own for own in tags]) for tag in official] or [target]}
    for name, count in [("half", classes // 2), (str(_FEW), _FEW)]:
        if 2 <= count < classes:
            tests[name] = [
                target.only(random_classes(classes, count, split)) for split in range(splits)
            ]
    return {
        method: {name: [top1(scorer, test) for test in own] for name, own in tests.items()}
        for method, scorer in scorers.items()
    }


def within_dataset(
    fit: Callable[[Labelled], Iterable[tuple[str, Scorer]]], data: Labelled, splits: int
) -> Results:
    """Each split fits on a random half of the classes and tests on the other."""
    classes = len(data.embeddings)
    results: Results = collections.defaultdict(lambda: {"unseen": []})
    with progress("Class splits", splits, "splits") as bar:
        for split in range(splits):
            unseen = random_classes(classes, classes // 2, split)
            for method, scorer in fit(data.only(np.setdiff1d(np.arange(classes), unseen))):
                results[method]["unseen"].append(top1(scorer, data.only(unseen)))
            bar.update()
    return dict(results)
