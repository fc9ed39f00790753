"""The rows of a stream that a schema must see, however rare they are."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from kxnn.data.cells import distinct_values
from kxnn.data.column import MAX_LEVELS, RARE
from kxnn.utils.types import Array

MOST_NUMBERS = 128
"""A numeric column with more distinct values than this gets no rows for them."""
MOST_ROWS = RARE * MAX_LEVELS


class RareRows:
    """Finds the first rows with each level, class, code or blank, and each column's extremes."""

    def __init__(
        self, categorical: Collection[str], codes: Collection[float], unread: Collection[str] = ()
    ) -> None:
        self.categorical, self.codes, self.unread = categorical, codes, list(unread)
        self.watches: dict[tuple[int, Any], _Watch] = {}

    def add(self, first: int, *tables: pd.DataFrame) -> None:
        """Look at a batch that starts at row `first`. It may be several tables side by side."""
        for side, table in enumerate(tables):
            for name, cells in table.drop(columns=self.unread, errors="ignore").items():
                is_number = cells.dtype.kind in "fiumM" and name not in self.categorical
                watch = _Watch(MOST_NUMBERS if is_number else MAX_LEVELS, self.codes)
                self.watches.setdefault((side, name), watch).add(first, cells)

    def rows(self) -> Array:
        """Their numbers. Where they are too many, the columns with the most levels go without."""
        rows = [row for watch in self.watches.values() for _, row in watch.extremes.values()]
        for own in sorted((watch.level_rows() for watch in self.watches.values()), key=len):
            rows += own if len(rows) + len(own) <= MOST_ROWS else []
        return np.unique(np.array(rows, int))


class _Watch:
    """What one column has held so far."""

    def __init__(self, most: int, codes: Collection[float]) -> None:
        self.most, self.codes = most, codes
        self.extremes: dict[str, tuple[float, int]] = {}
        self.levels: defaultdict[Any, list[int]] | None = defaultdict(list)

    def add(self, first: int, cells: pd.Series) -> None:
        blank = cells.isna().to_numpy()
        if blank.any():
            self.extremes.setdefault("blank", (0, first + int(blank.argmax())))
        if cells.dtype.kind in "fiumM" and not blank.all():
            numbers = pd.to_numeric(cells).to_numpy(float, na_value=np.nan)
            for end, signed in [("least", numbers), ("greatest", -numbers)]:
                at = int(np.where(blank, np.inf, signed).argmin())
                found = signed[at], first + at
                self.extremes[end] = min(self.extremes.get(end, found), found)
            for code in self.codes:
                if (is_code := np.isclose(numbers, code, rtol=1e-7, atol=0)).any():
                    self.extremes.setdefault(str(code), (0, first + int(is_code.argmax())))
        if self.levels is None:
            return
        codes, values = distinct_values(cells, f"column {cells.name!r}")
        if len(self.levels.keys() | values) > self.most:
            self.levels = None
            return
        # A level needs as many rows as save it from being pooled.
        wanted = np.array([*(len(self.levels[value]) < RARE for value in values), False])
        rows = pd.Series(codes)[wanted[codes]]
        for row, code in rows.groupby(rows).head(RARE).items():
            self.levels[values[code]].append(first + row)

    def level_rows(self) -> list[int]:
        own = (self.levels or {}).values()
        least = RARE if len(own) > MOST_NUMBERS else 1  # The others will be pooled.
        return [row for rows in own if len(rows) >= least for row in rows[:RARE]]
