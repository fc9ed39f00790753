"""A shallow three-way fit of the residuals, for many triples at once."""

from collections.abc import Sequence

import numpy as np

from kxnn.newton.pair_scores import Scores, by_height
from kxnn.utils.threads import in_threads
from kxnn.utils.types import Array


def triple_scores(
    functions: tuple[Array, Array], counts: Array, positions: Array, gradient: Array, weights: Array
) -> Scores:
    """The scores of all triples, on products of each feature's first `counts` `smooth_functions`.

    The time grows with the cube of the sum of `counts`.
    """
    tables, variances = functions
    features = np.flatnonzero(counts)
    owners, modes = np.nonzero(np.arange(variances.shape[1]) < counts[:, None])
    nearest = np.rint(positions[:, features].T).astype(np.intp)
    own = zip(features, nearest, strict=True)
    values = np.concatenate([tables[f, :, : counts[f]][at].T for f, at in own])
    values, prior = np.ascontiguousarray(values), variances[owners, modes]
    squared, starts = values**2, np.searchsorted(owners, features)
    gradient, weights = (np.ascontiguousarray(each.T, "float32") for each in (gradient, weights))

    def around(middle: int) -> Scores:
        """The triples whose second feature is this one."""
        first, last = starts[middle : middle + 2]
        own = slice(first, last)
        squares = sum(
            ((values[own, None] * slope * values[:first]) @ values[last:].T) ** 2
            / ((squared[own, None] * each * squared[:first]) @ squared[last:].T + 1e-6 * each.sum())
            for slope, each in zip(gradient, weights, strict=True)
        )
        products = prior[own, None, None] * prior[:first, None] * prior[last:]
        sums = []
        for each in by_height(np.asarray(squares), products, len(weights)):
            each = np.add.reduceat(each.sum(axis=1), starts[:middle], axis=1)
            sums.append(np.add.reduceat(each, starts[middle + 1 :] - last, axis=2))
        sides = np.meshgrid(features[:middle], features[middle], features[middle + 1 :])
        return Scores(np.reshape(sides, (3, -1)).T, *(e.reshape(len(e), -1).T for e in sums))

    return Scores.joined(in_threads(around, range(1, len(features) - 1), 4 * len(positions)))


def mode_counts(variances: Array, strengths: Sequence[float], total: int) -> Array:
    """Share out a `total` of functions: more to a strong feature, and first its smoothest."""
    promise = np.array(strengths)[:, None] * variances
    chosen = np.argsort(-promise, axis=None, kind="stable")[: min(total, np.count_nonzero(promise))]
    return np.bincount(chosen // variances.shape[1], minlength=len(variances))
