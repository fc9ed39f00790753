"""Which pairs are worth fitting, and how much evidence a term needs."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import product

import numpy as np
from scipy.special import logsumexp

from kxnn.maths.axes import Axis, chunks, interpolation
from kxnn.maths.kernels import modes
from kxnn.utils.types import Array

SCREENING_MODES = 10
BLOCK = 64
"""Features per matrix product, which bounds the memory."""
CERTAIN = 12.0
"""Nats of evidence beyond doubt."""
SHARES = np.linspace(0.005, 0.995, 100)
DECISIVE = 2.0
"""Nats of evidence, about 7 to 1, that some candidate matters before any is kept."""


def smooth_functions(axes: Sequence[Axis]) -> tuple[Array, Array]:
    """Each axis's smoothest functions, (features, slots, modes), and their prior variances.

    A last slot of zeros serves unseen values.
    """
    slots = max(axis.size for axis in axes) + 1
    tables = np.zeros((len(axes), slots, SCREENING_MODES), np.float32)
    variances = np.zeros((len(axes), SCREENING_MODES), np.float32)
    for feature, axis in enumerate(axes):
        if axis.size > 1:
            functions, prior = (part[..., :SCREENING_MODES] for part in modes(axis.coarsened))
            fine = interpolation([axis.coarse], [len(functions)]) @ functions
            tables[feature, : axis.size, : len(prior)] = fine
            variances[feature, : len(prior)] = prior
    return tables, variances


def pair_scores(
    positions: Array,
    functions: tuple[Array, Array],
    parents: Array,
    gradient: Array,
    weights: Array,
) -> Array:
    """The (parents, features) evidence of an interaction in the residuals, in nats.

    Like FAST, this scores a shallow two-way fit. The fit is on products of each feature's few
    `smooth_functions`, so two matrix products score every pair, and an interaction shows whether
    it is broad or fine. `gradient` and `weights` are (rows, outputs), as for a Newton step.
    """
    tables, variances = functions
    gradient, weights = gradient.astype(np.float32), weights.astype(np.float32)

    def expand(rows: slice, features: Array) -> Array:
        nearest = (
            np.rint(positions[rows].take(features, axis=1)).astype(np.intp)
            + features * tables.shape[1]
        )
        return tables.reshape(-1, SCREENING_MODES).take(nearest, axis=0).reshape(len(nearest), -1)

    def products(first: Array, second: Array, rows: slice) -> Array:
        left, right = expand(rows, first), expand(rows, second)
        totals = [(left * slope[:, None]).T @ right for slope in gradient[rows].T]
        left, right = np.square(left, out=left), np.square(right, out=right)
        return np.array([totals, [(left * each[:, None]).T @ right for each in weights[rows].T]])

    scores = np.zeros((len(parents), len(tables)))
    for own, others in product(_blocks(len(parents)), _blocks(len(tables))):
        parts = chunks(len(positions), len(others) * SCREENING_MODES)
        totals, noise = reduce(np.add, map(partial(products, parents[own], others), parts))
        prior = variances[parents[own], :, None, None] * variances[others]
        squares = totals**2 / (noise + 1e-6 * weights.sum(axis=0)[:, None, None])
        squares = squares.reshape(-1, *prior.shape)
        fits = [
            (squares * (ratio / (1 + ratio)) - np.log1p(ratio)).sum(axis=(2, 4)) / 2
            for ratio in (height * prior for height in (4, 30, 300, 3000))
        ]
        scores[np.ix_(own, others)] = np.max(fits, axis=0).sum(axis=0)
    return scores


def _blocks(count: int) -> list[Array]:
    return [np.arange(count)[first : first + BLOCK] for first in range(0, count, BLOCK)]


def strictness(evidence: Array) -> float:
    """From 0 to 1: how much the doubtful main effects look like pure noise.

    Real tables have effects of every size, and a doubtful one is then worth keeping, shrunk.
    Where a gap divides the certain effects from a crowd that looks like noise, it is luck.
    """
    fits = _mixture_evidence(evidence[evidence < CERTAIN])
    posterior = np.exp(fits - fits.max()) / np.sqrt(SHARES)
    noise = 1 - posterior @ SHARES / posterior.sum()
    return float(np.interp(noise, [0.6, 0.8], [0, 1]))


def evidence_needed(strict: float, candidates: int, lenient: float) -> float:
    """The nats that a term needs: from `lenient` up to what the luckiest candidate rarely gets."""
    return float(lenient + strict * (np.log(2 * candidates) - lenient))


def is_all_noise(evidence: Array) -> bool:
    """Whether the candidates together fail to show that any one of them matters."""
    return bool(
        logsumexp(_mixture_evidence(evidence), b=SHARES**-1 / np.sum(SHARES**-1)) < DECISIVE
    )


def _mixture_evidence(evidence: Array) -> Array:
    """For each of SHARES, the evidence that this share of the candidates is real, against none."""
    return np.logaddexp(np.log1p(-SHARES)[:, None], np.log(SHARES)[:, None] + evidence).sum(axis=1)
