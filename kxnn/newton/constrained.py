"""The Newton start under shape constraints."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from kxnn.maths.shapes import Requirement
from kxnn.newton.additive import AdditiveFit
from kxnn.newton.inequalities import MOST_ROUNDS, project
from kxnn.newton.penalised import PenalisedFit
from kxnn.newton.posterior import Posterior
from kxnn.utils.types import Array

Shapes: TypeAlias = Callable[[dict[Any, Array]], list[Requirement]]
"""Gives the constraints on one output's flattened tables."""

MOST_STEPS, COST_ROUNDS = 5, 4
TOLERANCE = 1e-6


class Constrained:
    """One output's coefficients under shape constraints.

    The smoothness stays that of the free fit, and the fit itself is left as it was.
    """

    def __init__(self, fit: PenalisedFit, output: int, shapes: Shapes) -> None:
        self.fit, self.output, self.part = fit, output, fit.outputs[output]
        requirements = shapes(self.part.tables(self.part.coefficients()))
        _, weights, self.dispersion = fit.problem()
        self.posterior = Posterior(self.part, weights[:, output])
        self.cuts = _Cuts(self.part, requirements)

    def project(self, start: Array, rounds: int = MOST_ROUNDS) -> Array:
        return project(self.posterior, start, self.cuts, rounds)[0]

    def best(self) -> Array:
        """Sequential quadratic programming with one Hessian. A Gaussian fit needs one step."""
        free, precision = self.part.coefficients(), self.part.precision()
        at = self.project(free)
        if self.fit.family.is_least_squares:
            return at
        value = self._move_to(at)
        # A quadratic is good enough for a projection that costs next to nothing.
        for _ in range(MOST_STEPS if value - self._move_to(free) > 10 else 0):
            worst, problem = self._move_to(at), self.fit.problem()
            gradient = (problem.gradient * problem.dispersion / self.dispersion)[:, self.output]
            slope = self.posterior.whiten((self.part.project(gradient) - precision * at)[:, None])
            move = self.project(at + self.posterior.whiten(slope, transposed=True)[:, 0]) - at
            # The feasible set is convex, so a shorter step stays in it.
            length = next(
                (t for t in 0.5 ** np.arange(6) if self._move_to(at + t * move) < worst), 0
            )
            at = at + length * move
            if worst - self._move_to(at) < 0.5:
                break
        self._move_to(free)
        return at

    def _move_to(self, coefficients: Array) -> float:
        """Put coefficients into the fit, and return its penalised loss."""
        self.part.set_coefficients(coefficients)
        self.fit.refresh()
        return (
            self.fit.nats(self.fit.eta, self.dispersion)
            + self.part.precision() @ coefficients**2 / 2
        )


def costs(shapes: Shapes, posteriors: Sequence[Posterior]) -> dict[tuple[Any, str], float]:
    """By subject and shape, the nats that each constraint alone takes from a free fit."""
    found: dict[tuple[Any, str], float] = {}
    for posterior in posteriors:
        free = posterior.fit.coefficients()
        for each in shapes(posterior.fit.tables(free)):
            nats = project(posterior, free, _Cuts(posterior.fit, [each]), COST_ROUNDS)[1]
            found[each.subject, each.shape] = found.get((each.subject, each.shape), 0) + nats
    return found


class _Cuts:
    """Gives the (coefficients, count) normals of the worst broken constraint on each interval."""

    def __init__(self, fit: AdditiveFit, requirements: list[Requirement]) -> None:
        self.fit, self.requirements = fit, requirements
        self.places = dict(
            zip(fit.smoothers, fit.split(np.arange(len(fit.coefficients()))), strict=True)
        )

    def __call__(self, coefficients: Array) -> Array:
        tables, cuts = self.fit.tables(coefficients), [np.zeros((len(coefficients), 0))]
        for requirement in self.requirements:
            margins, rows = requirement.margins(tables)
            broken = np.flatnonzero(margins < -TOLERANCE)
            normals = np.zeros((len(coefficients), len(broken)))
            for key, operator in rows.items() if len(broken) else ():
                normals[self.places[key]] = (
                    operator[broken] @ self.fit.smoothers[key].spectrum.basis
                ).T
            cuts.append(normals)
        return np.column_stack(cuts)
