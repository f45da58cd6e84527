"""Interruptions, other machines, and whatever else must not cost a result."""

import json
import os
import re
import shutil
import signal
import socket
import time

import numpy as np
import psutil
import pytest
from etils import epath

import xv_jax
from tests.runs import arguments, finish, launch, tiny, train, weights
from xv_jax.main import main
from xv_jax.runs.workdir import claim
from xv_jax.runtime.checkpoints import saved_steps
from xv_jax.training.monitor import Monitor

LONG = {"train__steps": 100_000, "train__checkpoint_every": 100_000, "train__validate_every": 20}


def steps(workdir):
    return saved_steps(epath.Path(workdir / "checkpoints"))


def wait_for(process, text):
    assert any(text in line for line in process.stdout), f"the run ended without printing {text!r}"


def two_hosts(workdir, settings):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        flags = [f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--hosts=2"]
    loopback = {"no_proxy": "127.0.0.1"}
    return [
        launch(workdir, settings, *flags, f"--host-index={i}", devices=2, environment=loopback)
        for i in (0, 1)
    ]


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def test_ctrl_c_saves_and_the_same_command_ends_bit_for_bit_the_same(
    trained, colours, tmp_path, monkeypatch
):
    record = Monitor.record

    def interrupt(self, step, metrics):
        if step == 6:  # in the third epoch
            signal.raise_signal(signal.SIGINT)
        record(self, step, metrics)

    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "record", interrupt)
        assert main(arguments(tmp_path, tiny(colours))) == 130
    assert 6 <= steps(tmp_path)[-1] < 10
    train(tmp_path, tiny(colours, data__memory_gb=0, data__threads=1))
    np.testing.assert_equal(weights(tmp_path), weights(trained))


def test_a_damaged_or_half_written_checkpoint_costs_only_its_own_steps(trained, colours, copy):
    for path in (copy / "checkpoints/20").rglob("d/*"):
        path.write_bytes(path.read_bytes()[:50])
    shutil.copytree(copy / "checkpoints/20", copy / "checkpoints/25.orbax-checkpoint-tmp")
    assert xv_jax.load(copy).step == 15
    train(copy, tiny(colours))
    assert xv_jax.load(copy).step == 20
    np.testing.assert_equal(weights(copy), weights(trained))


def test_other_settings_are_refused_by_name_but_training_longer_is_not(colours, copy, capsys):
    before = (copy / "config.json").read_text()
    assert (
        main(
            arguments(
                copy, tiny(colours, loss__alpha=1, train__steps=10, source__train=colours / "val")
            )
        )
        == 2
    )
    message = capsys.readouterr().err
    assert all(f"{key}: was" in message for key in ("loss.alpha", "train.steps", "source.train"))
    assert (copy / "config.json").read_text() == before
    train(copy, tiny(colours, train__steps=22, train__log_every=1))
    assert steps(copy) == [20, 22]


def test_two_runs_cannot_write_one_directory(colours, copy, capsys):
    with claim(epath.Path(copy)):
        assert main(arguments(copy, tiny(colours))) == 2
    assert "another run is writing" in capsys.readouterr().err


def test_a_nan_stops_the_run_and_leaves_the_last_checkpoint(
    trained, colours, copy, capsys, monkeypatch
):
    monkeypatch.setattr("xv_jax.crossview.teacher.Teacher.scale", lambda *_: np.nan)
    assert main(arguments(copy, tiny(colours, train__steps=22, train__checkpoint_every=1))) == 1
    assert "not finite at step 21" in capsys.readouterr().err
    np.testing.assert_equal(weights(copy), weights(trained))


def test_running_out_of_memory_says_what_to_change(colours, copy, capsys, monkeypatch):
    def step(*_):
        return np.empty(1 << 60, np.uint8)

    monkeypatch.setattr("xv_jax.training.loop.make_step", lambda *_: step)
    assert main(arguments(copy, tiny(colours, train__steps=22))) == 1
    assert "compute.remat=True" in capsys.readouterr().err


