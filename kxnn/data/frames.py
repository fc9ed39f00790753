"""Users' tables and vectors as pandas objects."""

import numbers
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import keras
import narwhals
import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import sparse

from kxnn.utils.checks import check_choice, suggestion


def as_frame(table: Any) -> pd.DataFrame:
    """A DataFrame with text column names. An array's columns are named x1, x2, ..."""
    if sparse.issparse(table):
        raise TypeError("A sparse matrix is not supported. Convert it with .toarray().")
    if isinstance(table, pd.DataFrame):
        frame = table
    elif is_stream(table) or isinstance(table, keras.utils.PyDataset):
        raise TypeError(
            f"Expected a table: got a {type(table).__name__}. Only fit, predict, explain and "
            "evaluate take a tf.data.Dataset or an iterator. Here, pass some rows as a DataFrame."
        )
    elif isinstance(table, Mapping):
        frame = _from_columns(table)
    elif narwhals.dependencies.is_into_dataframe(table):
        frame = narwhals.from_native(table, eager_only=True).to_pandas()
    else:
        frame = _from_array(table)
    if not all(isinstance(name, str) for name in frame.columns.tolist()):
        frame = frame.set_axis([str(name) for name in frame.columns], axis=1)
    return frame


def is_stream(x: Any) -> bool:
    return isinstance(x, (tf.data.Dataset, Iterator))


def is_unnamed(table: Any) -> bool:
    """Whether the table's columns are known by their order alone."""
    return not (isinstance(table, Mapping) or hasattr(table, "columns"))


def as_vector(values: Any, what: str, frame: pd.DataFrame) -> pd.Series:
    """One value for each row of `frame`, such as the target or the weights.

    Text names a column, and a single number stands for every row.
    """
    if isinstance(values, numbers.Real):
        return pd.Series(values, frame.index)
    if isinstance(values, str):
        check_choice(f"column for {what}", values, frame.columns)
        check_unique(frame, [values])
        values = frame[values]
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if not isinstance(values, pd.Series):
        values = _series(values, what)
    elif len(values) == len(frame):
        _check_aligned(values.index, frame.index, what)
    if len(values) != len(frame):
        raise ValueError(f"The table has {len(frame)} rows, but {what} has {len(values)}.")
    return values.set_axis(frame.index)


def as_columns(values: Any, what: str, frame: pd.DataFrame) -> pd.Series | pd.DataFrame:
    """`as_vector`, or for a table of several columns a DataFrame on the frame's index."""
    is_table = isinstance(values, Mapping) or len(getattr(values, "shape", ())) == 2
    if not is_table or (is_unnamed(values) and values.shape[1] == 1):
        return as_vector(values, what, frame)
    table = as_frame(values)
    check_unique(table, table.columns)
    table = by_position(table, values, frame)
    columns = pd.DataFrame({name: as_vector(cells, what, frame) for name, cells in table.items()})
    return columns.iloc[:, 0] if columns.shape[1] == 1 else columns


def check_unique(frame: pd.DataFrame, names: Collection[str]) -> None:
    """Refuse a frame that has one of these columns twice."""
    if not frame.columns.is_unique:
        for name in frame.columns[frame.columns.duplicated()]:
            if name in names:
                raise ValueError(f"The table has two columns named {name!r}. Rename or drop one.")


def require_columns(names: Collection[str], frame: pd.DataFrame) -> None:
    """Refuse a frame that does not have each of a model's columns once."""
    present = set(frame.columns.tolist())
    if missing := [name for name in names if name not in present]:
        hint = suggestion(missing[0], (name for name in frame.columns if name not in names))
        raise ValueError(
            "The model needs every column of its fit, but the table lacks the column "
            + ", ".join(map(repr, missing[:10]))
            + (f" and {len(missing) - 10} more. " if len(missing) > 10 else ". ")
            + hint * hint.endswith("?")
        )
    check_unique(frame, names)


def by_position(values: Any, table: Any, frame: pd.DataFrame) -> Any:
    """Per-row values for the `frame` made from a `table`. If that had no index, theirs is moot."""
    is_moot = isinstance(values, pd.Series | pd.DataFrame) and index_of(table) is None
    return values.set_axis(frame.index) if is_moot and len(values) == len(frame) else values


def index_of(table: Any) -> pd.Index | None:
    parts = table.values() if isinstance(table, Mapping) else [table]
    return next((p.index for p in parts if isinstance(p, pd.Series | pd.DataFrame)), None)


def _check_aligned(index: pd.Index, other: pd.Index, what: str) -> None:
    """Refuse labels that would pair the rows otherwise than their positions do."""
    if index.equals(other) or not index.isin(other).any():
        return
    was_reset = index.equals(pd.RangeIndex(len(index))) and other.is_monotonic_increasing
    if not was_reset:
        raise ValueError(
            f"The index of {what} has the table's labels in another order or place. Align them "
            "with .loc[table.index], or pass .to_numpy() to match them by position."
        )


def _series(values: Any, what: str) -> pd.Series:
    if isinstance(values, pd.Series):
        return values.reset_index(drop=True)
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return pd.Series(values)
    array = _array(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"Expected one value per row in {what}: got shape {array.shape}.")
    name = (
        values.name
        if narwhals.dependencies.is_into_series(values) and hasattr(values, "name")
        else None
    )
    return pd.Series(array, name=name or None).infer_objects()


def _column(values: Any, what: str) -> pd.Series:
    """It may hold an array in each row, for a branch."""
    first = values[0] if isinstance(values, list | tuple) and values else None
    cell = np.asarray(first).shape if hasattr(first, "shape") else getattr(values, "shape", ())[1:]
    if isinstance(values, pd.DataFrame) or tuple(cell) in ((), (1,)):
        return _series(values, what)
    return pd.Series(list(values if first is not None else np.asarray(values)), dtype=object)


def _array(values: Any) -> np.ndarray:
    # NumPy would turn a list's numbers and NaNs into text as soon as it holds one string.
    return np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)


def _from_columns(table: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {name: _column(values, f"column {name!r}") for name, values in table.items()}
    lengths = {len(values): name for name, values in columns.items()}
    if len(lengths) > 1:
        found = ", ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise ValueError(f"The columns differ in length: {found}.")
    if (index := index_of(table)) is None:
        return pd.DataFrame(columns)
    for name, values in table.items():
        if isinstance(values, pd.Series):
            _check_aligned(values.index, index, f"column {name!r}")
    return pd.DataFrame(columns).set_axis(index)


def _from_array(table: Any) -> pd.DataFrame:
    array = _array(table)
    if array.ndim != 2:
        raise ValueError(
            "Expected a DataFrame, a dict of columns or a (rows, columns) array: got "
            f"{type(table).__name__} of shape {array.shape}. Reshape your data."
        )
    return pd.DataFrame(array, columns=[f"x{index + 1}" for index in range(array.shape[1])])
