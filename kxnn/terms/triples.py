"""Tables over three columns."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from keras import ops

from kxnn.data.column import Column
from kxnn.data.knots import commonest_slots, extended, knot_slots
from kxnn.data.schema import Schema
from kxnn.layers import _grids as grids
from kxnn.layers._grids import Slots, pick
from kxnn.maths.axes import Axis
from kxnn.terms.interactions import Interaction, Interactions, Room
from kxnn.utils.types import Array, Tensor

KNOTS, VALUES = 12, 24
"""A triple's side has so many knots, or all of a column's values up to so many, as hours are."""
MOST_LINES = 200_000
"""Of a triple's rating table, which lists every level."""


class Triple(Interaction):
    """What three columns do together, beyond what any two of them do."""

    kind = "triple"
    order = 3
    least_worth = 1.5
    is_rare = True

    def smooth_axes(self, curves: Mapping[int, Array]) -> list[Axis]:
        return [side.led(curves) for side in self.sides]


class _PureRoom(Room):
    def constrain(self, tables: Tensor, slots: Slots) -> Tensor:
        """Take out the average along each side, which leaves no pair or main effect in a table."""
        marginals = grids.take(self.marginals.astype(self.dtype), pick(self.pairs, slots))
        for axis, mass in enumerate(ops.unstack(marginals, axis=1), start=1):
            tables -= ops.sum(tables * grids.along(mass, axis, 5), axis, keepdims=True)
        return tables


class Triples(Interactions):
    """Room for triples. Their grids are coarser than those of pairs, and any weights are pure."""

    room_class = _PureRoom

    def __init__(self, schema: Schema, capacity: int, **options: Any) -> None:
        super().__init__(Triple, schema, capacity, axes=list(map(_axis, schema.columns)), **options)

    def allows(self, columns: tuple[int, ...]) -> bool:
        lines = (max(len(self.sides[each].column.levels), KNOTS) for each in columns)
        return prod(lines) <= MOST_LINES and super().allows(columns)


def _axis(column: Column) -> Axis:
    axis = column.axis
    if axis.knots:
        knots = np.array(column.knots or range(axis.knots), float)
        slots = knot_slots(knots, axis.ranks, VALUES if axis.knots <= VALUES else KNOTS)
    else:
        slots = commonest_slots(axis.mass[: len(column.levels)], VALUES)
    return replace(axis, coarse=extended(slots, axis.size))
