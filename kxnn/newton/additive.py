"""Penalised Newton steps for a sum of smoothers with one output."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from kxnn.newton.constrained import Constraints, Shapes
from kxnn.newton.heights import alike
from kxnn.newton.inequalities import Projection
from kxnn.newton.overlap import Overlap
from kxnn.newton.posterior import Posterior
from kxnn.newton.smoother import Smoother
from kxnn.newton.spectrum import Spectrum
from kxnn.newton.working import Problem
from kxnn.utils.threads import in_threads
from kxnn.utils.types import Array

JOINT_ITERATIONS = 12


class AdditiveFit:
    """An intercept and smoothers, fitted to one output's share of a loss."""

    def __init__(self, rows: int, intercept: float, shapes: Shapes | None = None) -> None:
        self.rows, self.intercept, self.shapes = rows, intercept, shapes
        self.smoothers: dict[Any, Smoother] = {}
        self.by_height: dict[Any, Array] = {}
        self.overlap: Overlap | None = None
        self._constraints: tuple[list[Spectrum], Constraints] | None = None

    def eta(self) -> Array:
        total = np.full(self.rows, self.intercept)
        for smoother in self.smoothers.values():
            total += smoother.design @ smoother.table
        return total

    def degrees_of_freedom(self) -> float:
        return 1 + sum(each.degrees for each in self.smoothers.values())

    def choose_bases(self, problem: Problem, is_opening: bool = False) -> bool:
        """Give a new basis to each smoother that needs one, and say whether any did."""
        due = [smoother for smoother in self.smoothers.values() if smoother.is_stale]
        opening = is_opening / max(len(due), 1)
        # A new basis is centred anew; the intercept takes the difference.
        self.intercept += sum(in_threads(lambda each: each.choose_basis(problem, opening), due))
        return bool(due)

    def posterior(self, weights: Array) -> Posterior:
        smoothers = list(self.smoothers.values())
        if self.overlap is None or not self.overlap.serves(smoothers, weights):
            self.overlap = Overlap(smoothers, weights)
        return Posterior(smoothers, self.overlap, weights.sum())

    def learn_priors(self, problem: Problem) -> None:
        """Let each term choose its smoothness and measure its evidence, with the others free."""
        in_threads(lambda each: each.reweigh(problem), list(self.smoothers.values()), self.rows)
        posterior, at = self.posterior(problem.weights), self.coefficients()
        mean = at + posterior.solve(self.project(problem.gradient) - posterior.precision * at)
        odds = self._odds()
        posterior.sweep(mean, lambda each, *cavity: each.judge(*cavity, odds[each]))

    def _odds(self) -> dict[Smoother, Array]:
        """Of each term's heights: its own, or learnt from the others. Those that left count too."""
        odds = {s: s.prior.odds for s in self.smoothers.values() if s.prior.odds is not None}
        own = {key: each for key, each in self.smoothers.items() if each.prior.odds is None}
        others = {key: seen for key, seen in self.by_height.items() if key not in own}
        self.by_height = {key: each.verdict.by_height for key, each in own.items()} | others
        if own:
            learnt = alike(np.array([*self.by_height.values()]))
            odds.update(zip(own.values(), learnt, strict=False))
        return odds

    def step(
        self, problem: Problem, loss: Callable[[Array], float], eta: Array, rounds: int = 0
    ) -> Array:
        """Take one Newton step from the present η, and return the new one.

        With `rounds` of projection, it keeps the shapes.
        """
        start, posterior = self.coefficients(), self.posterior(problem.weights)
        free = start + self.reweighted(problem.gradient, problem.weights, posterior)
        end, _, _, force = self.nearest(free, posterior, rounds)

        def cost(coefficients: Array, eta: Array) -> float:
            return loss(eta) + (posterior.precision * coefficients / 2 - force) @ coefficients

        worst = cost(start, eta)
        for length in [*0.5 ** np.arange(12), 0]:
            self.set_coefficients(trial := start + length * (end - start))
            if cost(trial, eta := self.eta()) <= worst + 1e-9 * abs(worst):
                break
        return eta

    def constraints(self) -> Constraints:
        spectra = [each.spectrum for each in self.smoothers.values()]
        if self._constraints is None or self._constraints[0] != spectra:
            tables = {key: each.table for key, each in self.smoothers.items()}
            requirements = self.shapes(tables) if self.shapes else []
            self._constraints = spectra, Constraints(self.smoothers, requirements)
        return self._constraints[1]

    def nearest(self, start: Array, posterior: Posterior, rounds: int) -> Projection:
        """The nearest coefficients that keep the shapes."""
        if not rounds:
            return Projection(start, 0.0, np.zeros((len(start), 0)), 0 * start)
        return self.constraints().nearest(posterior, start, rounds)

    def reweighted(self, gradient: Array, weights: Array, posterior: Posterior) -> Array:
        """The coefficients' Newton step under these weights, with the priors as they are."""
        pull = self.project(gradient) - posterior.precision * self.coefficients()
        return self.solved(pull, weights, posterior)

    def solved(self, pull: Array, weights: Array, posterior: Posterior) -> Array:
        """H⁻¹ `pull`, by conjugate gradients. The posterior is close to H, so a few do."""
        smoothers = list(self.smoothers.values())

        def curvature(whitened: Array) -> Array:
            direction = posterior.whiten(whitened, transposed=True)
            eta = np.full(self.rows, direction[0])
            for smoother, part in zip(smoothers, self.split(direction), strict=True):
                eta += smoother.expand(part)
            return posterior.whiten(self.project(weights * eta) + posterior.precision * direction)

        operator = LinearOperator((len(pull), len(pull)), curvature, dtype=float)
        found = cg(operator, posterior.whiten(pull), rtol=0.01, atol=0.1, maxiter=JOINT_ITERATIONS)
        return posterior.whiten(found[0], transposed=True)

    def tables(self, coefficients: Array) -> dict[Any, Array]:
        parts = zip(self.smoothers.items(), self.split(coefficients), strict=True)
        return {key: smoother.spectrum.basis @ part for (key, smoother), part in parts}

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
