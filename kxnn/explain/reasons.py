"""Why a row scores worse than a reference group."""

from functools import cache

import numpy as np
import pandas as pd

from kxnn.terms.fitted import Fitted
from kxnn.terms.sides import Side
from kxnn.utils.types import Array


def reason_table(
    fitted: Fitted,
    frame: pd.DataFrame,
    top: int,
    reference: pd.DataFrame | None,
    sign: int,
    output: int,
) -> pd.DataFrame:
    """See `AdditiveModel.reason_codes`. `sign` is 1 where a higher η is adverse, else -1."""
    names, splits, sides = _reasons(fitted)

    def amounts_of(rows: pd.DataFrame) -> Array:
        amounts = np.empty((len(rows), len(names)))
        fitted.scorer.explain(
            rows, lambda part, each: np.matmul(each[..., output], splits, amounts[part])
        )
        return amounts

    amounts = amounts_of(frame)
    if reference is not None:
        if not len(reference):
            raise ValueError("The reference group has no rows.")
        amounts -= amounts_of(reference).mean(axis=0)
    total = amounts.sum(axis=1)
    # A last column of zeros wins once no reason is adverse any more.
    left = np.column_stack([sign * amounts, np.full(len(frame), np.finfo(float).tiny)])
    table, rows, named = {}, np.arange(len(frame)), np.zeros(len(frame))
    positions = cache(lambda: fitted.scorer.encoder.positions(frame))
    cells = [side.cells(frame, positions) for side in sides]
    for rank in range(1, top + 1):
        best = left.argmax(axis=1)
        is_named = best < len(names)
        amount = np.where(is_named, sign * left[rows, best], 0.0)
        left[rows[is_named], best[is_named]] = -np.inf
        values = np.full(len(frame), None, object)
        for reason, own in enumerate(cells):
            chosen = np.flatnonzero(best == reason)
            values[chosen] = own.iloc[chosen].to_numpy(object)
        table[f"reason_{rank}"] = pd.Categorical.from_codes(np.where(is_named, best, -1), names)
        table[f"value_{rank}"] = pd.Series(values, dtype=object)
        table[f"amount_{rank}"] = amount
        named += amount
    result = pd.DataFrame(table | {"rest": total - named, "total": total}).set_axis(frame.index)
    group = "the training rows" if reference is None else f"{len(reference)} given rows"
    result.attrs = {
        "reference": f"the mean η of {group}",
        "scale": fitted.target.scale_name(output),
    }
    return result


def _reasons(fitted: Fitted) -> tuple[list[str], Array, list[Side]]:
    """The reasons' names, each term's share in each, and the sides that give their values."""
    own = [term.reasons(name) for name, term in fitted.named.items()]
    sides = {name: side for each in own for name, side in each.items()}
    splits = [[(name in each) / len(each) for name in sides] for each in own]
    return list(sides), np.reshape(splits, (len(own), len(sides))), list(sides.values())
