"""A ridge function h(wᵀx) of the standardised numeric columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from keras import ops
from scipy import sparse

from kxnn.data.column import Column
from kxnn.data.knots import knot_budget, place_knots, tally
from kxnn.layers import _grids as grids
from kxnn.maths.axes import Axis, at_positions, interpolation, padded
from kxnn.maths.shapes import Requirement, rises
from kxnn.terms.sides import Side
from kxnn.terms.term import Effect, Summand, Term
from kxnn.utils.types import Array, Tensor


@dataclass(frozen=True, eq=False, kw_only=True)
class IndexSide(Side):
    """A weighted sum of standardised columns, in which a blank or a code counts as the mean."""

    inputs: tuple[Side, ...]
    weights: Array

    @classmethod
    def of(cls, inputs: Sequence[Side], weights: Array, knots: Array, mass: Array) -> "IndexSide":
        axis = index_axis(knots, mass)
        column = Column("index", "number", axis, False, tuple(knots.tolist()))
        return cls(column, inputs[0].feature, axis, inputs=tuple(inputs), weights=weights)

    def index(self, positions: Array) -> Array:
        return weighted_index(self.inputs, self.weights, positions)

    def locate(self, positions: Array) -> Array:
        return np.interp(self.index(positions), self.axis.standard, np.arange(self.axis.size))

    @staticmethod
    def locator(
        sides: Sequence[Any], where: Mapping[int, int] | range
    ) -> Callable[[Tensor], Tensor]:
        inputs = list(dict.fromkeys(each for side in sides for each in side.inputs))
        directions = np.zeros((len(inputs), len(sides)), "float32")
        for place, side in enumerate(sides):
            directions[list(map(inputs.index, side.inputs)), place] = side.weights
        counts = np.array([side.axis.size for side in sides])
        knots = padded(
            [s.axis.standard for s in sides], np.inf, 2 ** int(counts.max() - 1).bit_length()
        )
        standardise = standardiser(inputs, where, "float32")
        return lambda p: grids.locate(
            ops.matmul(standardise(p), directions), knots.astype("float32"), counts
        )

    def cells(self, frame: pd.DataFrame, positions: Callable[[], Array]) -> pd.Series:
        return pd.Series(self.index(positions()))


@dataclass(frozen=True)
class Ridge(Term):
    """Its direction has been fitted too, so pruning never gives it the benefit of the doubt."""

    sides: tuple[IndexSide] = field(compare=False, repr=False)
    is_orthogonal: bool = field(default=False, compare=False)

    kind = "ridge"

    def _on(self, weights: Array, knots: Array, mass: Array) -> Self:
        return replace(self, sides=(IndexSide.of(self.sides[0].inputs, weights, knots, mass),))

    def trimmed(self, table: Array, positions: Array) -> tuple[Self, Array]:
        (side,) = self.sides
        located = side.locate(positions)
        first = min(int(located.min()), len(table) - 2)
        used = slice(first, max(int(np.ceil(located.max())) + 1, first + 2))
        return self._on(
            side.weights, side.axis.standard[used], side.axis.mass[used] + 1e-12
        ), table[used]

    def oriented(self, effect: Effect) -> tuple[Self, Effect]:
        """The largest weight is positive."""
        (side,) = self.sides
        if side.weights[np.abs(side.weights).argmax()] > 0:
            return self, effect
        flipped = Effect(
            effect.values[::-1], effect.errors[::-1], effect.mass[::-1], effect.deviation
        )
        return self._on(-side.weights, -side.axis.standard[::-1], side.axis.mass[::-1]), flipped

    def requirements(self, table: Array) -> list[Requirement]:
        """A monotone ridge must keep to the way that its table runs on the whole."""
        if not self.has_shape:
            return []
        (axis,) = self.axes
        trend = axis.mass @ (table * (axis.ranks - axis.mass @ axis.ranks))
        operator = sparse.csr_array(rises(axis.size, axis.size) * (1 if trend >= 0 else -1))
        return [Requirement("monotone", self, {self: operator}, count=axis.size - 1)]

    @staticmethod
    def checks(terms: Sequence[Any]) -> dict[str, float]:
        directions = pd.concat([term.direction() for term in terms], axis=1).fillna(0).to_numpy()
        errors = np.abs(directions.T @ directions - np.eye(len(terms)))
        if terms[0].is_orthogonal:
            return {"the directions are orthonormal": errors.max()}
        return {"the directions have length 1": np.diag(errors).max()}

    def name(self, rank: int) -> str:
        return f"ridge {rank}"

    def shares(self) -> Array:
        return self.sides[0].weights ** 2

    def reasons(self, name: str) -> dict[str, Side]:
        return {f"{name} ({', '.join(self.direction().index)})": self.sides[0]}

    def direction(self) -> pd.Series:
        return pd.Series(self.sides[0].weights, [each.column.name for each in self.sides[0].inputs])

    def summands(self) -> list[Summand]:
        (side,), found = self.sides, []
        for each, weight in zip(side.inputs, side.weights, strict=True):
            limits = each.column.from_standard(np.append(0, each.axis.standard[[0, -1]]))
            found.append(Summand(each.column, weight * each.column.slope, *limits))
        return sorted(found, key=lambda each: -abs(each.weight) / each.column.slope)

    def picture(self, effect: Effect) -> tuple[tuple[Side, ...], Effect]:
        """A ridge along one column is drawn in that column's units."""
        (side,) = self.sides
        if len(side.inputs) > 1 or side.weights[0] < 0:
            return self.sides, effect
        column = side.inputs[0].column
        knots = tuple(column.from_standard(side.axis.standard))
        column = replace(column, axis=side.axis, knots=knots, codes=(), has_blank=False)
        return (Side.whole(column, side.feature),), effect


def standard_values(side: Side, positions: Array) -> Array:
    """From the encoder's positions to a side's standardised values."""
    standard = np.pad(side.axis.standard, (0, side.axis.size - side.axis.knots))
    return at_positions(standard.astype("float32"), side.locate(positions), 0.0)


def weighted_index(sides: Sequence[Side], weights: Array, positions: Array) -> Array:
    """The weighted sum of the sides' `standard_values`, with one of them in memory at a time."""
    index = np.zeros(len(positions))
    for place in np.flatnonzero(weights).tolist():
        index += weights[place] * standard_values(sides[place], positions)
    return index


def standardiser(
    sides: Sequence[Side], where: Mapping[int, int] | range, dtype: str
) -> Callable[[Tensor], Tensor]:
    """`standard_values` for tensors, as (rows, sides)."""
    width, locate = max(side.axis.size for side in sides), Side.locator(sides, where)
    tables = padded([side.axis.standard for side in sides], width=width).astype(dtype)[..., None]
    return lambda positions: grids.interpolate(tables, [locate(positions)])[..., 0]


def index_axis(knots: Array, mass: Array) -> Axis:
    count = len(knots)
    return Axis(np.linspace(0, 1, count), knots, mass / mass.sum(), np.arange(count, dtype=float))


def index_knots(index: Array, weights: Array, most: int) -> tuple[Array, Array, Array]:
    """A ridge's knots, the rows' positions among them, and the knots' mass."""
    # Rounding merges values that float32 cannot tell apart.
    knots = place_knots(*tally(index.round(4), weights), min(most, knot_budget(len(index))[0]))[0]
    knots = knots if len(knots) > 1 else np.append(knots, knots + 1)
    positions = np.interp(index, knots, np.arange(len(knots)))
    return knots, positions, interpolation([positions], [len(knots)]).T @ weights / weights.sum()
