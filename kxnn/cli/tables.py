"""CSV and Parquet files as streams of DataFrames."""

import tempfile
import warnings
from argparse import Namespace
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa
from pyarrow import compute, dataset

from kxnn.data.batches import batch_rows, gathered
from kxnn.data.frames import require_columns
from kxnn.utils.checks import check_choice


@contextmanager
def open_table(options: Namespace) -> Iterator[Callable[[], Iterator[pd.DataFrame]]]:
    """Yield a function that reads the table in batches, as often as it is called.

    Parquet has its own types, and CSV is text. Rows are numbered as in a sheet.
    """
    path = options.table
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if is_parquet(path):
        yield partial(_parquet_batches, path)
        return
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
                # A spreadsheet saves an empty line as separators alone.
                sink.writelines(line if line.strip(" ,;\t|\n") else "\n" for line in source)
        except (UnicodeError, LookupError) as error:
            raise ValueError(
                f"{path} is not {options.encoding} text ({error}). Pass --encoding, such as cp1252 "
                "or utf-16, or save it as CSV or Parquet."
            ) from error
        yield lambda: _under_header(_csv_cells(copy, options), path)


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def _parquet_batches(path: Path) -> Iterator[pd.DataFrame]:
    folders = dataset.HivePartitioning.discover(infer_dictionary=True) if path.is_dir() else None
    table = dataset.dataset(path, format="parquet", partitioning=folders)
    size, first = batch_rows(len(table.schema)), 1
    # A scan of the whole dataset would read far ahead of us.
    groups = (g for file in table.get_fragments() for g in file.split_by_row_group())
    parts = (part for group in groups for part in group.to_batches(table.schema, batch_size=size))
    for some in gathered(parts, size):
        batch = pa.Table.from_batches(some).to_pandas()
        yield batch.set_axis(pd.RangeIndex(first, first + len(batch)))
        first += len(batch)
    if first == 1:
        raise ValueError(f"{path} has no rows.")


def _csv_cells(copy: Path, options: Namespace) -> Iterator[pd.DataFrame]:
    separator = {"tab": "\t", "\\t": "\t"}.get(options.separator, options.separator)
    dialect: Any = {"comment": "", "quotechar": '"', "escapechar": '"', "delimiter": separator}
    first, as_text = 1 + options.skip_rows, {pa.string(): pd.StringDtype("pyarrow")}.get
    try:
        with duckdb.connect() as database:
            table = database.read_csv(
                copy, header=False, skiprows=0, all_varchar=True, hive_partitioning=False, **dialect
            )
            for batch in table.to_arrow_reader(batch_rows(len(table.columns))):
                trimmed = [compute.utf8_trim_whitespace(each.fill_null("")) for each in batch]
                cells = pa.table(trimmed, batch.column_names).to_pandas(types_mapper=as_text)
                yield cells.set_axis(pd.RangeIndex(first, first + len(cells)))
                first += len(cells)
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        cause = str(error).splitlines()[0].replace(str(copy), str(options.table))
        raise ValueError(f"{_uneven(options.table)} {cause}") from error


def _under_header(batches: Iterator[pd.DataFrame], path: Path) -> Iterator[pd.DataFrame]:
    """The named columns, below the first line that is not empty."""
    cells = next(batches, pd.DataFrame())
    is_filled = (cells != "").astype(bool)
    cells, used = cells[is_filled.any(axis=1)], cells.columns[is_filled.any()]
    if len(cells) < 2:
        raise ValueError(f"{path} needs a header and at least one row.")
    if len(used) == 1 and cells[used[0]].str.contains("[,;\t|]").mean() > 0.5:
        raise ValueError(_uneven(path))
    names = cells.iloc[0].drop(used[0]) if cells[used[0]].iloc[0] == "" else cells.iloc[0]
    if used[0] not in names.index:
        warnings.warn("The first column has no name. It is left out, as row labels.", stacklevel=1)
    for batch in chain([cells.iloc[1:]], batches):
        for nameless in names.index[names == ""]:
            if (batch[nameless] != "").any():
                raise ValueError(
                    f"Column {cells.columns.get_loc(nameless) + 1} of {path} has values but no "
                    "name. If a title stands above the header, pass --skip-rows."
                )
        is_empty = (batch == "").all(axis=1)  # Of quoted cells.
        batch = batch[~is_empty] if is_empty.any() else batch
        yield batch[names.index[names != ""]].set_axis(names[names != ""].tolist(), axis=1)


def _uneven(path: Path) -> str:
    return (
        f"The lines of {path} do not all have the same number of cells. If a title stands above "
        "the header, pass --skip-rows. Otherwise check the quotes, the last lines and --separator."
    )


def find_column(name: str, columns: Collection[str]) -> str:
    name = _spelling(name, columns)
    check_choice("column", name, columns)
    return name


def select_columns(frame: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """A model's columns, under the model's spelling."""
    found = {_spelling(name, frame.columns): name for name in names}
    require_columns(found, frame)
    return frame[list(found)].rename(columns=found)


def _spelling(name: str, columns: Collection[str]) -> str:
    """The name itself, or else the only column that differs from it in letter case alone."""
    alike = [each for each in columns if each.casefold() == name.strip().casefold()]
    return alike[0] if name not in columns and len(alike) == 1 else name
