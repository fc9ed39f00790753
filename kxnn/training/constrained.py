"""The Newton start under shape constraints."""

from functools import partial

import numpy as np

from kxnn.layers.network import AdditiveNetwork
from kxnn.layers.terms import Term
from kxnn.maths.additive import AdditiveFit
from kxnn.maths.axes import Array
from kxnn.maths.inequalities import project
from kxnn.maths.posterior import Posterior
from kxnn.maths.shapes import Requirement
from kxnn.training.penalised import PenalisedFit

MOST_STEPS = 5
TOLERANCE = 1e-5


def constrained_solution(
    fit: PenalisedFit, network: AdditiveNetwork
) -> tuple[dict[Term, Array], Array]:
    """The best (cells, outputs) tables and intercept that keep the network's constraints.

    The smoothness stays that of the free fit, and the fit itself is left as it was.
    """
    free = [each.coefficients() for each in fit.outputs]
    for output, part in enumerate(fit.outputs):
        requirements = network.requirements({key: s.table for key, s in part.smoothers.items()})
        violated = partial(_violated, part, requirements)
        if not violated(part.coefficients()).size:
            continue
        _, weights, dispersion = fit.problem()
        posterior, precision = Posterior(part, weights[:, output]), part.precision()
        # Sequential quadratic programming with one Hessian. A Gaussian fit needs one step.
        for step in range(1 if fit.family.link_name == "identity" else MOST_STEPS):
            at, problem = part.coefficients(), fit.problem()
            gradient = problem.gradient[:, output] * problem.dispersion[output] / dispersion[output]
            slope = posterior.whiten((part.project(gradient) - precision * at)[:, None])
            move = (
                project(posterior, at + posterior.whiten(slope, transposed=True)[:, 0], violated)
                - at
            )
            # The first step reaches the feasible set, which is convex, so later ones may shorten.
            worst = fit.nats(fit.eta, dispersion) + precision @ at**2 / 2 if step else np.inf
            for length in [*0.5 ** np.arange(6), 0]:
                part.set_coefficients(at + length * move)
                fit.refresh()
                value = fit.nats(fit.eta, dispersion) + precision @ part.coefficients() ** 2 / 2
                if value <= worst:
                    break
            if worst - value < 0.5:
                break
    solution = {term: fit.table(term) for term in fit.keys}, fit.intercept()
    for part, coefficients in zip(fit.outputs, free, strict=True):
        part.set_coefficients(coefficients)
    fit.refresh()
    return solution


def _violated(fit: AdditiveFit, requirements: list[Requirement], coefficients: Array) -> Array:
    """The (coefficients, count) normals of the worst broken constraint on each interval."""
    keys = list(fit.smoothers)
    places = dict(zip(keys, fit.split(np.arange(len(coefficients))), strict=True))
    bases = {key: fit.smoothers[key].spectrum.basis for key in keys}
    tables = {key: bases[key] @ coefficients[places[key]] for key in keys}
    cuts = [np.zeros((len(coefficients), 0))]
    for requirement in requirements:
        margins, rows = requirement.margins(tables)
        broken = np.flatnonzero(margins < -TOLERANCE)
        normals = np.zeros((len(coefficients), len(broken)))
        for key, operator in rows.items():
            normals[places[key]] = (operator[broken] @ bases[key]).T
        cuts.append(normals)
    return np.column_stack(cuts)
