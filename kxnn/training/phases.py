"""A model's recipe is a list of phases. Their callbacks make the decisions, through a `Run`."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from kxnn.newton.penalised import PenalisedFit
from kxnn.newton.selection import Standing
from kxnn.terms.term import Term, contributions
from kxnn.training.job import Job, Solver
from kxnn.utils.types import Array

PENALTY_ROWS = 1024


@dataclass(frozen=True)
class Phase:
    """One stage of a model's recipe.

    Args:
        name: For the progress and the plots.
        trains: The kinds of term that it fits.
        callbacks: Those that make its decisions.
        newton: Whether Newton steps solve it in one epoch, in place of the optimizer.
        rounds: It repeats up to this often, for as long as some of the terms that it adds are kept.
        patience: Epochs without a better loss after which it ends.
        plateau: Epochs without a better loss after which the default optimizer's rate halves.
        rate: The default optimizer's first rate in a first fit, if not the usual one.
        confidence: The standard errors by which it must beat its start, or else be undone.
        is_required: Whether it runs although a callback has stopped the training.
        starts_over: Whether it begins with all main effects and no other table, as a fit does.
        reasons: Set by `fit` where it follows Newton steps: the arguments that asked for it.
        is_solved: Set by `fit` where it starts from its own loss's optimum.
    """

    name: str
    trains: Collection[str]
    callbacks: Sequence["PhaseCallback"] = ()
    newton: bool = False
    rounds: int = 1
    patience: int = 10
    plateau: int = 3
    rate: float | None = None
    confidence: float = 0.0
    is_required: bool = False
    starts_over: bool = False
    reasons: Sequence[str] = ()
    is_solved: bool = False


class Run:
    """What a callback sees of the present phase. Losses are in the target's units.

    Attributes:
        phase: The `Phase`.
        round: Its round, from 0.
        network: The terms: `kept()` lists them, `drop(terms)` removes them for good, and
            `add(kind, columns)` starts new interactions.
        earlier: The terms that earlier phases chose, which this one does not judge.
        family: The likelihood; under a loss of your own, one that stands for it.
        rng: The fit's random numbers.
        notes: A dict in which the callbacks keep their state. It ends with the fit.
        stop_phase: Set it to end the round.
        repeat: Set it to ask for another round, although no new term was kept.
        is_undone: Set it if the round ends with the weights that it began with.
    """

    def __init__(self, job: Job, phase: Phase, solver: Solver, notes: dict[str, Any]) -> None:
        self._job, self._solver = job, solver
        self._judged = job.data.validation or job.data.train
        self.phase, self.round, self.network, self.rng = phase, 0, job.network, job.rng
        self.earlier: set[Term] = set()
        self.notes, self.family = notes, job.objective.likelihood
        self.stop_phase = self.repeat = self.is_undone = False

    def rows(self) -> Any:
        """The encoded rows that the phase learns from."""
        return self._solver.rows

    def residuals(self) -> tuple[Array, Array]:
        """Those rows' (rows, outputs) score and Fisher information, as a Newton step takes them."""
        return self._solver.problem(self._job.objective.likelihood)[:2]

    def evidence(self) -> dict[Term, float]:
        """Each term's log Bayes factor against its absence. Only Newton steps give any."""
        return {term: each.evidence for term, each in self.standings().items()}

    def standings(self) -> dict[Term, Standing]:
        """The same, with each term's `worth`: the nats that it should gain on as many new rows."""
        return self._solver.standings()

    def solved(self) -> PenalisedFit:
        """The kept terms as a penalised fit of `rows`, to be read and not changed."""
        return self._solver.solved()

    def losses(self) -> Array:
        """Each validation row's loss; each training row's where there is no validation."""
        self._solver.publish()
        return self._job.objective.row_losses(self._judged, self._job.eta(self._judged))

    def losses_without(self, terms: Sequence[Term]) -> list[float]:
        """The mean of `losses`: now, and as each of these terms is taken away after the last."""
        rows, network = self._judged, self.network
        lookups = network.look_up(network.by_kind()).values()
        parts = np.asarray(contributions(lookups, rows.positions, network.outputs)).swapaxes(0, 1)
        values, etas = dict(zip(network.kept(), parts, strict=True)), [self._job.eta(rows)]
        for term in terms:
            etas.append(etas[-1] - values[term])
        return [self._job.objective.row_losses(rows, eta).mean() for eta in etas]

    def penalties(self) -> dict[str, float]:
        """By name, what backpropagation adds to the loss."""
        network, positions = self.network, self._job.data.train.positions[:PENALTY_ROWS]
        lookups = {} if self.phase.newton else network.look_up(network.by_kind())
        parts = contributions(lookups.values(), positions, network.outputs)
        return {
            n: float(v) for n, v in network.penalties(lookups, parts, self.phase.trains).items()
        }


class PhaseCallback(keras.callbacks.Callback):
    """A Keras callback that also hears when each phase begins and ends, and may steer it.

    Passed to `fit`, it takes the place of the model's default of the same class. If the model has
    none, it runs in every phase. In Keras's own hooks, `self.run` is the present `Run`.
    """

    run: Run | None = None
    needs_backpropagation = False
    """Whether passing it to `fit` makes backpropagation follow the Newton steps."""
    hears_batches = True
    """False lets a whole epoch run in one call, although the callback has a batch hook."""

    @property
    def hears_newton(self) -> bool:
        """A step's logs are worked out only for those who ask."""
        return type(self).on_newton_step is not PhaseCallback.on_newton_step

    def around_steps(self) -> AbstractContextManager[object]:
        """A context in which the optimizer's steps are traced and run."""
        return nullcontext()

    def require_phases(self) -> None:
        """Refuse a model that is not of the zoo, where this callback would do nothing."""
        if not hasattr(self.model, "make_phases"):
            raise TypeError(
                f"{type(self).__name__} chooses the terms of a kxnn model, such as GAMINet. In a "
                "model of your own, use SparseCombination's l1 and PairSubnetworks.set_pairs."
            )

    def on_phase_begin(self, run: Run) -> None:
        """Called before the first epoch of each round of a phase."""

    def on_newton_step(self, logs: dict[str, float]) -> None:
        """Called after each Newton step, with its `loss`, `terms` and `degrees_of_freedom`."""

    def on_phase_end(self, run: Run) -> None:
        """Called after each round's last epoch. Newton steps are one epoch, logged after this."""
