"""A ridge's index in raw units, as text."""

import numpy as np
import pandas as pd

from kxnn.data.column import Column
from kxnn.terms.term import Summand, Term

SECONDS_PER_DAY = 86_400


def formula(term: Term) -> str:
    """Such as "0.05 × (age − 41.3) − 2e-05 × (min(debt, 9000) − 700)"; empty with no index."""
    return " ".join(map(_written, term.summands())).removeprefix("+ ")


def _written(summand: Summand) -> str:
    column, weight, mean, low, high = summand
    value, is_time = column.name, column.kind != "number"
    # Every value is held to the training range. Only a limit within it needs saying.
    for function, limit, end in [("max", low, column.knots[0]), ("min", high, column.knots[-1])]:
        if abs(limit - end) * column.slope > 1e-3:
            value = f"{function}({value}, {_raw(column, limit)})"
    shift = f"− {_raw(column, mean)}".replace("− -", "+ ")
    size = abs(weight) * (SECONDS_PER_DAY if is_time else 1)
    return f"{'+' if weight > 0 else '−'} {size:.4g} × {'days' * is_time}({value} {shift})"


def _raw(column: Column, value: float) -> str:
    """To a ten-thousandth of the column's spread; a time to the second."""
    if column.kind == "number":
        return f"{round(value, 4 + int(np.ceil(np.log10(column.slope)))):.15g}"
    return str((pd.Timestamp if column.kind == "date" else pd.Timedelta)(round(value), unit="s"))
