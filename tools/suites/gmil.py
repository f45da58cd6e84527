"""GMIL's encoding against exact neighbours from faiss and from scikit-learn."""

from collections.abc import Iterator
from pathlib import Path

import faiss
import numpy as np
from sklearn.neighbors import NearestNeighbors

from tools.suites.timing import Row, close, race
from xv_jax.zeroshot.gmil import bag_odds
from xv_jax.zeroshot.spaces import unit

_FRAMES, _BAGS, _NEIGHBOURS = 8, 500, 200


def _case(videos: int, pool_size: int, width: int) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    frames, pool = (
        unit(rng.standard_normal((rows, width), np.float32))
        for rows in (videos * _FRAMES, pool_size)
    )
    bags = rng.integers(_BAGS, size=pool_size)

    def encode(distances: np.ndarray, places: np.ndarray) -> np.ndarray:
        odds = np.zeros((len(frames), _BAGS), np.float32)
        np.maximum.at(
            odds, (np.arange(len(frames))[:, None], bags[places]), distances[:, -1:] - distances
        )
        return odds.reshape(videos, _FRAMES, _BAGS).mean(axis=1)

    search = NearestNeighbors(n_neighbors=_NEIGHBOURS + 1, algorithm="brute", metric="sqeuclidean")
    peers = {
        "faiss": lambda: encode(*faiss.knn(frames, pool, _NEIGHBOURS + 1)),
        "sklearn": lambda: encode(*search.fit(pool).kneighbors(frames)),
    }
    yield from race(
        f"{len(frames):,} x {pool_size:,} frames of {width}",
        lambda: bag_odds(np.split(frames, videos), pool, bags, _BAGS, _NEIGHBOURS),
        peers,
        close(1e-3),
    )


def run(scratch: Path) -> Iterator[Row]:
    yield from _case(128, 5000, 768)
    yield from _case(128, 40_000, 2048)
