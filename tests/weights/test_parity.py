"""Each importer against the library that wrote the checkpoint."""

import json
import re

import jax
import numpy as np
import pytest

from xv_jax import InputError
from xv_jax.config import KINETICS_SWIN_B, SIGLIP, VIT_B
from xv_jax.runs.backbones import Backbone
from xv_jax.runs.model import Model
from xv_jax.video.sampling import ClipFormat
from xv_jax.weights.checkpoint import Checkpoint
from xv_jax.zeroshot.text import encode_texts

pytestmark = pytest.mark.peer
SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
}


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    with torch.no_grad():
        yield torch


@pytest.fixture
def transformers():
    import transformers

    return transformers


def shaken(torch, module):
    """Fresh modules have zero biases and tables, which would hide mistakes."""
    for name, value in module.state_dict().items():
        if value.is_floating_point():
            value += (
                0.1 if value.ndim == 1 or "embed" in name or "table" in name else 0.02
            ) * torch.randn_like(value)
    return module.eval()


def ours(torch, weights, shape, name="", still=False):
    """Our output on random clips, and the same clips as PyTorch takes them: [B, T, C, H, W]."""
    clips = np.random.default_rng(0).integers(0, 256, (2, *shape, 3), np.uint8)
    clips = np.repeat(clips[:, :1], shape[0], axis=1) if still else clips
    backbone = Backbone(name, str(weights))
    model = Model(backbone.architecture, ClipFormat(*shape[:2]), dtype="float32")
    with jax.default_matmul_precision("highest"):
        encoded = jax.jit(lambda p: model.network.bind(p)(clips))(backbone.initial(model))
    normalised = (clips / 255 - model.architecture.mean) / model.architecture.std
    return encoded, torch.from_numpy(normalised).float().permute(0, 1, 4, 2, 3)


def assert_close(found, expected):
    np.testing.assert_allclose(
        found, expected, atol=2e-4 * float(np.abs(np.asarray(expected)).max())
    )


def cls_maps(attentions):
    rows = np.stack([layer[:, :, 0, 1:] for layer in attentions])
    return (rows / rows.sum(-1, keepdims=True)).mean(axis=2)


@pytest.mark.parametrize("shape", [(16, 64, 64), (5, 90, 70), (24, 36, 36)])
def test_video_swin_matches_torchvision(torch, tmp_path, shape):
    from torchvision.models.video import SwinTransformer3d

    peer = SwinTransformer3d([2, 4, 4], 16, [2, 2, 2], [2, 4, 8], [8, 7, 7])
    torch.save(shaken(torch, peer).state_dict(), tmp_path / "swin.pth")
    peer.head = torch.nn.Identity()
    encoded, clips = ours(torch, tmp_path / "swin.pth", shape)
    assert_close(encoded.features, peer(clips.transpose(1, 2)))


def test_swin_b_matches_in_the_authors_format(torch, tmp_path, annotations):
    from torchvision.models.video import Swin3D_B_Weights, swin3d_b

    assert Swin3D_B_Weights.KINETICS400_V1.url == KINETICS_SWIN_B
    peer = swin3d_b().eval()
    rows = [line.split("\t") for line in (annotations / "swin_b_keys.tsv").read_text().splitlines()]
    state = peer.state_dict()
    official = {theirs: state[torchvision] for theirs, torchvision, *_ in rows[1:]}
    torch.save({"meta": {"epoch": 30}, "state_dict": official}, tmp_path / "swin.pth")
    peer.head = torch.nn.Identity()
    encoded, clips = ours(torch, tmp_path / "swin.pth", (4, 64, 64))
    assert_close(encoded.features, peer(clips.transpose(1, 2)))
    from xv_jax.models.architecture import NAMED

    assert Backbone(weights=str(tmp_path / "swin.pth")).architecture.options == NAMED[
        "swin_base"
    ].options | {"window": [8, 7, 7]}


def test_a_pickle_that_would_run_code_is_refused(torch, tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"state_dict": Payload()}, tmp_path / "bad.pth")
    with pytest.raises(InputError, match="unsafe"):
        Backbone(weights=str(tmp_path / "bad.pth"))
    assert not (tmp_path / "ran").exists()


