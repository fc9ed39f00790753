"""Finds the rows that repeat a customer, where no column is said to name one."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from kxnn.data import cells as read
from kxnn.maths.capping import self_tuned_cap
from kxnn.utils.types import Array

SAMPLE = 20_000
MANY_VALUES, MOST_COLUMNS, TRIES = 8, 24, 30
BEYOND_CHANCE = 20
"""Columns mark units if rows agree in all of them this many times as often as by chance."""
LEAST_REPEATS, LEAST_UNITS = 0.25, 30
LARGE_GROUP = 6
"""Smaller groups whose targets differ leave little to memorise, and count as rows."""
SAME, ALIKE = 1e-6, 0.1
"""The share of the target's variance within units, up to which their targets are so."""

Codes = Mapping[str, Array]


class Repeats(NamedTuple):
    """The first fields of `Units`."""

    numbers: Array | None = None
    are_groups: bool = False
    key: tuple[str, ...] = ()


def find_repeats(features: pd.DataFrame, y: Array, declared: Collection[str] = ()) -> Repeats:
    """The groups that many-valued columns reveal, or else the sets of identical rows.

    The levels of a `declared` column are never taken for customers.
    """
    is_long = len(features) > SAMPLE
    chosen = np.sort(np.random.default_rng(2**40).permutation(len(features))[:SAMPLE])
    some = features.iloc[chosen] if is_long else features
    if not (sample := _codes(some)):
        return Repeats()
    texts = [n for n, cells in some.items() if cells.dtype.kind not in "fiumM" or n in declared]

    def numbered(key: list[str]) -> tuple[Array, Codes]:
        columns = _codes(features[key]) if is_long else {name: sample[name] for name in key}
        return pd.factorize(_joined(columns))[0], columns

    def is_factor(key: list[str], are_ids: bool) -> bool:
        return any(n in declared or not are_ids for n in _factors(sample, key, texts))

    if key := _revealing(sample, texts) or _memorable(some, sample, texts, y[chosen]):
        numbers, columns = numbered(key)
        within, size = share_within(numbers, y), np.median(np.bincount(numbers)[numbers])
        if (within < ALIKE or size >= LARGE_GROUP) and not is_factor(key, within < SAME):
            return Repeats(_divided(numbers, y, columns), True, tuple(key))
    if not _repeats(_joined(sample)):
        return Repeats()
    numbers, columns = numbered(key := list(sample))
    within, is_many = share_within(numbers, y), numbers.max() >= LEAST_UNITS
    is_odd = _is_beyond_chance(sample, texts)
    if is_factor(key, within < SAME and is_odd) or (within < ALIKE and _is_full_grid(sample)):
        return Repeats()
    if (is_many or is_odd) if within < ALIKE else (is_many and is_odd):
        return Repeats(_divided(numbers, y, columns), False, tuple(key))
    return Repeats(numbers)


def usual_sizes(numbers: Array, y: Array) -> Array:
    """For each row, the most rows that a unit can have without swamping those of its class."""
    sizes = np.bincount(numbers)
    means = np.bincount(numbers, y) / sizes
    classes = means.round() if len(pd.unique(y)) <= MANY_VALUES else 0 * means
    usual = np.zeros(len(sizes))
    for own in (classes == each for each in np.unique(classes)):
        usual[own] = self_tuned_cap(sizes[own], np.clip(own.sum() / 20, 1, 50))
    return usual[numbers]


def share_within(numbers: Array, y: Array) -> float:
    """The share of the target's variance that lies within units."""
    sizes = np.bincount(numbers)
    within = np.sum((y - (np.bincount(numbers, y) / sizes)[numbers]) ** 2)
    return float(within / ((len(y) - len(sizes)) * y.var() + 1e-300))


