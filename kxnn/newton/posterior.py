"""The joint Gaussian posterior of an additive fit's coefficients."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kxnn.newton.additive import AdditiveFit
from kxnn.utils.types import Array

MOST_JOINT, LEAST_SHRINKAGE = 800, 0.02
"""The components that the data determine are treated jointly, and the rest as independent."""
ROWS_PER_BLOCK = 4096


class Posterior:
    """The Hessian H = R Rᵀ of the penalised loss, in the fit's coefficients.

    `extra` gives more columns for a slice of rows. `profiled` is then their information, with
    the fit's coefficients free to follow.
    """

    def __init__(
        self, fit: AdditiveFit, weights: Array, extra: Callable[[slice], Array] | None = None
    ) -> None:
        self.fit = fit
        smoothers, precision = list(fit.smoothers.values()), fit.precision()
        shrinkage = np.concatenate([[1.0], *(each.shrinkage for each in smoothers)])
        self.roots = np.sqrt(fit.information(weights) + precision)
        joint = np.argsort(-shrinkage, kind="stable")[:MOST_JOINT]
        self.joint = np.sort(joint[shrinkage[joint] > LEAST_SHRINKAGE])

        chosen = fit.split(np.isin(np.arange(len(precision)), self.joint))
        bases = [s.spectrum.basis[:, part] for s, part in zip(smoothers, chosen, strict=True)]
        gram: Any = 0.0
        for start in range(0, fit.rows, ROWS_PER_BLOCK):
            rows = slice(start, start + ROWS_PER_BLOCK)
            roots = np.sqrt(weights[rows, None]).astype("float32")
            columns = [s.design[rows] @ basis for s, basis in zip(smoothers, bases, strict=True)]
            columns = [np.ones_like(roots), *columns, *([extra(rows)] if extra else [])]
            block = np.concatenate(columns, axis=1, dtype="float32")
            block *= roots
            gram = gram + (block.T @ block).astype(float)
        own = len(self.joint)
        # The jitter covers float32's rounding where features are collinear.
        diagonal = precision[self.joint] + 3e-6 * np.diag(gram)[:own]
        # NumPy alone: SciPy's BLAS has threads of its own, and the two pools slow each other.
        self.inverse = np.linalg.inv(np.linalg.cholesky(gram[:own, :own] + np.diag(diagonal)))
        shared = self.inverse @ gram[:own, own:]
        self.profiled = gram[own:, own:] - shared.T @ shared

    def table_variances(self, shares: Array) -> dict[Any, Array]:
        """By key, the variance of each cell of a smoother's table, centred under rows' `shares`."""
        variances, places = {}, self.fit.split(np.arange(len(self.roots)))
        for (key, smoother), own in zip(self.fit.smoothers.items(), places, strict=True):
            basis = smoother.spectrum.basis - smoother.project(shares)
            is_joint = np.isin(own, self.joint)
            root = self.inverse[:, np.searchsorted(self.joint, own[is_joint])]
            together = np.sum(basis[:, is_joint] @ (root.T @ root) * basis[:, is_joint], axis=1)
            variances[key] = (
                together + basis[:, ~is_joint] ** 2 @ self.roots[own[~is_joint]] ** -2.0
            )
        return variances

    def whiten(self, vectors: Array, transposed: bool = False) -> Array:
        """R⁻¹ or R⁻ᵀ times a (coefficients, count) matrix. The covariance is R⁻ᵀ R⁻¹."""
        result = vectors / self.roots[:, None]
        result[self.joint] = (self.inverse.T if transposed else self.inverse) @ vectors[self.joint]
        return result
