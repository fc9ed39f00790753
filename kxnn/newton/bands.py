"""Standard errors of the fitted tables, from the joint posterior of the output weights."""

import numpy as np

from kxnn.data.rows import Rows
from kxnn.families import Family
from kxnn.newton import overlap
from kxnn.newton.constrained import Shapes
from kxnn.newton.overlap import Overlap
from kxnn.newton.penalised import PenalisedFit
from kxnn.newton.posterior import Posterior
from kxnn.newton.shaped import constrained
from kxnn.terms.term import Term, designs
from kxnn.utils.types import Array

MOST_ROWS = 50_000


def spline_fit(
    family: Family, rows: Rows, tables: dict[Term, Array], intercept: Array, shapes: Shapes
) -> PenalisedFit:
    """The penalised fit of these terms, from their present tables."""
    fit = PenalisedFit(family, rows, intercept, shapes)
    for term, design in designs(list(tables), rows.positions).items():
        fit.add(term, design, term.axes, term.prior, tables[term].reshape(-1, len(intercept)))
    fit.refresh()
    fit.solve(3)
    fit.bound = constrained(fit)
    return fit


def posteriors(fit: PenalisedFit, more: float) -> list[Posterior]:
    """Each output's. Where the fit's rows are a sample, all have `more` times its information."""
    found = []
    for part, weights in zip(fit.outputs, fit.problem().weights.T, strict=True):
        smoothers = list(part.smoothers.values())
        own = part.overlap
        if own is None or len(weights) > overlap.MOST_ROWS or not own.serves(smoothers, weights):
            own = Overlap(smoothers, weights, MOST_ROWS)
        found.append(Posterior(smoothers, own, weights.sum(), more))
    return found


def standard_errors(
    fit: PenalisedFit, posteriors: list[Posterior], tables: dict[Term, Array]
) -> dict[Term, Array]:
    """Each centred table's root mean squared distance from the truth, under the posterior.

    Where backpropagation has moved a table off the posterior mean, that counts.
    """
    shares = fit.rows.shares()
    variances = []
    for part, posterior in zip(fit.outputs, posteriors, strict=True):
        own = posterior.table_variances(shares, part.constraints().binding)
        variances.append(dict(zip(fit.keys, own, strict=True)))
    errors, means = {}, fit.solution(fit.bound or [each.coefficients() for each in fit.outputs])[0]
    for term, table in tables.items():
        gap = table.reshape(-1, len(variances)) - means[term]
        gap -= (fit.outputs[0].smoothers[term].transposed @ shares) @ gap
        gap = fit.family.identified(gap)
        variance = np.stack([each[term] for each in variances], axis=1)
        errors[term] = np.sqrt(np.abs(variance) + gap**2).reshape(table.shape)
    return errors
