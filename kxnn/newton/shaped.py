"""From a free fit to the best one under shape constraints, and what those cost."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from kxnn.newton.constrained import Constraints, Shapes
from kxnn.newton.inequalities import MOST_ROUNDS
from kxnn.newton.penalised import PenalisedFit
from kxnn.utils.types import Array

COST_ROUNDS = 8


def nearest(fit: PenalisedFit, coefficients: Sequence[Array], rounds: int) -> list[Array]:
    """Each output's coefficients, projected onto the shapes."""
    own = zip(fit.outputs, coefficients, fit.problem().weights.T, strict=True)
    return [part.nearest(at, part.posterior(weights), rounds).point for part, at, weights in own]


def constrained(fit: PenalisedFit, most_steps: int = 3) -> list[Array]:
    """Each output's best coefficients that keep the shapes, with the priors as they are.

    With no steps they are the nearest ones. The fit itself stays free.
    """
    found, start = [], fit.problem()
    for output, part in enumerate(fit.outputs):
        free, eta = part.coefficients(), fit.eta[:, output].copy()
        posterior = part.posterior(start.of(output).weights)
        best, nats, *_ = part.nearest(free, posterior, MOST_ROUNDS)
        # A quadratic is good enough for a projection that costs next to nothing.
        for _ in range(0 if fit.family.is_least_squares or nats < 10 else most_steps):
            part.set_coefficients(best)
            fit.eta[:, output] = (before := part.eta()) + fit.offset[:, output]
            problem = fit.problem().at(start.dispersion)
            loss, own = partial(fit.nats_with, output, problem), problem.of(output)
            gain = own.weights @ (part.step(own, loss, before, MOST_ROUNDS) - before) ** 2 / 2
            best = part.coefficients()
            if gain < 0.05 * nats:
                break
        part.set_coefficients(free)
        fit.eta[:, output] = eta
        found.append(best)
    return found


def costs(fit: PenalisedFit, shapes: Shapes) -> dict[tuple[Any, str], float]:
    """By subject and shape, the nats that each constraint alone would take from a free fit."""
    found: dict[tuple[Any, str], float] = {}
    for part, weights in zip(fit.outputs, fit.problem().weights.T, strict=True):
        free, posterior = part.coefficients(), part.posterior(weights)
        for each in shapes(part.tables(free)):
            nats = Constraints(part.smoothers, [each]).nearest(posterior, free, COST_ROUNDS).nats
            found[each.subject, each.shape] = found.get((each.subject, each.shape), 0) + nats
    return found
