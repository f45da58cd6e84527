import json
import shutil

import jax
import numpy as np
import pytest

import xv_jax
from tests.media import COLOURS, write_colour, write_video
from tests.runs import tiny, train
from xv_jax.cli import main
from xv_jax.datasets.catalogue import read_dataset
from xv_jax.datasets.clips import Clip
from xv_jax.datasets.inference import read_views
from xv_jax.video.sampling import ClipFormat, Views


@pytest.fixture
def run(capsys):
    def run(*words, status=0):
        assert main([str(word) for word in words]) == status
        return capsys.readouterr()

    return run


def test_predict_carries_on_past_a_bad_file_after_the_run_has_moved(
    trained, colours, tmp_path, run, monkeypatch
):
    shutil.copytree(trained, tmp_path / "moved")
    shutil.copy(colours / "val/red/val0.mp4", tmp_path / "-a b.mp4")
    monkeypatch.chdir(tmp_path)
    printed = run(
        "predict", "moved", "./-a b.mp4", "gone.mp4", colours / "val/green", "--json", status=1
    )
    entries = json.loads(printed.out)
    assert [entry["predictions"][0]["label"] for entry in entries] == ["red", "green", "green"]
    assert entries[0]["video"] == "./-a b.mp4"
    assert "gone.mp4: not found" in printed.err
    with np.load(trained / "scores.npz") as saved:
        assert xv_jax.load("moved").predict("-a b.mp4")[0]["score"] == pytest.approx(
            saved["target/scores"][5].max(), abs=1e-5
        )
    assert "red" in run("predict", "moved", "./-a b.mp4", "--view", "source", "--top", 1).out


def test_a_long_video_is_labelled_in_windows(trained, tmp_path, run):
    frames = np.repeat(list(COLOURS.values()), [10, 10, 12], axis=0).astype(np.uint8)
    video = write_video(
        tmp_path / "long.mp4", np.tile(frames[:, None, None], (1, 32, 32, 1)), rate=10
    )
    entries = json.loads(run("predict", trained, video, "--window", 1, "--json").out)
    found = [(entry["start"], entry["end"], entry["predictions"][0]["label"]) for entry in entries]
    assert found == [(0, 1, "blue"), (1, 2, "green"), (2, 3.2, "red")]


def test_evaluate_repeats_the_runs_test_on_any_device_count_and_matches_classes_by_name(
    trained, colours, tmp_path, run
):
    assert json.loads(run("evaluate", trained, "--json").out) == json.loads(
        (trained / "metrics.json").read_text()
    )
    (tmp_path / "list.txt").write_text(
        f"{colours}/val/red/val0.mp4 RED\n{colours}/val/red/val1.mp4 blue\ngone.mp4 red\n"
    )
    metrics = xv_jax.evaluate(trained, tmp_path / "list.txt", clips=1)
    assert (
        round(metrics["target/top1"]),
        metrics["target/count"],
        metrics["target/unreadable"],
    ) == (33, 3, 1)


