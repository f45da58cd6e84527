import json

import numpy as np
import pytest
import scipy.stats

from tests.runs import arguments, tiny
from tools import sweep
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
