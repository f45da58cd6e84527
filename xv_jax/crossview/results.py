"""The final test, and the files that it leaves."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from etils import epath

from xv_jax.crossview import samples
from xv_jax.datasets.clips import Clip, Dataset
from xv_jax.errors import InputError
from xv_jax.metrics import charades, epic
from xv_jax.metrics.summary import split_logits
from xv_jax.models.network import Params
from xv_jax.runs.model import Model
from xv_jax.runs.trained import Run
from xv_jax.runtime import hosts
from xv_jax.runtime.files import write_arrays, write_bytes
from xv_jax.training.evaluation import score_arrays, score_clips, summarise_clips

# The challenge's supervision levels: public pretraining, full labels, and its own train set.
_EPIC_HEADER = {"version": "0.2", "sls_pt": 2, "sls_tl": 3, "sls_td": 3}


def open_ensemble(workdir: str, datasets: Mapping[str, Dataset]) -> Run | None:
    """The run to average with, which must know the classes of the main view."""
    if not workdir:
        return None
    other, (view, dataset) = Run(workdir), list(datasets.items())[-1]
    if other.model.heads.get(view) != dataset.classes:
        raise InputError(f"ensemble: {workdir} was not trained on this run's {view} classes")
    return other


def score_and_write(
    workdir: epath.Path,
    model: Model,
    params: Params,
    datasets: Mapping[str, Dataset],
    ensemble: Run | None,
    relation: Callable[[], dict[str, np.ndarray]],
) -> dict[str, float]:
    """Scores each view's validation clips, and writes the scores, samples and any submission."""

    def score(clips: Sequence[Clip], view: str) -> np.ndarray:
        scores, _ = score_clips(model, params, clips, view, model.views, f"Testing {view}")
        if ensemble and ensemble.model.heads.get(view) == model.heads[view]:
            other = ensemble.model
            scores = (scores + score_clips(other, ensemble.params, clips, view, other.views)[0]) / 2
        return scores

    metrics: dict[str, float] = {}
    arrays: dict[str, np.ndarray] = {}
    files: dict[str, bytes] = {}
    for view, dataset in reversed(list(datasets.items())):
        if not dataset.val:
            continue
        scores = score(dataset.val, view)
        figures = summarise_clips(scores, dataset.val, dataset.classes)
        metrics |= {f"{view}/{name}": value for name, value in figures.items()}
        saved = score_arrays(scores, dataset.val, dataset.classes)
        arrays |= {f"{view}/{name}": value for name, value in saved.items()}
        files |= _submission(dataset, dataset.val, scores, f"{view}_val")
        if dataset.test:
            files |= _submission(dataset, dataset.test, score(dataset.test, view), f"{view}_test")
    metrics |= {"test/clips": model.views.clips, "test/crops": model.views.crops}
    if hosts.is_lead():
        for name, content in files.items():
            write_bytes(workdir / name, content)
        write_arrays(workdir / "scores.npz", arrays)
        write_arrays(
            workdir / "samples.npz", samples.pictures(model, params, datasets, arrays) | relation()
        )
    return metrics


def _submission(
    dataset: Dataset, clips: Sequence[Clip], scores: np.ndarray, split: str
) -> dict[str, bytes]:
    names = [clip.name for clip in clips]
    if dataset.benchmark == "charades_ego":
        return {f"submission_{split}.txt": charades.submission(names, scores)}
    if dataset.benchmark.startswith("epic"):
        verbs, nouns = split_logits(scores, dataset.classes.sizes)
        return {f"submission_{split}.zip": epic.submission(names, verbs, nouns, _EPIC_HEADER)}
    return {}
