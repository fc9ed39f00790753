"""Penalised Newton steps for a sum of smoothers with one output."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from kxnn.maths.axes import Array
from kxnn.maths.smoother import Smoother

JOINT_ITERATIONS = 12


class AdditiveFit:
    """An intercept and smoothers, fitted to one output's share of a loss."""

    def __init__(self, rows: int, intercept: float) -> None:
        self.rows, self.intercept = rows, intercept
        self.smoothers: dict[Any, Smoother] = {}

    def eta(self) -> Array:
        start = np.full(self.rows, self.intercept)
        return sum((each.design @ each.table for each in self.smoothers.values()), start)

    def degrees_of_freedom(self) -> float:
        return 1 + sum(s.shrinkage.sum() for s in self.smoothers.values() if s.information)

    def choose_bases(self, gradient: Array, weights: Array) -> bool:
        """Give a new basis to each smoother that needs one, and say whether any did."""
        due = [smoother for smoother in self.smoothers.values() if smoother.is_stale]
        for smoother in due:
            before = smoother.table
            smoother.choose_basis(gradient, weights)
            # The new basis is centred anew; the intercept takes the difference.
            self.intercept += (
                weights @ (smoother.design @ (before - smoother.table)) / weights.sum()
            )
        return bool(due)

    def step(self, gradient: Array, weights: Array, loss: Callable[[Array], float]) -> Array:
        """Take one Newton step, and return the new η.

        A backfitting sweep lets each term choose its smoothness. Backfitting crawls where features
        are correlated, so conjugate gradients then solve for all terms at once.
        """
        smoothers = list(self.smoothers.values())
        start = self._coefficients()
        for smoother in smoothers:
            gradient = gradient - weights * smoother.update(gradient, weights)

        precision = self._precision()
        swept = self._coefficients()
        end = swept + self._joint_step(gradient, weights, precision, swept)

        def objective(coefficients: Array) -> tuple[float, Array]:
            self.intercept = coefficients[0]
            for smoother, part in zip(smoothers, self._split(coefficients), strict=True):
                smoother.set_coefficients(part)
            eta = self.eta()
            return loss(eta) + precision @ coefficients**2 / 2, eta

        worst, _ = objective(start)
        for length in [*0.5 ** np.arange(12), 0]:
            value, eta = objective(start + length * (end - start))
            if value <= worst + 1e-9 * abs(worst):
                break
        return eta

    def reweighted(self, gradient: Array, weights: Array) -> tuple[float, dict[Any, Array]]:
        """The intercept and tables one Newton step away under other weights, priors unchanged."""
        at = self._coefficients()
        end = at + self._joint_step(gradient, weights, self._precision(), at)
        parts = zip(self.smoothers.items(), self._split(end), strict=True)
        return end[0], {key: smoother.spectrum.basis @ part for (key, smoother), part in parts}

    def _precision(self) -> Array:
        return np.concatenate([[0.0], *(each.precision for each in self.smoothers.values())])

    def _coefficients(self) -> Array:
        return np.concatenate(
            [[self.intercept], *(s.coefficients for s in self.smoothers.values())]
        )

    def _split(self, coefficients: Array) -> list[Array]:
        sizes = [len(each.coefficients) for each in self.smoothers.values()]
        return np.split(coefficients, np.cumsum([1, *sizes]))[1:-1]

    def _joint_step(self, gradient: Array, weights: Array, precision: Array, at: Array) -> Array:
        smoothers = list(self.smoothers.values())

        def project(rows: Array) -> Array:
            return np.concatenate([[rows.sum()], *(each.project(rows) for each in smoothers)])

        def curvature(direction: Array) -> Array:
            eta = np.full(self.rows, direction[0])
            for smoother, part in zip(smoothers, self._split(direction), strict=True):
                eta += smoother.expand(part)
            return project(weights * eta) + precision * direction

        # Each term's own block is diagonal, which makes the preconditioner exact within terms.
        scale = np.sqrt(
            np.concatenate([[1 / weights.sum()], *(s.shrinkage / s.gain for s in smoothers)])
        )
        operator = LinearOperator(
            (len(at), len(at)), lambda v: scale * curvature(scale * v), dtype=float
        )
        target = scale * (project(gradient) - precision * at)
        return scale * cg(operator, target, rtol=0.02, atol=0.1, maxiter=JOINT_ITERATIONS)[0]
