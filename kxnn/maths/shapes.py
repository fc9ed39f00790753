"""Shape constraints as linear inequalities on tables."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from kxnn.utils.types import Array

SIGNS = {"increasing": 1, "decreasing": -1, "convex": 1, "concave": -1}


def rises(knots: int, size: int) -> sparse.csr_array:
    """The (knots - 1, size) matrix of a table's rise over each interval between knots."""
    shape = (max(knots - 1, 0), size)
    return sparse.csr_array(np.eye(*shape, k=1) - np.eye(*shape))


def bends(knots: Array, size: int) -> sparse.csr_array:
    """The (knots - 2, size) matrix of how far each inner knot lies below its neighbours' chord."""
    shape, share = (len(knots) - 2, size), (np.diff(knots)[:-1] / (knots[2:] - knots[:-2]))[:, None]
    return sparse.csr_array(
        (1 - share) * np.eye(*shape) - np.eye(*shape, k=1) + share * np.eye(*shape, k=2)
    )


@dataclass(frozen=True)
class Requirement:
    """Differences of a sum of tables along one feature that may not be negative.

    The other features can take any value, so each pair counts with its worst partner slot, or
    with 0, which is what it adds where the partner is unseen.
    """

    shape: str
    subject: Any
    """The term, or the number of the column, that must have this shape."""
    curves: Mapping[Any, sparse.csr_array]
    """By term, the (differences, cells) operator on its flattened table."""
    surfaces: Mapping[Any, sparse.csr_array] = field(default_factory=dict)
    """By pair, the (differences × partner slots, cells) operator."""
    count: int = 0

    def margins(self, tables: Mapping[Any, Array]) -> tuple[Array, dict[Any, sparse.csr_array]]:
        """Each difference at its worst, and by term the operator that gives that worst case."""
        rows = dict(self.curves)
        for key, operator in self.surfaces.items():
            values = (operator @ tables[key]).reshape(self.count, -1)
            worst = np.arange(self.count) * values.shape[1] + values.argmin(axis=1)
            rows[key] = sparse.diags_array(1.0 * (values.min(axis=1) < 0)) @ operator[worst]
        start = np.zeros(self.count)
        return sum((operator @ tables[key] for key, operator in rows.items()), start), rows


def cost_key(subject: Any, shape: str) -> str:
    """The name under which a model records what a `Requirement` cost."""
    return f"{shape} {getattr(subject, 'slot', subject)}"
