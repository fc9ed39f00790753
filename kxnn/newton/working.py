"""A family's loss near the present η, as a weighted least-squares problem."""

from typing import NamedTuple

import numpy as np

from kxnn.data.rows import Rows
from kxnn.families import Family
from kxnn.utils.types import Array

LARGEST_RESIDUAL = 20.0
"""A floor on the information, which keeps a badly fitted row from asking for a longer step."""
LEAST_WEIGHT = 0.02
"""A floor relative to the mean information, which vanishes where classes separate."""


class Working(NamedTuple):
    """The (rows, outputs) score and information, both divided by the (outputs,) dispersion."""

    gradient: Array
    weights: Array
    dispersion: Array


def working(family: Family, rows: Rows, eta: Array, used: Array | float = 1.0) -> Working:
    """The problem at η, after a fit that used `used` degrees of freedom for each output."""
    gradient, information = family.derivatives(rows.y, eta)
    dispersion = np.ones(eta.shape[1])
    is_unweighted = np.ptp(rows.weights[rows.weights > 0]) == 0
    if not (family.has_classes and is_unweighted and np.isin(rows.y, (0, 1)).all()):
        # The score's variance over the information: no unit of the weights changes the evidence.
        ratio = np.sum((rows.weights * gradient) ** 2, 0) / np.sum(rows.weights * information, 0)
        size = rows.average(np.abs(rows.y))
        least = 1e-8 * size**2 / np.maximum(family.variance(size), 1e-200) + 1e-30
        dispersion = np.maximum(ratio / rows.unused_share(used), least)
        if family.has_joint_outputs:
            dispersion[:] = dispersion.mean()
    if not family.is_least_squares:
        least = (LEAST_WEIGHT if family.has_classes else 1e-12) * information.mean(0)
        information = np.maximum(
            information, np.maximum(np.abs(gradient) / LARGEST_RESIDUAL, least)
        )
    scale = rows.weights / dispersion
    return Working(gradient * scale, information * scale, dispersion)
