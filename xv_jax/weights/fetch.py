"""Finding a checkpoint's files: on disk, on the Hugging Face hub, or at a URL."""

import hashlib
import http.client
import logging
import os
import re
import urllib.parse
import urllib.request
from pathlib import Path

from filelock import FileLock

from xv_jax.errors import InputError
from xv_jax.runtime.console import progress
from xv_jax.runtime.files import cache_home

WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")


def locate(name: str, needs: str = "config.json") -> Path:
    """The local file or folder of a checkpoint, downloaded on first use.

    A hub model is fetched again if its copy lacks the file `needs`.
    """
    if name.startswith(("https://", "http://")):
        return _download(name)
    path = Path(name).expanduser()
    if path.exists():
        return path
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and not (
        name.endswith(WEIGHT_SUFFIXES) or path.parent.exists()
    ):
        return _from_hub(name, needs)
    raise InputError(
        f"{name}: not found; give a checkpoint's file or folder, a run, a URL, "
        "or a hub name such as google/vit-base-patch16-224"
    )


def _from_hub(name: str, needs: str) -> Path:
    import huggingface_hub

    # Files already here are used as they are: no wait for the network, and no change mid-run.
    for weights in ("model.safetensors", "pytorch_model.bin"):
        cached = huggingface_hub.try_to_load_from_cache(name, weights)
        if isinstance(cached, str) and Path(cached).with_name(needs).exists():
            return Path(cached).parent
    logging.getLogger(__name__).info("Fetching %s from the Hugging Face hub.", name)
    try:
        # The small files come first, so that a folder with weights is a whole one.
        for patterns in (
            ["*config.json", "*.model"],
            ["model*.safetensors"],
            ["pytorch_model.bin"],
        ):
            folder = Path(str(huggingface_hub.snapshot_download(name, allow_patterns=patterns)))
            if any(folder.glob("*.safetensors")):
                break
    except Exception as error:  # the hub client passes on its HTTP library's errors
        raise InputError(
            f"could not fetch {name} from the Hugging Face hub: {str(error).splitlines()[0]}\n"
            "Check the name, or download the model elsewhere and give its folder in place of it."
        ) from None
    return folder


def _download(url: str) -> Path:
    """Checks the SHA-256 prefix in a name like `swin3d_b_1k-24f7c7c6.pth`, as torchvision does."""
    name = os.path.basename(urllib.parse.urlparse(url).path)
    path = cache_home() / "downloads" / hashlib.sha256(url.encode()).hexdigest()[:12] / name
    partial = path.with_name(f"{name}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f"{name}.lock")):
        try:
            if not path.exists():
                _copy(url, partial)
                partial.rename(path)
        except (OSError, ValueError, http.client.HTTPException) as error:
            partial.unlink(missing_ok=True)
            raise InputError(
                f"could not fetch {url}: {error}\nDownload the file elsewhere, and either give "
                f"its path in place of the address (as in --config.teacher.weights=PATH) or "
                f"save it as {path}"
            ) from None
    return path


def _copy(url: str, path: Path) -> None:
    digest = hashlib.sha256()
    with urllib.request.urlopen(url, timeout=20) as response, path.open("wb") as file:
        with progress("Downloading", (response.length or 0) >> 20, "MB") as bar:
            while block := response.read(1 << 20):
                file.write(block)
                digest.update(block)
                bar.update()
        if response.length:
            raise ValueError("the connection closed early")
    expected = re.search(r"-([0-9a-f]{8,64})\.\w+\.partial$", path.name)
    if expected and not digest.hexdigest().startswith(expected[1]):
        raise ValueError(f"its SHA-256 starts with {digest.hexdigest()[:8]}, not {expected[1]}")
