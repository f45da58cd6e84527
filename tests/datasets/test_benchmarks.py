"""The readers and metrics against the counts and check values of the real annotation files."""

import collections
import csv
import json
import zipfile

import numpy as np
import pytest

from xv_jax import InputError
from xv_jax.cli import main as cli
from xv_jax.datasets import activitynet, charades_ego, epic, kinetics, ucf_hmdb
from xv_jax.datasets.catalogue import read_dataset
from xv_jax.datasets.download import Download
from xv_jax.datasets.submissions import score_submission


def test_kinetics_counts(annotations):
    rows = kinetics.read_rows(annotations / "kinetics400/kinetics-400_val.csv")
    counts = collections.Counter(label for label, _, _ in rows)
    assert (len(rows), min(counts.values()), max(counts.values())) == (19_906, 46, 50)
    assert (
        sorted(counts) == (annotations / "kinetics400/label_map_k400.txt").read_text().splitlines()
    )
    assert rows[0][2] == "0wR5jVB-WPk_000417_000427"


def test_epic_55_counts(annotations):
    train, val = epic.split_55(
        epic.read_segments(annotations / "epic55/EPIC_train_action_labels.csv", "epic55")
    )
    assert (len(train), len(val)) == (2607, 241)
    assert {clip.path for clip in val} == set(
        (annotations / "epic55/tbn_val_videos.txt").read_text().split()
    )


def test_epic_100_counts(annotations):
    folder = annotations / "epic100"
    clips = epic.read_segments(
        folder / "EPIC_100_validation.csv", "epic100", epic.read_subsets(folder.joinpath)
    )
    assert (len(clips), len({clip.path for clip in clips})) == (9668, 138)
    assert collections.Counter(tag for clip in clips for tag in clip.tags) == {
        "tail_verb": 1760,
        "tail_noun": 1900,
        "unseen": 1065,
    }
    assert sum(bool(set(clip.tags) - {"unseen"}) for clip in clips) == 3105
    assert (clips[1].start, clips[1].end, clips[1].labels) == (1.56, 2.45, (1, 97 + 2))
    assert len(epic.read_segments(folder / "EPIC_100_uda_source_train.csv", "epic100")) == 1612
    assert (
        len(epic.read_segments(folder / "EPIC_100_test_timestamps.csv", "epic100", labelled=False))
        == 1310
    )


def test_epic_100_check_values(annotations, tmp_path, capsys):
    path = annotations / "epic100/EPIC_100_validation.csv"
    results = {}
    with path.open() as file:
        for i, row in enumerate(csv.DictReader(file)):
            results[row["narration_id"]] = {
                kind: {
                    j: (7919 * i + 104729 * j + 31 * i * j) % 10007 / 10007
                    + 0.5 * (j == int(row[f"{kind}_class"]))
                    for j in range(size)
                }
                for kind, size in [("verb", 97), ("noun", 300)]
            }
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("test.json", json.dumps({"results": results}))
    assert (
        cli(
            [
                "score",
                "--dataset",
                "epic100",
                "--annotations",
                str(path),
                str(tmp_path / "a.zip"),
                "--json",
            ]
        )
        == 0
    )
    metrics = json.loads(capsys.readouterr().out)
    expected = {
        "{}_top1": [52.44, 50.00, 27.33],
        "{}_top5": [56.19, 51.33, 29.66],
        "tail_{}_top1": [52.39, 50.63, 26.22],
        "unseen_{}_top1": [51.36, 49.30, 26.20],
    }
    for key, values in expected.items():
        assert [
            round(metrics[key.format(task)], 2) for task in ("verb", "noun", "action")
        ] == values


def test_charades_ids_stay_text_and_reversed_intervals_count(annotations):
    videos = charades_ego.read_videos(annotations / "charades_ego/made_up_rows.csv")
    assert (len(videos), videos[0].name, videos[0].labels) == (5, "AB12CEGO", (8, 106))


def test_a_charades_submission_is_scored_with_missing_videos_last(tmp_path):
    (tmp_path / "a.csv").write_text(
        "id,subject,actions,length\n06084,S,c001 5 2,9\n5E266,S,c000 0 1,9\nX,S,,9\nY,S,c001 0 1,9\n"
    )
    lines = [
        f"{name}\t{first} {second} {'0 ' * 155}"
        for name, first, second in [("X", 9, 9), ("06084", 2, 2), ("5E266", 1, 3)]
    ]
    (tmp_path / "s.txt").write_text("\n".join(lines))
    metrics = score_submission("charades_ego", tmp_path / "a.csv", tmp_path / "s.txt")
    assert metrics == {"map": 50, "map_classes": 2, "count": 4, "missing": 1}
    (tmp_path / "s.txt").write_text("X 1 2 3")
    with pytest.raises(InputError, match="line 1 must be an id and 157 scores"):
        score_submission("charades_ego", tmp_path / "a.csv", tmp_path / "s.txt")


def test_activitynet_segments_and_hops(annotations):
    path = annotations / "activitynet/activity_net.v1-3_old.min.json"
    dataset = activitynet.read_annotations(path)
    assert len(dataset.train) + len(dataset.val) == 873 - 6
    assert sorted(collections.Counter(dataset.branches.values()).values()) == [13, 18, 38, 44, 87]
    assert "Mopping floor" in dataset.classes.names
    older = activitynet.read_annotations(
        path.with_name("activity_net.v1-2.min-missing-removed.json")
    )
    assert len(older.train) + len(older.val) == 103


@pytest.mark.parametrize(
    ("name", "videos", "classes", "tests"),
    [("ucf101", 13_320, 101, [3783, 3734, 3696]), ("hmdb51", 6766, 51, [1530] * 3)],
)
def test_official_test_splits(annotations, name, videos, classes, tests):
    entries = list(getattr(ucf_hmdb, f"{name}_entries")(Download(annotations / name, name, "")))
    assert (len({entry[:2] for entry in entries}), len({entry[0] for entry in entries})) == (
        videos,
        classes,
    )
    np.testing.assert_equal(
        [sum(tag == f"split{n}" for *_, tag in entries) for n in (1, 2, 3)], tests
    )


def test_missing_files_say_what_where_and_how(annotations, tmp_path):
    with pytest.raises(InputError, match=r"(?s)k400 does not exist.*cvdfoundation"):
        read_dataset(str(tmp_path), dataset="kinetics400")
    with pytest.raises(
        InputError, match=r"(?s)expected EPIC_100_train\.csv under .*epic100.*github"
    ):
        read_dataset(str(annotations), dataset="epic100")
    with pytest.raises(InputError, match=r"(?s)videos are missing.*P01/videos/P01_01\.MP4"):
        read_dataset(str(annotations), dataset="epic55")
