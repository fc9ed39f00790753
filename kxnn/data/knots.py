"""Where a numeric column's knots go."""

import numpy as np
import pandas as pd

from kxnn.utils.types import Array

BY_QUANTILE = 0.7
"""The share of the knots that follows the data's density. The rest is spread evenly."""
TAIL = 0.002
"""The share of rows at each end that the even spread ignores, so outliers do not stretch it."""
UNEVEN = 0.18
"""The largest gap between a column's distribution function and an even spread's."""


def knot_budget(rows: int) -> tuple[int, int]:
    """The most knots for a main effect, and for each side of a pair."""
    return int(np.clip(2 * rows**0.5, 16, 256)), int(np.clip(rows**0.4, 20, 48))


def tally(values: Array, weights: Array) -> tuple[Array, Array]:
    """The sorted distinct values, and the weight of each."""
    if len(weights) and weights.min() == weights.max():
        # Counting needs no indirect sort, which is much slower.
        distinct, counts = np.unique(values, return_counts=True)
        return distinct, counts * weights[0]
    distinct, inverse = np.unique(values, return_inverse=True)
    return distinct, np.bincount(inverse, weights)


def place_knots(distinct: Array, weights: Array, most: int) -> tuple[Array, Array, Array]:
    """Knots among a `tally`, with their ranks from 0 to 1 and their standardised values."""
    if len(distinct) < 2:
        return distinct, np.zeros(len(distinct)), np.zeros(len(distinct))
    mass = weights / weights.sum()
    quantiles = np.cumsum(mass) - mass / 2
    unit = _to_unit(distinct)
    low, high = np.interp([TAIL, 1 - TAIL], quantiles, unit)
    inner = np.interp([0.05, 0.95], quantiles, unit)
    reach = 3 * (inner[1] - inner[0])
    low, high = max(low, inner[0] - reach), min(high, inner[1] + reach)
    ranks = _to_unit(BY_QUANTILE * quantiles + (1 - BY_QUANTILE) * _to_unit(unit.clip(low, high)))

    tamed = unit.clip(low - reach, high + reach)
    tamed = _to_unit(tamed)
    tamed -= mass @ tamed
    kept = spread_evenly(ranks, most)
    return distinct[kept], ranks[kept], tamed[kept] / np.sqrt(mass @ tamed**2)


def spread_evenly(ranks: Array, most: int) -> Array:
    """The indices of at most `most` of the sorted ranks, evenly spaced, with both ends."""
    if len(ranks) <= most:
        return np.arange(len(ranks))
    nearest = np.interp(np.linspace(0, 1, most), ranks, np.arange(len(ranks)))
    return np.unique(np.rint(nearest).astype(int))


def knot_slots(knots: Array, ranks: Array, most: int) -> Array:
    """Each knot's position among at most `most` of them."""
    shared = knots[spread_evenly(ranks, most)]
    return np.interp(knots, shared, np.arange(len(shared)))


def commonest_slots(totals: Array, most: int) -> Array:
    """Each level's slot among at most `most`. The rarer levels share one."""
    place = np.argsort(np.argsort(-totals, kind="stable"))
    return pd.factorize(np.minimum(place, most - 1))[0].astype(float)


def extended(slots: Array, size: int) -> Array:
    """Give each of the remaining slots, up to `size`, a slot of its own."""
    return np.concatenate([slots, slots.max(initial=-1) + 1 + np.arange(size - len(slots))])


def _to_unit(values: Array) -> Array:
    return (values - values[0]) / (values[-1] - values[0] or 1.0)


def reach(knots: Array, mass: Array, is_time: bool) -> tuple[float, float]:
    """How far beyond its knots a column's new values can be expected to lie.

    A date, or a number that is evenly spread as a year is, has hard ends. Any other has tails, and
    the longer they are, the further they can go on.
    """
    if len(knots) < 2:
        return -np.inf, np.inf
    ends, shares = knots[[0, -1]], np.cumsum(mass) / mass.sum()
    margins = np.full(2, 0.05 * np.ptp(knots))
    if not is_time and np.abs(shares - mass / mass.sum() / 2 - _to_unit(knots)).max() > UNEVEN:
        low, middle, high = knots[np.searchsorted(shares, [0.05, 0.5, 0.95])]
        tails, bulks = np.abs(ends - [low, high]), np.abs(middle - np.array([low, high]))
        margins = np.maximum(2 * tails * (1 + tails / (bulks + tails / 30 + 1e-300)), 10 * margins)
    return ends[0] - margins[0], ends[1] + margins[1]
