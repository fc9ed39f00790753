"""A table's columns, matched by name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kxnn.data import branch_cells
from kxnn.data.cells import Kind, kind_of
from kxnn.data.column import Column
from kxnn.data.counts import Counts
from kxnn.data.frames import as_frame, check_unique, is_unnamed, require_columns
from kxnn.data.knots import knot_budget
from kxnn.maths.axes import Axis
from kxnn.utils.checks import check_choice
from kxnn.utils.threads import in_threads
from kxnn.utils.types import Array

MAX_COLUMNS = 10_000


@dataclass(frozen=True, eq=False)
class Schema:
    """What a model knows about its input columns."""

    columns: tuple[Column, ...]

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def axes(self) -> list[Axis]:
        return [column.axis for column in self.columns]

    @cached_property
    def branches(self) -> list[Column]:
        """The columns that branches read."""
        return [column for column in self.columns if column.shape is not None]

    def branch_cells(self, frame: pd.DataFrame) -> Array:
        """Their (rows, branches) cells."""
        cells = [branch_cells.read(each, frame[each.name]) for each in self.branches]
        return np.stack(cells, axis=1) if cells else np.empty((len(frame), 0), object)

    def with_branches(self, frame: pd.DataFrame) -> "Schema":
        """With this frame's columns, which were learnt as constants, marked for branches."""
        learn = branch_cells.learn_branch
        return Schema(
            tuple(learn(c, frame[c.name]) if c.name in frame else c for c in self.columns)
        )

    def index(self, name: object, argument: str) -> int:
        """The number of a column that the user named in `argument`."""
        check_choice(f"column in {argument}", str(name), self.names)
        return self.names.index(str(name))

    def frame(self, table: Any) -> pd.DataFrame:
        """The table as a DataFrame that has each of the columns once."""
        frame = as_frame(table)
        if is_unnamed(table):
            if frame.shape[1] != len(self.names):
                raise ValueError(
                    f"The array has {frame.shape[1]} columns, but the model has {len(self.names)}."
                )
            return frame.set_axis(self.names, axis=1)
        require_columns(self.names, frame)
        return frame

    def read(self, frame: pd.DataFrame) -> list[Array]:
        """Each column as float64 numbers or level slots, NaN where blank."""

        def read(column: Column) -> Array:
            return column.read(frame[column.name])

        if len(frame) != 1:
            return in_threads(read, self.columns, len(frame))
        # For one row, taking each column out of the frame would be most of the work.
        row = dict(zip(frame.columns.tolist(), frame.to_numpy(object)[0], strict=True))
        plain = ((column, column.read_plain(row[column.name])) for column in self.columns)
        return [read(c) if value is None else np.array([value], float) for c, value in plain]

    def get_config(self) -> list[dict[str, Any]]:
        return [column.get_config() for column in self.columns]

    @classmethod
    def from_config(cls, config: Sequence[dict[str, Any]]) -> "Schema":
        return cls(tuple(map(Column.from_config, config)))

    @classmethod
    def learn(
        cls,
        frame: pd.DataFrame,
        weights: Array | None = None,
        categorical: Collection[str] = (),
        special_values: Mapping[str, Sequence[float]] | Sequence[float] | None = None,
        detail: int = 1,
        most_knots: Mapping[str, int] | None = None,
        numeric: Collection[str] = (),
        counts: Counts | None = None,
    ) -> "Schema":
        """Learn every column from the training rows.

        `detail` multiplies the usual number of knots, and `most_knots` sets it by column.
        Text in the `numeric` columns is read as numbers. Codes with no column are for all numbers.
        """
        shared: Sequence[float] = ()
        if not isinstance(special_values, Mapping):
            shared, special_values = special_values or (), {}
        if not len(frame) or not 0 < frame.shape[1] <= MAX_COLUMNS:
            raise ValueError(
                f"A table needs rows, and 1 to {MAX_COLUMNS:,} columns: got shape {frame.shape}."
            )
        check_unique(frame, frame.columns)
        for argument, names in [("categorical", categorical), ("special_values", special_values)]:
            for name in names:
                check_choice(f"column in {argument}", name, frame.columns)
        weights = np.ones(len(frame)) if weights is None else weights
        counts = counts or Counts(np.ones(len(frame)), len(frame))
        usual, most_knots = detail * knot_budget(counts.units)[0], most_knots or {}

        def learn(name: str) -> Column:
            cells, codes = frame[name], special_values.get(name, ())
            declared: dict[bool, Kind] = {name in numeric: "number", name in categorical: "levels"}
            kind = declared.get(True) or kind_of(cells, f"column {name!r}")
            codes = codes or (shared if kind == "number" else ())
            return Column.learn(
                name, cells, weights, counts, kind, codes, most_knots.get(name, usual)
            )

        return cls(tuple(in_threads(learn, frame.columns.tolist(), len(frame))))
