"""Which pairs are worth fitting, and how much evidence a term needs."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from kxnn.maths.axes import Array, Axis, interpolation
from kxnn.maths.kernels import modes

SCREENING_MODES = 10
SCREENING_BLOCK = 64
"""Features per matrix product, which bounds the memory."""
CERTAIN = 12.0
"""Nats of evidence beyond doubt."""
SHARES = np.linspace(0.005, 0.995, 100)
DECISIVE = 2.0
"""Nats of evidence, about 7 to 1, that some candidate matters before any is kept."""


def pair_scores(
    positions: Array, axes: Sequence[Axis], parents: Array, gradient: Array, weights: Array
) -> Array:
    """The (parents, features) evidence of an interaction in the residuals, in nats.

    Like FAST, this scores a shallow two-way fit. The fit is on products of each feature's few
    smoothest functions, so two matrix products score every pair, and an interaction shows whether
    it is broad or fine. `gradient` and `weights` are (rows, outputs), as for a Newton step.
    """

    def expand(features: Array) -> tuple[Array, Array]:
        values = np.zeros((len(positions), len(features), SCREENING_MODES), np.float32)
        variances = np.zeros((len(features), SCREENING_MODES), np.float32)
        for index, feature in enumerate(features):
            axis = axes[feature]
            if axis.size > 1:
                functions, prior = (part[..., :SCREENING_MODES] for part in modes(axis.coarsened))
                design = interpolation([axis.coarsen(positions[:, feature])], [len(functions)])
                values[:, index, : len(prior)] = design @ functions
                variances[index, : len(prior)] = prior
        return values.reshape(len(positions), -1), variances

    scores = np.zeros((len(parents), len(axes)))
    for rows in _blocks(len(parents)):
        left, left_variances = expand(parents[rows])
        for columns in _blocks(len(axes)):
            right, right_variances = expand(columns)
            prior = left_variances[:, :, None, None] * right_variances
            for slope, weight in zip(gradient.T, weights.T, strict=True):
                totals = (left * slope[:, None].astype(np.float32)).T @ right
                noise = (left**2 * weight[:, None].astype(np.float32)).T @ right**2
                squares = (totals**2 / (noise + 1e-6 * weight.sum())).reshape(prior.shape)
                fits = [
                    (squares * ratio / (1 + ratio) - np.log1p(ratio)).sum(axis=(1, 3)) / 2
                    for ratio in (height * prior for height in (4, 30, 300, 3000))
                ]
                scores[np.ix_(rows, columns)] += np.max(fits, axis=0)
    return scores


def _blocks(count: int) -> list[Array]:
    return np.split(np.arange(count), range(SCREENING_BLOCK, count, SCREENING_BLOCK))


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