def _divided(numbers: Array, y: Array, columns: Codes) -> Array:
    """A very large unit with no value of its own is a common profile, as of idle accounts.

    It counts as several.
    """
    sizes, usual = np.bincount(numbers)[numbers], np.ceil(usual_sizes(numbers, y))
    for codes in columns.values():
        usual[np.bincount(codes)[codes] == sizes] = np.inf
    places = pd.Series(numbers).groupby(numbers).cumcount().to_numpy()
    return numbers + len(numbers) * (places // usual).astype(int)


def _codes(frame: pd.DataFrame) -> dict[str, Array]:
    """Each column's values as numbers from 0, which for numbers keep their order."""
    return {
        name: pd.factorize(cells, sort=True)[0] + 1
        if cells.dtype.kind in "fiumM"
        else read.distinct_values(cells, f"column {name!r}")[0] + 1
        for name, cells in frame.items()
    }


def _joined(columns: Codes) -> Array:
    """A number for each row's combination of codes."""
    key, size = np.zeros(len(next(iter(columns.values()))), np.int64), 1
    for codes in columns.values():
        if size * (width := int(codes.max()) + 1) > 2**62:
            key, distinct = pd.factorize(key)
            if (size := len(distinct)) == len(key):
                break
        key, size = key * width + codes, size * width
    return key


def _repeats(key: Array) -> int:
    return len(key) - len(pd.unique(key))


def _agreement(codes: Array) -> float:
    """The chance that two rows have the same code."""
    sizes = np.bincount(codes)
    return float(sizes @ (sizes - 1) / len(codes) ** 2)


def _is_beyond_chance(columns: Codes, texts: list[str]) -> bool:
    """Whether rows agree in all these columns far more often than by chance."""
    # Levels may determine each other, as a postcode does a region, so they count as one column.
    levels = {name: codes for name, codes in columns.items() if name in texts}
    varied = [codes for name, codes in columns.items() if name not in texts]
    varied += [pd.factorize(_joined(levels))[0]] if levels else []
    varied = [codes for codes in varied if np.ptp(codes)]
    if len(varied) < 2:
        return False
    # Correlated columns agree more often, as under a normal copula. A column's transforms go.
    correlation = np.corrcoef(varied := varied[:MOST_COLUMNS])
    own = np.flatnonzero(~np.any(np.abs(np.tril(correlation, -1)) > 0.98, axis=1))
    spread = np.sqrt(max(np.linalg.det(correlation[np.ix_(own, own)]), 1e-6))
    chance = np.prod([_agreement(varied[each]) for each in own]) / spread
    return bool(_agreement(pd.factorize(_joined(columns))[0]) > BEYOND_CHANCE * chance)


def _revealing(columns: Codes, texts: list[str]) -> list[str]:
    """Many-valued columns in which most rows agree with others beyond chance, if there are any.

    Some columns of a unit drift, so small sets of columns are tried.
    """
    rows = len(next(iter(columns.values())))
    least = LEAST_REPEATS * rows * (0.2 if rows == SAMPLE else 1)
    chances = {name: _agreement(codes) for name, codes in columns.items()}
    names = [n for n in columns if chances[n] < 1 / MANY_VALUES and _repeats(columns[n]) >= least]
    names = sorted(names, key=lambda name: (chances[name], name))[:MOST_COLUMNS]
    rng = np.random.default_rng(0)
    repeats: dict[tuple[str, ...], int] = {}
    for order in (rng.permutation(names).tolist() for _ in range(TRIES * (len(names) > 1))):
        key = columns[order[0]]
        for size in range(2, len(names) + 1):
            key = pd.factorize(_joined({"key": key, "next": columns[order[size - 1]]}))[0]
            own, sizes = tuple(sorted(order[:size])), np.bincount(key)
            if rows - len(sizes) < least:
                break
            if _agreement(key) > 10 * BEYOND_CHANCE * np.prod([chances[name] for name in own]):
                is_common = rows == SAMPLE or np.median(sizes[key]) > 1
                if is_common and _is_beyond_chance({name: columns[name] for name in own}, texts):
                    repeats[own] = rows - len(sizes)
                    break
    best = max(repeats, key=repeats.__getitem__, default=())
    if not best or repeats[best] > rows - LEAST_UNITS:
        return []
    # Where whole rows repeat about as often, nothing drifts.
    return list(best) if _repeats(_joined(columns)) < 0.9 * repeats[best] else []


def _memorable(frame: pd.DataFrame, columns: Codes, texts: list[str], y: Array) -> list[str]:
    """A measurement whose repeated values each have one target, and the next value another."""
    for name, codes in columns.items():
        count = len(codes) - _repeats(codes)
        if name in texts or not LEAST_UNITS <= count <= len(codes) / 2:
            continue
        values = pd.to_numeric(frame[name]).dropna().to_numpy(float)
        numbers = np.unique(codes, return_inverse=True)[1]
        means = np.bincount(numbers, y) / np.bincount(numbers)
        is_code = not np.any(values % 1) and np.ptp(values) < 5 * count
        is_erratic = np.mean(np.diff(means) ** 2) > means.var() / 2 > 0
        if is_erratic and not is_code and share_within(numbers, y) < ALIKE:
            return [name] if _repeats(_joined(columns)) < 0.9 * _repeats(codes) else []
    return []


def _is_full_grid(columns: Codes) -> bool:
    """Whether nearly every combination occurs, so that a new row will be like an old one."""
    sizes = [size for codes in columns.values() if (size := len(pd.unique(codes))) > 1]
    return len(sizes) > 1 and len(pd.unique(_joined(columns))) / 0.9 > math.prod(sizes)


def _factors(sample: Codes, key: list[str], texts: list[str]) -> list[str]:
    """The columns whose levels are all but the same as the units, as postcodes can be."""
    units = pd.factorize(_joined({name: sample[name] for name in key}))[0]

    def are_same(levels: Array) -> bool:
        both = len(units) - _repeats(_joined({"unit": units, "level": levels}))
        return bool(min(levels.max(), units.max() + 1) > 0.9 * both)

    return [name for name in texts if are_same(sample[name])]
