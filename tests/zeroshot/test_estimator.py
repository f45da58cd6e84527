import itertools

import numpy as np
import pytest
import scipy.linalg
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from xv_jax import URL, InputError
from xv_jax.zeroshot import baselines
from xv_jax.zeroshot.spaces import procrustes, unit
from xv_jax.zeroshot.tjm import compare, tjm
from xv_jax.zeroshot.validation import Setting, choose_setting, hop_folds

RNG = np.random.default_rng(0)
EMBEDDINGS, LABELS = unit(RNG.normal(size=(26, 6))), np.repeat(np.arange(26), 6)
FEATURES = EMBEDDINGS[LABELS] @ np.linalg.qr(RNG.normal(size=(12, 6)))[0].T + 0.05 * RNG.normal(
    size=(156, 12)
)
SEEN, UNSEEN = (
    (FEATURES[:120], LABELS[:120], EMBEDDINGS[:20]),
    (FEATURES[120:], LABELS[120:] - 20, EMBEDDINGS[20:]),
)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"readout": "centred"},
        {"readout": "paper"},
        {"adaptation": 1.0},
        {"adaptation": 1.0, "transductive": True},
    ],
)
def test_it_recognises_unseen_classes_from_signed_inputs(options):
    assert URL(**options).fit(*SEEN).score(*UNSEEN) > 0.8


def test_inductive_answers_do_not_depend_on_other_samples():
    model = URL(adaptation=1.0).fit(*SEEN)
    alone, together = (model.decision_function(UNSEEN[0][:n], UNSEEN[2])[0] for n in (1, 36))
    np.testing.assert_allclose(alone, together, atol=1e-9)


def test_it_follows_scikit_learns_conventions_and_saves_without_pickle(tmp_path):
    model = clone(URL(rank=np.int64(9), rho=0.2))
    assert model.get_params()["rho"] == 0.2
    with pytest.raises(NotFittedError):
        model.predict(UNSEEN[0], UNSEEN[2])
    model.fit(*(x.tolist() for x in SEEN)).save(tmp_path / "model")
    loaded = URL.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(
        *(m.decision_function(UNSEEN[0], UNSEEN[2]) for m in (model, loaded))
    )
    np.savez(tmp_path / "pickled.npz", header=np.array([{}], object))
    with pytest.raises(InputError, match=r"not from URL\.save"):
        URL.load(tmp_path / "pickled.npz")
    with pytest.warns(ConvergenceWarning):
        URL(max_iter=2).fit(*SEEN)


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="class 20 has 0 samples"):
        URL().fit(SEEN[0], SEEN[1], EMBEDDINGS)
    with pytest.raises(InputError, match="5 wide, but was 6 wide"):
        URL().fit(*SEEN).predict(UNSEEN[0], UNSEEN[2][:, :5])


@pytest.mark.parametrize(
    "baseline", [baselines.eszsl, baselines.regression, lambda *data: baselines.cca(*data, 6)]
)
def test_the_baselines_solve_a_linear_world(baseline):
    assert np.mean(compare(baseline(*SEEN), UNSEEN[0], UNSEEN[2]).argmax(1) == UNSEEN[1]) > 0.8


def test_procrustes_matches_scipy():
    inputs, targets = RNG.normal(size=(2, 30, 5))
    np.testing.assert_allclose(
        procrustes(inputs.T @ targets), scipy.linalg.orthogonal_procrustes(inputs, targets)[0]
    )


def test_tjm_matches_the_kernel_form_of_its_paper():
    source, target = RNG.normal(size=(20, 4)), RNG.normal(size=(6, 4)) + 0.5
    projection = tjm(source, target, 0.7, kept=0.7)
    samples = np.vstack([source, target])
    kernel, signs = samples @ samples.T, np.r_[np.full(20, 1 / 20), np.full(6, -1 / 6)]
    mmd = np.outer(signs, signs) / np.linalg.norm(np.outer(signs, signs))
    weights = np.ones(26)
    for _ in range(10):
        cost = kernel @ mmd @ kernel + 0.7 * np.diag(weights)
        gains, vectors = scipy.linalg.eigh(kernel @ (np.eye(26) - 1 / 26) @ kernel, cost)
        adaptive = (vectors / np.sqrt(np.abs(gains)))[:, -projection.shape[1] :]
        weights[:20] = 1 / (2 * np.linalg.norm(adaptive[:20], axis=1) + 1e-12)
    np.testing.assert_allclose(np.abs(samples @ projection), np.abs(kernel @ adaptive), atol=1e-5)


def test_a_fold_leaves_out_its_hop_and_the_nearest_one():
    angles = np.radians([0, 30, 140, 170, 260])
    folds = hop_folds(np.c_[np.cos(angles), np.sin(angles)], np.arange(5))
    assert [np.flatnonzero(fit).tolist() for fit, _ in folds[:4]] == [[2, 3, 4]] * 2 + [
        [0, 1, 4]
    ] * 2
    np.testing.assert_array_equal([held for _, held in folds], np.eye(5))


def test_validation_blends_url_in_only_where_it_helps():
    def choose(own):
        return choose_setting(URL(), *SEEN, ((0.1, 0.0), (0.0,), (0.0, 5.0)), own_similarity=own)

    assert choose(np.eye(20)[SEEN[1]]) == Setting(0.1, 0.0, 0.0)
    assert choose(RNG.random((120, 20))).blend == 5.0


@pytest.mark.slow
def test_the_defaults_are_within_a_point_of_eszsl_tuned_in_hindsight(real_data):
    with np.load(real_data / "ucf101_features/resnet50_middle_frame.npz") as data:
        features, labels, names = (
            data["features"].astype(float),
            data["labels"],
            data["minilm"].astype(float),
        )
    ours, rival = [], []
    for split in range(10):
        seen, unseen = map(np.sort, np.split(np.random.default_rng(split).permutation(101), [51]))
        train, test = np.isin(labels, seen), np.isin(labels, unseen)
        known, truth = np.searchsorted(seen, labels[train]), np.searchsorted(unseen, labels[test])
        ours.append(
            URL()
            .fit(features[train], known, names[seen])
            .score(features[test], truth, names[unseen])
        )

        x, s = unit(features - features[train].mean(0)), unit(names - names[seen].mean(0))
        values, axes = np.linalg.eigh(x[train] @ x[train].T)
        kernel, targets = x[test] @ x[train].T @ axes, axes.T @ np.eye(51)[known]
        rival.append([])
        for a, b in itertools.product(10.0 ** np.arange(-2, 3.1, 0.5), repeat=2):
            semantic = np.linalg.solve(s[seen] @ s[seen].T + b * np.eye(51), s[seen] @ s[unseen].T)
            rival[-1].append(
                np.mean((kernel @ (targets / (values + a)[:, None]) @ semantic).argmax(1) == truth)
            )
    best = np.mean(rival, axis=0).max()
    print(
        f"URL {100 * np.mean(ours):.1f} ± {100 * np.std(ours, ddof=1):.1f}, ESZSL {100 * best:.1f}"
    )
    assert np.mean(ours) > best - 0.01
