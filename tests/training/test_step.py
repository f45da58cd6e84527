import jax
import numpy as np
import optax
import pytest
from jax.sharding import AbstractMesh, Mesh, NamedSharding
from scipy import ndimage
from scipy.special import expit, log_softmax

from xv_jax import cross_view_loss
from xv_jax.crossview.objective import CrossView
from xv_jax.models.architecture import NAMED
from xv_jax.models.network import classifier
from xv_jax.models.transformer import Compute
from xv_jax.runtime.hosts import AXIS
from xv_jax.training.jitter import jitter
from xv_jax.training.objective import Classification, Head, cross_entropy
from xv_jax.training.step import Schedule, State, make_step

HEADS = {"source": Head((5,)), "target": Head((3,))}


def rows(count, shape, classes, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "pixels": rng.integers(0, 256, (count, *shape), np.uint8),
        "labels": np.eye(classes, dtype=bool)[rng.integers(classes, size=count)],
        "teacher": rng.normal(size=(count, 6)).astype(np.float32),
        "flip": np.zeros(count, bool),
        "angle": np.zeros(count, np.float32),
        "colour": np.ones((count, 3), np.float32),
        "skipped": np.zeros(count, np.float32),
        "step_seed": np.full(count, 7, np.uint32),
    }


def build(name, shape, compute, optimizer, mesh, dropped=0.0):
    network = classifier(NAMED[name], shape, {"source": 5, "target": 3}, compute)
    objective = Classification(
        network, HEADS, shape[1], drop_tokens=dropped, extra=CrossView(0.5, 0.75, 200.0)
    )
    return network, make_step(objective, optimizer, mesh)


@pytest.mark.parametrize(("devices", "dropped"), [(1, 0), (4, 0), (4, 0.5)])
def test_any_number_of_devices_gives_the_unsharded_loss_and_gradient(devices, dropped):
    shape, optimizer = (2, 32, 32, 3), optax.sgd(1.0)
    mesh = Mesh(jax.devices("cpu")[:devices], (AXIS,))
    _, step = build("vivit_micro", shape, Compute(kernel="cpu"), optimizer, mesh, dropped)
    network, _ = build("vivit_micro", shape, Compute(), optimizer, mesh)  # with JAX's own gradients
    kept = jax.random.permutation(jax.random.key(7), 4)[:2] if dropped else None
    params = jax.tree.map(np.array, network.initial(0))
    batch = {"source": rows(8, shape, 5), "target": rows(8, shape, 3, seed=1)}

    def plain(params):
        module = network.bind(params)
        encoded = {view: module(own["pixels"], kept) for view, own in batch.items()}
        maps, features = (
            [e.log_attention for e in encoded.values()],
            [own["teacher"] for own in batch.values()],
        )
        return cross_view_loss(*maps, *features, weight=0.5) - sum(
            (jax.nn.log_softmax(module.heads[view](encoded[view].features)) * own["labels"])
            .sum(1)
            .mean()
            for view, own in batch.items()
        )

    loss, gradients = jax.jit(jax.value_and_grad(plain))(params)
    given = jax.device_put(
        State(jax.tree.map(jax.numpy.array, params), optimizer.init(params)),
        NamedSharding(mesh, jax.P()),
    )
    state, metrics = step(given, {"scale": 1.0}, batch, np.zeros(devices))
    assert metrics["loss"] == pytest.approx(float(loss), rel=1e-5)
    for name, gradient in gradients.items():
        np.testing.assert_allclose(
            params[name] - state.params[name], gradient, rtol=1e-3, atol=2e-4, err_msg=name
        )
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(given))


@pytest.mark.slow
@pytest.mark.parametrize(("platform", "kernel"), [("tpu", "tpu"), ("cuda", "portable")])
def test_the_vit_b_step_lowers_for_64_devices(platform, kernel):
    """cuDNN itself cannot be lowered without a GPU."""
    shape, mesh = (16, 224, 224, 3), AbstractMesh((64,), (AXIS,))
    optimizer = Schedule(100, 128).transformation()
    network, step = build("vivit_base", shape, Compute("bfloat16", kernel), optimizer, mesh)

    def abstract(tree, count=None):
        sharding = NamedSharding(mesh, jax.P(AXIS) if count else jax.P())
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(
                (count, *x.shape[1:]) if count else x.shape, x.dtype, sharding=sharding
            ),
            tree,
        )

    state = abstract(State(network.shapes, jax.eval_shape(optimizer.init, network.shapes)))
    batch = abstract({"source": rows(1, shape, 5), "target": rows(1, shape, 3)}, 128)
    arguments = (
        state,
        abstract({"scale": np.float32(1)}),
        batch,
        abstract(np.zeros(1, np.float32), 64),
    )
    exported = jax.export.export(step, platforms=[platform])(*arguments)
    text = exported.mlir_module()
    assert exported.nr_devices == 64
    assert "all_gather" in text
    assert ("tpu_custom_call" in text) == (platform == "tpu")
    assert ("1569x1569" in text) == (kernel == "portable")


