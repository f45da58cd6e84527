import json
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import xv_jax
from tests.runs import arguments, tiny, train, weights
from xv_jax.main import main


def logged_tags(workdir):
    data, place = next((workdir / "logs").glob("events*")).read_bytes(), 0
    while place < len(data):
        (length,) = struct.unpack_from("<Q", data, place)
        yield from (
            value.tag
            for value in Event.FromString(data[place + 12 : place + 12 + length]).summary.value
        )
        place += length + 16


def test_a_run_learns_and_leaves_its_files(trained):
    metrics = json.loads((trained / "metrics.json").read_text())
    assert (metrics["target/top1"], metrics["target/count"], metrics["test/clips"]) == (100, 7, 3)
    with np.load(trained / "scores.npz") as saved:
        guesses = saved["target/classes"][saved["target/scores"].argmax(axis=1)]
        assert guesses.tolist() == [path.split("/")[-2] for path in saved["target/videos"]]
    assert json.loads((trained / "config.json").read_text())["train"]["steps"] == 20
    assert set(logged_tags(trained)) >= {
        *("loss/source", "loss/target", "loss/cross_view", "clamped/video", "clamped/attention"),
        *("attention/target_entropy", "speed/clips_per_second", "speed/data_wait"),
        *("speed/step_seconds", "validation/target/top1"),
    }


def test_dx_is_calibrated_to_the_configured_mean(trained):
    curves = json.loads((trained / "curves.json").read_text())
    wanted = json.loads((trained / "config.json").read_text())["loss"]["mean_distance"]
    assert np.mean([value for _, value in curves["distance/video"]]) == pytest.approx(
        wanted, rel=0.2
    )


def test_weight_zero_needs_no_teacher_and_changes_nothing_else(colours, tmp_path):
    short = {"train__steps": 3, "train__optimizer": "sgd"}
    train(tmp_path / "off", tiny(colours, loss__weight=0, teacher__steps=0, **short))
    train(tmp_path / "faint", tiny(colours, loss__weight=1e-12, **short))
    off, faint = weights(tmp_path / "off"), weights(tmp_path / "faint")
    for name in off:
        np.testing.assert_allclose(off[name], faint[name], atol=1e-5)
    assert not (tmp_path / "off" / "teacher").exists()


def test_starting_from_a_run_restarts_the_count_and_reports_a_new_head(
    trained, colours, tmp_path, capsys
):
    shutil.copytree(colours / "head", tmp_path / "two", ignore=shutil.ignore_patterns("red"))
    changes = {"model__weights": trained, "target__train": tmp_path / "two", "target__val": ""}
    metrics = train(
        tmp_path / "run",
        tiny(colours, loss__weight=0, train__steps=1, train__learning_rate=0, **changes),
    )
    messages = capsys.readouterr().err
    assert "The target head starts afresh" in messages
    assert "source head" not in messages
    assert "held out for validation" in messages
    assert metrics["target/count"] > 0
    assert xv_jax.load(tmp_path / "run").step == 1
    np.testing.assert_array_equal(
        *(weights(run)["heads.source.kernel"] for run in (trained, tmp_path / "run"))
    )


def test_one_view_trains_a_plain_classifier_and_bad_files_are_named_and_counted(
    colours, tmp_path, capsys, monkeypatch
):
    for name in ("wall", "val"):
        shutil.copytree(colours / name, tmp_path / name)
        (tmp_path / name / "red" / "empty.mp4").touch()
    settings = tiny(
        colours, source__train="wall", source__val="val", target__train="", target__val=""
    )
    monkeypatch.chdir(tmp_path)
    assert main(arguments("run", settings)) == 2
    assert "1 of the 13 clips of source.train cannot be read" in capsys.readouterr().err
    metrics = train(tmp_path.relative_to(tmp_path) / "run", settings | {"data.max_unreadable": 0.2})
    assert "wall/red/empty.mp4: the file is empty" in capsys.readouterr().err
    assert (metrics["source/count"], metrics["source/unreadable"], metrics["source/top1"]) == (
        8,
        1,
        87.5,
    )


def test_the_control_is_trained_and_compared(trained, colours, tmp_path):
    shutil.copytree(trained, tmp_path / "run")
    metrics = train(tmp_path / "run", tiny(colours), flags=["--control"])
    control = json.loads((tmp_path / "run/control/metrics.json").read_text())
    assert metrics["gain/target/top1"] == metrics["target/top1"] - control["target/top1"]
    assert "loss/cross_view" not in (tmp_path / "run/control/curves.json").read_text()
    assert "loss.weight" in (tmp_path / "run/comparison.html").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source.train": "absent.csv"}, "absent.csv: not found"),
        ({"source.train": "", "target.train": "", "target.val": ""}, "--config.source.train=PATH"),
        ({"target.train": ""}, "target.val is set without target.train"),
        ({"loss.wieght": 1}, "did you mean 'loss.weight'"),
        ({"train.steps": "many"}, "give a whole number"),
        ({"train.learning_rate": "nan"}, "train.learning_rate is nan"),
        ({"train.optimizer": "adam"}, "choose from 'adamw', 'muon', 'sgd'"),
        ({"train.batch_size": 6}, "4 devices cannot share"),
        ({"clip.size": 20}, "change clip.frames or clip.size"),
        ({"teacher.steps": 0}, "the teacher would be random"),
        ({"teacher.weights": "./absent.pth"}, "absent.pth: not found"),
        ({"loss.layers": "1,5"}, "layers are 1 to 2"),
        ({"loss.paired": True}, "`pair` column"),
        ({"model.name": "swin_micro", "model.depth": 0}, "no CLS attention"),
    ],
)
def test_bad_input_gives_one_message_before_anything_compiles(
    colours, tmp_path, capsys, monkeypatch, change, message
):
    monkeypatch.setattr("xv_jax.runs.model.classifier", None)
    assert main(arguments(tmp_path, tiny(colours) | change)) == 2
    assert message in capsys.readouterr().err.rpartition("error: ")[2]


def test_a_folder_with_other_peoples_files_is_not_overwritten(colours, tmp_path, capsys):
    (tmp_path / "config.json").write_text("mine")
    assert main(arguments(tmp_path, tiny(colours))) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert (tmp_path / "config.json").read_text() == "mine"


def test_a_missing_video_is_named_with_its_line(colours, tmp_path, capsys):
    (tmp_path / "train.csv").write_text(
        f"path,label\n{colours}/wall/red/wall0.mp4,red\nclips/a.mp4,blue\n"
    )
    assert (
        main(arguments(tmp_path / "run", tiny(colours, source__train=tmp_path / "train.csv"))) == 2
    )
    expected = f"train.csv line 3: {tmp_path}/clips/a.mp4: not found; paths are relative to the list's folder"
    assert expected in capsys.readouterr().err


@pytest.mark.parametrize("module", ["xv_jax.main", "xv_jax.cli"])
def test_help_imports_nothing_heavy(module):
    code = f"import sys, atexit, {module}; atexit.register(lambda: print(*sys.modules)); {module}.main(['--help'])"
    words = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert words[0] == "usage:"
    assert not {"jax", "numpy", "av"} & set(words)
