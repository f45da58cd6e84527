"""The documented commands and the notebooks, run as a reader would run them."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

from tests.runs import SMALL
from xv_jax import cli, main
from xv_jax.config import base
from xv_jax.settings import flatten, load_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_and_keys_exist(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr("xv_jax.runtime.console.run_command", lambda command: 0)
    for words in commands(page):
        if words[0] == "xv-jax":
            assert cli.main(words[1:]) == 0
        elif "xv_jax.main" in words:
            flags, rest = main._parser().parse_known_args(words[words.index("xv_jax.main") + 1 :])
            assert load_config(flags.config, main.parse_overrides(rest))
    text, keys = page.read_text(), flatten(base())
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    sections = "|".join({key.partition(".")[0] for key in keys if "." in key})
    for key in re.findall(rf"`((?:{sections})\.[a-z_]+)[`=]", text):
        assert key in keys or key.endswith((".csv", ".py", ".safetensors")), key


@pytest.mark.slow
def test_the_own_data_page_runs_from_top_to_bottom(colours, tmp_path, monkeypatch):
    """With a small model in place of the pretrained one."""
    monkeypatch.chdir(tmp_path)
    for name, source in [("wall", "wall"), ("headset", "head"), ("more", "val")]:
        shutil.copytree(colours / source, name)
    shutil.copy(colours / "val/red/val0.mp4", "clip.mp4")
    small = [f"--config.{key}={value}" for key, value in (SMALL | {"train.steps": 2}).items()]
    page = ROOT / "docs/own-data.md"
    for words in commands(page):
        assert (
            cli.main(words[1:]) if words[0] == "xv-jax" else main.main(words[3:] + small)
        ) == 0, words
    for code in blocks(page, "python"):
        exec(code, {})
    assert all(Path(name).stat().st_size for name in ("attention.mp4", "runs/custom/report.html"))


def execute(name, folder, **variables):
    """Runs a notebook without its installing cell, with some of its constants replaced."""
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)
    install, *notebook.cells = notebook.cells
    assert '%pip install -q "{REPOSITORY}"' in install.source
    for cell in notebook.cells:
        assert not cell.get("outputs")
        for key, value in variables.items():
            cell.source = re.sub(f"(?m)^{key} = .*$", f"{key} = {value!r}", cell.source)
    nbclient.NotebookClient(
        notebook, timeout=900, resources={"metadata": {"path": folder}}
    ).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    return "".join(output.text for output in outputs if output.get("name") == "stdout")


@pytest.mark.slow
def test_the_cross_view_notebook_learns_the_demo(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")
    assert int(execute("cross_view", tmp_path, STEPS=300).partition("%")[0]) > 60


@pytest.mark.slow
def test_the_batched_url_notebook(tmp_path):
    assert int(re.search(r"(\d+)% on ten", execute("batched_url", tmp_path))[1]) > 60


@pytest.mark.hub
def test_the_zero_shot_notebook(tmp_path, real_data):
    video = str(real_data / "formats/abseiling_k400.mp4")
    assert "'label': 'abseiling'" in execute("zero_shot", tmp_path, VIDEO=video)


@pytest.mark.slow
def test_a_wheel_carries_the_configs_and_the_report_page(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path, ROOT]
    subprocess.run(pip, check=True)
    code = "from xv_jax import settings; print(settings.shipped_configs()['demo'])"
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert found.strip() == str(tmp_path / "xv_jax/configs/demo.py")
    assert (tmp_path / "xv_jax/report/page.html").exists()
