"""The last steps of a fit: purify, centre, balance and measure. Each is idempotent."""

import numpy as np
from scipy import optimize

from kxnn.families import Family
from kxnn.layers.network import AdditiveNetwork
from kxnn.layers.terms import Term
from kxnn.maths.axes import Array, interpolation
from kxnn.maths.posterior import Posterior
from kxnn.maths.selection import CERTAIN
from kxnn.maths.shapes import cost_key
from kxnn.training.bands import posteriors, spline_fit, standard_errors
from kxnn.training.constrained import costs
from kxnn.training.newton import Newton
from kxnn.training.penalised import PenalisedFit
from kxnn.training.rows import Rows
from kxnn.training.run import Run
from kxnn.training.totals import Totals
from kxnn.training.working import working

NEGLIGIBLE = 1e-4
"""A pair's main-effect part below this share of its size does not bring back a pruned parent."""
NO_EFFECT = 0.1
"""A term whose squared size is below this many squared standard errors changes nothing."""
FLATTENED = 0.25
"""A constraint that leaves less than this share of a curve's variance is likely a mistake."""


def finish(run: Run, newton: Newton | None) -> None:
    """Put the network in its standard form, over all rows given to `fit`."""
    network, rows, family = run.network, run.rows, run.objective.family
    tables, intercept = network.read(), network.intercept.numpy().astype(float)
    has_own_loss = run.objective.custom is None
    if newton is not None and has_own_loss:
        newton.give_back(tables, intercept)
    if network.is_constrained:
        network.write(tables, intercept)
        tables, intercept = network.read(), network.intercept.numpy().astype(float)
    frozen = network.frozen_kinds()
    if not frozen:
        purify(network, tables)
    tables = {term: family.identified(table) for term, table in tables.items()}

    is_solved = newton is not None and set(newton.fit.keys) == set(tables)
    if network.ridges is not None and not is_solved and not network.is_finished:
        network.ridges.trim(tables, rows.positions)
    fit = (
        newton.fit if newton and is_solved else spline_fit(network, family, rows, tables, intercept)
    )
    _drop_flattened(run, fit, tables)
    totals = Totals(network, family, tables, intercept)
    eta = totals.add(rows)
    sums = [working(family, shard, totals.add(shard)).weights.sum() for shard in run.shards]
    # A shard with no rare event would pass for one without noise, so the median stands for all.
    information = len(sums) * float(np.median(sums or 0))
    masses, deviations = totals.masses(), totals.deviations()
    joint = posteriors(fit, information)
    errors = standard_errors(fit, joint, tables)
    _record_costs(run, fit, joint, tables)
    if network.ridges is not None and "ridge" not in frozen:
        network.ridges.orient(tables, errors, masses)
    shift = balance(family, rows, eta, totals.residual()) if has_own_loss else 0.0

    groups = [group for kind, group in network.groups.items() if kind not in frozen]
    for group in groups:
        group.store(group.networks.mass, masses)
        group.store(group.errors, errors)
    trained = {term: table for term, table in tables.items() if term.kind not in frozen}
    network.write(trained, family.identified(intercept + shift))
    for group in groups:
        group.set_deviations(deviations)
    run.objective.refit_family(rows, eta + shift)
    network.dispersion.assign(
        dispersion(run.objective.family, rows, eta + shift, fit.degrees_of_freedom())
    )


def _drop_flattened(run: Run, fit: PenalisedFit, tables: dict[Term, Array]) -> None:
    """Drop the terms of which a constraint has left nothing."""
    network = run.network
    bound, forced = {each.feature for each in network.guarantees}, network.forced()
    weights = fit.problem().weights.sum(axis=1) if bound else None
    for term in sorted(tables, reverse=True):  # A main effect stays as long as its pairs do.
        if bound & {*term.features} and term not in network.needed() | forced:
            table = tables[term].reshape(-1, tables[term].shape[-1])
            mass = fit.outputs[0].smoothers[term].transposed @ weights
            if mass @ np.mean((table - mass @ table / mass.sum()) ** 2, axis=1) < NO_EFFECT:
                network.prune([term])
                del tables[term]


