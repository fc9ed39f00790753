"""The axes of a term's table, and how a row finds its place on each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kxnn.data.column import POOLED, Column
from kxnn.layers import _grids as grids
from kxnn.maths.axes import UNSEEN, Axis, at_positions, interpolation, padded
from kxnn.maths.kernels import LedAxis
from kxnn.utils.types import Array, Tensor


@dataclass(frozen=True, eq=False)
class Side:
    """One axis of a term's table: a column, on its own slots or on fewer."""

    column: Column
    feature: int
    """The column's number."""
    axis: Axis
    places: Array | None = None
    """Where the axis is not the column's own: the position on it of each of the column's slots."""

    @classmethod
    def whole(cls, column: Column, feature: int) -> "Side":
        return cls(column, feature, column.axis)

    @classmethod
    def coarse(cls, column: Column, feature: int, axis: Axis | None = None) -> "Side":
        """With fewer knots or levels, for a table with several sides, as the `axis` has them."""
        axis = axis or column.axis
        return cls(column, feature, axis.coarsened, axis.coarse)

    @classmethod
    def flat(cls, column: Column, feature: int) -> "Side":
        """With one slot for all numbers, beside those of the codes and the blank."""
        places = np.maximum(np.arange(column.axis.size) + 1.0 - column.axis.knots, 0)
        return cls(column, feature, column.axis.flattened(), places)

    @classmethod
    def clipped(cls, column: Column, feature: int) -> "Side":
        """With standardised values that are exactly straight between two knots, and flat beyond.

        A column's own level off in a long tail, somewhere between two knots.
        """
        standard = column.axis.standard
        straight = np.flatnonzero(np.diff(standard) / np.diff(column.knots) > 0.999 * column.slope)
        standard = standard.clip(standard[straight[0]], standard[straight[-1] + 1])
        return cls(column, feature, replace(column.axis, standard=standard))

    def locate(self, positions: Array) -> Array:
        """Rows' positions on the axis, from the encoder's."""
        own = positions[:, self.feature]
        return own if self.places is None else at_positions(self.places, own, UNSEEN)

    @staticmethod
    def locator(
        sides: Sequence[Any], where: Mapping[int, int] | range
    ) -> Callable[[Tensor], Tensor]:
        """`locate` for many sides, on a tensor that holds each column at its place in `where`."""
        if all(side.places is None for side in sides):
            return lambda positions: grids.take(positions, [where[s.feature] for s in sides], 1)
        distinct = {side: place for place, side in enumerate(dict.fromkeys(sides))}
        columns, back = [where[s.feature] for s in distinct], [distinct[s] for s in sides]
        maps = padded([side.slot_places() for side in distinct]).astype("float32")
        return lambda p: grids.take(grids.relocate(grids.take(p, columns, 1), maps), back, 1)

    def slot_places(self) -> Array:
        return np.arange(self.axis.size, dtype=float) if self.places is None else self.places

    def to_column(self) -> sparse.csr_array:
        """The matrix that puts a table on this axis onto the column's own slots."""
        return interpolation([self.slot_places()], [self.axis.size])

    def led(self, mains: Mapping[int, Array]) -> Axis:
        """The axis, with the averages on it of its column's main effect, if that is in `mains`."""
        if self.feature not in mains:
            return self.axis
        weighted, axis = self.to_column().T * self.column.axis.mass, self.axis
        curves = weighted @ mains[self.feature] / (axis.mass[:, None] + 1e-12)
        return LedAxis(axis.ranks, axis.standard, axis.mass, axis.coarse, curves)

    def values(self) -> pd.Series:
        """What each slot stands for, in raw units."""
        values, places = self.column.slot_values(), self.slot_places()
        exact = np.flatnonzero(places == np.floor(places))
        _, first, sharing = np.unique(places[exact], return_index=True, return_counts=True)
        values = values.iloc[exact[first]].reset_index(drop=True)
        return (
            values.mask(sharing > 1, f"{POOLED} common") if self.column.kind == "levels" else values
        )

    def cells(self, frame: pd.DataFrame, positions: Callable[[], Array]) -> pd.Series:
        """Each row's value along the axis, in raw units."""
        return frame[self.column.name]
