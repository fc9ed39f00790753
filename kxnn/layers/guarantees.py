"""Shape constraints on η as a whole, in one column, whatever the other columns hold.

η is increasing in a column exactly when, on each of its knot intervals, the main effect's rise
plus each pair's smallest rise over its partner is at least 0. Convexity is the same with bends.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from keras import ops
from scipy import sparse

from kxnn.families import Tensor
from kxnn.layers import grids
from kxnn.layers.terms import Lookup, Term
from kxnn.maths.axes import Array, Axis, interpolation, padded
from kxnn.maths.shapes import SIGNS, Requirement, bends, rises

ROUNDING = 2e-6
"""A bend this small, relative to its table, is float32's doing. Mending it would magnify it."""


@dataclass(frozen=True, eq=False)
class Guarantee:
    """One shape of one column."""

    feature: int
    shape: str
    knots: Array
    axes: Sequence[Axis]
    """Of all columns."""
    is_straight: bool = False
    """Whether a wrong rise is mended by a straight line, which keeps the column's curvature."""

    @property
    def is_monotone(self) -> bool:
        return self.shape in ("increasing", "decreasing")

    @cached_property
    def on_curve(self) -> sparse.csr_array:
        """The differences of the column's main effect that may not be negative."""
        size = self.axes[self.feature].size
        operator = rises(len(self.knots), size) if self.is_monotone else bends(self.knots, size)
        return SIGNS[self.shape] * operator

    @cached_property
    def on_side(self) -> sparse.csr_array:
        """The same differences, of a table on the axis that pairs use."""
        axis = self.axes[self.feature]
        return self.on_curve @ interpolation([axis.coarse], [axis.coarsened.size])

    def requirement(self, terms: Sequence[Term]) -> Requirement:
        """The guarantee as inequalities on these terms' flattened tables."""
        curves, surfaces = {}, {}
        for term in terms:
            if term.features == (self.feature,):
                curves[term] = self.on_curve
            elif self.feature in term.features:
                side = term.features.index(self.feature)
                sizes = [self.axes[feature].coarsened.size for feature in term.features]
                operator = sparse.kron(self.on_side, sparse.eye_array(sizes[1 - side]), "csr")
                cells = np.arange(operator.shape[1]).reshape(sizes[side], -1)
                surfaces[term] = operator[:, cells.T.ravel()] if side else operator
        return Requirement(self.shape, self.feature, curves, surfaces, self.on_curve.shape[0])

    def remedies(self) -> Array:
        """(knots, differences): tables that each raise one difference by 1, and no other."""
        count = len(self.knots)
        if self.is_monotone:
            return SIGNS[self.shape] * np.tri(count, count - 1, k=-1)
        hinges = np.maximum(self.knots[:, None] - self.knots[1:-1], 0)
        return SIGNS[self.shape] * hinges / np.diagonal(bends(self.knots, count) @ hinges)


class Mender:
    """Keeps guarantees on different columns, all monotone or all of curvature, in any tables.

    It raises the main effects by what the worst case lacks, so tables that keep the shapes pass
    unchanged. A shortfall is reflected, not clipped, so a network that runs the wrong way still
    has a gradient.
    """

    def __init__(self, guarantees: Sequence[Guarantee], dtype: str) -> None:
        _stack = partial(_stacked, dtype=dtype)
        axes = guarantees[0].axes
        count, size = max(each.on_curve.shape[0] for each in guarantees), max(a.size for a in axes)
        self.in_use = padded([np.ones(axis.coarsened.size) for axis in axes]).astype(dtype)
        self.owners = np.equal.outer(range(len(axes)), [g.feature for g in guarantees]).astype(
            dtype
        )
        self.on_curve = _stack([each.on_curve.toarray() for each in guarantees], count, size)
        self.on_side = _stack(
            [g.on_side.toarray() for g in guarantees], count, self.in_use.shape[1]
        )
        self.remedies = _stack([each.remedies() for each in guarantees], size, count)
        self.slack = 0.0 if guarantees[0].is_monotone else ROUNDING
        widths = [np.diff(g.knots)[:, None] / np.ptp(g.knots) for g in guarantees if g.is_monotone]
        is_straight = np.array([each.is_straight for each in guarantees])[:, None, None]
        self.widths = _stack(widths, count, 1) * is_straight if is_straight.any() else None

    def mend(self, mains: Lookup, pairs: Lookup | None) -> Tensor:
        """The main effects' tables, mended."""
        owners = grids.take(self.owners, mains["columns"], axis=0)
        curves = ops.tensordot(owners, mains["tables"], axes=[[0], [0]])
        margins = ops.matmul(self.on_curve, curves)
        if pairs is not None:
            margins += self._worst_of_pairs(pairs)
        if self.slack:
            margins += self.slack * ops.stop_gradient(
                ops.max(ops.abs(curves), (1, 2), keepdims=True)
            )
        shortfalls = 2 * ops.relu(-margins)
        if self.widths is not None:
            slopes = ops.max(
                shortfalls / np.where(self.widths, self.widths, np.inf), 1, keepdims=True
            )
            shortfalls = ops.maximum(shortfalls, slopes * self.widths)
        return mains["tables"] + ops.tensordot(
            owners, ops.matmul(self.remedies, shortfalls), axes=1
        )

    def _worst_of_pairs(self, pairs: Lookup) -> Tensor:
        """The (guarantees, differences, outputs) sums of the pairs' worst differences."""
        tables, columns = pairs["tables"], pairs["columns"]
        # Each pair counts twice: along its first column, and along its second.
        sides = ops.concatenate([tables, ops.swapaxes(tables, 1, 2)])
        owners = grids.take(self.owners, ops.concatenate([columns[0::2], columns[1::2]]), axis=0)
        partners = grids.take(self.in_use, ops.concatenate([columns[1::2], columns[0::2]]), axis=0)
        operators = ops.tensordot(owners, self.on_side, axes=1)
        differences = ops.einsum("pia,pabo->pibo", operators, sides * partners[:, None, :, None])
        worst = ops.minimum(ops.min(differences, axis=2), 0.0)
        return ops.tensordot(owners, worst, axes=[[0], [0]])


def menders(guarantees: Sequence[Guarantee], dtype: str) -> list[Mender]:
    """Curvature comes first, since mending a rise afterwards keeps it."""
    kinds = ([each for each in guarantees if each.is_monotone == kind] for kind in (False, True))
    return [Mender(each, dtype) for each in kinds if each]


def _stacked(matrices: Sequence[Array], rows: int, columns: int, dtype: str) -> Array:
    padding = (np.pad(m, [(0, rows - m.shape[0]), (0, columns - m.shape[1])]) for m in matrices)
    return np.stack(list(padding)).astype(dtype)
