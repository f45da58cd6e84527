"""Interleaved timing of results that have been checked to agree."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

Job = Callable[[], Any]  # returns only when its work is done
Row = dict[str, Any]
_BUDGET_SECONDS, _MOST_ROUNDS = 12, 7


def close(tolerance: float) -> Callable[[Any, Any], bool]:
    """Agreement within a relative Euclidean distance."""

    def agree(ours: Any, theirs: Any) -> bool:
        ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
        return ours.shape == theirs.shape and bool(
            np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs)
        )

    return agree


def race(
    case: str, ours: Job, peers: Mapping[str, Job], agree: Callable[[Any, Any], bool]
) -> Iterator[Row]:
    """A row for each peer, from the medians of at least two rounds.

    Each job's first call compiles, is checked against ours, and is reported apart.
    """
    jobs = {"xv_jax": ours, **peers}
    first, results = {}, {}
    for name, job in jobs.items():
        first[name], results[name] = _timed(job)
        if name in peers and not agree(results["xv_jax"], results[name]):
            raise AssertionError(
                f"{case}: {name} gives {results[name]}, and we give {results['xv_jax']}"
            )
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for rounds in range(1, _MOST_ROUNDS + 1):
        for name, job in jobs.items():
            times[name].append(_timed(job)[0])
        if rounds >= 2 and sum(map(sum, times.values())) > _BUDGET_SECONDS:
            break
    for name in peers:
        yield {
            "case": case,
            "peer": name,
            "ratio": statistics.median(times[name]) / statistics.median(times["xv_jax"]),
            "seconds": times["xv_jax"],
            "peer_seconds": times[name],
            "first_call_seconds": first["xv_jax"],
            "peer_first_call_seconds": first[name],
        }


def _timed(job: Job) -> tuple[float, Any]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result
