"""A table, or a stream of tables, as DataFrames."""

import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import pandas as pd
import pyarrow as pa
import tensorflow as tf

from kxnn.data.frames import as_columns, by_position, index_of, is_stream
from kxnn.utils.checks import check_size

KERAS_BATCH_SIZE = 32
BATCH_CELLS = 2_000_000
SAMPLE_ROWS, SAMPLE_CELLS, LEAST_SAMPLE_ROWS = 500_000, 15_000_000, 5_000

Part = TypeVar("Part", bound=Sized)


class Batch(NamedTuple):
    frame: pd.DataFrame
    given: dict[str, Any]
    """The call's per-row arguments, such as `y`, for these rows."""


def batch_rows(columns: int) -> int:
    """Enough rows to hide a batch's fixed costs, in little memory."""
    return max(BATCH_CELLS // max(columns, 8), 1000)


def sample_rows(columns: int) -> int:
    """The default size of a stream's sample."""
    return min(max(SAMPLE_CELLS // max(columns, 1), LEAST_SAMPLE_ROWS), SAMPLE_ROWS)


def gathered(parts: Iterable[Part], size: int) -> Iterator[list[Part]]:
    """Runs of neighbouring parts, each with up to `size` rows or else one part."""
    held: list[Part] = []
    rows = 0
    for part in parts:
        if rows and rows + len(part) > size:
            yield held
            held, rows = [], 0
        held.append(part)
        rows += len(part)
    if held:
        yield held


def joined(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """A stream's batches as one table. A category stays one, even where their levels differ."""
    table = pd.concat(parts)
    lost = {n: t for n, t in parts[0].dtypes.items() if t == "category" and t != table[n].dtype}
    return table.astype(dict.fromkeys(lost, "category"))


def _check_alike(first: pd.DataFrame, other: pd.DataFrame) -> None:
    if odd := sorted(set(first.columns) ^ set(other.columns)):
        raise ValueError(f"Some batches of the stream have {odd}, and others do not.")
    for name, dtype in first.dtypes.items():
        if getattr(dtype, "ordered", False) and dtype != other[name].dtype:
            raise ValueError(
                f"The batches list different levels for the ordered column {name!r}. Give all of "
                "them one CategoricalDtype."
            )


@dataclass(frozen=True)
class Steps:
    """Keras's batches, which matter only where they are counted or a callback hears of them."""

    size: int | None = None
    count: int | None = None
    are_heard: bool = False

    def __post_init__(self) -> None:
        check_size("A batch size", self.size)
        check_size("A number of steps", self.count)

    def __bool__(self) -> bool:
        return bool(self.count or self.are_heard)

    def slices(self, rows: int) -> list[slice]:
        size = self.size or KERAS_BATCH_SIZE
        end = min(rows, (self.count or rows) * size)
        stride = size if self.are_heard else max(end, 1)
        return [slice(start, start + stride) for start in range(0, max(end, 1), stride)]


def batches(
    x: Any, read: Callable[[Any], pd.DataFrame], steps: Steps | None = None, **per_row: Any
) -> Iterator[Batch]:
    """One batch for a table. A stream gives tables, or tuples of a table, its target and weights.

    `per_row` holds the call's other arguments, which for a stream must name columns.
    """
    if is_stream(x):
        yield from _stream_batches(x, read, steps or Steps(), per_row)
        return
    frame = read(x)
    given = {role: by_position(values, x, frame) for role, values in per_row.items()}
    if not steps:
        yield Batch(frame, given)
        return
    given = {role: _per_row(values, role, frame) for role, values in given.items()}
    for rows in steps.slices(len(frame)):
        own = {role: v.iloc[rows] if hasattr(v, "iloc") else v for role, v in given.items()}
        yield Batch(frame.iloc[rows], own)


def _per_row(values: Any, role: str, frame: pd.DataFrame) -> Any:
    return values if values is None or isinstance(values, str) else as_columns(values, role, frame)


def _stream_batches(
    x: Any, read: Callable[[Any], pd.DataFrame], steps: Steps, per_row: dict[str, Any]
) -> Iterator[Batch]:
    for name, values in per_row.items():
        if not isinstance(values, str | numbers.Real | None):
            raise ValueError(f"With a stream, {name} must be the name of one of its columns.")
    count, first = 0, None
    for element in (
        _from_dataset(x, steps) if isinstance(x, tf.data.Dataset) else islice(x, steps.count)
    ):
        table, *labels = element if isinstance(element, tuple) else (element,)
        if isinstance(x, tf.data.Dataset) and getattr(table, "ndim", 2) == 1:
            raise ValueError("A dataset of rows that are vectors needs a batch() at its end.")
        frame = read(table)
        if index_of(table) is None:
            frame = frame.set_axis(pd.RangeIndex(count, count + len(frame)))
        count, first = count + len(frame), frame[:0] if first is None else first
        _check_alike(first, frame)
        given = dict(per_row)
        for role, values in zip(("y", "sample_weight"), labels, strict=False):
            if values is not None and given.get(role) is not None:
                raise ValueError(
                    "The stream's items hold a target or weights, and the call names a column for "
                    "the same. Give only one, and keep it out of the features."
                )
            if values is not None and role in given:
                given[role] = by_position(values, table, frame)
        yield Batch(frame, given)
    if not count:
        raise ValueError("The stream has no rows. An iterator can be read only once.")


def is_known_to_end(stream: Any) -> bool:
    return isinstance(stream, tf.data.Dataset) and stream.cardinality() >= 0


def _from_dataset(dataset: tf.data.Dataset, steps: Steps) -> Iterator[Any]:
    dataset = dataset.take(steps.count) if steps.count else dataset
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise ValueError("The dataset never ends. Leave out its repeat(): fit repeats by itself.")
    shapes = [spec.shape for spec in tf.nest.flatten(dataset.element_spec)]
    ranks = {shape.rank for shape in shapes}
    if 0 in ranks:
        dataset = dataset.batch(batch_rows(sum(shape.num_elements() or 1 for shape in shapes)))
    elif None not in ranks and not steps.are_heard:
        dataset = dataset.rebatch(batch_rows(sum(s[1:].num_elements() or 1 for s in shapes)))
    for element in dataset.prefetch(1):
        yield _cells(element)


def _cells(element: Any) -> Any:
    """Tensors as arrays, and their bytes as text. A dict keeps its order."""
    if isinstance(element, Mapping):
        return {name: _cells(each) for name, each in element.items()}
    if isinstance(element, tuple):
        return tuple(map(_cells, element))
    values = element.numpy()
    if element.dtype == tf.string and values.size == len(values):
        return pd.array(pa.array(values.ravel(), pa.string()), "string[pyarrow]")
    return values
