import numpy as np
import pytest
from scipy.spatial.distance import cdist

from xv_jax.zeroshot import gmil
from xv_jax.zeroshot.pooling import fit_pooling
from xv_jax.zeroshot.spaces import unit

RNG = np.random.default_rng(0)
LABELS = np.arange(18) % 3
VIDEOS = [
    unit(np.eye(6)[label] + 0.2 * RNG.normal(size=(1 + index % 5, 6)))
    for index, label in enumerate(LABELS)
]
POOL, OWNERS = np.concatenate(VIDEOS), np.repeat(np.arange(18), [len(video) for video in VIDEOS])


@pytest.mark.parametrize("in_pool", [False, True])
def test_gmil_and_nbnn_match_loops_across_tiles(monkeypatch, in_pool):
    monkeypatch.setattr(gmil, "_TILE_VALUES", 1)
    bags = gmil.make_bags(POOL, LABELS[OWNERS], 2)
    np.testing.assert_array_equal(bags // 2, LABELS[OWNERS])
    odds, nearness = [], []
    for index, video in enumerate(VIDEOS):
        distances = np.where(in_pool & (index == OWNERS), np.inf, cdist(video, POOL, "sqeuclidean"))
        odds.append(
            np.mean(
                [
                    [max(0, sorted(row)[7] - row[bags == bag].min()) for bag in range(6)]
                    for row in distances
                ],
                0,
            )
        )
        nearest = np.mean(
            [[row[LABELS[OWNERS] == c].min() for c in range(3)] for row in distances], 0
        )
        nearness.append(nearest.mean() - nearest)
    np.testing.assert_allclose(gmil.bag_odds(VIDEOS, POOL, bags, 6, 7, in_pool), odds, atol=1e-5)
    np.testing.assert_allclose(
        gmil.class_nearness(VIDEOS, POOL, LABELS[OWNERS], 3, in_pool), nearness, atol=1e-5
    )


@pytest.mark.parametrize("kind", ["mean", "gmil", "nbnn", "fisher"])
def test_every_pooling_keeps_a_class_together_with_fewer_frames_than_neighbours(kind):
    pooled = unit(fit_pooling(kind, VIDEOS, LABELS)(VIDEOS, are_seen=True))
    similar = pooled @ pooled.T - 2 * np.eye(18)
    assert np.mean(LABELS[similar.argmax(axis=1)] == LABELS) > 0.75
