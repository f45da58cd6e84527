"""Scoring a saved submission against a benchmark's annotation file."""

import json
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from xv_jax.datasets import charades_ego, epic
from xv_jax.datasets.clips import Classes, Clip
from xv_jax.datasets.tables import MAX_BYTES, read_text
from xv_jax.errors import InputError, first_few
from xv_jax.metrics.charades import mean_average_precision
from xv_jax.metrics.epic import epic_accuracies


def score_submission(dataset: str, annotations: Path, submission: Path) -> dict[str, float]:
    """The official metrics, in percent. Videos that the submission lacks count as `missing`."""
    if dataset == "charades_ego":
        clips = [
            Clip("", video.labels, name=video.name)
            for video in charades_ego.read_videos(annotations)
        ]
        scores = _align(_read_lines(submission, charades_ego.CLASSES), clips, submission)
        labels = Classes({"class": [""] * charades_ego.CLASSES}).indicate(clips)
        metrics = mean_average_precision(scores, labels)
    else:
        verbs, _ = epic.SIZES[dataset]
        beside = {
            path.name: path
            for path in annotations.parent.glob("EPIC_100_*")
            if dataset == "epic100"
        }
        clips = epic.read_segments(annotations, dataset, epic.read_subsets(beside.get))
        submitted = _read_json(submission, epic.SIZES[dataset])
        held_out = epic.split_55(clips)[1] if dataset == "epic55" else []
        if submitted.keys() <= {
            clip.name for clip in held_out
        }:  # EPIC-55 has one file for both splits
            clips = held_out
        scores = _align(submitted, clips, submission)
        verb, noun = np.array([clip.labels for clip in clips]).T
        metrics = epic_accuracies(
            scores[:, :verbs], scores[:, verbs:], verb, noun - verbs, [clip.tags for clip in clips]
        )
    return metrics | {"count": len(clips), "missing": int(np.isnan(scores[:, 0]).sum())}


def _align(submitted: Mapping[str, np.ndarray], clips: Sequence[Clip], path: Path) -> np.ndarray:
    if submitted.keys().isdisjoint(clip.name for clip in clips):
        raise InputError(
            f"no id in {path} is in the annotations; check that both are of one "
            f"split:{first_few(submitted, 3)}"
        )
    absent = np.full_like(next(iter(submitted.values())), np.nan)
    return np.stack([submitted.get(clip.name, absent) for clip in clips])


def _read_lines(path: Path, classes: int) -> dict[str, np.ndarray]:
    submitted = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if words := line.split():
            try:
                scores = np.array(words[1:], float).reshape(classes)
            except ValueError:
                raise InputError(
                    f"{path} line {number} must be an id and {classes} scores, with spaces between"
                ) from None
            if words[0] in submitted or np.isnan(scores).any():
                raise InputError(
                    f"{path} line {number}: {words[0]} is repeated or has NaN; correct it"
                )
            submitted[words[0]] = scores
    return submitted


def _read_json(path: Path, sizes: tuple[int, int]) -> dict[str, np.ndarray]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if archive.getinfo("test.json").file_size > MAX_BYTES:
                    raise ValueError("over 2 GB")
                content = json.loads(archive.read("test.json"))
        else:
            content = json.loads(path.read_bytes())
        submitted = {
            name: np.array(
                [
                    entry[kind][str(i)]
                    for kind, size in zip(("verb", "noun"), sizes, strict=True)
                    for i in range(size)
                ],
                float,
            )
            for name, entry in content["results"].items()
        }
    except (ValueError, KeyError, TypeError, AttributeError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not a submission ({error!r}); it must be test.json, or a zip of it, with "
            f"{sizes[0]} verb and {sizes[1]} noun scores for each entry of results"
        ) from None
    if broken := [name for name, scores in submitted.items() if np.isnan(scores).any()]:
        raise InputError(f"{path} has NaN scores; correct these:{first_few(broken, 3)}")
    return submitted
