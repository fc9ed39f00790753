"""The intercept and the dispersion, which need no terms."""

import numpy as np
from scipy import optimize

from kxnn.data.rows import Rows
from kxnn.families import Family
from kxnn.utils.types import Array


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
