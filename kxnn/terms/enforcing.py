"""Makes any weights keep the guarantees, so that every checkpoint does."""

from collections.abc import Mapping, Sequence

import numpy as np
from keras import ops

from kxnn.terms.guarantees import Guarantee, on_side
from kxnn.terms.mains import Main
from kxnn.terms.term import Lookup, stacked
from kxnn.utils.types import Array, Tensor

ROUNDING = 2e-6
"""A bend this small, relative to its table, is float32's doing. A remedy would magnify it."""


class Enforcer:
    """Keeps guarantees on different columns, all monotone or all of curvature, in any tables.

    It raises the main effects by what the worst case lacks, so tables that keep the shapes pass
    unchanged. A shortfall is reflected, not clipped, so a network that runs the wrong way still
    has a gradient.
    """

    def __init__(self, guarantees: Sequence[Guarantee], dtype: str) -> None:
        def stack(matrices: Sequence[Array], *shape: int) -> Array:
            return stacked(matrices, shape).astype(dtype)

        self.features, self.dtype = [each.feature for each in guarantees], dtype
        count, size = np.max([each.on_curve.shape for each in guarantees], axis=0).tolist()
        self.size = size
        self.on_curve = stack([each.on_curve.toarray() for each in guarantees], count, size)
        self.guarantees = dict(zip(self.features, guarantees, strict=True))
        self.remedies = stack([each.remedies() for each in guarantees], size, count)
        self.slack = 0.0 if guarantees[0].is_monotone else ROUNDING
        widths = [np.diff(g.knots)[:, None] / np.ptp(g.knots) for g in guarantees if g.is_monotone]
        is_straight = np.array([each.is_straight for each in guarantees])[:, None, None]
        self.widths = stack(widths, count, 1) * is_straight if is_straight.any() else None

    def enforce(self, lookups: Mapping[str, Lookup]) -> Lookup:
        """The main effects, raised."""
        mains = lookups[Main.kind]
        owners = self._owners(mains, 0)
        curves = ops.tensordot(owners, mains.tables[:, : self.size], axes=[[0], [0]])
        margins = ops.matmul(self.on_curve, curves)
        for lookup in lookups.values():
            sides = len(lookup.terms[0].sides)
            for axis in range(sides) if sides > 1 else ():
                margins += self._worst(lookup, axis)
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
        rises = ops.tensordot(owners, ops.matmul(self.remedies, shortfalls), axes=1)
        rises = ops.pad(rises, [[0, 0], [0, mains.tables.shape[1] - self.size], [0, 0]])
        return mains._replace(tables=mains.tables + rises)

    def _owners(self, lookup: Lookup, axis: int) -> Array:
        """Marks, for each term and guarantee, whether that is on this side's column."""
        columns = [term.features[axis] for term in lookup.terms]
        return np.equal.outer(columns, self.features).astype(self.dtype)

    def _worst(self, lookup: Lookup, axis: int) -> Tensor:
        """The (guarantees, differences, outputs) sums of the tables' worst cases on a side."""
        owners, (terms, *grid, outputs) = self._owners(lookup, axis), lookup.tables.shape
        if not owners.any():
            return 0.0
        in_use = stacked([np.ones(term.shape) for term in lookup.terms], grid).astype(self.dtype)
        size, sides = grid[axis], (term.sides[axis] for term in lookup.terms)
        tables = ops.moveaxis(lookup.tables * in_use[..., None], axis + 1, 1)
        own = [
            on_side(self.guarantees[s.feature], s) if s.feature in self.guarantees else np.eye(0)
            for s in sides
        ]
        operators = stacked(own, (self.on_curve.shape[1], size)).astype(self.dtype)
        differences = ops.einsum(
            "pia,pabo->pibo", operators, ops.reshape(tables, (terms, size, -1, outputs))
        )
        return ops.tensordot(
            owners, ops.minimum(ops.min(differences, axis=2), 0.0), axes=[[0], [0]]
        )


def enforcers(guarantees: Sequence[Guarantee], dtype: str) -> list[Enforcer]:
    """Curvature comes first, since raising a rise afterwards keeps it."""
    kinds = ([each for each in guarantees if each.is_monotone == kind] for kind in (False, True))
    return [Enforcer(each, dtype) for each in kinds if each]
