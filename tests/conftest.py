import os
import tempfile
from pathlib import Path

import hypothesis
import pytest

from tests.media import COLOURS, write_colour
from tests.runs import tiny, train

# Set before JAX starts. Pretrained checkpoints stay in the user's own Hugging Face cache.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
os.environ["XDG_CACHE_HOME"] = os.path.join(tempfile.gettempdir(), f"xv_jax-tests-{os.getuid()}")
os.environ["JAX_NUM_CPU_DEVICES"] = "4"

hypothesis.settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    if "XV_TEST_DATA" not in os.environ:
        pytest.skip("XV_TEST_DATA is not set")
    return Path(os.environ["XV_TEST_DATA"])


@pytest.fixture(scope="session")
def annotations(real_data):
    return real_data / "annotations"


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """Class folders of three colours: `wall` and `head` to train on, and seven clips in `val`."""
    root = tmp_path_factory.mktemp("colours")
    for index, colour in enumerate(COLOURS):
        for view, count in [("wall", 4), ("head", 3), ("val", 3 if index == 0 else 2)]:
            for take in range(count):
                write_colour(root / view / colour / f"{view}{take}.mp4", colour, len(view) + take)
    return root


@pytest.fixture(scope="session")
def trained(colours, tmp_path_factory):
    """A finished cross-view run, which tests must not change."""
    workdir = tmp_path_factory.mktemp("trained") / "run"
    train(workdir, tiny(colours))
    return workdir
