"""Ends a phase when the validation loss stops falling."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kxnn.training.backprop import unwrapped
from kxnn.training.phases import Phase, PhaseCallback, Run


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

    needs_backpropagation = True

    def __init__(
        self,
        patience: int | None = None,
        min_delta: float | None = None,
        confidence: float | None = None,
        restore_best_weights: bool = True,
    ) -> None:
        super().__init__()
        self.patience, self.min_delta, self.confidence = patience, min_delta, confidence
        self.restore_best_weights = restore_best_weights
        self._own: _Watch | None = None
        """In a model of your own, which has no `Run` to keep it."""

    def on_train_begin(self, logs: Any = None) -> None:
        self._own = None if hasattr(self.model, "make_phases") else self._watch(Phase("own", ()))

    def on_phase_begin(self, run: Run) -> None:
        if not run.phase.newton and not run.stop_phase:
            run.notes["start"] = losses, weights = run.losses(), self.model.get_weights()
            # An untrained branch first raises the loss, and needs its patience to come back.
            is_new = not all(each.is_open.numpy() for each in run.network.branches)
            run.notes["watch"] = self._watch(
                run.phase, np.inf if is_new else losses.mean(), weights
            )

    def _watch(self, phase: Phase, *best: Any) -> "_Watch":
        usual = phase.patience, 1e-3 if phase.is_solved else 1e-4, phase.confidence
        given = self.patience, self.min_delta, self.confidence
        return _Watch(*(u if g is None else g for g, u in zip(given, usual, strict=True)), *best)  # type: ignore[arg-type]

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        watch = self._own if self.run is None else self.run.notes.get("watch")
        if watch is None:
            return
        loss = logs.get("val_loss")
        if self.run is None and (loss is not None) != watch.is_validated:
            if loss is None:
                return  # An epoch that `validation_freq` skips.
            watch.best, watch.is_validated = np.inf, True
        if loss is None:  # The log's training loss is a mean over the epoch, not that at its end.
            loss = logs["loss"] if self.run is None else self.run.losses().mean()
        watch.waited += 1
        if loss + watch.min_delta * abs(loss) < watch.best:
            watch.best, watch.weights, watch.waited = loss, self.model.get_weights(), 0
        elif watch.waited >= watch.patience and self.run is None:
            self.model.stop_training = True
        elif watch.waited >= watch.patience and self.run is not None:
            self.run.stop_phase = True

    def on_phase_end(self, run: Run) -> None:
        watch = run.notes.pop("watch", None)
        if watch is None or not self.restore_best_weights:
            return
        if watch.waited and not unwrapped(self.model.optimizer).use_ema:
            self.model.set_weights(watch.weights)
        losses, weights = run.notes.pop("start")
        gains = losses - run.losses()
        if gains.mean() <= watch.confidence * gains.std() / np.sqrt(max(len(gains) - 1, 1e-12)):
            self.model.set_weights(weights)
            run.is_undone = True

    def on_train_end(self, logs: Any = None) -> None:
        watch, self._own = self._own, None
        if watch is not None and watch.weights is not None and self.restore_best_weights:
            self.model.set_weights(watch.weights)


@dataclass
class _Watch:
    patience: int
    min_delta: float
    confidence: float
    best: float = np.inf
    weights: Any = None
    waited: int = 0
    is_validated: bool = False
