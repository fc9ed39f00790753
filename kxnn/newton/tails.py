"""Caps the largest losses, so that a few of them do not hide the effects in all others."""

import numpy as np

from kxnn.data.rows import Rows
from kxnn.families import Family
from kxnn.maths.capping import self_tuned_cap
from kxnn.newton.noise import RowNoise
from kxnn.newton.selection import is_all_noise
from kxnn.newton.smoother import Smoother
from kxnn.utils.types import Array

SPREAD, LOOSER, LOOSEST = 200, (50, 12, 0), 3
"""Caps, as the rows over which each spreads the scores' variance; 0 is none. Where what lies
between the first and a looser one has a pattern, only the very largest losses stay capped."""
MOST_SHARE = 1 / 16


def capped(family: Family, rows: Rows, eta: Array, spread: int) -> Array:
    """The target under a cap. The final balance shares the excess among all rows."""
    if not spread:
        return rows.y
    scores = family.derivatives(rows.y, eta)[0] * np.sqrt(rows.weights)
    positive = np.count_nonzero(rows.y * rows.weights, axis=0)
    cap = self_tuned_cap(scores, np.clip(positive * MOST_SHARE, 1, spread))
    mean = np.asarray(family.mean(eta))
    return np.where(scores > cap, mean + (rows.y - mean) * cap / np.maximum(scores, cap), rows.y)


def has_pattern(smoothers: list[Smoother], excess: Array, weights: Array) -> bool:
    """Whether the scores that a cap takes off differ along some term, which it would bias."""
    excess = excess - weights * excess.sum() / weights.sum()
    if not excess.any() or not smoothers:
        return False
    excess = excess * np.sqrt(weights.sum() / (excess @ excess))
    noise, evidence = RowNoise(excess**2, False), []
    for each in smoothers:
        variances = noise.of(each.design, each.spectrum.basis, weights, None) * each.information
        evidence += [
            each.spectrum.judge(each.project(excess) / variances**0.5, 1.0, np.inf).evidence
        ]
    return not is_all_noise(np.array(evidence))
