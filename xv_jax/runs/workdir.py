"""The work directory: who may write it, what it records, and whether a run may resume in it."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import filelock
from etils import epath

from xv_jax.errors import InputError, first_few
from xv_jax.runtime import hosts
from xv_jax.runtime.checkpoints import saved_steps
from xv_jax.runtime.files import is_remote, write_json

FORMAT = 1
RECORD = "run.json"
CHECKPOINTS = "checkpoints"
_OWN_FILES = (CHECKPOINTS, "config.json", "metrics.json", "scores.npz", "report.html")


@contextlib.contextmanager
def claim(workdir: epath.Path) -> Iterator[None]:
    """Keeps other runs out. The system drops the lock when a process dies, however it dies."""
    with contextlib.ExitStack() as stack:
        taken = False
        if hosts.is_lead() and not is_remote(workdir):
            workdir.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(filelock.FileLock(workdir / ".lock", timeout=0))
            except filelock.Timeout:
                taken = True
        if any(hosts.from_every_host(taken)):
            raise InputError(
                f"another run is writing to {workdir}; stop it, or pass another --workdir"
            )
        if not (workdir / RECORD).exists():
            if foreign := [name for name in _OWN_FILES if (workdir / name).exists()]:
                raise InputError(
                    f"{workdir} is not a run, but has a {foreign[0]} that one would overwrite; "
                    "pass another --workdir"
                )
            write_record(workdir, recipe={})
        yield


def read_record(workdir: epath.Path) -> dict[str, Any]:
    path = workdir / RECORD
    if not path.exists():
        raise InputError(f"{workdir} is not a run: it has no {RECORD}; give a training's --workdir")
    try:
        record = json.loads(path.read_text())
    except ValueError:
        raise InputError(f"{path} is damaged; restore it from a copy") from None
    if record["format"] > FORMAT:
        raise InputError(f"{workdir} was written by a newer xv_jax; upgrade to open it")
    return record


def write_record(workdir: epath.Path, **record: Any) -> None:
    hosts.barrier("record read")
    if hosts.is_lead():
        write_json(workdir / RECORD, {"format": FORMAT, **record})


def check_recipe(workdir: epath.Path, recipe: Mapping[str, Any]) -> None:
    """Refuses to go on from weights that other settings made. Only the steps may grow."""
    if not (workdir / RECORD).exists():
        return
    record = read_record(workdir)
    if not (record.get("finished") or saved_steps(workdir / CHECKPOINTS)):
        return
    before, now = record["recipe"], json.loads(json.dumps(recipe))
    changes = [
        f"{key}: was {before[key]}, is now {now.get(key, 'unset')}"
        for key in before
        if before[key] != now.get(key)
        and not (key == "train.steps" and now.get(key, 0) > before[key])
    ]
    if changes:
        raise InputError(
            f"{workdir} holds a run with other settings; restore them, or pass a new --workdir:"
            f"{first_few(changes, 20)}"
        )
