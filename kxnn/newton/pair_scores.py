"""A shallow two-way fit of the residuals, for all pairs at once."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from kxnn.maths.axes import Axis, chunks, interpolation
from kxnn.maths.kernels import modes
from kxnn.newton.heights import HEIGHTS, cut_at
from kxnn.utils.threads import MOST_THREADS, in_threads
from kxnn.utils.types import Array

SCREENING_MODES, SCREENED_HEIGHTS = 10, HEIGHTS[:11].astype(np.float32)
BLOCK = 640
"""Functions on each side of a matrix product, which bounds the memory."""


class Scores(NamedTuple):
    """What a shallow fit says of some interactions."""

    columns: Array
    """(candidates, order) features, the lowest first."""
    evidence: Array
    """(candidates, heights) nats."""
    worth: Array
    """(candidates, heights): the nats that each would gain on new rows."""

    @classmethod
    def joined(cls, parts: Sequence["Scores"]) -> "Scores":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def names(self) -> list[tuple[int, ...]]:
        return list(map(tuple, self.columns.tolist()))

    def take(self, index: Array) -> "Scores":
        return Scores(*(each[index] for each in self))

    def expected_worth(self, odds: Array) -> Array:
        """Under each candidate's prior odds of the heights."""
        prior = np.log(cut_at(odds, len(SCREENED_HEIGHTS)) + 1e-300)
        return np.sum(softmax(self.evidence + prior, axis=1) * np.sqrt(self.worth), axis=1) ** 2


def smooth_functions(axes: Sequence[Axis], places: Sequence[Array]) -> tuple[Array, Array]:
    """Each axis's smoothest functions, (features, slots, modes), and their prior variances.

    The slots lie at these `places` on the axes. A last slot of zeros serves unseen values.
    """
    tables = np.zeros((len(axes), max(map(len, places)) + 1, SCREENING_MODES), np.float32)
    variances = np.zeros((len(axes), SCREENING_MODES), np.float32)
    for feature, (axis, own) in enumerate(zip(axes, places, strict=True)):
        if axis.size > 1:
            functions, prior = (part[..., :SCREENING_MODES] for part in modes(axis))
            tables[feature, : len(own), : len(prior)] = (
                interpolation([own], [axis.size]) @ functions
            )
            variances[feature, : len(prior)] = prior
    return tables, variances


def pair_scores(
    positions: Array,
    functions: tuple[Array, Array],
    sides: tuple[Array, Array],
    gradient: Array,
    weights: Array,
) -> Iterator[Scores]:
    """In blocks, the scores of each pair that has a feature from each of `sides`.

    Like FAST, this scores a shallow two-way fit. The fit is on products of each feature's few
    `smooth_functions`, so two matrix products score every pair, and an interaction shows whether
    it is broad or fine. `gradient` and `weights` are (rows, outputs), as for a Newton step.
    """
    tables, variances = functions
    gradient, weights, count = gradient.astype("f4"), weights.astype("f4"), variances.shape[1]
    flat = tables.reshape(-1, count)

    def expand(rows: slice, features: Array) -> Array:
        nearest = np.rint(positions[rows].take(features, axis=1)).astype(np.intp)
        return flat.take(nearest + features * tables.shape[1], axis=0).reshape(len(nearest), -1)

    def products(first: Array, second: Array, rows: slice) -> Array:
        left, right = expand(rows, first), expand(rows, second)
        totals = [(left * slope[:, None]).T @ right for slope in gradient[rows].T]
        left, right = np.square(left, out=left), np.square(right, out=right)
        return np.array([totals, [(left * each[:, None]).T @ right for each in weights[rows].T]])

    def summed(first: Array, second: Array, parts: list[slice]) -> Array:
        return reduce(np.add, (products(first, second, rows) for rows in parts))

    size = BLOCK // count
    for first, second in product(*(np.split(each, range(size, len(each), size)) for each in sides)):
        is_twice = np.outer(np.isin(first, sides[1]), np.isin(second, sides[0]))
        own, other = np.nonzero(~(is_twice & (first[:, None] >= second)))
        if not len(own):
            continue
        parts = chunks(len(positions), len(second) * count)
        shares = [parts[job::MOST_THREADS] for job in range(min(len(parts), MOST_THREADS))]
        totals, noise = reduce(np.add, in_threads(partial(summed, first, second), shares))
        squares = totals**2 / (noise + 1e-6 * weights.sum(axis=0)[:, None, None])
        squares = squares.sum(axis=0).reshape(len(first), count, -1, count)[own, :, other]
        pairs = np.column_stack([first[own], second[other]])
        prior = variances[pairs[:, 0], :, None] * variances[pairs[:, 1], None]
        evidence, worth = (
            each.sum(axis=(2, 3)).T for each in by_height(squares, prior, len(totals))
        )
        yield Scores(np.sort(pairs), evidence, worth)


def by_height(squares: Array, variances: Array, outputs: int) -> tuple[Array, Array]:
    """For each height, the evidence and the worth of components with these squared z-scores."""
    ratios = np.multiply.outer(SCREENED_HEIGHTS, variances)
    gains = squares * (shrinkage := ratios / (1 + ratios))
    return (gains - outputs * np.log1p(ratios)) / 2, gains * shrinkage / 2
