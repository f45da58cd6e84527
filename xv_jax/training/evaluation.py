"""Scoring lists of clips. Each clip counts once, and an unreadable one counts as wrong."""

import logging
from collections.abc import Sequence

import numpy as np

from xv_jax.datasets.clips import Classes, Clip
from xv_jax.errors import VideoError, first_few
from xv_jax.metrics.summary import summarise
from xv_jax.models.network import Params
from xv_jax.runs.model import Model
from xv_jax.runtime import hosts
from xv_jax.runtime.console import progress
from xv_jax.video.sampling import Views


def score_clips(
    model: Model,
    params: Params,
    clips: Sequence[Clip],
    view: str,
    views: Views,
    label: str = "Testing",
) -> tuple[np.ndarray, dict[int, str]]:
    """Probabilities [clips, classes] on every host, with NaN rows and the reasons for them."""
    mine = hosts.my_share(range(len(clips)))
    scores = np.full((len(mine), len(model.heads[view].names)), np.nan, np.float32)
    errors = []
    with progress(label, len(mine), "clips") as bar:
        bar.leave = False
        for row, result in enumerate(model.score(params, hosts.my_share(clips), view, views)):
            if isinstance(result, VideoError):
                errors.append((mine[row], str(result)))
            else:
                scores[row] = result
            bar.update()
    causes = {index: cause for found in hosts.from_every_host(errors) for index, cause in found}
    if causes:
        logging.getLogger(__name__).warning(
            "%d %s clips cannot be read, and count as wrong:%s",
            len(causes),
            view,
            first_few(causes.values()),
        )
    return hosts.join_shares(scores, len(clips)), causes


def summarise_clips(
    scores: np.ndarray, clips: Sequence[Clip], classes: Classes
) -> dict[str, float]:
    tags = [clip.tags for clip in clips]
    return summarise(scores, classes.indicate(clips), classes.sizes, classes.multi_label, tags)


def score_arrays(
    scores: np.ndarray, clips: Sequence[Clip], classes: Classes
) -> dict[str, np.ndarray]:
    """What `scores.npz` holds for one list."""
    return {
        "scores": scores,
        "labels": classes.indicate(clips),
        "classes": np.array(classes.names),
        "group_sizes": np.array(classes.sizes),
        "multi_label": np.array(classes.multi_label),
        "videos": np.array([clip.path for clip in clips]),
        "segments": np.array([(clip.start, clip.end or np.inf) for clip in clips]),
    }
