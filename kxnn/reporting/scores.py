"""The scores that are usual for each family."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kxnn.data.rows import Rows
from kxnn.data.target import Target
from kxnn.newton.intercept import best_constant
from kxnn.plots.style import BLUE, FONT, ORANGE, label, prepared, titled
from kxnn.utils.types import Array

GROUPS, LEAST_GROUP = 10, 10
"""Calibration uses deciles, or fewer groups, so that none comes close to showing a single row."""


@dataclass(frozen=True)
class Outcome:
    """One output's scores, and its observed and predicted means by group of predictions."""

    name: str
    scores: dict[str, float]
    groups: pd.DataFrame

    def calibration(self) -> Figure:
        ax = prepared(None, (5.5, 3.2))
        ax.bar(self.groups.index + 1, self.groups.observed, color=BLUE, alpha=0.6, label="observed")
        ax.plot(self.groups.index + 1, self.groups.predicted, "o-", color=ORANGE, label="predicted")
        ax.set_xticks(self.groups.index + 1)
        ax.legend(fontsize=FONT, frameon=False)
        return titled(
            ax, "Calibration and lift", "groups of equal size, by prediction", label(self.name, 40)
        )


def outcomes(target: Target, rows: Rows, eta: Array) -> list[Outcome]:
    """Score each output at η, which is in standard units."""
    family, weights = target.family, np.broadcast_to(rows.weights, eta.shape)
    observed = target.in_target_units(rows.y)
    means = np.asarray(family.mean(target.in_target_units(eta)))
    losses = np.broadcast_to(rows.average(np.asarray(family.loss(rows.y, eta))), target.outputs)
    try:
        null = rows.average(
            np.asarray(family.loss(rows.y, rows.offset + best_constant(family, rows)))
        )
    except ValueError:  # The scored rows lack a class, or any count.
        null = np.full(1, np.nan)
    gains = 1 - losses / np.where(null > 0, null, np.nan)

    found = []
    for output in range(target.outputs):
        known = weights[:, output] > 0
        y, mean, weight = (each[known, output] for each in (observed, means, weights))
        groups = _groups(y, mean, weight)
        scores = {family.loss_name: losses[output] * target.scale[output] ** 2}
        gain = "R²" if family.is_least_squares else f"share of {family.loss_name} explained"
        scores |= {gain: gains[output]} | family.scores(y, mean, weight)
        if known.any():
            scores["RMSE"] = np.average((y - mean) ** 2, weights=weight) ** 0.5
            scores["observed mean"] = np.average(y, weights=weight)
            scores["predicted mean"] = np.average(mean, weights=weight)
            if not family.is_least_squares and y.any():
                scores["lift of the top group"] = groups.observed.iloc[-1] / scores["observed mean"]
        found.append(Outcome(target.describe(output), scores, groups))
    return found


def _groups(y: Array, mean: Array, weights: Array) -> pd.DataFrame:
    parts = np.array_split(np.argsort(mean), np.clip(len(y) // LEAST_GROUP, 1, GROUPS))
    averages = [np.average([y[p], mean[p]], axis=1, weights=weights[p]) for p in parts if len(p)]
    return pd.DataFrame(averages, columns=["observed", "predicted"])
