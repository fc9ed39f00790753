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
