import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from xv_jax import InputError, cross_view_loss
from xv_jax.crossview.distances import symmetric_kl
from xv_jax.crossview.loss import mean_video_distance
from xv_jax.crossview.objective import CrossView
from xv_jax.runtime.hosts import AXIS, make_mesh
from xv_jax.training.objective import Seen


def problem(seed, exo=3, ego=4, sharpness=2.0):
    rng = np.random.default_rng(seed)
    maps = [log_softmax(sharpness * rng.normal(size=(2, rows, 7)), axis=-1) for rows in (exo, ego)]
    return *maps, rng.normal(size=(exo, 5)), rng.normal(size=(ego, 5))


def loop(exo, ego, left, right, alpha=0.75, beta=200.0, weight=5e-3, pairs=None, l2=False):
    """Eq. 8, 12 and 13, pair by pair, in float64."""
    errors = []
    for layer in range(len(exo)):
        for i, j in pairs or np.ndindex(len(left), len(right)):
            p, q = np.exp(exo[layer, i]), np.exp(ego[layer, j])
            kl = (np.sum(p * np.log(p / q)) + np.sum(q * np.log(q / p))) / 2
            attention = np.sum((p - q) ** 2) if l2 else kl
            video = np.sum((left[i] - right[j]) ** 2)
            errors.append((min(video, beta) - alpha * min(attention, beta)) ** 2)
    return weight * np.mean(errors)


@given(seed=st.integers(0, 1000), alpha=st.floats(0, 2), beta=st.sampled_from([1.0, 5.0, 200.0]))
def test_the_loss_matches_a_loop(seed, alpha, beta):
    inputs = problem(seed)
    expected = loop(*inputs, alpha, beta)
    assert cross_view_loss(*inputs, alpha, beta) == pytest.approx(expected, rel=1e-4, abs=1e-9)


@pytest.mark.parametrize("beta", [3.0, 200.0])
def test_the_gradient_matches_differences_of_the_loop(beta):
    inputs = problem(0)
    gradients = jax.grad(cross_view_loss, (0, 1, 2, 3))(*inputs, beta=beta)
    for values, gradient in zip(inputs, gradients, strict=True):
        expected = np.zeros_like(values)
        for place in np.ndindex(values.shape):
            for sign in (1, -1):
                values[place] += sign * 1e-6
                expected[place] += sign * loop(*inputs, beta=beta) / 2e-6
                values[place] -= sign * 1e-6
        np.testing.assert_allclose(gradient, expected, rtol=1e-3, atol=1e-6)


@given(seed=st.integers(0, 1000), sharpness=st.floats(0, 100))
def test_the_divergence_is_symmetric_and_zero_between_equals(seed, sharpness):
    exo, ego, _, _ = problem(seed, sharpness=sharpness)
    np.testing.assert_allclose(
        symmetric_kl(exo, ego), symmetric_kl(ego, exo).mT, rtol=1e-4, atol=1e-5
    )
    np.testing.assert_allclose(np.diagonal(symmetric_kl(exo, exo), axis1=1, axis2=2), 0, atol=1e-5)


def test_extreme_bfloat16_maps_and_identical_pairs_stay_finite():
    exo, _, left, _ = problem(0, sharpness=100)
    exo[0, 0, exo[0, 0].argmin()] = -np.inf
    inputs = [jax.numpy.asarray(x, "bfloat16") for x in (exo, exo, left, left)]
    loss, gradients = jax.value_and_grad(cross_view_loss, (0, 1, 2, 3))(*inputs)
    assert all(np.isfinite(np.asarray(x, np.float32)).all() for x in (loss, *gradients))


def test_mismatched_shapes_are_refused():
    exo, ego, left, right = problem(0)
    with pytest.raises(InputError, match=r"\[exo, width\]"):
        cross_view_loss(exo, ego, right, left)


def test_calibration_finds_the_mean_over_pairs():
    _, _, left, right = problem(0)
    assert mean_video_distance(left, right) == pytest.approx(
        ((left[:, None] - right) ** 2).sum(-1).mean()
    )


@pytest.mark.parametrize(
    "options", [{}, {"paired": True}, {"attention_distance": "l2"}, {"layers": (2,)}]
)
def test_the_sharded_term_matches_the_loop_over_the_global_batch(options):
    exo, ego, left, right = problem(0, 8, 8)
    has_partner = np.array([1, 1, 0, 1, 0, 0, 1, 0], np.float32)
    term = CrossView(0.3, 0.75, 5.0, **options)

    def on_device(exo, ego, left, right, paired):
        seen = {
            "source": Seen({"teacher": left}, None, None, exo),
            "target": Seen({"teacher": right, "paired": paired}, None, None, ego),
        }
        return jax.lax.pmean(term({"scale": 0.25}, seen)[0], AXIS)

    specs = (jax.P(None, AXIS),) * 2 + (jax.P(AXIS),) * 3
    sharded = jax.shard_map(on_device, mesh=make_mesh(), in_specs=specs, out_specs=jax.P())
    layers = slice(1 if "layers" in options else 0, None)
    pairs = [(i, i) for i in np.flatnonzero(has_partner)] if "paired" in options else None
    expected = loop(
        exo[layers],
        ego[layers],
        left / 2,
        right / 2,
        0.75,
        5.0,
        0.3,
        pairs,
        "attention_distance" in options,
    )
    assert jax.jit(sharded)(exo, ego, left, right, has_partner) == pytest.approx(expected, rel=1e-4)
