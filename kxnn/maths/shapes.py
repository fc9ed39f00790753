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
    return sparse.csr_array(sparse.eye_array(*shape, k=1) - sparse.eye_array(*shape))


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

    def margins(self, tables: Mapping[Any, Array]) -> Array:
        """Each difference at its worst."""
        margins = sum(
            (each @ tables[key] for key, each in self.curves.items()), np.zeros(self.count)
        )
        for key, operator in self.surfaces.items():
            margins += (operator @ tables[key]).reshape(self.count, -1).min(axis=1, initial=0)
        return margins

    def worst(self, tables: Mapping[Any, Array], chosen: Array) -> dict[Any, sparse.csr_array]:
        """By term, the operator that gives the `chosen` margins."""
        rows = {key: operator[chosen] for key, operator in self.curves.items()}
        for key, operator in self.surfaces.items():
            values = (operator @ tables[key]).reshape(self.count, -1)[chosen]
            rows[key] = own = operator[chosen * values.shape[1] + values.argmin(axis=1)]
            own.data *= np.repeat(values.min(axis=1) < 0, np.diff(own.indptr))
        return rows


def cost_key(subject: Any, shape: str) -> str:
    """The name under which a model records what a `Requirement` cost."""
    return f"{shape} {getattr(subject, 'slot', subject)}"
