"""What one call to `fit` works on. Nothing here changes while it runs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import keras
import numpy as np

from kxnn.data.rows import Rows
from kxnn.data.shards import Shards
from kxnn.families import Family
from kxnn.newton.penalised import PenalisedFit
from kxnn.newton.selection import Standing
from kxnn.newton.working import Working, working
from kxnn.terms.network import AdditiveNetwork
from kxnn.terms.term import Term
from kxnn.training.objective import Objective
from kxnn.training.workers import Workers
from kxnn.utils.checks import check_size
from kxnn.utils.types import Array


@dataclass(frozen=True)
class Schedule:
    """Keras's arguments for epochs and batches."""

    batch_size: int | None
    epochs: int | None
    verbose: int | str
    shuffle: bool
    initial_epoch: int
    steps_per_epoch: int | None
    validation_batch_size: int | None
    validation_freq: int | Sequence[int]

    def __post_init__(self) -> None:
        for name in ("batch_size", "epochs", "steps_per_epoch", "validation_batch_size"):
            check_size(name, getattr(self, name))
        for each in np.atleast_1d(self.validation_freq):
            check_size("validation_freq", each)

    def validates(self, epoch: int) -> bool:
        when = self.validation_freq
        return epoch + 1 in when if isinstance(when, Sequence) else (epoch + 1) % when == 0


@dataclass(frozen=True)
class Data:
    """The encoded rows."""

    rows: Rows
    """Those given to `fit`; of a long stream, a sample."""
    shards: Shards
    """The other rows of a long stream."""
    held: Array
    """Marks those of `rows` that are for validation."""
    validation: Rows | None
    is_spare: bool
    """Whether the split is our own. Newton steps then learn from its validation rows too."""
    has_divided_groups: bool = False
    """Whether the shards hold more rows of the sample's groups, and not more groups."""

    @cached_property
    def train(self) -> Rows:
        return self.rows.take(~self.held) if self.held.any() else self.rows


@dataclass(frozen=True)
class Job:
    model: keras.Model
    network: AdditiveNetwork
    objective: Objective
    data: Data
    schedule: Schedule
    workers: Workers
    rng: np.random.Generator

    def eta(self, rows: Rows) -> Array:
        """The network's η for some rows, in standard units."""
        return self.network.sums(rows.positions) + self.network.shifted(rows).offset


@dataclass
class Record:
    """What a model remembers of its training."""

    epochs: list[tuple[str, float, float | None]] = field(default_factory=list)
    """Each epoch's phase, loss and validation loss."""
    prunings: list[dict[str, Any]] = field(default_factory=list)
    costs: dict[str, float] = field(default_factory=dict)
    """The share that each constraint adds to the training loss."""
    tuning: str = ""
    """Why backpropagation followed the Newton steps, and what it gained."""
    weighting: dict[str, Any] = field(default_factory=dict)
    """The arguments of `fit` for weights and groups, each None if it had a value per row."""
    called: dict[str, int] = field(default_factory=dict)
    """The terms' names and places when a larger model first asked for them."""


class Solver(ABC):
    """What moves the weights during a phase."""

    rows: Rows
    """Those that it learns from."""

    @abstractmethod
    def begin(self) -> None:
        """Prepare for a round of its phase, whose terms have been chosen."""

    @abstractmethod
    def epoch(self) -> None:
        """Train for an epoch."""

    @abstractmethod
    def scores(self) -> dict[str, float]:
        """The last epoch's training scores."""

    def observe(self, logs: dict[str, float]) -> None:  # noqa: B027
        """Hear an epoch's scores."""

    def settle(self) -> None:  # noqa: B027
        """Called after a round's last epoch, before the callbacks decide."""

    def publish(self) -> None:  # noqa: B027
        """Leave the present solution in the network, if it is not there."""

    @abstractmethod
    def eta(self) -> Array:
        """The present η of `rows`."""

    def problem(self, family: Family) -> Working:
        """The loss near the present η, as a Newton step takes it."""
        return working(family, self.rows, self.eta())

    @abstractmethod
    def solved(self) -> PenalisedFit:
        """The kept terms as a penalised fit of `rows`."""

    def standings(self) -> dict[Term, Standing]:
        """Each term's, if the solver can tell."""
        return {}

    def end(self, is_last_round: bool) -> None:  # noqa: B027
        """Take in what the callbacks decided at the end of a round."""
