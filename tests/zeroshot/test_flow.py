import json
import shutil

import numpy as np
import pytest

import xv_jax
from tests.media import write_video
from tests.runs import arguments, train
from xv_jax.cli import main as cli
from xv_jax.main import main

SHADES = {
    "red": (1, 0, 0), "green": (0, 1, 0), "blue": (0, 0, 1), "lime": (0.5, 1, 0), "violet": (0.5, 0, 1),
    "pink": (1, 0, 0.5), "yellow": (1, 1, 0), "cyan": (0, 1, 1), "magenta": (1, 0, 1),
}  # fmt: skip


@pytest.fixture(scope="module")
def settings(tmp_path_factory, trained):
    """A cross-view run is the encoder, and each colour's word vector is the colour."""
    root, rng = tmp_path_factory.mktemp("shades"), np.random.default_rng(0)
    folders = [f"seen/{name}" for name in [*list(SHADES)[:6], "Yellow"]] + [
        f"new/{n}" for n in list(SHADES)[6:]
    ]
    for folder in folders:
        for take in range(3):
            pixels = (
                30
                + 190 * np.array(SHADES[folder.split("/")[1].lower()])
                + rng.integers(-20, 20, (8, 32, 32, 3))
            )
            write_video(root / folder / f"{take}.mp4", pixels.astype(np.uint8), rate=10)
    (root / "words.txt").write_text(
        "".join(f"{name} {r} {g} {b}\n" for name, (r, g, b) in SHADES.items())
    )
    shutil.copytree(trained, root / "encoder")
    return {
        "source.train": root / "seen",
        "target.val": root / "new",
        "model.weights": root / "encoder",
        "zeroshot.names": root / "words.txt",
        "zeroshot.splits": 2,
    }


def test_a_fitted_run_names_unseen_classes_after_it_has_moved(settings, tmp_path, capsys):
    shutil.copytree(settings["model.weights"], tmp_path / "encoder")
    own = {"model.weights": tmp_path / "encoder", "zeroshot.pooling": "gmil"}
    metrics = train(tmp_path / "run", settings | own, "zero_shot")
    assert "Yellow (yellow)" in capsys.readouterr().err
    assert (metrics["target/count"], metrics["source/removed_classes"]) == (9, 1)
    assert metrics["target/top1"] > 60
    assert "Shared space" in (tmp_path / "run/report.html").read_text()
    assert (
        main(arguments(tmp_path / "run", settings | {"zeroshot.pooling": "mean"}, "zero_shot")) == 2
    )
    assert "zeroshot.pooling: was gmil" in capsys.readouterr().err

    shutil.rmtree(tmp_path / "encoder")
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert (
        cli(
            [
                "zero-shot",
                str(settings["target.val"]),
                "--classes",
                "cyan, MAGENTA,yellow",
                "--run",
                str(moved),
                "--json",
            ]
        )
        == 0
    )
    entries = json.loads(capsys.readouterr().out)
    with np.load(moved / "scores.npz") as saved:
        expected = np.array(["cyan", "MAGENTA", "yellow"])[saved["target/scores"].argmax(axis=1)]
    assert [entry["predictions"][0]["label"] for entry in entries] == expected.tolist()


@pytest.mark.slow
def test_every_baseline_runs_on_class_splits_of_one_dataset(settings, tmp_path):
    changes = {
        "target.val": "",
        "zeroshot.compare": True,
        "zeroshot.exclude": "Yellow",
        "zeroshot.transductive": True,
    }
    metrics = train(tmp_path, settings | changes, "zero_shot")
    table = json.loads((tmp_path / "methods.json").read_text())["top1"]
    assert metrics["target/top1_transductive"] == pytest.approx(
        np.mean(table["Fitted, transductive"]["unseen"])
    )
    assert "target/top1" not in metrics
    assert {
        "GMIL + NMF + TJM, low rank, transductive",
        "GMIL + URL, high rank",
        "Mean + ESZSL",
    } <= set(table)
    assert all(len(row["unseen"]) == 2 for row in table.values())


@pytest.mark.hub
def test_the_untrained_command_names_real_videos_independently(real_data, capsys):
    videos = [
        str(next((real_data / "formats").glob(f"{name}*"))) for name in ("absei", "April", "Golf")
    ]
    classes = ["Abseiling", "brush_hair", "playing golf"]
    assert cli(["zero-shot", *videos, "--classes", ",".join(classes), "--json"]) == 0
    entries = json.loads(capsys.readouterr().out)
    assert [(entry["video"], entry["predictions"][0]["label"]) for entry in entries] == list(
        zip(videos, classes, strict=True)
    )
    assert xv_jax.load_zero_shot().predict(videos[1], classes)[0] == pytest.approx(
        entries[1]["predictions"][0]
    )
