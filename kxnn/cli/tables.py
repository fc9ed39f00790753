"""CSV and Parquet files as DataFrames, and back."""

import tempfile
import warnings
from argparse import Namespace
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TextIO

import duckdb
import pandas as pd

from kxnn.names import check_choice
from kxnn.schema import cells as read

BLANKS = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}
SWAP_MARKS = str.maketrans(",.", ".,")


def read_table(path: Path, options: Namespace) -> pd.DataFrame:
    """A Parquet file with its own types, or a CSV file as text. Rows are numbered as in a sheet."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if is_parquet(path):
        frame = pd.read_parquet(path).reset_index(drop=True)
        return frame.set_axis(frame.index + 1)
    cells = _read_csv(path, options)
    cells = cells.set_axis(cells.index + 1 + options.skip_rows).fillna("")
    cells = cells.apply(lambda column: column.astype("string").str.strip())
    cells = cells.loc[(cells != "").any(axis=1).astype(bool).cummax(), (cells != "").any()]
    if len(cells) < 2:
        raise ValueError(f"{path} needs a header and at least one row.")
    names = cells.iloc[0].tolist()
    if len(names) == 1 and cells.iloc[:, 0].str.contains("[,;\t|]").mean() > 0.5:
        raise ValueError(_uneven(path))
    if "" in names[1:]:
        raise ValueError(
            f"Column {names.index('', 1) + 1} of {path} has values but no name. If a title stands "
            "above the header, pass --skip-rows."
        )
    frame = cells.iloc[1:].set_axis(names, axis=1)
    if names[0] == "":
        warnings.warn("The first column has no name. It is left out, as row labels.", stacklevel=1)
        frame = frame.iloc[:, 1:]
    return frame


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def _read_csv(path: Path, options: Namespace) -> pd.DataFrame:
    separator = {"tab": "\t", "\\t": "\t"}.get(options.separator, options.separator)
    with tempfile.TemporaryDirectory() as scratch:
        # DuckDB reads UTF-8 with one kind of line end, and takes * and ? in a path as patterns.
        copy = Path(scratch, "table.csv")
        try:
            with (
                path.open(encoding=options.encoding) as source,
                copy.open("w", -1, "utf-8") as sink,
            ):
                for _ in range(options.skip_rows):
                    source.readline()
                sink.writelines(line if line.strip(" ") != "\n" else "\n" for line in source)
            dialect = {"comment": "", "quotechar": '"', "escapechar": '"', "delimiter": separator}
            return duckdb.read_csv(copy, header=False, skiprows=0, all_varchar=True, **dialect).df()
        except (UnicodeError, LookupError) as error:
            raise ValueError(
                f"{path} is not {options.encoding} text ({error}). Pass --encoding, such as cp1252 "
                "or utf-16, or save it as CSV or Parquet."
            ) from error
        except duckdb.Error as error:
            raise ValueError(
                f"{_uneven(path)} {str(error).splitlines()[0]}".replace(str(copy), str(path))
            ) from error


def _uneven(path: Path) -> str:
    return (
        f"The lines of {path} do not all have the same number of cells. If a title stands above "
        "the header, pass --skip-rows. Otherwise check the quotes, the last lines and --separator."
    )


def with_types(
    frame: pd.DataFrame, options: Namespace, levels: Mapping[str, Collection[str]]
) -> pd.DataFrame:
    """A CSV file's text as numbers, dates and blanks.

    The columns in `levels` stay text, and their listed levels are never taken for blanks.
    """
    if is_parquet(options.table):
        return frame
    typed = [
        _typed(cells, str(name), options, levels.get(str(name))) for name, cells in frame.items()
    ]
    return pd.concat(typed, axis=1)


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
        is_code = filled.str.fullmatch(r"\d+").all() and filled.str.match(r"0\d").any()
        return cells if is_code else cells.astype("float64[pyarrow]").astype(float)
    if options.date_format and filled.str.fullmatch(read.LOCAL_DATE).mean() > 0.5:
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


def find_column(name: str, columns: Iterable[str]) -> str:
    """The column of this name, or else the only one that differs from it in letter case alone."""
    columns = list(columns)
    alike = [each for each in columns if each.casefold() == name.strip().casefold()]
    if name not in columns and len(alike) == 1:
        return alike[0]
    check_choice("column", name, columns)
    return name


def select_columns(frame: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """Those of a model's columns that the frame has, under the model's spelling."""
    found = {find_column(name, frame.columns): name for name in names}
    return frame[list(found)].rename(columns=found)


def write_csv(table: pd.DataFrame, destination: Path | TextIO) -> None:
    """Write CSV in which no name or level runs as a spreadsheet formula."""
    table = table.rename(columns=_as_text)
    for name in table.select_dtypes(exclude=["number", "datetime", "timedelta"]):
        table[name] = table[name].map(_as_text)
    table.to_csv(destination, index=False, lineterminator="\n")


def _as_text(value: object) -> object:
    is_risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_risky and pd.isna(read.level_number(str(value))) else value
