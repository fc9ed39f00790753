"""Cutting a table's ordered slots into bands of near-constant effect."""

import numpy as np

from kxnn.utils.types import Array

ENOUGH = 1e-4
"""A cut must remove this share of the table's variance."""


def band_starts(values: Array, mass: Array, most: int) -> Array:
    """The first slots of at most `most` bands, chosen greedily for the least squared error.

    `values` and `mass` are (slots, cells of any other axis).
    """
    if not len(values):
        return np.zeros(0, int)
    sums, weights = (
        np.cumsum(np.pad(each, [(1, 0), (0, 0)]), axis=0) for each in (mass * values, mass)
    )

    def explained(start: Array, stop: Array) -> Array:
        return np.sum(
            (sums[stop] - sums[start]) ** 2 / (weights[stop] - weights[start] + 1e-300), axis=1
        )

    edges, cuts = np.array([0, len(values)]), np.arange(1, len(values))
    while len(edges) <= most and len(cuts):
        after = np.searchsorted(edges, cuts)
        start, stop = edges[after - 1], edges[after]
        gains = explained(start, cuts) + explained(cuts, stop) - explained(start, stop)
        if gains.max() <= ENOUGH * np.sum(mass * values**2):
            break
        edges, cuts = np.union1d(edges, cuts[gains.argmax()]), np.delete(cuts, gains.argmax())
    return edges[:-1]
