import os
import tempfile
from pathlib import Path

import hypothesis
import pytest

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
