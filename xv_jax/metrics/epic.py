"""EPIC-Kitchens' verb, noun and action accuracies, and its submission files."""

import io
import json
import zipfile
from collections.abc import Mapping, Sequence

import numpy as np

from xv_jax.metrics import accuracy
from xv_jax.metrics.accuracy import percent


def ranks(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The official scorer reverses an ascending sort, so ties go to the higher index."""
    return accuracy.ranks(scores[:, ::-1], scores.shape[1] - 1 - labels)


def action_ranks(
    verbs: np.ndarray, nouns: np.ndarray, verb: np.ndarray, noun: np.ndarray
) -> np.ndarray:
    """The true pair's place among all pairs, by summed logits."""
    parts = []
    for rows in np.array_split(np.arange(len(verbs)), len(verbs) // 256 + 1):
        pairs = verbs[rows, :, None] + nouns[rows, None, :]
        parts.append(ranks(pairs.reshape(len(rows), -1), verb[rows] * nouns.shape[1] + noun[rows]))
    return np.concatenate(parts)


def epic_accuracies(
    verbs: np.ndarray,
    nouns: np.ndarray,
    verb: np.ndarray,
    noun: np.ndarray,
    tags: Sequence[Sequence[str]],
) -> dict[str, float]:
    """From logits and true classes. The subsets are those tagged unseen, tail_verb or tail_noun."""
    found = {
        "verb": ranks(verbs, verb),
        "noun": ranks(nouns, noun),
        "action": action_ranks(verbs, nouns, verb, noun),
    }
    metrics: dict[str, float] = {}
    for task, rank in found.items():
        metrics |= {f"{task}_top{k}": percent(rank < k) for k in (1, 5)}
        tail = {"tail_verb", "tail_noun"} if task == "action" else {f"tail_{task}"}
        for subset, wanted in [("unseen", {"unseen"}), ("tail", tail)]:
            members = np.array([not wanted.isdisjoint(own) for own in tags])
            if members.any():
                metrics[f"{subset}_{task}_top1"] = percent(rank[members] < 1)
    return metrics


def submission(
    names: Sequence[str], verbs: np.ndarray, nouns: np.ndarray, header: Mapping[str, object]
) -> bytes:
    """A zip of `test.json`. The challenge wants every segment, so an unscored one gets zeros."""
    results = {
        name: {"verb": dict(enumerate(verb.tolist())), "noun": dict(enumerate(noun.tolist()))}
        for name, verb, noun in zip(names, np.nan_to_num(verbs), np.nan_to_num(nouns), strict=True)
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        content = {"challenge": "action_recognition", **header, "results": results}
        archive.writestr("test.json", json.dumps(content))
    return buffer.getvalue()
