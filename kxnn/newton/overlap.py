"""How the terms' main components overlap on the rows: their joint Gram matrix."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from kxnn.newton.smoother import Smoother
from kxnn.utils.threads import in_threads
from kxnn.utils.types import Array

MOST_JOINT, LEAST_SHRINKAGE = 800, 0.04
"""The components that the data determine are treated jointly, and the rest as independent."""
MOST_ROWS, ROWS_PER_BLOCK = 12_000, 2048
DRIFT = 0.2
"""The share of the weight that may move between rows before the matrix is out of date."""


class Overlap:
    """The Gram matrix of the intercept and each smoother's first components, per unit of weight.

    `extra` gives more columns for some rows, which come last.
    """

    def __init__(
        self,
        smoothers: Sequence[Smoother],
        weights: Array,
        most_rows: int = MOST_ROWS,
        extra: Callable[[Array], Array] | None = None,
    ) -> None:
        self.shares, sizes = weights / weights.sum(), joint_sizes(smoothers)
        ends = np.cumsum([1, *sizes])
        self.places = {
            s.spectrum: np.arange(end, end + size)
            for s, end, size in zip(smoothers, ends, sizes, strict=False)
        }
        heads = [
            (s.design, s.spectrum.basis[:, :k]) for s, k in zip(smoothers, sizes, strict=True) if k
        ]
        chosen, shares = _sample(heads, self.shares, most_rows)
        if len(chosen) < len(weights):
            heads = [(design[chosen], basis) for design, basis in heads]
        heads = [(design.astype("float32"), basis.astype("float32")) for design, basis in heads]

        def gram(start: int) -> Array:
            rows = slice(start, start + ROWS_PER_BLOCK)
            roots = np.sqrt(shares[rows, None]).astype("float32")
            columns = [np.ones_like(roots), *(design[rows] @ basis for design, basis in heads)]
            block = np.concatenate(
                [*columns, *([extra(chosen[rows])] if extra else [])], axis=1, dtype="float32"
            )
            block *= roots
            return block.T @ block

        parts = in_threads(
            gram, range(0, len(chosen), ROWS_PER_BLOCK), len(chosen) * ends[-1] // 20
        )
        self.gram = np.sum(parts, axis=0, dtype=float)

    def serves(self, smoothers: Sequence[Smoother], weights: Array) -> bool:
        if any(each.spectrum not in self.places for each in smoothers):
            return False
        own = zip(self.sizes(smoothers), joint_sizes(smoothers), smoothers, strict=True)
        missing = sum(each.shrinkage[have:want].sum() for have, want, each in own)
        return (
            missing < 5 + 0.02 * len(self.gram)
            and np.abs(weights / weights.sum() - self.shares).sum() < DRIFT
        )

    def sizes(self, smoothers: Sequence[Smoother]) -> list[int]:
        return [len(self.places[each.spectrum]) for each in smoothers]

    def of(self, smoothers: Sequence[Smoother]) -> Array:
        """The matrix for these of its smoothers."""
        own = np.concatenate([[0], *(self.places[each.spectrum] for each in smoothers)])
        return self.gram.take(own, axis=0).take(own, axis=1)


def joint_sizes(smoothers: Sequence[Smoother]) -> list[int]:
    """How many of each smoother's components are joint. Very many levels have none."""
    wanted = [
        np.maximum.accumulate(s.shrinkage[::-1])[::-1] * (not sparse.issparse(s.spectrum.basis))
        for s in smoothers
    ]
    ranked = -np.sort(-np.concatenate([[0.0], *wanted]))
    least = max(ranked[min(MOST_JOINT, len(ranked) - 1)], LEAST_SHRINKAGE)
    return [int(np.sum(each > least)) for each in wanted]


def slices(keys: Collection[Any], sizes: Sequence[int]) -> dict[Any, slice]:
    """Each term's place among coefficients that start with the intercept."""
    ends = np.cumsum([1, *sizes])
    return {key: slice(*ends[place : place + 2]) for place, key in enumerate(keys)}


def _sample(
    heads: Sequence[tuple[sparse.csr_array, Array]], shares: Array, size: int
) -> tuple[Array, Array]:
    """Rows, with the shares that stand for all. A row that few others resemble is sure to be in."""
    if len(shares) <= size:
        return np.arange(len(shares)), shares
    leverage = shares * sum((d @ np.sum(basis**2, axis=1) for d, basis in heads), 1e-300)
    chances = np.minimum(size * (0.8 * leverage / leverage.sum() + 0.2 * shares), 1)
    chosen = np.flatnonzero(np.random.default_rng(2**40).random(len(shares)) < chances)
    return chosen, shares[chosen] / chances[chosen]
