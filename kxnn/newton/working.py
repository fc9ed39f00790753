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
        gradient, weights = (np.ascontiguousarray(each[:, output]) for each in self[:2])
        return Problem(gradient, weights, self.noises[output])


def working(
    family: Family, rows: Rows, eta: Array, used: Array | float = 1.0, y: Array | None = None
) -> Working:
    """The problem at η, after a fit that used `used` degrees of freedom for each output.

    `y` stands in for the rows' target.
    """
    y = rows.y if y is None else y
    gradient, information = family.derivatives(y, eta)
    dispersion, noises = measure_noise(family, rows, gradient, information, used)
    if not family.is_least_squares:
        least = (LEAST_WEIGHT if family.has_classes else 1e-12) * rows.average(information)
        information = np.maximum(
            information, np.maximum(np.abs(gradient) / LARGEST_RESIDUAL, least)
        )
    scale = rows.weights / dispersion
    return Working(gradient * scale, information * scale, dispersion, noises, y)
