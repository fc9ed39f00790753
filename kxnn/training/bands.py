"""Standard errors of the fitted tables, from the joint posterior of the output weights."""

import numpy as np

from kxnn.families import Family
from kxnn.layers.network import AdditiveNetwork
from kxnn.layers.terms import Term
from kxnn.maths.axes import Array
from kxnn.maths.posterior import Posterior
from kxnn.training.penalised import PenalisedFit
from kxnn.training.rows import Rows


def spline_fit(
    network: AdditiveNetwork,
    family: Family,
    rows: Rows,
    tables: dict[Term, Array],
    intercept: Array,
) -> PenalisedFit:
    """The penalised fit of the network's terms, from their present tables."""
    # A column whose constraint has flattened it is there too, to tell what that cost.
    bound = [Term("main", each.feature, (each.feature,)) for each in network.guarantees]
    tables = {t: np.zeros((network.mains.grid(t)[0].size, len(intercept))) for t in bound} | tables
    fit, positions = PenalisedFit(family, rows, intercept), np.asfortranarray(rows.positions)
    for term, design in zip(tables, network.designs(list(tables), positions), strict=True):
        group, start = network.groups[term.kind], tables[term].reshape(-1, len(intercept))
        fit.add(term, design, group.grid(term), group.prior_of(term), start)
    fit.refresh()
    fit.solve(3)
    return fit


def posteriors(fit: PenalisedFit, information: float) -> list[Posterior]:
    """Each output's. Where the fit's rows are a sample, `information` is that of the others."""
    weights = fit.problem().weights
    weights = weights * max(information / weights.sum(), 1)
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
