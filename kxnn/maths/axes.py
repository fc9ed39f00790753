"""A feature's axis, and linear interpolation on axes as a sparse matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

Array: TypeAlias = np.ndarray[Any, Any]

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

    def coarsen(self, positions: Array) -> Array:
        """Positions on this axis as positions on `coarsened`."""
        return np.interp(positions, np.arange(self.size), self.coarse, left=UNSEEN)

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


def interpolation(positions: Sequence[Array], sizes: Sequence[int]) -> sparse.csr_array:
    """The (rows, cells) matrix that interpolates a flattened table with one or more axes."""
    rows = len(positions[0])
    cells, shares = [np.zeros(rows, np.int32)], [np.ones(rows)]
    for position, size in zip(positions, sizes, strict=True):
        lower = np.maximum(position, 0).astype(np.int32)
        seen = position >= 0
        fraction = (position - lower) * seen
        corners = [(lower, seen - fraction)]
        if fraction.any():
            corners.append((np.minimum(lower + 1, size - 1), fraction))
        cells = [cell * size + slot for cell in cells for slot, _ in corners]
        shares = [share * part for share in shares for _, part in corners]
    starts = np.arange(rows + 1, dtype=np.int32) * len(cells)
    entries = (np.stack(shares, 1).ravel(), np.stack(cells, 1).ravel(), starts)
    return sparse.csr_array(entries, shape=(rows, int(np.prod(sizes))))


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
