import functools

import jax
import numpy as np
import pytest
from scipy.special import softmax

from xv_jax.models import attention


def test_the_portable_kernel_is_the_definition():
    query, key, value = np.random.default_rng(0).normal(size=(3, 2, 9, 3, 4))
    expected = np.empty_like(query)
    for row, head in np.ndindex(2, 3):
        logits = query[row, :, head] @ key[row, :, head].T / 2
        expected[row, :, head] = softmax(logits, axis=1) @ value[row, :, head]
    np.testing.assert_allclose(attention.portable(query, key, value), expected, atol=1e-5)


@pytest.mark.parametrize(("dtype", "limit"), [("float32", 1e-5), ("bfloat16", 0.02)])
def test_the_cpu_kernel_and_its_gradients_match(dtype, limit):
    assert attention.kernel_error(attention.head_by_head, dtype) < limit


def test_splash_matches_on_tokens_that_need_padding():
    interpreted = functools.partial(attention.splash, interpret=True)
    assert attention.kernel_error(interpreted, "float32", tokens=131) < 1e-4


@pytest.mark.gpu
@pytest.mark.parametrize("tokens", [197, 1569])
def test_cudnn_matches(tokens):
    if jax.default_backend() != "gpu":
        pytest.skip("needs a GPU")
    assert attention.kernel_error(attention.cudnn, "bfloat16", tokens) < 0.03
    assert attention.checked_kernel("bfloat16") == "gpu"


def test_a_wrong_kernel_is_caught_at_start_up(monkeypatch):
    check = attention.checked_kernel.__wrapped__
    assert check("float32") == jax.default_backend()
    wrong = lambda query, key, value: attention.portable(2 * query, key, value)  # noqa: E731
    monkeypatch.setitem(attention.KERNELS, jax.default_backend(), wrong)
    assert check("float32") == "portable"
