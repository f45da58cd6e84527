"""What a command shows: messages, progress bars, and errors without tracebacks."""

import json
import logging
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from tqdm.auto import tqdm

from xv_jax.errors import InputError, RunError
from xv_jax.runtime.memory import reuse_freed_memory

_LOG = logging.getLogger("xv_jax")


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(record.getMessage(), file=sys.stderr)


def show_messages(wanted: bool = True) -> None:
    """Turns our messages and progress bars on or off."""
    _LOG.handlers, _LOG.propagate = [_AboveTheBar()], False
    _LOG.setLevel(logging.INFO if wanted else logging.ERROR)


def progress(label: str, total: int, unit: str, initial: int = 0) -> Any:
    """A bar with the time left. In a log file it is redrawn rarely; a quick job shows none."""
    return tqdm(
        desc=label,
        total=total,
        initial=initial,
        unit=f" {unit}",
        delay=1,
        smoothing=0.05,
        mininterval=0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 20,
        maxinterval=60,
        disable=not _LOG.isEnabledFor(logging.INFO),
    )


def print_metrics(metrics: Mapping[str, float], as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(metrics, indent=2))
        return
    width = max(map(len, metrics), default=0)
    for name, value in metrics.items():
        print(f"{name:<{width}}", f"{value:9.2f}" if isinstance(value, float) else f"{value:6}")


def run_command(command: Callable[[], int | None]) -> int:
    """Runs a command and returns its exit status, printing what the user can fix."""
    reuse_freed_memory()
    show_messages()
    try:
        return command() or 0
    except KeyboardInterrupt:
        message, status = "stopped. Run the same command to go on.", 130
    except BrokenPipeError:  # as when piped into `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except InputError as error:
        message, status = f"error: {error}", 2
    except (RunError, OSError) as error:
        message, status = f"error: {error}", 1
    print(message, file=sys.stderr, flush=True)
    return status
