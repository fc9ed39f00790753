"""How closely a target follows one column, whatever the shape."""

import numpy as np
import pandas as pd
from scipy import special

from kxnn.utils.types import Array

BINS = 12


def ranks(values: Array) -> Array:
    return pd.Series(values).rank(pct=True).to_numpy()


def share_by_neighbours(x: Array, y: Array) -> float:
    """The share of y's variance that any function of x can explain. The rows are shuffled."""
    return 1 - np.mean(np.diff(y[np.argsort(x, kind="stable")]) ** 2) / (2 * y.var() + 1e-300)


def share_by_bins(x: Array, y: Array) -> tuple[float, float]:
    """The share of y's variance between bins of x, and the chance of so much from noise."""
    bins = np.unique(np.ceil(ranks(x) * BINS), return_inverse=True)[1]
    counts, y = np.bincount(bins), y - y.mean()
    if not 1 < len(counts) < len(y) or not y.any():
        return 0.0, 1.0
    share = min(np.sum(np.bincount(bins, y) ** 2 / counts) / np.sum(y**2), 1.0)
    return share, special.betaincc((len(counts) - 1) / 2, (len(y) - len(counts)) / 2, share)
