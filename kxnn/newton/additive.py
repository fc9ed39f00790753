"""Penalised Newton steps for a sum of smoothers with one output."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from kxnn.newton.smoother import Smoother
from kxnn.utils.threads import in_threads
from kxnn.utils.types import Array

JOINT_ITERATIONS = 12


class AdditiveFit:
    """An intercept and smoothers, fitted to one output's share of a loss."""

    def __init__(self, rows: int, intercept: float) -> None:
        self.rows, self.intercept = rows, intercept
        self.smoothers: dict[Any, Smoother] = {}

    def eta(self) -> Array:
        total = np.full(self.rows, self.intercept)
        for smoother in self.smoothers.values():
            total += smoother.design @ smoother.table
        return total

    def degrees_of_freedom(self) -> float:
        return 1 + sum(s.shrinkage.sum() for s in self.smoothers.values() if s.information)

    def choose_bases(self, gradient: Array, weights: Array) -> bool:
        """Give a new basis to each smoother that needs one, and say whether any did."""
        due = [smoother for smoother in self.smoothers.values() if smoother.is_stale]
        # A new basis is centred anew; the intercept takes the difference.
        self.intercept += sum(in_threads(lambda each: each.choose_basis(gradient, weights), due))
        return bool(due)

    def step(
        self, gradient: Array, weights: Array, loss: Callable[[Array], float], eta: Array
    ) -> Array:
        """Take one Newton step from the present η, and return the new one.

        A backfitting sweep lets each term choose its smoothness. Backfitting crawls where features
        are correlated, so conjugate gradients then solve for all terms at once.
        """
        smoothers = list(self.smoothers.values())
        start, gradient, weights = self.coefficients(), gradient.copy(), weights.copy()
        for smoother in smoothers:
            smoother.update(gradient, weights)

        precision = self.precision()
        swept = self.coefficients()
        end = swept + self._joint_step(gradient, weights, precision, swept)

        worst = loss(eta) + precision @ start**2 / 2
        for length in [*0.5 ** np.arange(12), 0]:
            trial = start + length * (end - start)
            self.set_coefficients(trial)
            eta = self.eta()
            if loss(eta) + precision @ trial**2 / 2 <= worst + 1e-9 * abs(worst):
                break
        return eta

    def reweighted(self, gradient: Array, weights: Array) -> Array:
        """The coefficients' Newton step under other weights, with the priors as they are."""
        return self._joint_step(gradient, weights, self.precision(), self.coefficients())

    def advance(self, gradient: Array, weights: Array) -> None:
        """Take a Newton step for new rows, from coefficients that are the best for the old ones."""
        at = self.coefficients()
        self.set_coefficients(at + self._joint_step(gradient, weights, self.precision(), 0 * at))

    def information(self, weights: Array) -> Array:
        """The data's part of the Hessian's diagonal, since each basis is orthonormal."""
        total, smoothers = weights.sum(), self.smoothers.values()
        parts = (np.full(len(s.coefficients), total / s.information) for s in smoothers)
        return np.concatenate([[total], *parts])

    def tables(self, coefficients: Array) -> dict[Any, Array]:
        parts = zip(self.smoothers.items(), self.split(coefficients), strict=True)
        return {key: smoother.spectrum.basis @ part for (key, smoother), part in parts}

    def precision(self) -> Array:
        return np.concatenate([[0.0], *(each.precision for each in self.smoothers.values())])

    def coefficients(self) -> Array:
        return np.concatenate(
            [[self.intercept], *(s.coefficients for s in self.smoothers.values())]
        )

    def set_coefficients(self, coefficients: Array) -> None:
        self.intercept = coefficients[0]
        for smoother, part in zip(self.smoothers.values(), self.split(coefficients), strict=True):
            smoother.set_coefficients(part)

    def project(self, rows: Array) -> Array:
        """A vector over rows as a vector over coefficients."""
        return np.concatenate([[rows.sum()], *(s.project(rows) for s in self.smoothers.values())])

    def split(self, coefficients: Array) -> list[Array]:
        """Each smoother's part of a vector over coefficients, which starts with the intercept."""
        sizes = [len(each.coefficients) for each in self.smoothers.values()]
        return np.split(coefficients, np.cumsum([1, *sizes]))[1:-1]

    def _joint_step(self, gradient: Array, weights: Array, precision: Array, at: Array) -> Array:
        smoothers = list(self.smoothers.values())

        def curvature(direction: Array) -> Array:
            eta = np.full(self.rows, direction[0])
            for smoother, part in zip(smoothers, self.split(direction), strict=True):
                eta += smoother.expand(part)
            return self.project(weights * eta) + precision * direction

        # Each term's own block is diagonal, which makes the preconditioner exact within terms.
        scale = (self.information(weights) + precision) ** -0.5
        operator = LinearOperator(
            (len(at), len(at)), lambda v: scale * curvature(scale * v), dtype=float
        )
        target = scale * (self.project(gradient) - precision * at)
        return scale * cg(operator, target, rtol=0.02, atol=0.1, maxiter=JOINT_ITERATIONS)[0]
