"""Ends a phase when the validation loss stops falling."""

from typing import Any

import numpy as np

from kxnn.training.backprop import unwrapped
from kxnn.training.run import Phase, PhaseCallback, Run


class EarlyStopping(PhaseCallback):
    """Ends each phase of backpropagation on a plateau, and puts back its best weights.

    The weights that a phase began with count too, so a phase never leaves the model worse on the
    validation rows. In a model of your own, with stock `fit`, the whole run is one phase.

    What is not given follows the phase: it is stricter where Newton steps have solved it. If the
    optimizer keeps a moving average, that stands in for the best epoch.

    Args:
        patience: Epochs without a new best loss before the phase ends.
        min_delta: The relative fall in loss that counts as a new best.
        confidence: Where a phase tunes a fitted model, it must beat its start by this many
            standard errors over the validation rows, so that luck on few rows changes nothing.
        restore_best_weights: Whether to put back the best weights.
    """

    def __init__(
        self,
        patience: int | None = None,
        min_delta: float | None = None,
        confidence: float | None = None,
        restore_best_weights: bool = True,
    ) -> None:
        super().__init__()
        self.given = patience, min_delta, confidence
        self.restore_best_weights = restore_best_weights

    def on_train_begin(self, logs: Any = None) -> None:
        self.run: Run | None = None
        self.is_watching = not hasattr(self.model, "make_phases")
        self.best, self.best_weights, self.waited = np.inf, None, 0
        self._follow(Phase("own", ()))

    def _follow(self, phase: Phase) -> None:
        usual = (phase.patience, *((1e-3, 2.0) if phase.is_solved else (1e-4, 0.0)))
        self.patience, self.min_delta, self.confidence = (
            default if own is None else own for own, default in zip(self.given, usual, strict=True)
        )

    def on_phase_begin(self, run: Run) -> None:
        self.run, self.is_watching = run, not run.solver.converges and not run.stop_phase
        self._follow(run.phase)
        if self.is_watching:
            self.start = run.monitored_losses()
            self.best, self.waited = self.start.mean(), 0
            self.best_weights = self.start_weights = self.model.get_weights()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        skipped = (
            self.run is not None and self.run.validation is not None and "val_loss" not in logs
        )
        if not self.is_watching or skipped:
            return
        loss = logs.get("val_loss", logs["loss"])
        if self.run is not None and self.run.validation is None:
            loss = self.run.monitored_losses().mean()  # The log has its mean over the epoch.
        self.waited += 1
        if loss + self.min_delta * abs(loss) < self.best:
            self.best, self.best_weights, self.waited = loss, self.model.get_weights(), 0
        elif self.waited >= self.patience and self.run is None:
            self.model.stop_training = True
        elif self.waited >= self.patience and self.run is not None:
            self.run.stop_phase = True

    def on_phase_end(self, run: Run) -> None:
        if self.is_watching and unwrapped(self.model.optimizer).use_ema:
            is_better = run.monitored_losses().mean() < self.start.mean()
            self.best_weights = self.model.get_weights() if is_better else self.start_weights
        restored = self._restore()
        run.is_undone = restored and self.best_weights is self.start_weights
        if restored and self.confidence and not run.is_undone:
            gains = self.start - run.monitored_losses()
            if gains.mean() <= self.confidence * gains.std() / np.sqrt(max(len(gains) - 1, 1e-12)):
                self.model.set_weights(self.start_weights)
                run.is_undone = True
        self.run = None

    def on_train_end(self, logs: Any = None) -> None:
        self._restore()

    def _restore(self) -> bool:
        restores = self.is_watching and self.restore_best_weights and self.best_weights is not None
        if restores:
            self.model.set_weights(self.best_weights)
        self.is_watching = False
        return restores