@pytest.mark.slow
def test_a_full_size_vit_b_step_runs():
    shape, optimizer = (16, 224, 224, 3), optax.sgd(1e-3)
    mesh = Mesh(jax.devices()[:1], (AXIS,))
    network, step = build("vivit_base", shape, Compute.for_platform(), optimizer, mesh)
    params = network.initial(0)
    before = np.array(params["backbone.embed.kernel"])
    batch = {"source": rows(1, shape, 5), "target": rows(1, shape, 3, seed=1)}
    state, metrics = step(State(params, optimizer.init(params)), {"scale": 0.1}, batch, np.zeros(1))
    assert metrics["loss/source"] == pytest.approx(np.log(5), abs=0.7)
    assert 0 < np.abs(state.params["backbone.embed.kernel"] - before).max() < 1


def test_cross_entropy_of_groups_and_of_many_labels():
    logits, labels = np.array([[1.0, 2, 0, -1, 3]]), np.array([[0.0, 1, 0, 1, 0]])
    groups = -log_softmax(logits[0, :2])[1] - log_softmax(logits[0, 2:])[1]
    assert cross_entropy(logits, labels, Head((2, 3)), 0) == pytest.approx(groups)
    many = -np.log(np.where(labels, expit(logits), expit(-logits))).sum()
    assert cross_entropy(logits, labels, Head((5,), multi_label=True), 0.1) == pytest.approx(many)


def test_the_rate_warms_up_and_follows_a_cosine():
    rate = Schedule(110, 4, learning_rate=2.0, warmup=1 / 11).rate()
    np.testing.assert_allclose([rate(step) for step in (10, 60, 110)], [2, 1, 0], atol=1e-6)
    assert 0 < rate(0) < rate(5) < 2


def test_the_heads_can_learn_faster_than_the_backbone():
    optimizer = Schedule(10, 4, "sgd", 0.1, head_rate=20, warmup=0, clip_norm=0).transformation()
    ones = {"backbone.cls": np.float32(1), "heads.target.bias": np.float32(1)}
    updates, _ = optimizer.update(ones, optimizer.init(ones), ones)
    assert updates == pytest.approx({"backbone.cls": -0.1, "heads.target.bias": -2})


def test_jitter_flips_rotates_and_recolours_as_scipy_would():
    batch = rows(4, (2, 9, 9, 3), 2)
    batch["flip"][0], batch["angle"][1], batch["colour"][2:] = True, 0.4, [[0.5, 1, 1], [1, 1, 0]]
    found, pixels = jitter(batch, 9, rotate=True), batch["pixels"].astype(float)
    turned = ndimage.rotate(
        pixels[1], np.degrees(0.4), (1, 2), reshape=False, order=1, mode="nearest"
    )
    grey = np.repeat(pixels[3] @ [[0.299], [0.587], [0.114]], 3, axis=-1)
    np.testing.assert_allclose(
        found, [pixels[0, :, :, ::-1], turned, pixels[2] / 2, grey], atol=0.01
    )


def test_a_box_crops_as_scipy_would_and_grey_commutes():
    batch = rows(1, (2, 10, 10, 3), 2) | {"box": np.array([[0.6, 1, 0.25]], np.float32)}
    y, x = (np.indices((4, 4)) + 0.5) * 1.5 - 0.5
    planes = batch["pixels"][0].astype(float).transpose(0, 3, 1, 2).reshape(6, 10, 10)
    expected = [ndimage.map_coordinates(plane, [y + 1, x + 4], order=1) for plane in planes]
    expected = np.reshape(expected, (2, 3, 4, 4)).transpose(0, 2, 3, 1)
    np.testing.assert_allclose(jitter(batch, 4, False)[0], expected, atol=0.01)
    grey = expected @ [[0.299], [0.587], [0.114]]
    np.testing.assert_allclose(jitter(batch, 4, False, in_grey=True)[0], grey, atol=0.01)


def test_dropped_tokens_are_not_seen():
    network = classifier(NAMED["vivit_micro"], (2, 32, 32, 3), {}, Compute())
    module, pixels = network.bind(network.initial(0)), rows(1, (2, 32, 32, 3), 2)["pixels"]
    blanked = pixels * (np.arange(32) < 16)[:, None]  # the right half: tokens 1 and 3
    left, same, whole = (
        module(clips, np.array(kept)).features
        for clips, kept in [(pixels, [2, 0]), (blanked, [0, 2]), (pixels, [3, 1, 0, 2])]
    )
    np.testing.assert_allclose(left, same, atol=1e-4)
    np.testing.assert_allclose(whole, module(pixels).features, atol=1e-4)
    assert np.abs(left - whole).max() > 0.1


def test_muon_evens_out_the_backbones_matrices_and_leaves_heads_to_adam():
    optimizer = Schedule(10, 4, "muon", 1.0, warmup=0, weight_decay=0).transformation()
    matrix = np.random.default_rng(0).normal(size=(16, 4)).astype(np.float32) * [1, 2, 5, 20]
    gradients = dict.fromkeys(["backbone.embed.kernel", "heads.target.kernel"], matrix)
    updates, _ = optimizer.update(gradients, optimizer.init(gradients), gradients)
    strengths = np.linalg.svd(updates["backbone.embed.kernel"], compute_uv=False)
    assert strengths.max() < 2 * strengths.min()
    head = updates["heads.target.kernel"]
    np.testing.assert_allclose(head / np.abs(head).mean(), -np.sign(matrix), atol=0.01)
