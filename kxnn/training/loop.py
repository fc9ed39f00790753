"""Runs a model's phases as what callbacks see as one Keras training run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from kxnn.data.batches import Steps
from kxnn.data.rows import Rows
from kxnn.data.target import Target
from kxnn.terms.branches import Branch
from kxnn.training.alternating import Alternating
from kxnn.training.backprop import Backprop, restart_averages
from kxnn.training.job import Job, Solver
from kxnn.training.newton import Newton
from kxnn.training.phases import Phase, PhaseCallback, Run
from kxnn.training.progress import Progress
from kxnn.training.stock import Monitors, has_hook, writes_files
from kxnn.utils.types import Array

DEFAULT_EPOCHS = 1000


class Loop:
    """One begin, one end, and epoch numbers that rise across the phases."""

    solver: Solver
    run: Run

    def __init__(
        self, job: Job, phases: Sequence[Phase], callbacks: Sequence[keras.callbacks.Callback]
    ) -> None:
        self.job, self.model, self.network, schedule = job, job.model, job.network, job.schedule
        self.given = [each for each in callbacks if job.workers.is_chief or not writes_files(each)]
        self.monitors = Monitors(self.given)
        self.phases = [self._with_replacements(phase) for phase in phases]
        steering = {id(each): each for phase in self.phases for each in phase.callbacks}
        self.always = [each for each in self.given if id(each) not in steering]
        self.always += [Progress(schedule.verbose)] if schedule.verbose else []
        self.epochs = schedule.epochs or DEFAULT_EPOCHS
        options = {
            "verbose": schedule.verbose,
            "epochs": self.epochs,
            "steps": schedule.steps_per_epoch,
        }
        self.callbacks = keras.callbacks.CallbackList(
            [*steering.values(), *self.always], add_history=True, model=self.model, **options
        )
        self.newton: Newton | None = None
        self.notes: dict[str, Any] = {}
        self.gains: list[str] = []
        self.logs: dict[str, float] = {}
        self.last_whole = self.model.get_weights()
        """The weights after the last whole epoch."""

    def _with_replacements(self, phase: Phase) -> Phase:
        own = [next((c for c in self.given if isinstance(c, type(d))), d) for d in phase.callbacks]
        return replace(phase, callbacks=own, patience=max(phase.patience, self.monitors.patience))

    def train(self) -> None:
        self.model.stop_training, self.model._initial_epoch = False, None
        self.callbacks.on_train_begin()
        # A backup may just have put back the weights, and the phase with them.
        self.epoch = (
            self.job.workers.share(self.model._initial_epoch) or self.job.schedule.initial_epoch
        )
        self.agree()
        first_phase, first_round = np.maximum(self.network.progress.numpy(), 0).tolist()
        if self.network.is_finished or first_phase >= len(self.phases):
            first_phase, first_round = len(self.phases) - 1, 0
        for index in range(first_phase, len(self.phases)):
            if not self.model.stop_training or self.phases[index].is_required:
                self.index = index
                self._train_phase(first_round if index == first_phase else 0)
        if not self.logs and self.solver is self.newton and self.epoch < self.epochs:
            # The only epoch was kept for a later phase, which had nothing to do.
            self.callbacks.on_epoch_begin(self.epoch)
            self._end_epoch()
        self.callbacks.on_train_end(self.logs)
        self.network.drop()
        self.network.progress.assign([len(self.phases), 0])

    def _train_phase(self, first_round: int) -> None:
        phase, later = self.phases[self.index], self.phases[self.index + 1 :]
        listeners = [c for c in (*phase.callbacks, *self.always) if isinstance(c, PhaseCallback)]
        self.solver = self._solver(phase, listeners, first_round)
        self.run = run = Run(self.job, phase, self.solver, self.notes)
        try:
            for callback in listeners:
                callback.run = run
            for number in range(first_round, phase.rounds):
                run.round = number
                self.network.progress.assign([self.index, run.round])
                if not self._train_round(listeners):
                    break
            if phase.newton and self.job.data.shards and not any(each.newton for each in later):
                self._take_in_shards(is_logged=self.epoch + len(later) < self.epochs)
        finally:
            for callback in listeners:
                callback.run = None

    def _solver(self, phase: Phase, listeners: Sequence[PhaseCallback], first_round: int) -> Solver:
        alternates = list(phase.trains) == [Branch.kind]
        if not phase.newton and not alternates:
            return Backprop(self.job, phase, self.callbacks, self._start())
        if phase.starts_over:
            self.newton = None
            self.notes.clear()
            self.network.prune(self.network.kept())
            self.network.revive_mains()
        is_resumed = bool(self.index or first_round) and not phase.starts_over
        self.newton = self.newton or Newton(self.job, is_resumed)
        self.newton.report_to([each.on_newton_step for each in listeners if each.hears_newton])
        return (
            Alternating(self.job, phase, self.callbacks, self.newton) if alternates else self.newton
        )

    def _take_in_shards(self, is_logged: bool) -> None:
        """The rest of a long stream is an epoch of its own, so that checkpoints have it."""
        assert self.newton is not None
        self.monitors.begin_round(self.epoch, dict)
        if is_logged:
            self.callbacks.on_epoch_begin(self.epoch)
        self.newton.take_in_shards()
        self._end_epoch() if is_logged else self.agree()

    def _start(self) -> str:
        """Whether the terms that a phase trains are "random", "trained" or "solved" so far."""
        phase, earlier = self.phases[self.index], self.phases[: self.index]
        if self.network.is_finished:
            return "trained"
        if phase.is_solved:
            return "solved"
        known = {kind for each in earlier if not each.newton for kind in each.trains}
        return "trained" if set(phase.trains) <= known else "random"

    def _train_round(self, listeners: Sequence[PhaseCallback]) -> bool:
        """Run one round of a phase, and say whether another should follow."""
        run, before = self.run, set(self.network.kept())
        run.stop_phase = run.repeat = run.is_undone = False
        run.earlier |= {t for t in before - self.network.needed() if t.kind not in run.phase.trains}
        for callback in listeners:
            callback.on_phase_begin(run)
        self.agree()
        if before & self.network.barred:
            self.monitors.forget_checkpoints()
        self.added = set(self.network.kept(run.phase.trains)) - before
        self.start_loss = run.losses().mean() if run.phase.reasons else None
        self.monitors.begin_round(self.epoch, dict if run.phase.newton else self._present_logs)
        if run.stop_phase:
            return self._end_round(listeners)
        # Each phase gets its share of the epochs that are left, and passes on what it does not use.
        later = [phase.newton for phase in self.phases[self.index + 1 :]]
        allowed = (self.epochs - self.epoch - sum(later)) // (1 + later.count(False))
        self.solver.begin()
        if allowed < 1:
            self.solver.epoch()  # It still runs, within the next phase's first epoch.
        for _ in range(allowed):
            self.callbacks.on_epoch_begin(self.epoch)
            self.solver.epoch()
            if run.phase.newton:  # Its one epoch is logged and saved after its pruning.
                self._end_round(listeners)
                self._end_epoch()
                return self._close_round()
            self._end_epoch()
            if run.stop_phase or self.model.stop_training:
                break
        self.solver.settle()
        return self._end_round(listeners)

    def _end_round(self, listeners: Sequence[PhaseCallback]) -> bool:
        run, before = self.run, set(self.network.kept())
        for callback in listeners:
            if callback in self.given:  # The defaults need no more than the evidence.
                self.solver.publish()
            callback.on_phase_end(run)
            self.network.drop()  # Restored weights may hold what a callback dropped.
        self.agree()
        if not run.phase.newton and before - set(self.network.kept()):
            self.monitors.forget_checkpoints()
        if self.start_loss is not None:
            self._record_gain(1 - run.losses().mean() / (self.start_loss or 1.0))
        again = self._close_round()
        if self.job.objective.family.is_estimated:
            self.job.objective.refit_family(self.solver.rows, self.solver.eta())
        restart_averages(self.model.optimizer)
        self.agree()
        return again

    def _record_gain(self, gain: float) -> None:
        rows = "training" if self.job.data.validation is None else "validation"
        outcome = f"It {'lowered' if gain > 0 else 'raised'} the {rows} loss by {abs(gain):.2%}."
        outcome = (
            "It gained nothing beyond luck, and was undone." if self.run.is_undone else outcome
        )
        self.gains.append(f"Backpropagation ran for {', '.join(self.run.phase.reasons)}. {outcome}")
        self.model.record.tuning = " ".join(self.gains)
        if self.job.schedule.verbose:
            print(self.gains[-1], flush=True)

    def _close_round(self) -> bool:
        """Let the solver take in what the callbacks decided, and say whether a round follows."""
        again = self.run.repeat or bool(self.added & set(self.network.kept()))
        again &= not self.model.stop_training and self.run.round + 1 < self.run.phase.rounds
        self.solver.end(is_last_round=not again)
        self.agree()
        return again

    def _end_epoch(self) -> None:
        name, logs = self.run.phase.name, self.solver.scores()
        if not np.isfinite(logs["loss"]):
            raise FloatingPointError(
                f"The loss became {logs['loss']} in phase {name!r}. Lower the learning rate, or "
                "check the loss given to compile and the offset."
            )
        if self.job.schedule.validates(self.epoch):
            logs |= self._validate(self.callbacks)
        self.solver.observe(logs)
        self.logs = logs | {"phase": self.index, "terms": self.network.term_count()}
        self.last_whole = self.model.get_weights()
        self.model.record.epochs.append((name, logs["loss"], logs.get("val_loss")))
        self.callbacks.on_epoch_end(self.epoch, self.logs)
        # A plateau of the main effects is no reason to skip the pairs.
        if self.index + 1 < len(self.phases) and self.monitors.take_back_stop(self.epoch):
            self.run.stop_phase = True
        self.epoch += 1
        self.agree()

    def _present_logs(self) -> dict[str, float]:
        return self.job.objective.scores(self.solver.rows, self.solver.eta()) | self._validate(None)

    def _validate(self, callbacks: keras.callbacks.CallbackList | None) -> dict[str, float]:
        if (rows := self.job.data.validation) is None:
            return {}
        is_heard = callbacks is not None and has_hook(callbacks, "test_batch")
        size = self.job.schedule.validation_batch_size or self.job.schedule.batch_size

        def batches() -> Iterator[tuple[Rows, Array]]:
            eta = self.job.eta(rows)  # After `on_test_begin`, in which a callback may swap weights.
            for part in Steps(size if is_heard else len(rows), None, True).slices(len(rows)):
                yield rows.take(part), eta[part]

        return {
            f"val_{k}": v for k, v in self.job.objective.scores_over(batches(), callbacks).items()
        }

    def agree(self) -> None:
        """On a cluster, take the chief's weights, decisions and random state."""
        workers, model, bits = self.job.workers, self.model, self.job.rng.bit_generator
        if not workers.is_cluster:
            return
        workers.share_variables([*model.weights, *model.optimizer.variables])
        run = getattr(self, "run", None)
        own = bool(run and run.stop_phase), bool(model.stop_training), bits.state
        stop_phase, model.stop_training, bits.state = workers.share(own)
        if run is not None:
            run.stop_phase = stop_phase
        if model.target.family.is_estimated:
            model.target = Target.from_config(workers.share(model.target.get_config()))
