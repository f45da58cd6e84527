import dataclasses

import hypothesis
import jax
import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.special import erf, softmax

from xv_jax.models.architecture import NAMED
from xv_jax.models.motion import motion, optical_flow
from xv_jax.models.network import classifier
from xv_jax.models.transformer import Compute

SHAPE = (4, 32, 32, 3)
CLIPS = np.random.default_rng(0).integers(0, 256, (2, *SHAPE), np.uint8)


def encode(architecture, compute, params, clips=CLIPS):
    network = classifier(architecture, SHAPE, {}, compute)
    return jax.jit(lambda params: network.bind(params)(clips))(params)


def explicit_vivit(params, architecture, clip):
    """One clip in float64, with every attention matrix built."""
    p = {name.removeprefix("backbone."): np.asarray(v, np.float64) for name, v in params.items()}
    heads, patch = architecture.options["heads"], architecture.options["patch"]

    def linear(x, name):
        return x @ p[f"{name}.kernel"] + p[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * p[f"{name}.scale"] + p[f"{name}.bias"]

    clip = (clip / 255 - architecture.mean) / architecture.std
    tokens = [p["cls"]]
    for t, y, x in np.ndindex(p["positions"].shape[:3]):
        tube = clip[2 * t : 2 * t + 2, patch * y : patch * (y + 1), patch * x : patch * (x + 1)]
        tokens.append(linear(tube.ravel(), "embed") + p["positions"][t, y, x])
    tokens, maps = np.array(tokens), []
    for block in (f"blocks.{index}" for index in range(architecture.options["depth"])):
        normed = norm(tokens, f"{block}.norm")
        q, k, v = (
            np.split(linear(normed, f"{block}.attention.{name}"), heads, axis=1)
            for name in ("query", "key", "value")
        )
        logits = [a @ b.T / np.sqrt(a.shape[1]) for a, b in zip(q, k, strict=True)]
        maps.append(np.mean([softmax(z[0, 1:]) for z in logits], axis=0))
        mixed = np.hstack([softmax(z, axis=1) @ x for z, x in zip(logits, v, strict=True)])
        tokens = tokens + linear(mixed, f"{block}.attention.output")
        hidden = linear(norm(tokens, f"{block}.feed_forward.norm"), f"{block}.feed_forward.expand")
        tokens += linear(
            hidden * (1 + erf(hidden / np.sqrt(2))) / 2, f"{block}.feed_forward.reduce"
        )
    return norm(tokens[0], "norm"), np.array(maps)


@pytest.mark.parametrize("compute", [Compute(), Compute(kernel="cpu", remat=True)])
def test_vivit_and_its_maps_match_explicit_attention(compute):
    named = NAMED["vivit_micro"]
    architecture = dataclasses.replace(named, options=named.options | {"patch": 4})  # 129 tokens
    params = classifier(architecture, SHAPE, {}, compute).initial(0)
    features, log_attention = encode(architecture, compute, params)
    expected_features, expected_maps = explicit_vivit(params, architecture, CLIPS[1])
    np.testing.assert_allclose(features[1], expected_features, atol=1e-4)
    np.testing.assert_allclose(np.exp(log_attention[:, 1]), expected_maps, rtol=1e-3)


@pytest.mark.parametrize("name", ["vivit_micro", "timesformer_micro", "swin_micro"])
def test_bfloat16_keeps_float32_parameters_and_outputs_and_stays_close(name):
    params = classifier(NAMED[name], SHAPE, {}, Compute("bfloat16")).initial(0)
    half, full = (encode(NAMED[name], Compute(dtype), params) for dtype in ("bfloat16", "float32"))
    assert {str(x.dtype) for x in jax.tree.leaves((params, half))} == {"float32"}
    np.testing.assert_allclose(half.features, full.features, atol=0.1)
    if NAMED[name].has_attention_maps:
        np.testing.assert_allclose(np.exp(half.log_attention).sum(-1), 1, rtol=1e-5)


def test_the_flow_matches_least_squares_in_each_window():
    frames = np.random.default_rng(0).random((7, 8, 2))
    down, right = np.gradient(frames.mean(-1))
    found = np.stack(optical_flow(frames[..., None].astype(np.float32)), -1)[:, :, :, 0]
    np.testing.assert_array_equal(found[:, :, 0], 0)
    for y, x in np.ndindex(3, 4):
        window = np.s_[y + 1 : y + 4, x + 1 : x + 4]
        slopes = np.stack([right[window].ravel(), down[window].ravel()], 1)
        expected = np.linalg.lstsq(slopes, -np.diff(frames)[window].ravel())[0]
        np.testing.assert_allclose(found[y + 2, x + 2, 1], expected, rtol=0.01, atol=1e-3)


@hypothesis.given(st.floats(-0.5, 0.5), st.floats(-0.5, 0.5), st.sampled_from([-60, 25, 60]))
def test_motion_follows_a_pattern_whatever_its_contrast(right, down, contrast):
    t, y, x = np.indices((3, 16, 16))
    pattern = np.sin((x - right * t) / 2) + np.sin((y - down * t) / 2)
    pixels = np.repeat(128 + contrast * pattern[None, ..., None], 3, axis=-1)
    cells = jax.jit(motion, static_argnums=1)(pixels, 4)
    gain = 2.5 / (right**2 + down**2 + 1e-4) ** 0.25
    expected = gain * np.array([right, down, np.hypot(right, down)]) - [0, 0, 0.8]
    np.testing.assert_allclose(cells[0, 1:, 1:3, 1:3].mean(axis=(0, 1, 2)), expected, atol=0.1)