@pytest.mark.slow
def test_a_full_disk_leaves_the_last_checkpoint(trained, colours, copy):
    process = launch(
        copy, tiny(colours, train__steps=22), environment={"JAX_ENABLE_COMPILATION_CACHE": "0"}
    )
    psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (100_000, 100_000))
    output = finish(process, status=1)
    assert "Earlier checkpoints are intact" in output.rpartition("error: ")[2]
    assert steps(copy) == [15, 20]
    np.testing.assert_equal(weights(copy), weights(trained))


@pytest.mark.slow
def test_twenty_kills_at_random_moments_change_nothing(colours, tmp_path):
    def start(name):
        settings = tiny(
            colours, teacher__steps=30, train__steps=150, cache_dir=tmp_path / f"{name}-cache"
        )
        return launch(tmp_path / name, settings)

    finish(start("whole"))
    rng, stages = np.random.default_rng(0), set()

    def files():
        return {(parent, name) for parent, _, names in os.walk(tmp_path) for name in names}

    def checkpoints():
        try:
            return tuple(tuple(steps(tmp_path / run)) for run in ("killed/teacher", "killed"))
        except (OSError, ValueError):  # one is being removed
            return None

    # Each kill comes a random while after the run has written a file, or a checkpoint.
    for look, longest in [(files, 1.5), (checkpoints, 0.3)] * 10:
        before, process = look(), start("killed")
        while process.poll() is None and look() == before:
            time.sleep(0.05)
        time.sleep(rng.uniform(0, longest))
        process.kill()
        process.communicate()
        stages.add(checkpoints())
    finish(start("killed"))
    assert len(stages) > 3
    np.testing.assert_equal(weights(tmp_path / "killed"), weights(tmp_path / "whole"))
    assert (tmp_path / "killed/metrics.json").read_text() == (
        tmp_path / "whole/metrics.json"
    ).read_text()


@pytest.mark.slow
def test_two_hosts_give_one_hosts_result_and_one_device_can_go_on(colours, tmp_path):
    settings = tiny(colours, train__optimizer="sgd")
    expected = train(tmp_path / "one", settings)
    for process in two_hosts(tmp_path / "two", settings):
        finish(process)
    assert json.loads((tmp_path / "two/metrics.json").read_text()) == expected

    def assert_same():
        one, two = weights(tmp_path / "one"), weights(tmp_path / "two")
        for name in one:
            np.testing.assert_allclose(two[name], one[name], atol=1e-4, err_msg=name)
        with np.load(tmp_path / "one/scores.npz") as a, np.load(tmp_path / "two/scores.npz") as b:
            np.testing.assert_allclose(b["target/scores"], a["target/scores"], atol=1e-4)

    assert_same()
    shutil.rmtree(tmp_path / "two/checkpoints/20")
    finish(launch(tmp_path / "two", settings | {"data.processes": 2}))
    assert_same()


@pytest.mark.slow
def test_sigterm_to_one_host_saves_on_all_and_a_dead_host_ends_the_other(colours, tmp_path):
    settings = tiny(colours, loss__weight=0, **LONG)
    lead, other = two_hosts(tmp_path, settings)
    wait_for(lead, "Step 20")
    other.terminate()
    assert "Saved step" in finish(lead, status=130)
    finish(other, status=130)
    (saved,) = steps(tmp_path)

    lead, other = two_hosts(tmp_path, settings)
    wait_for(lead, "Step ")
    other.kill()
    other.communicate()
    # Ours if the next collective fails, and JAX's own if its heartbeat notices first.
    assert re.search("another (host|task died)", lead.communicate(timeout=200)[0])
    assert lead.returncode
    assert steps(tmp_path) == [saved]


@pytest.mark.slow
def test_a_dead_worker_ends_the_run_with_a_message(colours, tmp_path):
    process = launch(tmp_path, tiny(colours, loss__weight=0, data__processes=2, **LONG))
    wait_for(process, "Step 20")
    next(
        child
        for child in psutil.Process(process.pid).children()
        if "spawn_main" in str(child.cmdline())
    ).kill()
    assert "decoding process" in finish(process, status=1)
