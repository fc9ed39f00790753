"""What a fit leaves unexplained, with its terms free to give way to a newcomer."""

from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import linalg

from kxnn.newton.additive import AdditiveFit
from kxnn.newton.belief import Belief
from kxnn.newton.overlap import joint_sizes, slices
from kxnn.newton.working import Problem
from kxnn.utils.types import Array

JITTER = 2e-5
"""Covers float32's rounding where functions are collinear."""


class Leftover:
    """Some rows of one output as a regression, in which a fit's terms are marginalised out.

    With B the terms' weighted basis and H = BᵀB + P their posterior precision, the noise then has
    the precision K⁻¹ = I − B H⁻¹ Bᵀ. The terms in `absent` are taken out of the fit first.
    Functions of the rows are (functions, rows), in float32.
    """

    def __init__(
        self, fit: AdditiveFit, problem: Problem, rows: Array, absent: Collection[Any]
    ) -> None:
        gradient, weights = problem.gradient[rows], problem.weights[rows]
        present = dict(fit.smoothers)
        for smoother in [present.pop(key) for key in absent]:
            gradient += weights * (smoother.design[rows] @ smoother.table)
        sizes = joint_sizes(list(present.values()))
        self.places = slices(present, sizes)
        heads = [(s, k) for s, k in zip(present.values(), sizes, strict=True) if k]

        self.roots = np.sqrt(weights).astype("float32")
        parts = [(s.design[rows] @ s.spectrum.basis[:, :k]).T for s, k in heads]
        self.basis = np.concatenate([np.ones((1, len(rows))), *parts], dtype="float32")
        self.basis *= self.roots
        self.precision = np.concatenate([[0], *(s.precision[:k] for s, k in heads)])
        gram = (self.basis @ self.basis.T).astype(float)
        hessian = gram + np.diag(self.precision + JITTER * gram.diagonal() + 1e-12)
        self.lower = linalg.cholesky(hessian, lower=True)

        at = np.concatenate([[0], *(s.coefficients[:k] for s, k in heads)])
        residuals = (gradient / (self.roots + 1e-30)).astype("float32")
        step = linalg.cho_solve((self.lower, True), self.basis @ residuals - self.precision * at)
        self.mean, self.residuals = at + step, residuals - step.astype("float32") @ self.basis

    def regress(self, functions: Array) -> tuple[Array, Array]:
        """The functions' scores and their information. Leading axes are separate candidates."""
        weighted = functions * self.roots
        shared = self._whitened(weighted).T.reshape(*functions.shape[:-1], -1)
        gram = (weighted @ weighted.swapaxes(-1, -2)) * (1 + JITTER * np.eye(functions.shape[-2]))
        return (weighted @ self.residuals).astype(float), gram - shared @ shared.swapaxes(-1, -2)

    def beside(self, functions: Array, precision: Array) -> Belief:
        """The terms' posterior once these functions have joined them, with this prior precision."""
        scores, information = self.regress(functions)
        root = linalg.solve_triangular(self.lower, np.eye(len(self.lower)), lower=True)
        taken = root.T @ self._whitened(functions * self.roots)
        gain = np.linalg.solve(information + np.diag(precision), taken.T).T
        covariance = root.T @ root + gain @ taken.T
        return Belief(self.mean - gain @ scores, covariance, self.precision, self.places)

    def noise(self, parts: Array) -> Array:
        """By how much the score of each of these fitted functions is noisier than the dispersion
        says, as where it rests on a few large residuals."""
        weighted = parts * self.roots
        taken = linalg.cho_solve((self.lower, True), self.basis @ weighted.T).astype("float32")
        own = weighted - taken.T @ self.basis
        squares = (self.residuals - own.sum(axis=0)) ** 2
        return np.maximum(own**2 @ squares / (np.sum(own**2, axis=1) + 1e-30), 1)

    def _whitened(self, weighted: Array) -> Array:
        overlap = self.basis @ weighted.reshape(-1, len(self.roots)).T
        return linalg.solve_triangular(self.lower, overlap, lower=True, check_finite=False)