def _record_costs(
    run: Run, fit: PenalisedFit, joint: list[Posterior], tables: dict[Term, Array]
) -> None:
    if not run.network.is_constrained:
        return
    names, run.model.record.costs = run.model.encoder.schema.names, {}
    _, weights, dispersion = fit.problem()
    scale = max(sum(each.roots[0] ** 2 for each in joint) / weights.sum(), 1)
    total = abs(fit.nats(fit.eta, dispersion)) * scale + 1e-300
    for (subject, shape), nats in costs(run.network, joint).items():
        run.model.record.costs[cost_key(subject, shape)] = nats / total
        term = subject if isinstance(subject, Term) else Term("main", subject, (subject,))
        if nats > CERTAIN and term in fit.keys:
            (axis,) = run.network.groups[term.kind].grid(term)
            free, bound = (
                np.cov(each[: axis.knots].T, aweights=axis.mass[: axis.knots], ddof=0).sum()
                for each in (fit.table(term), tables.get(term, 0 * fit.table(term)))
            )
            if bound < FLATTENED * free:
                columns = ", ".join(repr(names[feature]) for feature in term.features)
                run.flattened[f"the effect of {columns} is {shape}"] = nats / total


def purify(network: AdditiveNetwork, tables: dict[Term, Array], revive: bool = True) -> None:
    """Move each pair's main-effect parts into its parents' tables. Their sum does not change.

    The parts are averages under the partner's marginal. Under the joint weights, a monotone model
    could get a main effect that is not monotone. `revive` lets a pruned parent be a term again.
    """
    for term in [term for term in tables if term.kind == "pair"]:
        axes = [network.mains.axes[feature] for feature in term.features]
        for side, (feature, axis) in enumerate(zip(term.features, axes, strict=True)):
            part = np.tensordot(axes[1 - side].coarsened.mass, tables[term], axes=(0, 1 - side))
            part -= axis.coarsened.mass @ part
            parent = Term("main", feature, (feature,))
            matters = np.abs(part).max() > NEGLIGIBLE * np.abs(tables[term]).max()
            if parent in tables or (revive and matters and not network.is_barred(parent)):
                tables[term] = tables[term] - np.expand_dims(part, 1 - side)
                fine = interpolation([axis.coarse], [len(part)]) @ part
                tables[parent] = tables.get(parent, 0) + fine


def best_constant(family: Family, rows: Rows) -> Array:
    """The intercept of a model without terms."""
    with np.errstate(divide="ignore"):
        guess = family.link(rows.average(rows.y)) - rows.average(rows.offset)
    if not np.isfinite(guess).all():
        raise ValueError(f"The target is 0 in every row, which a {family.name} model cannot fit.")
    eta = rows.offset + guess
    return guess + balance(family, rows, eta, rows.average(rows.y - np.asarray(family.mean(eta))))


def balance(family: Family, rows: Rows, eta: Array, residual: Array) -> Array:
    """The change of the intercept that raises the rows' mean prediction by `residual`."""
    observed = rows.average(np.asarray(family.mean(eta))) + residual
    size = rows.average(np.abs(rows.y)) + 1e-300

    def gap(shift: Array) -> Array:
        return (rows.average(np.asarray(family.mean(eta + 1 - shift))) - observed) / size

    # The solver sizes its first step by the start, so that must not be 0.
    return 1 - optimize.root(gap, np.ones(eta.shape[1]), method="lm", tol=1e-10).x


def dispersion(family: Family, rows: Rows, eta: Array, used: Array | float) -> Array:
    """Pearson's estimate for a row of average weight, after `used` degrees of freedom."""
    mean = np.asarray(family.mean(eta))
    squares = (rows.y - mean) ** 2 / np.maximum(family.variance(mean), 1e-300)
    return np.clip(rows.average(squares) / rows.unused_share(used), 1e-30, 1e30)
