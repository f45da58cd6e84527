import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.decomposition import non_negative_factorization

from xv_jax import InputError, fit_url
from xv_jax.zeroshot import divergence
from xv_jax.zeroshot.solver import Factors

RNG = np.random.default_rng(0)
FEATURES, EMBEDDINGS, LABELS = RNG.random((23, 7)), RNG.random((4, 5)), np.arange(23) % 4
START = Factors(RNG.random((7, 3)), RNG.random((5, 3)), RNG.random((23, 3)))


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(divergence, "TILE", 8)


def pair_probabilities(rows, affinity):
    """Eq. 4's P, pair by pair."""
    count = len(rows)
    values = np.zeros((count, count))
    for i, j in np.ndindex(count, count):
        a, b = rows[i] / rows[i].sum(), rows[j] / rows[j].sum()
        cross_entropy = -(a @ np.log(b) + b @ np.log(a)) / 2
        values[i, j] = np.sum((rows[i] - rows[j]) ** 2) if affinity == "gaussian" else cross_entropy
    others = ~np.eye(count, dtype=bool)
    values = np.exp(-8 * values / values[others].mean()) if affinity == "gaussian" else values
    return values * others / values[others].sum()


def literal_divergence(codes, p_a, p_b):
    others = ~np.eye(len(codes), dtype=bool)
    closeness = (1 / (1 + jnp.sum((codes[:, None] - codes) ** 2, -1)))[others]
    q = closeness / closeness.sum()
    return sum(jnp.sum(p[others] * jnp.log(p[others] / q)) for p in (p_a, p_b)) / 2


def literal_updates(eta, affinity, iterations):
    """Eq. 17 to 19 in the paper's own layout, in float64."""
    a, b = FEATURES.T, EMBEDDINGS[LABELS].T
    u, w, v = START.visual, START.semantic, START.codes.T
    p_a, p_b = pair_probabilities(a.T, affinity), pair_probabilities(b.T, affinity)
    curves = []
    for _ in range(iterations):
        u = u * (a @ v.T) / (u @ v @ v.T)
        w = w * (b @ v.T) / (w @ v @ v.T)
        spread, errors = (
            literal_divergence(v.T, p_a, p_b),
            [np.sum((a - u @ v) ** 2), np.sum((b - w @ v) ** 2)],
        )
        curves.append([sum(errors) + eta * spread, spread, *errors])
        closeness = 1 / (1 + np.sum((v.T[:, None] - v.T) ** 2, -1)) - np.eye(23)
        p, q = p_a + p_b, closeness / closeness.sum()
        upsilon, gamma = np.zeros((2, *v.shape))
        for j, k in np.ndindex(23, 23):
            upsilon[:, j] += eta * (p[j, k] * v[:, k] + 2 * q[j, k] * v[:, j]) * closeness[j, k]
            gamma[:, j] += eta * (p[j, k] * v[:, j] + 2 * q[j, k] * v[:, k]) * closeness[j, k]
        v = v * (u.T @ a + w.T @ b + upsilon) / (u.T @ u @ v + w.T @ w @ v + gamma)
    return (u, w, v.T), np.transpose(curves)


