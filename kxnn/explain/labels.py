"""Raw values as short labels."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from kxnn.data.column import BLANK


def slot_name(value: Any) -> str:
    """A raw value, short enough for a label."""
    if pd.isna(value) is True:
        return BLANK
    if isinstance(value, float):
        return f"{value:.0f}" if 1e3 <= abs(value) < 1e10 else f"{value:.4g}"
    return (
        str(value.round("s")).removesuffix(" 00:00:00")
        if isinstance(value, pd.Timestamp | pd.Timedelta)
        else str(value)
    )


def slot_names(values: Iterable[Any]) -> list[str]:
    """`slot_name` for each, with more digits for close numbers, and no time for distant dates."""
    values = list(values)
    dates = sorted(each for each in values if isinstance(each, pd.Timestamp))
    if len(dates) > 1 and np.diff(dates).min() > pd.Timedelta(days=7):
        values = [each.floor("D") if each in dates else each for each in values]
    numbers = np.unique([each for each in values if isinstance(each, float) and np.isfinite(each)])
    if len(numbers) < 2:
        return list(map(slot_name, values))
    digits = int(np.ceil(np.log10(np.abs(numbers).max() / np.diff(numbers).min()))) + 1
    return [
        f"{each:.{digits}g}" if digits > 4 and each in numbers.tolist() else slot_name(each)
        for each in values
    ]
