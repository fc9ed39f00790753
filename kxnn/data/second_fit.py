"""A second fit tunes the present terms. These checks find what that cannot do."""

import numpy as np
import pandas as pd

from kxnn.data.column import MAX_LEVELS, RARE, Column
from kxnn.data.inputs import Labelled
from kxnn.data.schema import Schema
from kxnn.data.target import UNNAMED, Target
from kxnn.maths.axes import UNSEEN
from kxnn.utils.alerts import NotLearntWarning, warn

OTHER_UNIT, LEAST_ROWS = 20, 30
"""A target whose spread has changed by this factor, over so many rows, is in another unit."""


def check_same_target(target: Target, schema: Schema, data: Labelled) -> None:
    if isinstance(data.y, pd.DataFrame):
        new = [name for name in data.y if name not in target.output_names]
        problem = f"it has the tasks {new}" if new else ""
    else:
        name = UNNAMED if data.y.name is None else str(data.y.name)
        is_other = name in schema.names or (
            UNNAMED not in (name, target.name) and name != target.name
        )
        problem = f"this one is {name!r}" if is_other else ""
    if not problem and target.family.is_least_squares and len(data) >= LEAST_ROWS:
        spread = np.nanstd(target.read(data.y, data.frame), axis=0).max()
        if spread and not 1 / OTHER_UNIT < spread < OTHER_UNIT:
            problem = f"this one has {spread:.2g} times its spread"
    if problem:
        raise ValueError(
            f"The model was fitted to the target {target.name!r}, but {problem}. For another "
            "target, make a new model, as with keras.models.clone_model(model)."
        )


def warn_of_news(schema: Schema, features: pd.DataFrame) -> None:
    news = [f"the column {name!r}" for name in features if name not in schema.names]
    for column in schema.columns:
        if column.name in features and (what := _news_in(column, features[column.name])):
            news.append(f"{what} in {column.name!r}")
    if news:
        warn(
            NotLearntWarning,
            f"A second fit tunes the present terms, and cannot learn {', or '.join(news[:20])}. "
            "Fit a new model, as with keras.models.clone_model(model).",
        )


def _news_in(column: Column, cells: pd.Series) -> str | None:
    if column.is_constant:
        return "the first differences" if 1 < cells.nunique() < cells.count() / RARE else None
    values = column.read(cells)
    if np.isnan(values).any() and not column.has_blank:
        return "blanks"
    if column.kind == "levels":
        least = (
            1
            if column.other_slot == UNSEEN
            else RARE
            if len(column.levels) < MAX_LEVELS
            else np.inf
        )
        counts = cells[values == column.other_slot].value_counts()
        new = counts.index[counts >= least].tolist()
        return f"the levels {new[:5]}" + " and more" * (len(new) > 5) if new else None
    values = values[~np.isin(values, column.codes)]
    is_new = (
        np.isin(values, column.unseen_codes)
        | (values < column.reach[0])
        | (values > column.reach[1])
    )
    return "codes or numbers outside the first fit's range" if is_new.any() else None
