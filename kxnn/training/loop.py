"""Runs a model's phases as what callbacks see as one Keras training run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import keras
import numpy as np

from kxnn.maths.axes import Array
from kxnn.schema.batches import Steps
from kxnn.target import Target
from kxnn.training.backprop import Backprop, has_hook, restart_averages
from kxnn.training.finish import finish
from kxnn.training.newton import Newton
from kxnn.training.progress import Progress
from kxnn.training.rows import Rows
from kxnn.training.run import Phase, PhaseCallback, Run

DEFAULT_EPOCHS = 1000
WRITERS = (
    keras.callbacks.BackupAndRestore,
    keras.callbacks.CSVLogger,
    keras.callbacks.ModelCheckpoint,
    keras.callbacks.TensorBoard,
)
"""Only a cluster's chief runs these, and any callback whose `writes_files` is true."""


class Loop:
    """One begin, one end, and epoch numbers that rise across the phases."""

    def __init__(
        self,
        run: Run,
        phases: Sequence[Phase],
        callbacks: Sequence[keras.callbacks.Callback],
        epochs: int | None,
        verbose: int | str,
    ) -> None:
        self.run, self.model = run, run.model
        if not run.team.is_chief:
            callbacks = [
                c for c in callbacks if not getattr(c, "writes_files", isinstance(c, WRITERS))
            ]
        self.given = list(callbacks)
        self.phases, self.always = _with_replacements(phases, callbacks)
        self.always += [Progress(verbose)] if verbose else []
        self.epochs = DEFAULT_EPOCHS if epochs is None else epochs
        steering = {id(each): each for phase in self.phases for each in phase.callbacks}
        run.callbacks = keras.callbacks.CallbackList(
            [*steering.values(), *self.always],
            add_history=True,
            model=self.model,
            verbose=verbose,
            epochs=self.epochs,
            steps=run.steps_per_epoch,
        )
        self.stock_stoppers = [
            c for c in self.always if isinstance(c, keras.callbacks.EarlyStopping)
        ]
        self.newton: Newton | None = None
        self.logs: dict[str, float] = {}

    def train(self, target: Target, initial_epoch: int) -> keras.callbacks.History:
        """Run the phases. An error or Ctrl-C leaves the model as its last whole epoch did."""
        model = self.model
        self.last_whole = self.first = model.get_weights()
        before = model.target, model.record
        model.target, model.record = target, replace(model.record, epochs=[])
        model.record.prunings = list(model.record.prunings) if model.is_fitted else []
        try:
            self._train(initial_epoch)
            # A second fit that gained nothing leaves the model as it was, to the last digit.
            is_same = model.network.is_finished and target.shifts == before[0].shifts
            if is_same and all(map(np.array_equal, self.first, model.get_weights())):
                model.target = before[0]
            else:
                finish(self.run, self.newton)
            self.run.agree()
        except BaseException:
            model.set_weights(self.last_whole)
            if not self.logs:
                model.target, model.record = before
            raise
        return model.history

    def _train(self, initial_epoch: int) -> None:
        run, progress = self.run, self.run.network.progress
        self.model.stop_training, self.model._initial_epoch = False, None
        run.callbacks.on_train_begin()
        # A backup may just have put back the weights, and the phase with them.
        self.epoch = run.team.share(self.model._initial_epoch) or initial_epoch
        run.agree()
        first_phase, first_round = np.maximum(progress.numpy(), 0).tolist()
        for index in range(min(first_phase, len(self.phases) - 1), len(self.phases)):
            run.phase = self.phases[index]
            if run.phase.newton:
                run.solver = self.newton = self.newton or Newton(run)
            else:
                run.solver = Backprop(run, self._start(index))
            for number in range(first_round if index == first_phase else 0, run.phase.rounds):
                run.round = number
                progress.assign([index, number])
                if not self._train_round(index):
                    break
            if self.model.stop_training:
                break
            if run.solver is self.newton and not any(p.newton for p in self.phases[index + 1 :]):
                self.newton.take_in_shards()
                run.agree()
        run.callbacks.on_train_end(self.logs)
        run.network.drop()
        progress.assign([len(self.phases), 0])

    def _start(self, index: int) -> str:
        """Whether the terms that a phase trains are "random", "trained" or "solved" so far."""
        earlier = self.phases[:index]
        if self.run.network.is_finished:
            return "trained"
        if not set(self.phases[index].trains) <= {k for phase in earlier for k in phase.trains}:
            return "random"
        return "solved" if any(phase.newton for phase in earlier) else "trained"

    def _train_round(self, index: int) -> bool:
        """Run one round of a phase, and say whether another should follow."""
        run = self.run
        before, run.stop_phase, run.is_undone = set(run.network.kept()), False, False
        for callback in self._listeners():
            callback.on_phase_begin(run)
        run.agree()
        self.added = set(run.network.kept()) - before
        if run.stop_phase:
            return self._end_round()
        # Each phase gets its share of the epochs that are left, and passes on what it does not use.
        later = [phase.newton for phase in self.phases[index + 1 :]]
        allowed = (self.epochs - self.epoch - sum(later)) // (1 + later.count(False))
        run.solver.begin()
        self._brief_stock_stoppers()
        if isinstance(run.solver, Backprop):
            self._backpropagate(run.solver, index, allowed)
            return self._end_round()
        if allowed < 1:
            run.solver.epoch()  # It still runs, within the next phase's first epoch.
            return self._end_round()
        # Newton steps are one epoch, which is logged and saved after its pruning.
        run.callbacks.on_epoch_begin(self.epoch)
        run.solver.epoch()
        self._end_round()
        self._end_epoch(index)
        return self._close_round()

    def _backpropagate(self, solver: Backprop, index: int, epochs: int) -> None:
        run = self.run
        restart_averages(self.model.optimizer)
        if epochs < 1:
            solver.epoch()
        for _ in range(epochs):
            run.callbacks.on_epoch_begin(self.epoch)
            solver.epoch()
            self._end_epoch(index)
            if run.stop_phase or self.model.stop_training:
                break
        solver.settle()

    def _listeners(self) -> list[PhaseCallback]:
        everyone = (*self.run.phase.callbacks, *self.always)
        return [each for each in everyone if isinstance(each, PhaseCallback)]

    def _end_round(self) -> bool:
        run = self.run
        before = set(run.network.kept())
        for callback in self._listeners():
            if callback in self.given:
                run.solver.publish()
            callback.on_phase_end(run)
            run.network.drop()  # Restored weights may hold what a callback dropped.
        run.agree()
        if not run.solver.converges and before - set(run.network.kept()):
            # The best checkpoint so far holds terms that have just been rejected.
            for each in self.given:
                if isinstance(each, keras.callbacks.ModelCheckpoint):
                    each.best = None
        again = self._close_round()
        if run.objective.family.is_estimated:
            run.objective.refit_family(*run.solver.eta())
        restart_averages(self.model.optimizer)
        run.agree()
        return again

    def _close_round(self) -> bool:
        """Let the solver take in what the callbacks decided, and say whether a round follows."""
        run = self.run
        again = bool(self.added & set(run.network.kept())) and not self.model.stop_training
        again &= run.round + 1 < run.phase.rounds
        run.solver.end(is_last_round=not again)
        run.agree()
        return again

    def _end_epoch(self, index: int) -> None:
        run, freq = self.run, self.run.validation_freq
        logs = run.solver.scores()
        if not np.isfinite(logs["loss"]):
            raise FloatingPointError(
                f"The loss became {logs['loss']} in phase {run.phase.name!r}. Lower the learning "
                "rate, or check the loss given to compile and the offset."
            )
        if (self.epoch + 1 in freq) if isinstance(freq, Sequence) else (self.epoch + 1) % freq == 0:
            logs |= self._validate(run.callbacks)
        monitored = logs.get("loss" if run.validation is None else "val_loss")
        if isinstance(run.solver, Backprop) and monitored is not None:
            run.solver.observe(monitored)
        self.logs = logs | {"phase": index, "terms": len(run.network.kept())}
        self.last_whole = self.model.get_weights()
        self.model.record.epochs.append((run.phase.name, logs["loss"], logs.get("val_loss")))
        run.callbacks.on_epoch_end(self.epoch, self.logs)
        self._let_stock_stopping_end_the_phase(index)
        self.epoch += 1
        run.agree()

    def _validate(self, callbacks: keras.callbacks.CallbackList | None) -> dict[str, float]:
        run, rows = self.run, self.run.validation
        if rows is None:
            return {}
        is_heard = callbacks is not None and has_hook(callbacks, "test_batch")
        parts = (
            Steps(run.validation_batch_size, None, True).slices(len(rows))
            if is_heard
            else [slice(None)]
        )

        def batches() -> Iterator[tuple[Rows, Array]]:
            eta = run.eta(rows)  # After `on_test_begin`, in which a callback may swap the weights.
            yield from ((rows.take(part), eta[part]) for part in parts)

        return {f"val_{k}": v for k, v in run.objective.scores_over(batches(), callbacks).items()}

    def _brief_stock_stoppers(self) -> None:
        """Keras's `EarlyStopping` starts anew in each round, from the weights that it begins with.

        To put back earlier ones would undo screening and pruning.
        """
        run, logs = self.run, {}
        if self.stock_stoppers and not run.solver.converges:
            logs = run.objective.scores(*run.solver.eta()) | self._validate(None)
        for stopper in self.stock_stoppers:
            stopper.best = stopper.best_weights = None
            if stopper.monitor in logs:
                stopper.on_epoch_end(max(self.epoch - 1, 0), logs)
            stopper.wait = stopper.stopped_epoch = 0
            self.model.stop_training = False

    def _let_stock_stopping_end_the_phase(self, index: int) -> None:
        """A plateau of the main effects is no reason to skip the pairs."""
        if index + 1 == len(self.phases):
            return
        for each in self.stock_stoppers:
            if each.stopped_epoch == self.epoch > 0:
                each.wait = each.stopped_epoch = 0
                self.model.stop_training, self.run.stop_phase = False, True


def _with_replacements(
    phases: Sequence[Phase], callbacks: Sequence[keras.callbacks.Callback]
) -> tuple[list[Phase], list[keras.callbacks.Callback]]:
    """The phases with the user's callbacks in place of defaults, and the user's other callbacks."""

    def chosen(default: PhaseCallback) -> PhaseCallback:
        return next((each for each in callbacks if isinstance(each, type(default))), default)

    # Where the user's own stopper is more patient, ours must not end the phase before it does.
    stock = [
        c.patience + c.start_from_epoch
        for c in callbacks
        if isinstance(c, keras.callbacks.EarlyStopping)
    ]
    phases = [
        replace(p, callbacks=list(map(chosen, p.callbacks)), patience=max([p.patience, *stock]))
        for p in phases
    ]
    placed = {id(each) for phase in phases for each in phase.callbacks}
    return list(phases), [each for each in callbacks if id(each) not in placed]
