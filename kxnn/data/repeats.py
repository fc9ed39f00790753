"""Finds the rows that repeat a customer, where no column is said to name one."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from kxnn.data import cells as read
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


def find_repeats(features: pd.DataFrame, y: Array) -> Repeats:
    """The groups that many-valued columns reveal, or else the sets of identical rows."""
    is_long = len(features) > SAMPLE
    chosen = np.sort(np.random.default_rng(2**40).permutation(len(features))[:SAMPLE])
    sample = _codes(features.iloc[chosen] if is_long else features)
    if not sample:
        return Repeats()
    texts = [name for name, cells in features.items() if cells.dtype.kind not in "fiumM"]

    def numbered(key: list[str]) -> Array:
        columns = _codes(features[key]) if is_long else {name: sample[name] for name in key}
        return pd.factorize(_joined(columns))[0]

    if key := _revealing(sample):
        numbers = numbered(key)
        is_large = np.median(np.bincount(numbers)[numbers]) >= LARGE_GROUP
        within = _share_within(numbers, y)
        if within < SAME if _is_factor(sample, key, texts) else is_large or within < ALIKE:
            return Repeats(numbers, True, tuple(key))
    if not _repeats(_joined(sample)):
        return Repeats()
    numbers = numbered(key := list(sample))
    within, is_many = _share_within(numbers, y), numbers.max() >= LEAST_UNITS
    is_odd = _is_beyond_chance(sample)
    if _is_factor(sample, key, texts) and not (within < SAME and is_odd):
        return Repeats()
    are_copies = (is_many or is_odd) if within < ALIKE else (is_many and is_odd)
    return Repeats(numbers, False, tuple(key) if are_copies else ())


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


def _is_beyond_chance(columns: Codes) -> bool:
    """Whether most rows that agree in all these columns are copies, in units of like sizes."""
    varied = [codes for codes in columns.values() if np.ptp(codes)]
    if len(varied) < 2:
        return False
    # Correlated columns agree more often, as under a normal copula.
    spread = np.sqrt(max(np.linalg.det(np.corrcoef(varied[:MOST_COLUMNS])), 1e-6))
    chance = np.prod([_agreement(codes) for codes in varied]) / spread
    return bool(_agreement(pd.factorize(_joined(columns))[0]) > BEYOND_CHANCE * chance)


def _revealing(columns: Codes) -> list[str]:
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
                if is_common and _is_beyond_chance({name: columns[name] for name in own}):
                    repeats[own] = rows - len(sizes)
                    break
    best = max(repeats, key=repeats.__getitem__, default=())
    if not best or repeats[best] > rows - LEAST_UNITS:
        return []
    # Where whole rows repeat about as often, nothing drifts.
    return list(best) if _repeats(_joined(columns)) < 0.9 * repeats[best] else []


def _share_within(numbers: Array, y: Array) -> float:
    sizes = np.bincount(numbers)
    within = np.sum((y - (np.bincount(numbers, y) / sizes)[numbers]) ** 2)
    return float(within / ((len(y) - len(sizes)) * y.var() + 1e-300))


def _is_factor(sample: Codes, key: list[str], texts: list[str]) -> bool:
    """Whether the units are the levels of a column with an effect to learn, as postcodes are."""
    units = _joined({name: sample[name] for name in key})
    units, count = pd.factorize(units)[0], len(pd.unique(units))
    return any(
        len(pd.unique(_joined({"unit": units, "level": sample[name]}))) < 2 * sample[name].max()
        and sample[name].max() > count / 2
        for name in texts
    )
