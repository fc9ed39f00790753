"""Finds terms that are large only because they undo each other."""

import numpy as np

from kxnn.terms.fitted import Fitted
from kxnn.utils.types import Array

MOST_ROWS = 5000
EXCESS = 2.0
"""Terms cancel where their variances add up to this many times the variance of their sum."""


def cancelling_terms(fitted: Fitted, positions: Array, excess: float = EXCESS) -> str | None:
    """A sentence that names such terms, from the encoder's positions of some rows."""
    names, some = list(fitted.named), positions[:: -(-len(positions) // MOST_ROWS)]
    values = (
        np.asarray(fitted.scorer.at_positions(some[:, fitted.scorer.columns])[1])
        / fitted.target.scale
    )
    values -= values.mean(axis=0)
    total = values.sum(axis=1, keepdims=True)
    variances = np.sum(values**2, axis=(0, 2))
    if variances.sum() <= excess * np.sum(total**2):
        return None
    undone = variances - np.sum(values * total, axis=(0, 2))
    worst = [names[term] for term in np.argsort(-undone)[:4] if undone[term] > undone.max() / 5]
    return (
        f"The terms {', '.join(map(repr, worst))} largely cancel each other, since their columns "
        "move together. Predictions are not affected, but their curves, importances and reason "
        "codes mislead one at a time. Drop one of those columns, or replace it by their difference "
        "or ratio."
    )
