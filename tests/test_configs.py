import json

import pytest

import xv_jax
from tests import miniatures
from tests.runs import SMALL, tiny, train
from xv_jax.datasets.catalogue import read_dataset
from xv_jax.datasets.submissions import score_submission
from xv_jax.settings import load_config, shipped_configs


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return miniatures.build(tmp_path_factory.mktemp("miniatures") / "data")


@pytest.mark.parametrize("name", shipped_configs())
def test_every_config_has_a_paper_variant_and_a_trial(name):
    default, paper, trial = (
        load_config(name),
        load_config(f"{name}:paper"),
        load_config(name, trial=True),
    )
    assert [workdir for _, workdir in (default, paper, trial)] == [
        name,
        f"{name}_paper",
        f"{name}_trial",
    ]
    if default[0].task == "crossview":
        assert (paper[0].loss.weight, paper[0].loss.beta, paper[0].loss.mean_distance) == (
            5e-3,
            200,
            0,
        )
        assert default[0].loss.mean_distance > 0
    else:
        assert (paper[0].zeroshot.pooling, paper[0].zeroshot.neighbours) == ("gmil", 200)


def test_the_miniatures_read_as_their_protocols_say(data):
    def read(name):
        return read_dataset(str(data), dataset=name)

    assert "replacement" in read("kinetics400").train[2].path
    ego, exo = read("charades_ego"), read("charades_exo")
    assert [clip[1:4] for clip in ego.train] == [
        ((8, 106), 0, 1.2),
        ((106,), 0.5, 2),
        ((0,), 0.1, 1),
    ]
    assert [clip.pair for clip in ego.train] == [clip.pair for clip in exo.train]
    assert [clip.labels for clip in ego.val] == [(8, 106), (0, 106, 156), ()]
    assert [clip.fps for clip in read("epic100").train] == [60, 60, 50, 50]
    target = read("ntu_cameras_2_3")
    assert {clip.name[4:12] for clip in target.val} == {"C002P003", "C003P003"}
    assert len(target.train) == 8


CROSS_VIEW = {
    "charades_ego": ("map", 3, "charades_ego/CharadesEgo/CharadesEgo_v1_test_only1st.csv"),
    "charades_ego_paired:paper": ("map", 3, None),
    "epic55": ("action_top5", 2, "EPIC-KITCHENS/annotations-55/EPIC_train_action_labels.csv"),
    "epic100": ("unseen_verb_top1", 4, "EPIC-KITCHENS/annotations-100/EPIC_100_validation.csv"),
    "ntu_cross_view:paper": ("top1", 4, None),
}


@pytest.mark.slow
@pytest.mark.parametrize("config", CROSS_VIEW)
def test_each_benchmark_runs_and_its_submission_scores_the_same(data, trained, tmp_path, config):
    key, count, annotations = CROSS_VIEW[config]
    teacher = {"teacher.weights": trained, "teacher.depth": 0, "teacher.steps": 0}
    metrics = train(tmp_path, SMALL | teacher | {"data_dir": data, "train.steps": 2}, config)
    assert (metrics["target/count"], metrics["target/unreadable"]) == (count, 0)
    assert 0 <= metrics[f"target/{key}"] <= 100
    if annotations:
        assert (metrics["source/count"], metrics["source/unreadable"]) == (3, 1)
        scored = score_submission(
            config, data / annotations, next(tmp_path.glob("submission_target_val.*"))
        )
        assert (scored[key], scored["count"]) == (pytest.approx(metrics[f"target/{key}"]), count)
    if config == "epic100":
        assert (tmp_path / "submission_target_test.zip").exists()
        best = xv_jax.load(tmp_path).predict(data.parent / "red.mp4")[0]
        assert best["label"].startswith("verb") and " noun" in best["label"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "config",
    [
        "activitynet_to_ucf101:paper",
        "activitynet_to_hmdb51",
        "ucf101_unseen",
        "hmdb51_unseen:paper",
    ],
)
def test_each_zero_shot_benchmark_runs(data, trained, tmp_path, config):
    settings = {
        "data_dir": data,
        "model.weights": trained,
        "zeroshot.names": data / "words.txt",
        "zeroshot.splits": 2,
    }
    settings |= {"clip.frames": 2, "clip.size": 16, "train.steps": 2, "train.batch_size": 4}
    metrics = train(tmp_path, settings, config)
    assert metrics["target/count"] == 12
    assert metrics["source/removed_classes"] == ("to_ucf101" in config)
    results = json.loads((tmp_path / "methods.json").read_text())["top1"]["Fitted"]
    assert {name: len(v) for name, v in results.items()} == (
        {"all": 3, "half": 2} if "_to_" in config else {"unseen": 2}
    )
    if "to_ucf101" in config:
        assert xv_jax.load(tmp_path / "encoder").model.heads["source"].names == [
            "Baking",
            "Knitting",
            "Welding",
        ]


@pytest.mark.slow
def test_a_trial_needs_no_download(data, tmp_path):
    metrics = train(tmp_path, {"data_dir": data}, "ntu_cross_view", ["--trial"])
    assert metrics["target/count"] == 4
    assert xv_jax.load(tmp_path / "teacher").model.architecture.kind == "swin"


@pytest.mark.slow
@pytest.mark.parametrize(
    "switch",
    [
        {"loss.video_distance": "pixels", "loss.attention_distance": "l2", "loss.layers": "1"},
        {"model.name": "timesformer_micro", "teacher.live": True, "compute.remat": True},
    ],
)
def test_the_ablation_switches_train(colours, tmp_path, switch):
    assert train(tmp_path, tiny(colours) | switch)["target/top1"] == 100
    assert json.loads((tmp_path / "curves.json").read_text())["loss/cross_view"][-1][1] > 0
