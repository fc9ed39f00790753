"""A feature's axis, and linear interpolation on axes as a sparse matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from kxnn.utils.types import Array

CELLS_PER_CHUNK = 2**18
UNSEEN = -1.0
"""The position of a value that training never saw. Every term is 0 there."""


@dataclass(frozen=True, eq=False)
class Axis:
    """The slots at which a feature's effects are tabulated: ordered knots, then unordered slots.

    A row's *position* is a slot number, with a fraction where it lies between two knots.
    """

    ranks: Array
    """(knots,) from 0 to 1: the scale on which effects are smooth."""
    standard: Array
    """(knots,) the knots in standard deviations from the mean."""
    mass: Array
    """(slots,) each slot's share of the training rows."""
    coarse: Array
    """(slots,) each slot's position on the smaller axis that pairs use."""

    @property
    def knots(self) -> int:
        return len(self.ranks)

    @property
    def size(self) -> int:
        return len(self.mass)

    @cached_property
    def coarsened(self) -> "Axis":
        """The axis that pairs use. Its knots are a subset of this one's."""
        size = int(self.coarse.max()) + 1
        ordered = self.coarse[: self.knots]
        kept = np.searchsorted(ordered, np.unique(np.ceil(ordered)))
        mass = interpolation([self.coarse], [size]).T @ self.mass
        return Axis(self.ranks[kept], self.standard[kept], mass, np.arange(size, dtype=float))

    def flattened(self) -> "Axis":
        """This axis with all its knots as one slot."""
        mass = np.append(self.mass[: self.knots].sum(), self.mass[self.knots :])
        return Axis(np.zeros(0), np.zeros(0), mass, np.arange(len(mass), dtype=float))

    def get_config(self) -> dict[str, list[float]]:
        return {field.name: getattr(self, field.name).tolist() for field in fields(self)}

    @classmethod
    def of(cls, axis: "Axis | dict[str, Any]") -> "Axis":
        """An axis from itself or from its config."""
        if isinstance(axis, Axis):
            return axis
        return cls(**{name: np.array(values, float) for name, values in axis.items()})

    @classmethod
    def even(cls, knots: int) -> "Axis":
        """Evenly spaced knots of equal mass."""
        ranks = np.linspace(0, 1, knots)
        standard = (ranks - 0.5) * 12**0.5
        return cls(ranks, standard, np.full(knots, 1 / knots), np.arange(knots, dtype=float))


def at_positions(values: Array, positions: Array, unseen: float) -> Array:
    """Interpolate a value per slot. Positions need no search, as `np.interp` would make."""
    lower, values = positions.astype(np.intp), np.append(values, unseen)
    return values.take(lower) + (positions - lower) * np.diff(values, append=0).take(lower)


def interpolation(positions: Sequence[Array], sizes: Sequence[int]) -> sparse.csr_array:
    """The (rows, cells) matrix that interpolates a flattened table with one or more axes."""
    corners = _corners(positions[0], sizes[0])
    for position, size in zip(positions[1:], sizes[1:], strict=True):
        pairs = product(corners, _corners(position, size))
        corners = [(cell * size + slot, share * part) for (cell, share), (slot, part) in pairs]
    shape = (len(positions[0]), len(corners))
    cells, shares = np.empty(shape, np.int32), np.empty(shape)
    for index, corner in enumerate(corners):
        cells[:, index], shares[:, index] = corner
    starts = np.arange(0, cells.size + 1, len(corners), dtype=np.int32)
    return sparse.csr_array((shares.ravel(), cells.ravel(), starts), (shape[0], prod(sizes)))


def _corners(position: Array, size: int) -> list[tuple[Array, Array]]:
    """The slots on either side of each position, with their shares."""
    located = np.maximum(position, 0)
    whole = np.floor(located)
    lower, fraction = whole.astype(np.int32), (located - whole).astype(float)
    below = (lower, (position >= 0) - fraction)
    return [below, (np.minimum(lower + 1, size - 1), fraction)] if fraction.any() else [below]


def weighted_gram(design: sparse.csr_array, weights: Array) -> sparse.csr_array:
    """Xᵀ diag(weights) X, for a matrix from `interpolation`."""
    data = design.data.reshape(len(weights), -1) * weights[:, None]
    weighted = sparse.csr_array((data.ravel(), design.indices, design.indptr), design.shape)
    return sparse.csr_array(design.T @ weighted)


def padded(arrays: Sequence[Array], fill: float = 0.0, width: int = 1) -> Array:
    """Stack vectors of different lengths as the rows of a matrix at least `width` wide."""
    matrix = np.full((len(arrays), max([width, *map(len, arrays)])), fill)
    for row, array in zip(matrix, arrays, strict=True):
        row[: len(array)] = array
    return matrix


def chunks(rows: int, width: int) -> list[slice]:
    """Slices of the rows, at least one, that are small enough to stay in the processor's cache."""
    size = max(CELLS_PER_CHUNK // max(width, 1), 256)
    return [slice(start, start + size) for start in range(0, max(rows, 1), size)]
