"""A CSV file's text as numbers, dates and blanks."""

from argparse import Namespace
from collections.abc import Collection, Mapping

import pandas as pd

from kxnn.cli.tables import is_parquet
from kxnn.data import cells as read
from kxnn.data.dates import WRITTEN_DATE
from kxnn.utils.threads import in_threads

BLANKS = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}
SWAP_MARKS = str.maketrans(",.", ".,")


def with_types(
    frame: pd.DataFrame, options: Namespace, levels: Mapping[str, Collection[str]]
) -> pd.DataFrame:
    """The columns in `levels` stay text, and their listed levels are never taken for blanks."""
    if is_parquet(options.table):
        return frame

    def typed(cells: pd.Series) -> pd.Series:
        return _typed(cells, str(cells.name), options, levels.get(str(cells.name)))

    return pd.concat(in_threads(typed, [cells for _, cells in frame.items()], len(frame)), axis=1)


def has_leading_zero(frame: pd.DataFrame, options: Namespace) -> set[str]:
    """The columns of a CSV file in which a cell begins like 007."""
    columns = () if is_parquet(options.table) else frame.items()
    return {name for name, cells in columns if cells.str.match(r"0\d").any()}


def code_columns(frame: pd.DataFrame, zero_led: Collection[str]) -> list[str]:
    """Those of the `zero_led` columns that hold whole numbers alone."""
    own = ((name, cells) for name, cells in frame.items() if name in zero_led)
    return [name for name, cells in own if (cells.str.fullmatch(r"\d+") | cells.isin(BLANKS)).all()]


def _typed(
    cells: pd.Series, name: str, options: Namespace, levels: Collection[str] | None
) -> pd.Series:
    cells = cells.mask(cells.isin(BLANKS.difference(levels or ())))
    if options.decimal == ",":
        is_number = cells.str.fullmatch(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?").fillna(False)
        is_number &= (cells.str.count(r"\.") < 2) & ~cells.isin(levels or ())
        cells = cells.mask(is_number.fillna(False), cells.str.translate(SWAP_MARKS))
    if levels is not None:
        return cells
    filled, what = cells.dropna(), f"column {name!r}"
    if filled.str.fullmatch(read.NUMBER).all():
        return cells.astype("float64[pyarrow]").astype(float)
    if options.date_format and filled.str.fullmatch(WRITTEN_DATE).mean() > 0.5:
        dates = pd.to_datetime(cells, format=options.date_format, errors="coerce")
        for row, text in filled[dates.isna()].items():
            raise ValueError(
                f"In {what}, row {row} has {text!r}, which --date-format does not fit."
            )
        return dates
    # A bad cell must be found now: among the training rows alone, the rest could pass for codes.
    if read.kind_of(cells, what) == "number":
        return pd.Series(read.read_numbers(cells, "number", what), cells.index, name=name)
    return cells
