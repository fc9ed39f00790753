"""A term as a plain value. Each kind is a subclass, which owns all that is particular to it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from keras import ops
from scipy import sparse

from kxnn.data.column import Column
from kxnn.layers import _grids as grids
from kxnn.maths.axes import Axis, interpolation
from kxnn.maths.kernels import Prior
from kxnn.maths.shapes import Requirement
from kxnn.terms.sides import Side
from kxnn.utils.threads import in_threads
from kxnn.utils.types import Array, Tensor


class Effect(NamedTuple):
    """What a fit found for one term."""

    values: Array
    """The (*grid, outputs) table."""
    errors: Array
    """Its standard errors, or zeros where they are not known."""
    mass: Array
    """The training rows' share at each cell of the grid."""
    deviation: Array
    """For each output, the term's standard deviation over the training rows."""

    def scaled(self, scale: Any) -> "Effect":
        return Effect(self.values * scale, self.errors * scale, self.mass, self.deviation * scale)


class Summand(NamedTuple):
    """A column's part of an index: weight × (value clipped to low and high − mean)."""

    column: Column
    weight: float
    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Term:
    """A table with one or more `sides`, in which rows interpolate."""

    slot: int
    """Its place in its kind's layers."""
    features: tuple[int, ...]
    """Its columns' numbers."""
    sides: tuple[Side, ...] = field(compare=False, repr=False)
    prior: Prior = field(default=Prior(), compare=False, repr=False)
    is_forced: bool = field(default=False, compare=False, repr=False)
    """Whether pruning must keep it."""
    has_shape: bool = field(default=False, compare=False, repr=False)
    """Whether it has `requirements` of its own."""

    kind: ClassVar[str]
    least_worth: ClassVar[float] = 0.0
    """Where effects of every size occur, a term that should gain so many nats is kept. With 0, it
    needs the evidence that luck rarely gives."""
    is_rare: ClassVar[bool] = False
    """Whether none of its kind is kept, unless one of them is beyond doubt."""

    def __lt__(self, other: "Term") -> bool:
        return (self.kind, self.slot) < (other.kind, other.slot)

    @property
    def axes(self) -> list[Axis]:
        return [side.axis for side in self.sides]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(side.axis.size for side in self.sides)

    def smooth_axes(self, curves: Mapping[int, Array]) -> list[Axis]:
        """The axes on which it is smooth, given some of its columns' main effects."""
        return self.axes

    # Scoring

    def design(self, positions: Array) -> sparse.csr_array:
        """The (rows, cells) matrix that looks rows up in the flattened table."""
        return interpolation([side.locate(positions) for side in self.sides], self.shape)

    @staticmethod
    def reader(terms: Sequence["Term"], where: Mapping[int, int] | range) -> Callable[..., Tensor]:
        """The same for a kind's stacked tables, as a function of them and a tensor of positions."""
        sides = [side for term in terms for side in term.sides]
        locate = sides[0].locator(sides, where)
        return lambda tables, positions: grids.interpolate_sides(tables, locate(positions))

    # Its standard form

    def purified(self, table: Array) -> Iterable[tuple[int, Array, Array]]:
        """For each column: its number, and the part of the table that is a main effect of it, on
        the column's slots and on the table's."""
        return ()

    def trimmed(self, table: Array, positions: Array) -> tuple[Self, Array]:
        """The term without the knots that backpropagation left beyond these rows."""
        return self, table

    def oriented(self, effect: Effect) -> tuple[Self, Effect]:
        """Of the forms that predict the same, the one that is stored."""
        return self, effect

    # Proofs

    def differences(self, feature: int, operator: sparse.csr_array) -> sparse.csr_array:
        """An operator on one column's slots, applied at each cell of the table's other sides."""
        axis = self.features.index(feature)
        cells = np.moveaxis(np.arange(np.prod(self.shape)).reshape(self.shape), axis, 0)
        others = sparse.eye_array(cells[0].size)
        return sparse.kron(operator @ self.sides[axis].to_column(), others, "csr")[
            :, np.argsort(cells.ravel())
        ]

    def requirements(self, table: Array) -> list[Requirement]:
        """The shapes that its own flattened table must have."""
        return []

    @staticmethod
    def checks(terms: Sequence[Any]) -> dict[str, float]:
        """What else is promised of a kind's terms, with the worst departure from it."""
        return {}

    # Views

    def name(self, rank: int) -> str:
        """`rank` counts its kind's terms from 1, by importance."""
        return " & ".join(side.column.name for side in self.sides)

    def shares(self) -> Array:
        """How its importance is divided among its columns."""
        return np.full(len(self.features), 1 / len(self.features))

    def reasons(self, name: str) -> dict[str, Side]:
        """The reason codes that share its contribution equally."""
        return {side.column.name: side for side in self.sides}

    def direction(self) -> pd.Series | None:
        """Its weights on the standardised columns, if it has any."""
        return None

    def summands(self) -> list[Summand]:
        """The parts of its index in raw units, if it has one, the largest first."""
        return []

    def shown(self, effect: Effect) -> tuple[Self, Effect]:
        """The form that tables show."""
        return self, effect

    def picture(self, effect: Effect) -> tuple[tuple[Side, ...], Effect]:
        """One side to draw as a curve or bars, or more as heat maps, with the effect on them."""
        term, effect = self.shown(effect)
        return term.sides, effect


class Lookup(NamedTuple):
    """A kind's terms as tensors, ready for rows."""

    terms: Sequence[Term]
    tables: Tensor
    """(terms, *grid, outputs), padded to one grid."""
    read: Callable[[Tensor, Tensor], Tensor]
    shapes: Tensor = None
    """The tables before their scales, for penalties."""


def contributions(lookups: Iterable[Lookup], positions: Tensor, outputs: int) -> Tensor:
    """The terms' (rows, terms, outputs) values. Every tensor's η is their sum and the intercept."""
    parts = [each.read(each.tables, positions) for each in lookups]
    return ops.concatenate(parts or [ops.zeros((ops.shape(positions)[0], 0, outputs))], axis=1)


def designs(terms: Sequence[Term], positions: Array) -> dict[Term, sparse.csr_array]:
    by_column = np.asfortranarray(positions)
    return dict(
        zip(terms, in_threads(lambda t: t.design(by_column), terms, len(positions)), strict=True)
    )


def stacked(tables: Sequence[Array], shape: Sequence[int]) -> Array:
    """Tables of different sizes, padded with zeros to one shape."""
    whole = np.zeros((len(tables), *shape))
    for row, table in zip(whole, tables, strict=True):
        row[tuple(map(slice, table.shape))] = table
    return whole
