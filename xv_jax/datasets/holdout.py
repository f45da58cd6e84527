"""Making a validation set that shares no person, performance or video with training."""

import collections
import dataclasses
import os
from collections.abc import Mapping

import numpy as np
from scipy.sparse import coo_array, csgraph

from xv_jax.datasets.clips import Dataset


def hold_out(datasets: Mapping[str, Dataset], share: float) -> dict[str, Dataset]:
    """Moves about `share` of each class out of training, by the same groups in every view.

    Every class keeps a training clip. The choice does not depend on the run's seed.
    """
    groups = _groups(datasets)
    kinds: dict[int, collections.Counter] = collections.defaultdict(collections.Counter)
    totals: collections.Counter = collections.Counter()
    for view, dataset in datasets.items():
        for clip, group in zip(dataset.train, groups[view], strict=True):
            own = [(view, label) for label in clip.labels]
            kinds[group].update(own)
            totals.update(own)

    held: collections.Counter = collections.Counter()
    chosen, possible = set(), []
    for group in np.random.default_rng(0).permutation(sorted(kinds)).tolist():
        counts = kinds[group].items()
        if any(held[kind] + count == totals[kind] for kind, count in counts):
            continue
        possible.append(group)
        # Taken if that brings the held-out counts nearer to their share.
        if (
            sum(
                count * (max(share * totals[kind], 1) - held[kind] - count / 2)
                for kind, count in counts
            )
            > 0
        ):
            chosen.add(group)
            held.update(kinds[group])
    if possible and not chosen:
        chosen = {min(possible, key=lambda group: kinds[group].total())}

    result = {}
    for view, dataset in datasets.items():
        marked = list(zip(dataset.train, groups[view], strict=True))
        result[view] = dataclasses.replace(
            dataset,
            train=[clip for clip, group in marked if group not in chosen],
            val=dataset.val or [clip for clip, group in marked if group in chosen],
            origins=dataset.origins
            | ({} if dataset.val else {"val": dataset.origins.get("train", "")}),
        )
    return result


def _groups(datasets: Mapping[str, Dataset]) -> dict[str, list[int]]:
    """Numbers the sets of clips that a subject, a pair or a file connects."""
    nodes: dict[tuple[object, ...], int] = {}
    edges: list[tuple[int, int]] = []
    files: dict[str, list[int]] = {view: [] for view in datasets}
    for view, dataset in datasets.items():
        names = dataset.classes.names
        for clip in dataset.train:
            file = nodes.setdefault(("file", clip.path, clip.record), len(nodes))
            files[view].append(file)
            links: list[tuple[object, ...]] = [("subject", clip.subject), ("pair", clip.pair)]
            if len(datasets) > 1 and not (clip.subject or clip.pair) and clip.record is None:
                # In two folder trees, one name in one class is probably one performance.
                stem = os.path.splitext(os.path.basename(clip.path))[0]
                links = [("name", stem, *(names[label].casefold() for label in clip.labels))]
            edges += [(file, nodes.setdefault(link, len(nodes))) for link in links if link[1]]
    ends = np.array(edges, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(edges)), tuple(ends)), (len(nodes), len(nodes)))
    components = csgraph.connected_components(graph, directed=False)[1]
    return {view: components[own].tolist() for view, own in files.items()}
