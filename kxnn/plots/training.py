"""How the last fit went. A saved model keeps this record."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kxnn.plots.style import BLUE, FONT, GREY, ORANGE, prepared, titled


def history(model: Any, ax: Axes | None = None) -> Figure:
    """The training and validation loss by epoch, with the phases marked."""
    model.check_fitted()
    ax = prepared(ax)
    epochs = pd.DataFrame(model.record.epochs, columns=["phase", "loss", "val_loss"])
    epochs.index += 1
    marker = "o" * (len(epochs) < 30)
    ax.plot(epochs.loss, color=BLUE, marker=marker, markersize=3, label="training")
    if epochs.val_loss.notna().any():
        ax.plot(
            epochs.val_loss, "--", color=ORANGE, marker=marker, markersize=3, label="validation"
        )
    for first, phase in epochs.phase[epochs.phase != epochs.phase.shift()].items():
        ax.axvline(first - 0.5, color=GREY, linewidth=0.6)
        ax.text(
            first - 0.5, 0.99, f" {phase}", transform=ax.get_xaxis_transform(), va="top", size=FONT
        )
    ax.margins(y=0.15)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    ax.legend(fontsize=FONT, frameon=False)
    return titled(ax, "Training", "epoch", "loss")


def pruning_path(model: Any, ax: Axes | None = None) -> Figure:
    """What each pruning step saw: the terms' evidence, or the validation loss by terms kept."""
    model.check_fitted()
    ax, steps = prepared(ax), model.record.prunings
    markers = "osD^vP"
    for number, step in enumerate(steps):
        values, style = np.array(step["values"]), {"marker": markers[number % 6], "markersize": 3}
        counts = np.arange(len(values)) + (step["measure"] == "evidence")
        name = f"{step['phase']}: {step['kept']} of {counts[-1]} {step['kind']} terms kept"
        (line,) = ax.plot(counts, values, linewidth=0.8, label=name, **style)  # type: ignore[arg-type]
        ax.plot(
            step["kept"],
            np.interp(step["kept"], counts, values),
            "o",
            mfc="none",
            ms=9,
            color=line.get_color(),
        )
    by_evidence = bool(steps) and steps[0]["measure"] == "evidence"
    if by_evidence:
        ax.set_yscale("symlog")
    if steps:
        ax.legend(fontsize=FONT - 1, frameon=False)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    names = (
        ("terms, the strongest first", "evidence in nats")
        if by_evidence
        else ("terms kept", "validation loss")
    )
    return titled(ax, "Pruning; a ring marks each cut" if steps else "Nothing was pruned", *names)


def loss_by_terms(table: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """The table from `model.loss_by_terms`: how much more loss each number of terms has."""
    if not (isinstance(table, pd.DataFrame) and {"terms", "loss", "excess"} <= {*table}):
        raise TypeError("This plots the table that model.loss_by_terms(x, y) gives. Pass that.")
    ax = prepared(ax)
    ax.plot(table.terms, table.excess, color=BLUE, marker="o", markersize=3)
    # The first terms gain a hundred times what the last ones do.
    ax.set_yscale("symlog", linthresh=0.01, linscale=0.5)
    ticks = np.append(0, np.outer(10.0 ** np.arange(-2, 4), [1, 2, 5]))
    ticks = ticks[: np.searchsorted(ticks, table.excess.max()) + 1]
    ax.set_yticks(ticks, [f"+{tick:,.0%}" for tick in ticks])
    ax.minorticks_off()
    ax.grid(axis="y", linewidth=0.4)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    best = table.loc[table.loss.idxmin()]
    loss = f"held-out {table.attrs.get('loss', 'loss')}"
    title = f"The lowest {loss} is {best.loss:.4g}, with {best.terms} terms"
    return titled(ax, title, "terms", f"{loss} above the lowest")
