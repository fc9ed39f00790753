"""What matters most: over all rows, and for one."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kxnn.explain import tables
from kxnn.explain.labels import slot_name
from kxnn.plots.style import BLUE, FONT, GREY, bars, label, prepared, short, titled
from kxnn.utils.checks import check_choice


def importance(model: Any, by: str = "term", top: int = 25, ax: Axes | None = None) -> Figure:
    """Shares of the summed term variances, by "term" or by "feature".

    A pair gives half to each of its features, and a ridge shares by its squared weights.
    """
    check_choice("by", by, ("term", "feature"))
    fitted = model.fitted()
    shares = tables.term_table(fitted).set_index("term").importance
    shares = _with_rest(tables.feature_importance(fitted) if by == "feature" else shares, top)
    ax = prepared(ax, (6.3, 1 + 0.22 * len(shares)))
    bars(ax, shares.index, shares.to_numpy(), 46, color=BLUE)
    ax.bar_label(ax.containers[-1], [f" {share:.1%}" for share in shares], fontsize=FONT - 1)  # type: ignore[arg-type]
    ax.xaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    ax.margins(x=0.12)
    return titled(ax, f"Importance by {by}", "share of the summed term variances")


def waterfall(
    model: Any,
    row: Any,
    top: int = 12,
    ax: Axes | None = None,
    output: str | None = None,
    **shifts: Any,
) -> Figure:
    """How the terms lead from the intercept to one row's η, given any `exposure` and `offset`."""
    fitted = model.fitted()
    frame = fitted.schema.frame(row.to_frame().T if isinstance(row, pd.Series) else row)
    if len(frame) != 1:
        raise ValueError(f"A waterfall is for one row: got {len(frame)}. Pass table.iloc[[i]].")
    index = fitted.target.output_index(output)
    parts = model.explain(frame, **shifts).iloc[index]
    cells = {name: slot_name(frame[name].iloc[0]) for name in fitted.schema.names}
    cells |= {each.name: "array" for each in fitted.schema.branches if each.shape}
    names = {name: f"{short(name, 17)} = {short(cell, 10)}" for name, cell in cells.items()}
    start, steps = parts.iloc[0], parts.iloc[1:].sort_values(key=abs, ascending=False)
    steps = _with_rest(steps.rename(index=names), top)
    ax = prepared(ax, (6.5, 1.3 + 0.28 * len(steps)))
    ax.use_sticky_edges = False
    bars(
        ax,
        steps.index,
        steps.to_numpy(),
        left=start + np.cumsum(steps.to_numpy()) - steps.to_numpy(),
    )
    ax.bar_label(ax.containers[-1], [f" {step:+.3g} " for step in steps], fontsize=FONT - 1)  # type: ignore[arg-type]
    ax.axvline(start, color=GREY, linewidth=0.8, label=f"intercept {start:.4g}")
    ax.axvline(
        parts.sum(), color="black", linestyle="--", linewidth=0.8, label=f"η {parts.sum():.4g}"
    )
    ax.legend(fontsize=FONT, frameon=False)
    ax.margins(x=0.15)
    mean = np.ravel(model.predict(frame, **shifts))[index]
    title = f"{label(fitted.target.describe(index), 40)} = {mean:.4g}"
    return titled(ax, title, label(fitted.target.scale_name(index), 50))


def _with_rest(values: pd.Series, top: int) -> pd.Series:
    if len(values) <= top + 1:
        return values
    rest = pd.Series({f"({len(values) - top} others)": values.iloc[top:].sum()})
    return pd.concat([values.iloc[:top], rest])
