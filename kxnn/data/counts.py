"""How many observations a table's rows stand for, which decides its knots and levels."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kxnn.data.rows import Rows
from kxnn.data.units import observation
from kxnn.families import Family
from kxnn.utils.types import Array

MANY_EVENTS, FEW_VALUES = 10, 32


@dataclass(frozen=True)
class Counts:
    weights: Array
    """Each row's observations."""
    units: int
    numbers: Array | None = None
    """Each row's unit, where one unit's rows count once."""
    are_sums: bool = False
    """Whether even a level with a single row sums up many people."""
    kept: Collection[str] = ()
    """The columns in which every level counts, however rare."""

    @classmethod
    def of(
        cls,
        features: pd.DataFrame,
        rows: Rows,
        weights: Array,
        family: Family,
        kept: Collection[str],
    ) -> "Counts":
        """`weights` are as the user gave them."""
        units = rows.units
        if units.numbers is not None and units.stay_together:
            count = len(rows) if units.are_groups else int(units.numbers.max()) + 1
            return cls(np.ones(len(rows)), count, units.numbers, kept=kept)
        if (events := _events(features, rows, weights, family)) is not None:
            return cls(np.maximum(events, 1), len(rows), are_sums=True, kept=kept)
        whole = np.ones(len(rows)) if np.any(weights % 1) else weights / observation(weights)
        return cls(whole, len(rows), kept=kept)

    def are_levels(self, features: pd.DataFrame) -> bool:
        """Whether each row is a level of its own."""
        texts = features.select_dtypes(exclude="number").items() if self.are_sums else ()
        return any(cells.is_unique for _, cells in texts)

    def by_level(self, name: str, codes: Array, levels: int) -> Array:
        """The observations of each level of a column. A code of -1 is a blank."""
        is_counted = codes >= 0
        if name in self.kept:
            return np.full(levels, np.inf)
        if self.numbers is not None:
            is_counted &= ~pd.Index(self.numbers * (levels + 1) + codes).duplicated()
        # An ID with a survey's weight is still an ID.
        is_id = is_counted.sum() < 1.5 * levels and not self.are_sums
        return np.bincount(codes[is_counted], None if is_id else self.weights[is_counted], levels)


def _events(features: pd.DataFrame, rows: Rows, weights: Array, family: Family) -> Array | None:
    """Each row's events, if the table has counts with exposures or rates with sizes, by levels."""
    are_rates = np.any(rows.y % 1)
    if not family.has_own_dispersion or not (are_rates or rows.offset.any()):
        return None
    events = rows.y.sum(axis=1) * (weights if are_rates else 1)
    if (
        np.median(events) < MANY_EVENTS
        or (features.select_dtypes("floating").nunique() > FEW_VALUES).any()
    ):
        return None
    return events