def test_vivit_and_its_maps_match_transformers(torch, transformers, tmp_path):
    config = transformers.VivitConfig(
        image_size=32, num_frames=4, attn_implementation="eager", **SMALL
    )
    peer = shaken(torch, transformers.VivitForVideoClassification(config))
    peer.save_pretrained(tmp_path)
    encoded, clips = ours(torch, tmp_path, (4, 32, 32))
    expected = peer.vivit(clips, output_attentions=True)
    assert_close(encoded.features, expected.last_hidden_state[:, 0])
    assert_close(np.exp(encoded.log_attention), cls_maps(expected.attentions))


def test_timesformer_and_its_maps_match_transformers(torch, transformers, tmp_path):
    config = transformers.TimesformerConfig(image_size=48, num_frames=4, **SMALL)
    peer = shaken(torch, transformers.TimesformerForVideoClassification(config))
    peer.save_pretrained(tmp_path)
    encoded, clips = ours(torch, tmp_path, (4, 48, 48))
    expected = peer.timesformer(clips, output_attentions=True)
    assert_close(encoded.features, expected.last_hidden_state[:, 0])
    assert_close(np.exp(encoded.log_attention), cls_maps(expected.attentions).reshape(2, 2, -1) / 4)


@pytest.mark.hub
@pytest.mark.parametrize(("name", "frames"), [("vivit_base", 2), ("timesformer_base", 2)])
def test_an_inflated_vit_sees_a_still_video_as_the_image(torch, transformers, name, frames):
    encoded, clips = ours(torch, VIT_B, (frames, 224, 224), name, still=True)
    assert_close(
        encoded.features, transformers.ViTModel.from_pretrained(VIT_B)(clips[:, 0])[0][:, 0]
    )


@pytest.mark.hub
def test_an_inflated_swin_sees_a_still_video_as_the_image(torch, transformers):
    name = "microsoft/swin-tiny-patch4-window7-224"
    encoded, clips = ours(torch, name, (4, 224, 224), "swin_tiny", still=True)
    assert_close(
        encoded.features, transformers.SwinModel.from_pretrained(name)(clips[:, 0]).pooler_output
    )


@pytest.mark.hub
def test_both_siglip_towers_match(torch, transformers):
    peer = transformers.SiglipModel.from_pretrained(SIGLIP)
    encoded, clips = ours(torch, SIGLIP, (1, 224, 224))
    assert_close(encoded.features, peer.vision_model(clips[:, 0]).pooler_output)
    texts = ["a photo of a person playing guitar", "café yo yo 3", "very " * 80]
    ids = transformers.AutoTokenizer.from_pretrained(SIGLIP)(
        texts, padding="max_length", truncation=True, return_tensors="pt"
    )
    with jax.default_matmul_precision("highest"):
        (found,) = encode_texts(Checkpoint(SIGLIP), [texts])
    assert_close(found, peer.text_model(ids["input_ids"]).pooler_output)


def test_a_siglip_of_another_size_matches(torch, transformers, tmp_path):
    vision = SMALL | {"image_size": 45, "patch_size": 14}  # as so400m, it drops the last pixels
    config = transformers.SiglipConfig(text_config=SMALL, vision_config=vision)
    peer = shaken(torch, transformers.SiglipModel(config))
    peer.save_pretrained(tmp_path)
    encoded, clips = ours(torch, tmp_path, (1, 45, 45))
    assert_close(encoded.features, peer.vision_model(clips[:, 0]).pooler_output)


@pytest.mark.hub
def test_resnet_50_matches_timm_and_averages_frames(torch):
    import timm

    encoded, clips = ours(torch, "timm/resnet50.a1_in1k", (2, 96, 96))
    peer = timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=0).eval()
    assert_close(encoded.features, (peer(clips[:, 0]) + peer(clips[:, 1])) / 2)


@pytest.mark.parametrize("name", ["resnet200", "resnet200d"])
def test_resnet_200_matches_timm(torch, tmp_path, name):
    import timm
    from safetensors.torch import save_file

    peer = timm.create_model(name, num_classes=0).eval()
    for key, value in peer.state_dict().items():
        if re.search(r"bn\d\.(weight|bias|running_mean)", key):
            value += 0.05 * torch.randn_like(value)
    save_file(peer.state_dict(), tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"architecture": name}))
    encoded, clips = ours(torch, tmp_path, (1, 72, 72))
    assert_close(encoded.features, peer(clips[:, 0]))
