"""DataFrames as CSV."""

import io
from typing import TextIO

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from kxnn.data.cells import level_number


def write_csv(table: pd.DataFrame, destination: TextIO, header: bool = True) -> None:
    """Write CSV in which no name or level runs as a spreadsheet formula."""
    table = table.rename(columns=_as_text)
    for name in table.select_dtypes(exclude=["number", "datetime", "timedelta"]):
        table[name] = table[name].map(_as_text)
    # Arrow writes numbers much faster than pandas, but quotes all text.
    is_numeric = bool((table.dtypes == "float64").all() and table.notna().all(axis=None))
    table[: 0 if is_numeric else None].to_csv(
        destination, header=header, index=False, lineterminator="\n"
    )
    if is_numeric:
        lines, numbers = io.BytesIO(), pa.Table.from_pandas(table, preserve_index=False)
        csv.write_csv(numbers, lines, csv.WriteOptions(include_header=False))
        destination.write(lines.getvalue().decode())


def _as_text(value: object) -> object:
    is_risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_risky and pd.isna(level_number(str(value))) else value
