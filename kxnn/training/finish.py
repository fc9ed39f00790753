"""The last steps of a fit: purify, centre, balance and measure. Each is idempotent."""

import numpy as np
from scipy import optimize

from kxnn.families import Family
from kxnn.layers import grids
from kxnn.layers.network import AdditiveNetwork
from kxnn.layers.terms import Term
from kxnn.maths.axes import Array, interpolation
from kxnn.training.newton import Newton
from kxnn.training.rows import Rows
from kxnn.training.run import Run
from kxnn.training.working import working

NEGLIGIBLE = 1e-4
"""A pair's main-effect part below this share of its size does not bring back a pruned parent."""


def finish(run: Run, newton: Newton | None) -> None:
    """Put the network in its standard form, over all rows given to `fit`."""
    network, rows = run.network, run.rows
    tables, intercept = network.read(), network.intercept.numpy().astype(float)
    has_own_loss = run.objective.custom is None
    if newton is not None and has_own_loss:
        newton.give_back(tables, intercept)
    if network.is_constrained:
        network.write(tables, intercept)
        tables, intercept = network.read(), network.intercept.numpy().astype(float)
    purify(network, tables)
    if network.ridges is not None:
        network.ridges.orient(tables)

    positions = np.asfortranarray(rows.positions)
    shares = rows.weights.mean(axis=1) / rows.weights.mean(axis=1).sum()
    eta, masses, deviations = rows.offset + intercept, {}, {}
    for term, table in tables.items():
        design = network.groups[term.kind].design(term, positions)
        values = design @ table.reshape(design.shape[1], -1)
        masses[term] = design.T @ shares
        deviations[term] = np.sqrt(shares @ (values - shares @ values) ** 2)
        eta = eta + values
    shift = balance(run.objective.family, rows, eta) if has_own_loss else 0.0

    for kind, group in network.groups.items():
        own = {term: mass for term, mass in masses.items() if term.kind == kind}
        grids.put(group.networks.mass, *group.pad(own, group.networks.mass))
    network.write(tables, intercept + shift)
    for kind, group in network.groups.items():
        own = {term: deviation for term, deviation in deviations.items() if term.kind == kind}
        slots = np.array([term.slot for term in own], int)
        scales = np.maximum(np.abs(group.combination.kernel.numpy()[slots]), 1e-30)
        grids.put(group.spread, slots, np.reshape(list(own.values()), scales.shape) / scales)

    used = newton.fit.degrees_of_freedom() if newton else 1.0
    network.dispersion.assign(working(run.objective.family, rows, eta + shift, used).dispersion)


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
            if parent in tables or (revive and matters):
                tables[term] = tables[term] - np.expand_dims(part, 1 - side)
                fine = interpolation([axis.coarse], [len(part)]) @ part
                tables[parent] = tables.get(parent, 0) + fine


def best_constant(family: Family, rows: Rows) -> Array:
    """The intercept of a model without terms."""
    guess = family.link(rows.average(rows.y)) - rows.average(rows.offset)
    return guess + balance(family, rows, rows.offset + guess)


def balance(family: Family, rows: Rows, eta: Array) -> Array:
    """The change of the intercept that makes the fitted totals equal the observed ones."""
    observed = rows.average(rows.y)
    size = rows.average(np.abs(rows.y)) + 1e-300

    def gap(shift: Array) -> Array:
        return (rows.average(np.asarray(family.mean(eta + 1 - shift))) - observed) / size

    # The solver sizes its first step by the start, so that must not be 0.
    return 1 - optimize.root(gap, np.ones(eta.shape[1]), method="lm", tol=1e-10).x
