"""A family's loss near the present η, as a weighted least-squares problem."""

from typing import NamedTuple

import numpy as np

from kxnn.data.rows import Rows
from kxnn.families import Family
from kxnn.newton.noise import Noise, measure_noise
from kxnn.utils.types import Array

LARGEST_RESIDUAL = 20.0
"""A floor on the information, which keeps a badly fitted row from asking for a longer step."""
LEAST_WEIGHT = 0.02
"""A floor relative to the mean information, which vanishes where classes separate."""
MOST_CAPPED, CAPPED_SHARE = 200, 1 / 16
"""A heavy tail's cap leaves the scores' variance spread over so many rows, or this share."""


class Problem(NamedTuple):
    """One output's part of a `Working` problem."""

    gradient: Array
    weights: Array
    noise: Noise


class Working(NamedTuple):
    """The (rows, outputs) score and information, both divided by the (outputs,) dispersion."""

    gradient: Array
    weights: Array
    dispersion: Array
    noises: list[Noise]
    y: Array
    """The target that they belong to."""

    def at(self, dispersion: Array) -> "Working":
        """The same problem at another dispersion."""
        scale = self.dispersion / dispersion
        return Working(self.gradient * scale, self.weights * scale, dispersion, self.noises, self.y)

    def of(self, output: int) -> Problem:
        own = (np.ascontiguousarray(each[:, output]) for each in (self.gradient, self.weights))
        return Problem(next(own), next(own), self.noises[output])


def working(family: Family, rows: Rows, eta: Array, used: Array | float = 1.0) -> Working:
    """The problem at η, after a fit that used `used` degrees of freedom for each output."""
    y = _capped(family, rows, eta) if family.has_heavy_tail else rows.y
    gradient, information = family.derivatives(y, eta)
    dispersion, noises = measure_noise(family, rows, gradient, information, used)
    if not family.is_least_squares:
        least = (LEAST_WEIGHT if family.has_classes else 1e-12) * information.mean(0)
        information = np.maximum(
            information, np.maximum(np.abs(gradient) / LARGEST_RESIDUAL, least)
        )
    scale = rows.weights / dispersion
    return Working(gradient * scale, information * scale, dispersion, noises, y)


def _capped(family: Family, rows: Rows, eta: Array) -> Array:
    """The target with its largest losses capped, so that no few rows make up the scores' variance.

    The cap c solves Σ min(s², c²) = k c² for the scores s. It grows with the root of the rows, so
    on a light tail it soon caps nothing. The final balance spreads the excess over all rows.
    """
    scores, mean = family.derivatives(rows.y, eta)[0] * np.sqrt(rows.weights), np.exp(eta)
    count = np.clip(np.count_nonzero(rows.y * rows.weights, axis=0) * CAPPED_SHARE, 1, MOST_CAPPED)
    cap = np.abs(scores).max(axis=0) + 1e-300
    for _ in range(20):
        cap = np.sqrt(np.minimum(scores**2, cap**2).sum(axis=0) / count) + 1e-300
    return np.where(scores > cap, mean + (rows.y - mean) * cap / np.maximum(scores, cap), rows.y)