@pytest.mark.parametrize("affinity", ["gaussian", "cross_entropy"])
def test_the_updates_and_curves_match_a_loop(affinity):
    fit = fit_url(
        FEATURES,
        LABELS,
        EMBEDDINGS,
        rank=3,
        eta=20.0,
        affinity=affinity,
        iterations=8,
        initial=START,
    )
    factors, curves = literal_updates(20.0, affinity, 8)
    for found, expected in zip(fit.factors, factors, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3)
    np.testing.assert_allclose(fit.curves, curves, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("kept", [0, divergence.KEPT_PAIRS])
def test_the_divergences_gradient_matches_autodiff(monkeypatch, kept):
    monkeypatch.setattr(divergence, "KEPT_PAIRS", kept)
    padded = [jnp.asarray(np.concatenate([x, x[:1]])) for x in (FEATURES, LABELS, START.codes)]
    pull = divergence.Divergence(
        padded[0], padded[1], jnp.asarray(EMBEDDINGS), jnp.arange(24) < 23, side=8
    )(padded[2])
    p = [pair_probabilities(rows, "gaussian") for rows in (FEATURES, EMBEDDINGS[LABELS])]
    expected = jax.grad(literal_divergence)(jnp.asarray(START.codes), *p)
    np.testing.assert_allclose(2 * (pull.down - pull.up)[:23], expected, atol=1e-6)


def test_without_the_divergence_it_is_scikit_learns_nmf():
    fit = fit_url(FEATURES, LABELS, EMBEDDINGS, rank=3, iterations=30, tolerance=0, initial=START)
    bases, codes, _ = non_negative_factorization(
        np.hstack([FEATURES, EMBEDDINGS[LABELS]]).T,
        np.vstack(START[:2]),
        START.codes.T.copy(),
        3,
        init="custom",
        solver="mu",
        max_iter=30,
        tol=0,
    )
    np.testing.assert_allclose(np.vstack(fit.factors[:2]), bases, rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(fit.factors.codes, codes.T, rtol=1e-3, atol=1e-6)
    assert (np.diff(fit.curves.total) < 1e-4).all()


def test_each_fit_of_a_batch_equals_a_fit_of_its_own_samples():
    seeds, etas = np.array([0, 1, 2]), np.array([0.0, 2.0, 9.0])
    masks = np.stack([LABELS >= 0, LABELS != 1, np.arange(23) % 3 > 0])
    options = {"rank": 3, "iterations": 150, "tolerance": 2e-3}
    batch = jax.jit(
        jax.vmap(
            lambda seed, eta, mask: fit_url(
                FEATURES, LABELS, EMBEDDINGS, seed=seed, eta=eta, mask=mask, **options
            )
        )
    )(seeds, etas, masks)
    assert batch.converged.all()
    assert len(set(batch.iterations.tolist())) > 1
    for index, mask in enumerate(masks):
        alone = fit_url(
            FEATURES[mask], LABELS[mask], EMBEDDINGS, seed=seeds[index], eta=etas[index], **options
        )
        assert alone.iterations == batch.iterations[index]
        np.testing.assert_allclose(
            batch.factors.codes[index][mask], alone.factors.codes, rtol=1e-2, atol=1e-5
        )


def test_diverging_and_running_out_of_iterations_are_told_apart():
    fit = jax.jit(lambda features: fit_url(features, LABELS, EMBEDDINGS, rank=3, iterations=4))
    outcomes = [fit(features) for features in (FEATURES, FEATURES * 1e30, FEATURES - 0.5)]
    assert [(bool(o.converged), bool(o.diverged)) for o in outcomes] == [
        (False, False),
        (False, True),
        (False, True),
    ]


def test_memory_is_linear_in_the_samples(monkeypatch):
    monkeypatch.undo()
    shapes = [
        jax.ShapeDtypeStruct(*s)
        for s in [((100_000, 1000), "float32"), ((100_000,), "int32"), ((200, 300), "float32")]
    ]
    compiled = jax.jit(lambda *data: fit_url(*data, rank=650, eta=1e4)).lower(*shapes).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 5 << 30  # one N x N matrix is 37 GB


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((FEATURES - 0.5, LABELS, EMBEDDINGS), "features has negative"),
        ((FEATURES, LABELS, -EMBEDDINGS), "class_embeddings has negative"),
        (
            (np.where(FEATURES > 0.9, np.nan, FEATURES), LABELS, EMBEDDINGS),
            "NaN or infinity in row",
        ),
        ((FEATURES, LABELS[1:], EMBEDDINGS), "each of the 23 rows"),
        ((FEATURES, LABELS + 1, EMBEDDINGS), "from 1 to 4"),
        ((FEATURES[0], LABELS, EMBEDDINGS), "must be a matrix"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        fit_url(*arguments, rank=3)
