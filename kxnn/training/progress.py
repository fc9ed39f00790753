"""Progress that a person can read."""

import time
from typing import Any

import numpy as np

from kxnn.training.phases import PhaseCallback, Run

QUIET_SECONDS = 2.0


class Progress(PhaseCallback):
    """Prints a line when a phase ends and every two seconds; with `verbose=2`, every epoch."""

    def __init__(self, verbose: int | str) -> None:
        super().__init__()
        self.every_epoch = verbose == 2
        self.started = self.printed = time.perf_counter()

    def on_phase_begin(self, run: Run) -> None:
        self.phase = run.phase.name + (f" {run.round + 1}" if run.round else "")
        self.is_newton = run.phase.newton
        self.epoch: int | None = None

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.epoch, self.logs = epoch, logs
        is_due = time.perf_counter() - self.printed > QUIET_SECONDS and not (
            self.run and self.run.stop_phase
        )
        if self.is_newton:
            self._print(f"{logs['terms']:.0f} terms kept")
        elif self.every_epoch or is_due:
            self._print(f"{logs['terms']:.0f} terms")

    def on_phase_end(self, run: Run) -> None:
        if self.epoch is not None:
            self._print(
                f"{len(run.network.kept())} terms kept" + "; no gain, undone" * run.is_undone
            )

    def _print(self, terms: str) -> None:
        self.printed = time.perf_counter()
        scores = [
            f"{k} {v:.5g}"
            for k, v in self.logs.items()
            if k not in ("phase", "terms") and not np.ndim(v)
        ]
        lead = (
            f"{self.printed - self.started:6.1f}s  {self.phase:8} epoch {(self.epoch or 0) + 1:<4}"
        )
        print(lead, *scores, terms, sep="  ", flush=True)
