import dataclasses

import jax
import numpy as np
import pytest
from scipy.special import erf, softmax

from xv_jax.models.architecture import NAMED
from xv_jax.models.network import classifier, motion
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


def test_motion_ignores_what_stands_still_and_whether_the_mover_is_light_or_dark():
    clips = np.zeros((1, 4, 8, 8, 3), np.float32)
    clips[0, np.arange(4), np.arange(4), 2] = 1
    backdrop = np.random.default_rng(0).integers(0, 4, (8, 8, 3))
    np.testing.assert_allclose(motion(backdrop - clips), motion(clips), atol=1e-5)
    assert motion(clips)[0, 2, 2, 2, 0] > motion(clips)[0, 2, 6, 6, 0]
