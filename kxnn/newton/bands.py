"""Standard errors of the fitted tables, from the joint posterior of the output weights."""

import numpy as np

from kxnn.data.rows import Rows
from kxnn.families import Family
from kxnn.newton.penalised import PenalisedFit
from kxnn.newton.posterior import Posterior
from kxnn.terms.term import Term, designs
from kxnn.utils.types import Array


def spline_fit(
    family: Family, rows: Rows, tables: dict[Term, Array], intercept: Array
) -> PenalisedFit:
    """The penalised fit of these terms, from their present tables."""
    fit = PenalisedFit(family, rows, intercept)
    for term, design in designs(list(tables), rows.positions).items():
        fit.add(term, design, term.axes, term.prior, tables[term].reshape(-1, len(intercept)))
    fit.refresh()
    fit.solve(3)
    return fit


def posteriors(fit: PenalisedFit, information: float) -> list[Posterior]:
    """Each output's. Where the fit's rows are a sample, `information` is that of the others."""
    weights = fit.problem().weights
    weights = weights * (1 + information / weights.sum())
    return [Posterior(part, weights[:, output]) for output, part in enumerate(fit.outputs)]


def standard_errors(
    fit: PenalisedFit, posteriors: list[Posterior], tables: dict[Term, Array]
) -> dict[Term, Array]:
    """Each centred table's root mean squared distance from the truth, under the posterior.

    Where backpropagation or a constraint has moved a table off the posterior mean, that counts.
    """
    shares = fit.rows.shares()
    variances = [each.table_variances(shares) for each in posteriors]
    errors = {}
    for term, table in tables.items():
        gap = table.reshape(-1, len(variances)) - fit.table(term)
        gap -= (fit.outputs[0].smoothers[term].transposed @ shares) @ gap
        gap = fit.family.identified(gap)
        variance = np.stack([each[term] for each in variances], axis=1)
        errors[term] = np.sqrt(variance + gap**2).reshape(table.shape)
    return errors
