"""The state of one call to `fit`, as phase callbacks see it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np

from kxnn.layers.network import AdditiveNetwork
from kxnn.layers.terms import Term
from kxnn.maths.axes import Array
from kxnn.target import Target
from kxnn.training.objective import Objective
from kxnn.training.rows import Rows
from kxnn.training.spool import Shards
from kxnn.training.team import Team


class PhaseCallback(keras.callbacks.Callback):
    """A Keras callback that also hears when each phase begins and ends, and may steer it.

    Passed to `fit`, it takes the place of the model's default of the same class. If the model has
    none, it runs in every phase.
    """

    hears_batches = True
    """False lets a whole epoch run in one call, although the callback has a batch hook."""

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

    def on_phase_begin(self, run: "Run") -> None:
        """Called before the first epoch of each round of a phase."""

    def on_phase_end(self, run: "Run") -> None:
        """Called after each round's last epoch. Newton steps are one epoch, logged after this."""


@dataclass(frozen=True)
class Phase:
    """One stage of a model's recipe."""

    name: str
    trains: Collection[str]
    """The kinds of term that it fits."""
    callbacks: Sequence[PhaseCallback] = ()
    newton: bool = False
    """Whether Newton steps solve it, in place of the optimizer."""
    rounds: int = 1
    """It repeats up to this often, for as long as some of the terms that it adds are kept."""
    patience: int = 10
    """Epochs without a better loss after which it ends."""
    is_solved: bool = False
    """Whether it starts from its own loss's optimum, so that a gain must be beyond luck."""
    plateau: int = 3
    """Epochs without a better loss after which the default optimizer's rate halves."""


@dataclass
class Record:
    """What a model remembers of its last fit, for plots."""

    epochs: list[tuple[str, float, float | None]] = field(default_factory=list)
    """Each epoch's phase, loss and validation loss."""
    prunings: list[dict[str, Any]] = field(default_factory=list)
    costs: dict[str, float] = field(default_factory=dict)
    """The share that each constraint adds to the training loss."""


class Solver(ABC):
    """What moves the weights during a phase."""

    converges = False
    """Whether one epoch solves the phase, so that it needs no early stopping."""

    @abstractmethod
    def begin(self) -> None:
        """Prepare for a round of the run's phase, whose terms have been chosen."""

    @abstractmethod
    def epoch(self) -> None:
        """Train for an epoch."""

    @abstractmethod
    def scores(self) -> dict[str, float]:
        """The last epoch's training scores."""

    def publish(self) -> None:  # noqa: B027
        """Leave the present solution in the network, if it is not there."""

    @abstractmethod
    def eta(self) -> tuple[Rows, Array]:
        """The rows that the solver learns from, and their present η."""

    def evidence(self) -> dict[Term, float] | None:
        """Each term's log Bayes factor against its absence, if the solver can tell."""
        return None

    def end(self, is_last_round: bool) -> None:  # noqa: B027
        """Take in what the callbacks decided at the end of a round."""


@dataclass
class Run:
    """The data, the network and the present phase."""

    model: keras.Model
    objective: Objective
    team: Team
    rows: Rows
    """The rows given to `fit`; of a long stream, a sample."""
    shards: Shards
    """The other rows of a long stream."""
    held: Array
    """Marks those of `rows` that are for validation."""
    validation: Rows | None
    is_spare: bool
    """Whether the split is our own. Its validation rows are then not lost to the model."""
    rng: np.random.Generator
    batch_size: int | None = None
    steps_per_epoch: int | None = None
    shuffle: bool = True
    validation_batch_size: int | None = None
    validation_freq: int | Sequence[int] = 1

    phase: Phase = field(init=False)
    round: int = 0
    solver: Solver = field(init=False)
    callbacks: keras.callbacks.CallbackList = field(init=False)
    stop_phase: bool = False
    """A callback sets this to end the present round."""
    is_undone: bool = False
    """Whether the round ended with the weights that it began with."""
    protected: set[tuple[int, ...]] = field(default_factory=set)
    """The columns of terms that pruning must keep."""
    flattened: dict[str, float] = field(default_factory=dict)
    """The constraints that the data run against, in words, with their costs."""
    candidates: dict[str, int] = field(default_factory=dict)
    """By kind, how many terms were looked at to find the present ones."""

    def __post_init__(self) -> None:
        self.network: AdditiveNetwork = self.model.network
        self.train = self.rows.take(~self.held) if self.held.any() else self.rows
        self.monitored = self.validation or self.train

    def agree(self) -> None:
        """On a cluster, take the chief's weights, decisions and random state."""
        model, bits = self.model, self.rng.bit_generator
        self.team.share_variables([*model.weights, *model.optimizer.variables])
        own = bool(self.stop_phase), bool(model.stop_training), bits.state
        self.stop_phase, model.stop_training, bits.state = self.team.share(own)
        if self.team.is_cluster and self.objective.family.is_estimated:
            model.target = Target.from_config(self.team.share(model.target.get_config()))

    def eta(self, rows: Rows) -> Array:
        """The network's η for some rows, in standard units."""
        return self.network.sums(rows.positions) + rows.offset

    def monitored_losses(self) -> Array:
        """Each validation row's loss; each training row's where there is no validation."""
        return self.objective.row_losses(self.monitored, self.eta(self.monitored))
