"""The cells of a column that a user's network reads: text, or an array in each row."""

import pickle
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kxnn.data.cells import level_text
from kxnn.data.column import Column
from kxnn.utils.types import Array


def learn_branch(constant: Column, cells: pd.Series) -> Column:
    """A column that no table reads, marked as a branch's. It stores none of the cells."""
    if (filled := cells.dropna()).empty:
        raise ValueError(f"The column {constant.name!r} is blank, so its branch has no input.")
    is_text = any(isinstance(each, str | bytes) for each in filled)
    shape = () if is_text else _array(filled.iloc[0]).shape
    column = replace(constant, served_as_text=is_text, shape=shape)
    return replace(column, blank_share=float(np.mean([is_blank(c) for c in read(column, cells)])))


def read(column: Column, cells: pd.Series) -> Array:
    """An object for each row. A blank is empty text, or an array of NaN."""
    found, blank = np.empty(len(cells), object), blank_cell(column)
    for place, (cell, is_missing) in enumerate(zip(cells, cells.isna(), strict=True)):
        try:
            found[place] = blank if is_missing else _checked(column, cell)
        except ValueError as error:
            row = cells.index[place]
            raise ValueError(f"Row {row} of the column {column.name!r}: {error}") from None
    return found


def blank_cell(column: Column) -> Any:
    return "" if column.served_as_text else np.full(column.shape or (), np.nan, "float32")


def stack(column: Column, cells: Array) -> Array:
    """`read`'s objects as the array that a network takes. Only a few batches are ever copied."""
    if column.served_as_text:
        return cells
    return np.array(cells.ravel().tolist(), "float32").reshape(*cells.shape, *column.shape or ())


def digests(cells: pd.Series) -> pd.Categorical:
    """A level for each distinct cell, by which repeated rows are found."""
    filled = cells.astype(object).where(cells.notna(), "")
    contents = [each if np.isscalar(each) else hash(pickle.dumps(each)) for each in filled]
    return pd.Categorical(pd.factorize(np.array(contents, object))[0])


def _checked(column: Column, cell: Any) -> Any:
    if column.served_as_text:
        if not np.isscalar(cell):
            raise ValueError(f"its branch reads text, but this is a {type(cell).__name__}.")
        return level_text(cell)
    array = _array(cell)
    if array.shape != column.shape:
        raise ValueError(
            f"its branch reads arrays of shape {column.shape}, but this has {array.shape}. Resize "
            "the images, or pad the sequences as keras.utils.pad_sequences does."
        )
    if not np.isfinite(array).all() and not is_blank(array):
        raise ValueError("it holds infinity or some NaN. Fill those in, or blank the whole cell.")
    return array


def _array(cell: Any) -> Array:
    array = np.asarray(cell)
    if array.dtype == object and array.ndim:  # Nested lists, as Parquet and Polars give them.
        array = np.array([_array(each) for each in array])
    if array.dtype.kind not in "fiub":
        raise ValueError(f"a branch reads text or arrays of numbers: got {str(cell)[:40]!r}.")
    return array


def is_blank(cell: Any) -> bool:
    return not cell if isinstance(cell, str) else bool(np.isnan(cell).all())
