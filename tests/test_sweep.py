import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.stats

from tests.runs import arguments, tiny
from tools import cross_view_table, sweep
from xv_jax.datasets.own import read_own
from xv_jax.settings import load_config


@pytest.mark.parametrize("ablation", sweep.ABLATIONS)
def test_every_row_is_a_valid_config_and_differs_from_the_others(ablation):
    rows = sweep.ABLATIONS[ablation](load_config("charades_ego")[0]).values()
    configs = {
        load_config("charades_ego", {k: str(v) for k, v in row.items()})[0].to_json()
        for row in rows
    }
    assert len(configs) == len(rows) > 1


@pytest.mark.slow
def test_a_sweep_prints_standard_errors_and_resumes(colours, tmp_path, capsys):
    settings = tiny(colours, train__steps=1, train__learning_rate=1e-5)
    command = [*arguments(tmp_path, settings), "weight", "--seeds=2"]
    assert sweep.main(command) == 0
    first = capsys.readouterr()
    scores = [
        json.loads(path.read_text())["target/top1"]
        for path in tmp_path.glob("seed*/default/metrics.json")
    ]
    assert f"| CVAR | {np.mean(scores):.1f} ± {scipy.stats.sem(scores):.1f} |" in first.out
    assert sweep.main(command) == 0
    again = capsys.readouterr()
    assert (first.err.count("Running"), again.err.count("Running"), again.out) == (4, 0, first.out)


@pytest.mark.slow
def test_an_ensemble_averages_two_runs(colours, tmp_path):
    rows = sweep.Sweep(
        "custom", {k: str(v) for k, v in tiny(colours, loss__weight=0).items()}, tmp_path, False
    )
    other = {"train.steps": 1}
    folders = [rows.run(row, 0) for row in ({}, other, {"ensemble": other})]
    one, two, both = (np.load(folder / "scores.npz")["target/scores"] for folder in folders)
    np.testing.assert_allclose(both, (one + two) / 2, atol=1e-6)


def test_the_cross_view_tables_lists_keep_one_person_or_half_of_the_classes(real_data, tmp_path):
    def read(row):
        lists = cross_view_table.write_lists(real_data / "ixmas", row, 1, tmp_path)
        return {key: read_own(path) for key, path in lists.items()}

    one, halves = read("one"), read("disjoint")
    assert [len(dataset.train) for dataset in one.values()] == [864, 288, 36, 72]
    assert {clip.subject for clip in one["target.train"].train} == {"amel"}
    source, source_val, target, target_val = (set(d.classes.names) for d in halves.values())
    assert (source, target) == (source_val, target_val)
    assert len(source) == len(target) == len(source | target) / 2 == 6


@pytest.mark.peer
def test_the_suites_without_video_need_no_data_library():
    missing = [
        "av",
        "clu",
        "grain",
        "huggingface_hub",
        "jaxtyping",
        "ml_collections",
        "tensorflow_datasets",
    ]
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({missing}))\n"
        "from tools import bench\nfrom tools.suites import gmil, step, url\n"
        "print(bench.hardware()['cores'] > 0)"
    )
    root = Path(__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True) == "True\n"
