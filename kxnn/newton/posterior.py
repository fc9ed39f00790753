"""The joint Gaussian posterior of an additive fit's coefficients."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from kxnn.newton.overlap import Overlap
from kxnn.newton.smoother import Smoother
from kxnn.utils.types import Array


class Posterior:
    """The Hessian H = R Rᵀ of the penalised loss, in the intercept and the smoothers' coefficients.

    `total` is the sum of the rows' weights, and `more` multiplies it for rows beyond those.
    """

    def __init__(
        self, smoothers: Sequence[Smoother], overlap: Overlap, total: float, more: float = 1.0
    ) -> None:
        self.smoothers, self.sizes = smoothers, overlap.sizes(smoothers)
        self.precision = np.concatenate([[0.0], *(each.precision for each in smoothers)])
        information = np.concatenate([[total], *(each.information for each in smoothers)])
        self.roots = np.sqrt(more * information + self.precision)
        self.starts = np.cumsum([1, *(len(each.coefficients) for each in smoothers)])
        heads = (first + np.arange(k) for first, k in zip(self.starts, self.sizes, strict=False))
        self.joint = np.concatenate([[0], *heads])
        hessian = overlap.of(smoothers) * (more * total)
        # The jitter covers float32's rounding where features are collinear.
        sizes = hessian.diagonal() + 1e-3 * self.roots[self.joint] ** 2
        for jitter in 1e-6 * 10.0 ** np.arange(7):
            whole = hessian + np.diag(self.precision[self.joint] + jitter * sizes)
            self.lower, failure = lapack.dpotrf(whole.T, lower=True, overwrite_a=True)
            if not failure:
                break

    @cached_property
    def covariance(self) -> Array:
        """Of the joint components. Only its lower triangle is filled."""
        return lapack.dpotri(self.lower, lower=True)[0]

    def whiten(self, vectors: Array, transposed: bool = False) -> Array:
        """R⁻¹ or R⁻ᵀ times a vector, or a matrix's columns. The covariance is R⁻ᵀ R⁻¹."""
        result = (vectors.T / self.roots).T
        if not result.size:
            return result
        result[self.joint] = lapack.dtrtrs(self.lower, vectors[self.joint], True, transposed)[0]
        return result

    def solve(self, vector: Array) -> Array:
        return self.whiten(self.whiten(vector), transposed=True)

    def sweep(self, mean: Array, judge: Callable[[Smoother, Array, Array], None]) -> None:
        """Let each smoother in turn choose its prior, with all others marginalised out.

        `judge` gets its components' scores and information. Each choice is a low-rank change of
        the covariance, which later smoothers see: two copies of a column cannot both give way.
        """
        pulls, information = mean * self.roots**2, self.roots**2 - self.precision
        mean, first = mean[self.joint], 1
        columns, changes = np.zeros((2, len(mean), len(mean)))
        for smoother, start, size in zip(self.smoothers, self.starts, self.sizes, strict=False):
            own, head = slice(first, first + size), slice(start, start + size)
            below = np.array(self.covariance[first:, own])
            below[:size] += np.tril(below[:size], -1).T
            below -= changes[:first, first:].T @ columns[:first, own]
            block, before = below[:size], self.precision[head]
            pulls[head] = mean[own] / block.diagonal()
            information[head] = 1 / block.diagonal() - before
            whole = slice(start, start + len(smoother.coefficients))
            judge(smoother, pulls[whole], information[whole])
            change = smoother.precision[:size] - before
            gain = np.linalg.solve(np.eye(size) + change[:, None] * block, np.diag(change))
            columns[own, first:], changes[own, first:] = below.T, gain @ below.T
            mean[first:] -= mean[own] @ changes[own, first:]
            first += size

    def table_variances(self, shares: Array, binding: Array) -> list[Array]:
        """The variance of each cell of each smoother's table, centred under the rows' `shares`.

        An estimate at a constraint can err to one side alone, which halves its variance along the
        `binding` normals.
        """
        held = self.whiten(np.linalg.qr(self.whiten(binding))[0], transposed=True) / 2**0.5
        variances, first = [], 1
        for smoother, start, size in zip(self.smoothers, self.starts, self.sizes, strict=False):
            basis, own = smoother.spectrum.basis, slice(first, first + size)
            alone = self.roots[start : start + len(smoother.noise)] ** -2.0
            # Where the priors disagree on a component's shrinkage, its estimate is in doubt too.
            apart = smoother.verdict.doubt * smoother.scores**2 / (smoother.shares * smoother.gain)
            apart[size:] += alone[size:]
            together = 0.0
            if isinstance(basis, np.ndarray):
                basis = basis - smoother.project(shares)
                noisy, block = basis * np.sqrt(smoother.noise), self.covariance[own, own]
                head, block = noisy[:, :size], block + np.tril(block, -1).T
                together = np.sum(head @ block * head, axis=1)
                together -= np.sum((noisy @ held[start : start + len(apart)]) ** 2, axis=1)
            variances.append(together + basis**2 @ (apart * smoother.noise))
            first += size
        return variances


def profiled(
    smoothers: Sequence[Smoother], weights: Array, extra: Callable[[Array], Array]
) -> Array:
    """The information on the `extra` columns of some rows, with the smoothers free to follow."""
    overlap = Overlap(smoothers, weights, len(weights), extra)
    posterior, gram = Posterior(smoothers, overlap, weights.sum()), overlap.gram * weights.sum()
    own = len(posterior.joint)
    shared = lapack.dtrtrs(posterior.lower, gram[:own, own:], lower=True)[0]
    return gram[own:, own:] - shared.T @ shared
