"""What the target says about a table's columns: which are its copies, and which are numbers."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from kxnn.data import cells as read
from kxnn.data.column import MANY_LEVELS
from kxnn.data.inputs import Labelled
from kxnn.data.rounding import single
from kxnn.maths.association import ranks, share_by_bins
from kxnn.utils.alerts import LeakageWarning, warn
from kxnn.utils.checks import check_choice
from kxnn.utils.types import Array

FIRST_ROWS = 20
"""Most columns differ from the target this soon."""


def feature_frame(data: Labelled, by_order: bool, branches: Collection[str] = ()) -> pd.DataFrame:
    """The columns that a model may read. One that read its own target would look perfect.

    An array's columns are known `by_order`, so there a copy of the target stays, as a constant.
    The columns of `branches` become constants too.
    """
    frame = data.frame.drop(columns=data.reserved, errors="ignore")
    for name in branches:
        check_choice("column in branches", name, frame.columns)
    frame = frame.assign(**dict.fromkeys(branches, "branch"))
    labels = data.y.items() if isinstance(data.y, pd.DataFrame) else [(data.y.name, data.y)]
    copies: set[str] = set()
    for name, y in labels:
        copies |= copies_of(y, frame)
        if not by_order and str(name) in frame and str(name) not in copies:
            copies.add(str(name))
            if not _is_derived(y, frame[str(name)]):
                warn(
                    LeakageWarning,
                    f"The column {str(name)!r} has the target's name, so it is left out. If it is "
                    "a feature, give the target another name, as with y.rename('target').",
                )
    if len(copies) == frame.shape[1] > 0 and not by_order:
        raise ValueError(f"No feature is left: {sorted(copies)} is the target itself.")
    return frame.assign(**dict.fromkeys(copies, 0.0)) if by_order else frame.drop(columns=copies)


def copies_of(y: pd.Series, frame: pd.DataFrame) -> set[str]:
    """The columns that hold these values, whatever their dtypes."""
    start = _spelt(y.head(FIRST_ROWS).to_numpy(object))
    first = frame.head(FIRST_ROWS).to_numpy(object)
    alike = (
        i
        for i, cells in enumerate(first.T)
        if _spelt(cells[:1]) == start[:1] and _spelt(cells) == start
    )
    return {frame.columns[i] for i in alike if _has_values_of(frame.iloc[:, i], y)}


def measurements(frame: pd.DataFrame, y: Array) -> list[str]:
    """The columns of whole numbers in text along which the target changes steadily.

    Such text is otherwise a code, such as a postcode, whose levels each have their own effect.
    """
    texts = frame.loc[:, [each.kind in "OU" and each != "category" for each in frame.dtypes]]
    return [name for name, cells in texts.items() if _is_measurement(cells, y)]


def _is_measurement(cells: pd.Series, y: Array) -> bool:
    if not all((str(each).strip() or "0").isdigit() for each in cells.head(FIRST_ROWS).dropna()):
        return False
    codes, texts = read.distinct_texts(cells, f"column {cells.name!r}")
    if len(texts) <= MANY_LEVELS or not all(t.isdigit() and read.is_plain_number(t) for t in texts):
        return False
    numbers, counts = np.array(texts, float), np.bincount(codes[codes >= 0])
    if counts.max() == 1 and (numbers.min() > 1e6 or np.ptp(numbers) < 2 * len(texts)):
        return False  # An ID, whose values must not be stored as knots.
    y, codes = ranks(y[codes >= 0]), codes[codes >= 0]
    means = np.bincount(codes, y) / counts
    noise = np.sum((y - means[codes]) ** 2) / max(len(y) - len(texts), 1) * np.mean(1 / counts)
    share, chance = share_by_bins(numbers, means)
    # What levels could add to a curve: their differences beyond noise, where they have the rows.
    left = (1 - share) * means.var() - noise if counts.mean() > 2 else 0.0
    return bool(chance < 1e-3 and share * means.var() > left)


def _spelt(values: Array) -> list[str]:
    """Values in a form that ignores their dtype, and float32's rounding."""
    texts = ("" if pd.isna(each) is True else read.level_text(each) for each in values)
    numbered = ((text, read.level_number(text)) for text in texts)
    return [text if np.isnan(number) else str(single(number)) for text, number in numbered]


def _has_values_of(cells: pd.Series, y: pd.Series) -> bool:
    if {cells.dtype.kind, y.dtype.kind} <= set("fiub"):
        own, other = (each.to_numpy(float, na_value=np.nan) for each in (cells, y))
        rounding = 1e-7 if read.is_single(cells) or read.is_single(y) else 0
        return np.allclose(own, other, rounding, 0, equal_nan=True)
    pairs = pd.DataFrame({"cell": cells.array, "y": y.array}).drop_duplicates().to_numpy(object)
    return _spelt(pairs[:, 0]) == _spelt(pairs[:, 1])


def _is_derived(y: pd.Series, cells: pd.Series) -> bool:
    """Whether the target is the column after a logarithm, a threshold or new labels."""
    both = pd.DataFrame({"cell": cells.array, "y": y.array}).dropna().drop_duplicates()
    if cells.dtype.kind not in "fiu":
        return both.cell.is_unique
    labels = both.sort_values("cell").y
    is_steady = labels.is_monotonic_increasing or labels.is_monotonic_decreasing
    return is_steady or (labels != labels.shift()).sum() == labels.nunique() < len(labels)
