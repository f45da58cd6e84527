"""Watching a training run: the bar, the curves, and the checks that stop it."""

import collections
import logging
import math
import time
from collections.abc import Mapping

import numpy as np
from etils import epath

from xv_jax.errors import RunError
from xv_jax.runtime.console import progress
from xv_jax.runtime.curves import Curves
from xv_jax.training.step import Schedule

_LOG = logging.getLogger(__name__)
_STARVED = 0.3  # the share of time spent waiting for data that deserves advice
_FAIR_SAMPLE = 200  # clips seen before the share of damaged ones is judged


class Monitor:
    """Receives each step's metrics, and logs their means every `log_every` steps."""

    def __init__(
        self,
        workdir: epath.Path,
        label: str,
        schedule: Schedule,
        first: int,
        views: int,
        limit: float,
    ) -> None:
        self.curves = Curves(workdir, first)
        self.waited = 0.0  # seconds, since the last log
        self._schedule, self._rate, self._first = schedule, schedule.rate(), first
        self._views, self._limit, self._skipped = views, limit, 0.0
        self._bar = progress(label, schedule.steps, "steps", first)
        self._window: dict[str, list[float]] = collections.defaultdict(list)
        self._since, self._timed, self._advised = time.perf_counter(), 0, False

    def record(self, step: int, metrics: Mapping[str, float]) -> None:
        """Raises if the step went wrong."""
        if not math.isfinite(metrics["loss"] + metrics["gradient_norm"]):
            raise RunError(
                f"the loss or its gradient is not finite at step {step}; the last checkpoint is "
                "intact. Lower train.learning_rate or loss.weight, and start a new --workdir."
            )
        size = self._schedule.batch_size
        self._skipped += size * sum(v for name, v in metrics.items() if name.endswith("_skipped"))
        seen = (step - self._first) * size * self._views
        if self._skipped > self._limit * max(seen, _FAIR_SAMPLE):
            raise RunError(
                f"{self._skipped:.0f} of {seen} training clips were damaged, which is over "
                "data.max_unreadable; replace the files named above, and run the command again"
            )
        for name, value in metrics.items():
            self._window[name].append(value)
        self._bar.update()
        self._timed += 1
        if step == self._first + 1:  # which compiled
            self.restart_clock()
        if step % self._schedule.log_every == 0 or step == self._schedule.steps:
            self._log(step)

    def restart_clock(self) -> None:
        self._since, self._timed, self.waited = time.perf_counter(), 0, 0.0

    def close(self) -> None:
        self._bar.close()
        self.curves.close()

    def _log(self, step: int) -> None:
        means = {name: float(np.mean(values)) for name, values in self._window.items()}
        means["learning_rate"] = float(self._rate(step - 1))  # type: ignore[arg-type]
        shown = f"loss {means['loss']:.3f}"
        if self._timed:
            elapsed = time.perf_counter() - self._since
            speed = self._timed * self._schedule.batch_size * self._views / elapsed
            wait = min(self.waited / elapsed, 1)
            means |= {
                "speed/clips_per_second": speed,
                "speed/step_seconds": elapsed / self._timed,
                "speed/data_wait": wait,
            }
            shown += f", {speed:.3g} clips/s, data wait {wait:.0%}"
            if wait > _STARVED and elapsed > 10 and not self._advised:
                self._advised = True
                _LOG.warning(
                    "The devices waited for data %.0f%% of the time. Raise data.processes, or make "
                    "the videos cheaper to decode with xv-jax prepare.",
                    100 * wait,
                )
        self.curves.add(step, means)
        self._bar.set_postfix_str(shown, refresh=False)
        self._window.clear()
        self.restart_clock()