@pytest.mark.parametrize("command", [["evaluate"], ["predict", "a.mp4"], ["export", "-o", "a"]])
def test_a_run_without_a_checkpoint_is_an_error(trained, tmp_path, run, command):
    shutil.copytree(trained, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints"))
    assert "holds no checkpoint" in run(command[0], tmp_path / "run", *command[1:], status=2).err
    assert "is not a run" in run(command[0], tmp_path, *command[1:], status=2).err


def test_attention_is_drawn_as_a_picture_and_a_video(trained, colours, tmp_path, run):
    video = colours / "val/red/val0.mp4"
    for name, layer in [("a.png", 1), ("b.png", 2), ("c.png", -1), ("a.mp4", 1)]:
        run("attention", trained, video, "-o", tmp_path / name, "--layer", layer)
    first, second, last = (xv_jax.read_video(tmp_path / f"{name}.png")[0] for name in "abc")
    np.testing.assert_array_equal(second, last)
    assert not np.array_equal(first, second)
    np.testing.assert_allclose(first[:224].mean(axis=(0, 1)), COLOURS["red"], atol=8)
    assert xv_jax.read_video(tmp_path / "a.mp4").shape[0] in (10, 11)
    assert (
        "1 to 2"
        in run("attention", trained, video, "-o", tmp_path / "a.png", "--layer", 3, status=2).err
    )
    assert "overwrite" in run("attention", trained, video, "-o", video, status=2).err


def test_features_and_an_export_give_the_runs_own_numbers(trained, colours, tmp_path, run):
    video, opened = str(colours / "val/red/val0.mp4"), xv_jax.load(trained)
    pixels = read_views(Clip(video), opened.model.clip, opened.model.views)
    run("features", trained, video, "-o", tmp_path / "f.npz")
    with np.load(tmp_path / "f.npz") as saved:
        np.testing.assert_allclose(
            saved[video], opened.model.features(opened.stored_params, pixels), atol=1e-4
        )
    run("export", trained, "-o", tmp_path / "model.jax")
    scores = (
        jax.export.deserialize(bytearray((tmp_path / "model.jax").read_bytes()))
        .call(pixels)
        .mean(axis=0)
    )
    names = json.loads((tmp_path / "model.jax.json").read_text())["classes"]["groups"]["class"]
    assert opened.predict(video)[0] == pytest.approx(
        {"label": names[scores.argmax()], "score": float(scores.max())}, abs=1e-5
    )


def test_check_finds_every_kind_of_problem(colours, tmp_path, run):
    assert "unreadable: none" in run("check", colours / "head").out
    for name, seed in [("a", 0), ("b", 1), ("copy", 0)]:
        write_colour(tmp_path / f"{name}.mp4", "red", seed)
    (tmp_path / "t.csv").write_text(
        "path,label,start,end,subject\na.mp4,x,0,5,ann\nb.mp4,y,3,4,\nno.mp4,y,,,\n"
    )
    (tmp_path / "v.csv").write_text("path,label,subject\ncopy.mp4,x,ann\nb.mp4,x,\n")
    found = json.loads(
        run("check", tmp_path / "t.csv", tmp_path / "v.csv", "--json", status=1).out.replace(
            f"{tmp_path}/", ""
        )
    )
    assert found["counts"] == {
        "train": {"clips": 3, "classes": [1, 2]},
        "val": {"clips": 2, "classes": [2, 0]},
    }
    unreadable, overshooting, leaks = found["problems"].values()
    assert [line[:12] for line in unreadable + overshooting] == [
        "t.csv line 3",
        "t.csv line 4",
        "t.csv line 2",
    ]
    assert leaks == ["video b.mp4", "subject ann", "video copy.mp4, a copy of a.mp4"]


def test_prepared_clips_resume_open_in_tfds_and_train(colours, tmp_path, run, monkeypatch):
    import tensorflow_datasets as tfds

    monkeypatch.setattr("xv_jax.datasets.prepare._SHARD_CLIPS", 4)
    shutil.copytree(colours / "val", tmp_path / "val")
    (tmp_path / "val/red/z.mp4").touch()
    command = "prepare", colours / "head", tmp_path / "val", "-o", tmp_path / "out", "--size", 24
    assert "z.mp4: the file is empty" in run(*command).err
    lost, kept, *_ = sorted((tmp_path / "out").glob("*/clips-train*"))
    content, written = lost.read_bytes(), kept.stat().st_mtime_ns
    lost.unlink()
    run(*command)
    assert (lost.read_bytes(), kept.stat().st_mtime_ns) == (content, written)

    records = tfds.builder_from_directory(kept.parent).as_data_source("train")
    assert [int(records[i]["labels"][0]) for i in range(len(records))] == [
        0,
        0,
        0,
        1,
        1,
        1,
        2,
        2,
        2,
    ]
    clip = read_dataset("", dataset="own", train=str(tmp_path / "out")).train[8]
    np.testing.assert_allclose(
        read_views(clip, ClipFormat(2, 16), Views()).mean(axis=(0, 1, 2, 3)), COLOURS["red"], atol=8
    )

    shutil.rmtree(tmp_path / "val")
    metrics = train(
        tmp_path / "run",
        tiny(colours, target__train=tmp_path / "out", target__val="", data__max_unreadable=0.2),
    )
    assert (metrics["target/count"], metrics["target/unreadable"], metrics["target/top1"]) == (
        8,
        1,
        87.5,
    )
