"""Encoded rows, and their split for validation."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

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

    def __len__(self) -> int:
        return len(self.y)

    def arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        return cls(*map(np.concatenate, zip(*(part.arrays() for part in parts), strict=True)))

    def take(self, index: Array | slice) -> "Rows":
        return Rows(*(array[index] for array in self.arrays()))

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


def hold_out(y: Array, share: float | None, rng: np.random.Generator) -> Array:
    """Mark validation rows, stratified by the target.

    One row is drawn from each run of neighbours in the target's order, which balances classes and
    numbers alike. A class whose rows would all be drawn stays in training.
    """
    count = min(int(np.ceil(validation_share(share, len(y)) * len(y))), len(y) - 1)
    order = np.lexsort((rng.random(len(y)), *y.T))
    edges = np.linspace(0, len(y), count + 1).astype(int)
    held = np.zeros(len(y), bool)
    held[order[rng.integers(edges[:-1], edges[1:])]] = True
    for column in y.T:
        for is_class in (column == 0, column == 1):
            if not (is_class & ~held).any():
                held &= ~is_class
    return held
