"""Shape constraints on η as a whole, in one column, whatever the other columns hold.

η is increasing in a column exactly when, on each of its knot intervals, the main effect's rise
plus each pair's smallest rise over its partner is at least 0. Convexity is the same with bends.
A triple counts with its smallest rise too, which is enough, but may ask for more than is needed.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import isotonic_regression

from kxnn.data.schema import Schema
from kxnn.data.target import Target
from kxnn.maths.axes import Axis
from kxnn.maths.shapes import SIGNS, Requirement, bends, rises
from kxnn.terms.sides import Side
from kxnn.terms.term import Term
from kxnn.utils.checks import check_choice
from kxnn.utils.types import Array

CHOICES = {"monotone": ("increasing", "decreasing"), "curvature": ("convex", "concave")}
LEAST_ROOM = 0.02
"""The share of its length that a pair's side keeps where the curve is flat."""
CURVATURE_KNOTS = 32
"""A convex curve cannot use more, and few long intervals keep its bends clear of rounding."""


@dataclass(frozen=True, eq=False)
class Guarantee:
    """One shape of one column."""

    side: Side
    shape: str
    knots: Array
    is_straight: bool = False
    """Whether a wrong rise is made good by a straight line, which keeps the column's curvature."""

    @property
    def feature(self) -> int:
        return self.side.feature

    @property
    def is_monotone(self) -> bool:
        return self.shape in ("increasing", "decreasing")

    @cached_property
    def on_curve(self) -> sparse.csr_array:
        """The differences of the column's main effect that may not be negative."""
        size = self.side.column.axis.size
        operator = rises(len(self.knots), size) if self.is_monotone else bends(self.knots, size)
        return SIGNS[self.shape] * operator

    def requirement(self, terms: Sequence[Term]) -> Requirement:
        """The guarantee as inequalities on these terms' flattened tables."""
        own = [term for term in terms if self.feature in term.features]
        curves = {term: self.on_curve for term in own if len(term.features) == 1}
        surfaces = {term: _differences(self, term) for term in own if term not in curves}
        return Requirement(self.shape, self.feature, curves, surfaces, self.on_curve.shape[0])

    def room(self, axis: Axis, curve: Array) -> Axis:
        """A side's axis, stretched where the (slots, outputs) main effect runs the right way.

        Where a monotone curve is flat, no pair can rise or fall along it.
        """
        fine = self.side.column.axis
        mass, rising = fine.mass[: fine.knots] + 1e-12, SIGNS[self.shape] * curve[: fine.knots]
        best = sum(isotonic_regression(each, weights=mass).x for each in rising.T)
        best = np.interp(axis.ranks, fine.ranks, best)
        steps = np.diff(best) / (np.ptp(best) + 1e-300) + LEAST_ROOM * np.diff(axis.ranks)
        return replace(axis, ranks=np.append(0, np.cumsum(steps)) / steps.sum())

    def remedies(self) -> Array:
        """(knots, differences): tables that each raise one difference by 1, and no other."""
        count = len(self.knots)
        if self.is_monotone:
            return SIGNS[self.shape] * np.tri(count, count - 1, k=-1)
        hinges = np.maximum(self.knots[:, None] - self.knots[1:-1], 0)
        return SIGNS[self.shape] * hinges / np.diagonal(bends(self.knots, count) @ hinges)


@lru_cache(maxsize=256)
def on_side(guarantee: Guarantee, side: Side) -> Array:
    """The differences that may not be negative, of a table on another axis of the column."""
    return (guarantee.on_curve @ side.to_column()).toarray()


@lru_cache(maxsize=256)
def _differences(guarantee: Guarantee, term: Term) -> sparse.csr_array:
    return term.differences(guarantee.feature, guarantee.on_curve)


def requirements(
    guarantees: Sequence[Guarantee], tables: Mapping[Term, Array]
) -> list[Requirement]:
    """All the shapes that terms must have, given one output's flattened tables."""
    own = [each for term, table in tables.items() for each in term.requirements(table)]
    return [each.requirement(list(tables)) for each in guarantees] + own


def read_shapes(argument: str, shapes: Mapping[str, Any] | None) -> dict[str, str]:
    if not isinstance(shapes, Mapping | None):
        example = {"age": CHOICES[argument][0]}
        raise TypeError(f"{argument} maps columns to shapes, as {example}: got {shapes!r}.")
    by_sign: dict[object, str] = dict(zip((1, -1), CHOICES[argument], strict=True))
    named: dict[str, Any] = {
        str(n): by_sign.get(shape, shape) for n, shape in (shapes or {}).items() if shape != 0
    }
    for shape in named.values():
        check_choice(f"shape in {argument}", shape, CHOICES[argument])
    return named


def make_guarantees(
    monotone: Mapping[str, str],
    curvature: Mapping[str, str],
    schema: Schema,
    target: Target,
    unbound: Collection[int],
) -> list[Guarantee]:
    """The guarantees, once it is clear that each has a meaning for its column and the target."""
    guarantees = []
    for argument, shapes in [("curvature", curvature), ("monotone", monotone)]:
        for name, shape in shapes.items():
            feature = schema.index(name, argument)
            column = schema.columns[feature]
            if target.family.has_joint_outputs:
                raise ValueError(
                    f"{argument} has no meaning with several classes: a probability depends "
                    "on every class's η. Fit one class against the rest."
                )
            if feature in unbound:
                raise ValueError(
                    f"{argument} cannot hold for {name!r}, which enters ridges with weights "
                    "of either sign. Use monotone_ridges=True, or GAMINet, GAMNet or NAM."
                )
            knots = np.array(column.knots or range(column.axis.knots), float)
            if column.kind == "levels" and not column.axis.knots and len(column.levels) > 1:
                raise ValueError(
                    f"{argument} needs an order, but the levels of {name!r} have none. Make it an "
                    "ordered pandas Categorical, or a number."
                )
            if len(knots) > 1 + (argument == "curvature"):
                is_straight = argument == "monotone" and name in curvature
                guarantees.append(Guarantee(Side.whole(column, feature), shape, knots, is_straight))
    return guarantees
