"""From the end of training to a fitted model: purify, measure, centre and balance."""

import numpy as np

from kxnn.maths.shapes import cost_key
from kxnn.newton.bands import posteriors, spline_fit, standard_errors
from kxnn.newton.intercept import balance, dispersion
from kxnn.newton.penalised import PenalisedFit
from kxnn.newton.selection import CERTAIN
from kxnn.newton.shaped import costs
from kxnn.newton.working import working
from kxnn.terms.branches import as_covariates
from kxnn.terms.fitted import Fitted
from kxnn.terms.network import AdditiveNetwork
from kxnn.terms.term import Term
from kxnn.training.job import Job
from kxnn.training.newton import Newton
from kxnn.training.totals import Totals
from kxnn.utils.alerts import ConstraintWarning, warn
from kxnn.utils.types import Array

NO_EFFECT = 0.1
"""A term whose squared size is below this many squared standard errors changes nothing."""
FLATTENED = 0.25
"""A constraint that leaves less than this share of a curve's variance is likely a mistake."""


def finish(
    job: Job, newton: Newton | None, balances: bool = True
) -> tuple[Fitted, dict[str, float]]:
    """The tables in standard form, over all rows given to `fit`, and the constraints' costs."""
    network, family, likelihood = job.network, job.objective.family, job.objective.likelihood
    for layer, cells in network.by_branch(job.data.rows):
        network.intercept.assign_add(layer.measure(cells, job.data.rows))
    rows, covariates = as_covariates(network.branches, job.data.rows)
    rows, shards = network.shifted(rows), map(network.shifted, job.data.shards)
    tables, intercept = network.read(), network.intercept.numpy().astype(float)
    newton = newton if newton is not None and newton.has_solved(tables) else None
    if newton is not None:
        newton.give_back(tables, intercept)
        if network.is_constrained:
            network.write(tables, intercept)
            tables, intercept = network.read(), network.intercept.numpy().astype(float)
    if not network.frozen_kinds():
        network.purify(tables, job.model.max_terms)
    tables = {term: family.identified(table) for term, table in tables.items()}
    if newton is not None and set(newton.fit.keys) == set(tables) and not covariates:
        fit = newton.fit
    else:
        if not network.is_finished:
            tables = dict(term.trimmed(table, rows.positions) for term, table in tables.items())
        # A column that its constraint has flattened is there too, to tell what that cost.
        absent = (term for term in network.mains.terms(sorted(network.bound)) if term not in tables)
        zeros = {term: np.zeros((*term.shape, network.outputs)) for term in (*absent, *covariates)}
        fit = spline_fit(likelihood, rows, tables | zeros, intercept, network.requirements)
    _drop_flattened(network, fit, tables)

    totals = Totals(family, tables, intercept)
    eta = totals.add(rows)
    sums = [working(likelihood, shard, totals.add(shard)).weights.sum() for shard in shards]
    # A shard with no rare event would pass for one without noise, so the median stands for all.
    more = 1 + len(sums) * float(np.median(sums or 0)) / fit.problem().weights.sum()
    errors = standard_errors(
        fit, posteriors(fit, 1 if job.data.has_divided_groups else more), tables
    )
    effects = dict(term.oriented(totals.effect(term, errors[term])) for term in tables)
    balances &= job.objective.custom is None
    shift = balance(family, rows, eta, totals.residual()) if balances else 0.0
    job.objective.refit_family(rows, eta + shift)
    noise = dispersion(job.objective.family, rows, eta + shift, fit.degrees_of_freedom())
    schema, intercept = job.model.encoder.schema, family.identified(intercept + shift)
    fitted = Fitted.from_standard(
        schema, job.objective.target, intercept, effects, noise, network.guarantees
    )
    return fitted, _costs(job, fit, tables) if network.is_constrained else {}


def _drop_flattened(network: AdditiveNetwork, fit: PenalisedFit, tables: dict[Term, Array]) -> None:
    """Drop the terms of which a constraint has left nothing. A parent stays while its pairs do."""
    weights = fit.problem().weights.sum(axis=1) if network.bound else None
    for term in sorted(tables, key=lambda term: -len(term.features)):
        own = network.bound.intersection(term.features)
        is_needed = len(term.features) == 1 and any(
            t != term and own <= {*t.features} for t in tables
        )
        if own and not term.is_forced and not is_needed:
            table = tables[term].reshape(-1, network.outputs)
            mass = fit.outputs[0].smoothers[term].transposed @ weights
            if mass @ np.mean((table - mass @ table / mass.sum()) ** 2, axis=1) < NO_EFFECT:
                del tables[term]


def _costs(job: Job, fit: PenalisedFit, tables: dict[Term, Array]) -> dict[str, float]:
    """The share of the loss that each constraint adds."""
    total, found = abs(fit.nats(fit.eta, fit.problem())) + 1e-300, {}
    for (subject, shape), nats in costs(fit, job.network.requirements).items():
        found[cost_key(subject, shape)] = nats / total
        term = subject if isinstance(subject, Term) else job.network.mains.all[subject]
        if nats > CERTAIN and term in fit.keys:
            (axis,) = term.axes
            free, left = (
                np.cov(each[: axis.knots].T, aweights=axis.mass[: axis.knots], ddof=0).sum()
                for each in (fit.table(term), tables.get(term, 0 * fit.table(term)))
            )
            if left < FLATTENED * free:
                columns = ", ".join(repr(job.model.encoder.schema.names[f]) for f in term.features)
                warn(
                    ConstraintWarning,
                    f"The data run against the constraint that the effect of {columns} is {shape}. "
                    f"It flattens that effect, and adds {nats / total:.1%} to the training loss. "
                    "Check its direction, and the positive class.",
                )
    return found
