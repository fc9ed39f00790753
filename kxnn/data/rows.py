"""Encoded rows, and their split for validation."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kxnn.data.units import Units
from kxnn.utils.types import Array

SPARE_SHARE, MOST_SPARE_ROWS = 0.1, 10_000
"""What is held out to judge backpropagation when the user names no validation rows."""


@dataclass(frozen=True)
class Rows:
    """A table encoded once, in standard units."""

    positions: Array
    """(rows, features) float32"""
    y: Array
    """(rows, outputs)"""
    weights: Array
    """(rows, 1), near 1; with several tasks (rows, outputs), and 0 where a label is blank"""
    offset: Array
    """(rows, 1) or (rows, outputs)"""
    units: Units = field(default_factory=Units)
    cells: Array | None = None
    """(rows, branches) objects: what the branches read"""

    def __len__(self) -> int:
        return len(self.y)

    def arrays(self) -> list[Array]:
        return [self.positions, self.y, self.weights, self.offset]

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """Its rows are each their own unit."""
        rows = cls.of(map(np.concatenate, zip(*(part.arrays() for part in parts), strict=True)))
        cells = [part.cells for part in parts if part.cells is not None]
        return replace(rows, cells=np.concatenate(cells) if cells else None)

    @classmethod
    def of(cls, arrays: Iterable[Array]) -> "Rows":
        """The inverse of `arrays`."""
        positions, y, weights, offset = arrays
        return cls(positions, y, weights, offset)

    def take(self, index: Array | slice) -> "Rows":
        rows, cells = self.of(each[index] for each in self.arrays()), self.cells
        cells = None if cells is None else cells[index]
        return replace(rows, units=self.units.take(index), cells=cells)

    def average(self, values: Array) -> Array:
        """The weighted mean of each column of (rows, outputs) values."""
        return np.sum(self.weights * values, axis=0) / (np.sum(self.weights, axis=0) + 1e-300)

    def shares(self) -> Array:
        """Each row's share of the weight."""
        return self.weights.sum(axis=1) / self.weights.sum()

    def unused_share(self, used: Array | float) -> Array:
        """The share of the rows that is left to measure noise, after `used` degrees of freedom."""
        return np.maximum(1 - used / np.maximum(np.count_nonzero(self.weights, axis=0), 1), 0.1)


def checksum(rows: Rows, start: int = 0) -> int:
    """A number that tells rows apart. Rounding, in which machines may differ, hardly moves it."""
    for array in rows.arrays():
        start = zlib.crc32(np.ascontiguousarray(array, "float32").data, start)
    return start


def validation_share(share: float | None, rows: int) -> float:
    if share is not None and not 0 <= share < 1:
        raise ValueError(f"validation_split must be at least 0 and below 1: got {share}.")
    return min(SPARE_SHARE, MOST_SPARE_ROWS / rows) if share is None else share


def hold_out(y: Array, share: float | None, rng: np.random.Generator, units: Units) -> Array:
    """Mark validation rows, stratified by the target, and with no unit divided.

    One is drawn from each run of neighbours in the target's order, which balances classes and
    numbers alike. A class whose rows would all be drawn stays in training.
    """
    share = validation_share(share, len(y))
    numbers = np.asarray(units.numbers) if units.stay_together else np.arange(len(y))
    means = [np.bincount(numbers, column) / np.bincount(numbers) for column in y.T]
    size = len(means[0])
    order = np.lexsort((rng.random(size), *means))
    edges = np.linspace(0, size, min(int(np.ceil(share * size)), size - 1) + 1).astype(int)
    drawn = np.zeros(size, bool)
    drawn[order[rng.integers(edges[:-1], edges[1:])]] = True
    for column in y.T:
        for is_class in (column == 0, column == 1):
            if drawn[numbers[is_class]].all():
                drawn[numbers[is_class]] = False
    return drawn[numbers]
