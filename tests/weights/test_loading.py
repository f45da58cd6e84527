import dataclasses
import functools
import hashlib
import http.server
import logging
import threading

import numpy as np
import pytest

import xv_jax
from tests.runs import weights
from xv_jax import InputError
from xv_jax.runs.backbones import Backbone
from xv_jax.runs.model import Model
from xv_jax.video.sampling import ClipFormat
from xv_jax.weights.checkpoint import load_pretrained, save_pretrained
from xv_jax.weights.fetch import locate
from xv_jax.weights.foreign import Foreign


@pytest.fixture
def converted(trained, tmp_path):
    xv_jax.import_weights(trained, tmp_path / "backbone.safetensors")
    return str(tmp_path / "backbone.safetensors")


def test_converted_weights_are_the_runs(trained, converted):
    expected = {name: v for name, v in weights(trained).items() if name.startswith("backbone")}
    np.testing.assert_equal(load_pretrained(converted).params, expected)


def test_positions_are_resized_for_other_clips_and_it_is_logged(converted, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("xv_jax"), "propagate", True)
    caplog.set_level(logging.INFO, "xv_jax")
    backbone = Backbone(weights=converted)
    before = backbone.pretrained.params["backbone.positions"]
    after = backbone.initial(Model(backbone.architecture, ClipFormat(6, 32)))["backbone.positions"]
    assert after.shape == (3, 4, 4, 64)
    np.testing.assert_allclose(
        after.mean(axis=(1, 2)), np.tile(before.mean(axis=(1, 2)), (3, 1)), atol=1e-5
    )
    assert np.corrcoef(after[2, 0, -1], before[0, 0, -1])[0, 1] > 0.95
    assert "from (1, 2, 2) to (3, 4, 4)" in caplog.text


def test_another_head_count_is_refused(converted):
    with pytest.raises(InputError, match="heads=2, so it cannot have 4"):
        Backbone(weights=converted, heads=4)


@pytest.mark.parametrize("tensor", ["backbone.cls", "backbone.extra"])
def test_a_missing_or_leftover_tensor_is_an_error(converted, tensor):
    pretrained = load_pretrained(converted)
    params = dict(pretrained.params)
    if params.pop(tensor, None) is None:
        params[tensor] = np.zeros(3)
    save_pretrained(dataclasses.replace(pretrained, params=params), converted)
    backbone = Backbone(weights=converted)
    with pytest.raises(InputError, match=tensor):
        backbone.initial(Model(backbone.architecture, ClipFormat(2, 16)))


def test_foreign_checkpoints_must_be_used_up():
    foreign = Foreign({"a.weight": np.ones(2), "b.gate": np.ones(2)}, "file")
    with pytest.raises(InputError, match=r"a\.bias is missing"):
        foreign.norm("norm", "a")
    with pytest.raises(InputError, match=r"b\.gate"):
        foreign.finish("^head")


def test_a_download_is_checked_by_its_hash_and_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    good = f"swin-{hashlib.sha256(b'weights').hexdigest()[:8]}.pth"
    for name in (good, "swin-00000000.pth"):
        (tmp_path / name).write_bytes(b"weights")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        assert locate(f"{address}/{good}").read_bytes() == b"weights"
        for name, cause in [("swin-00000000.pth", "SHA-256"), ("absent.pth", "404")] * 2:
            with pytest.raises(InputError, match=f"(?s){cause}.*teacher.weights=PATH"):
                locate(f"{address}/{name}")
        server.shutdown()
    assert locate(f"{address}/{good}").read_bytes() == b"weights"
