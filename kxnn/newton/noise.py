"""How noisy the scores are, measured between independent units and not between rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kxnn.data.rows import Rows
from kxnn.families import Family
from kxnn.utils.types import Array

ENOUGH_UNITS = 25
"""With fewer left after the fit's degrees of freedom, they cannot tell noise from effects."""
LEAST_WITHIN = 0.25
"""A component's noise is at least this share of what independent rows would give it."""


@dataclass(frozen=True)
class Noise:
    """By how much each component's score is noisier than the dispersion says, as a variance.

    A component that rests on a few large residuals is then no evidence of an effect.
    """

    squares: Array
    """Each row's part of its unit's squared score."""

    shrinks: bool
    """Whether a fit takes a row's leverage off its residual, as it does for amounts."""

    def of(
        self, design: sparse.csr_array, basis: Array, weights: Array, variances: Array | None = None
    ) -> Array:
        """`variances` are those of the components' estimates, once they have been fitted."""
        squares, basis = self.squares, basis**2
        if variances is not None and self.shrinks:
            leverage = weights * (design @ (basis @ variances))
            squares = squares / np.maximum(1 - leverage, 0.2) ** 2
        seen, expected = np.stack([squares @ design, weights @ design]) @ basis
        return np.maximum(seen / expected, 1)


@dataclass(frozen=True)
class GroupNoise(Noise):
    """The sandwich over groups. What varies within them can be less noisy than the rest."""

    members: sparse.csr_array
    """(groups, rows)"""
    scores: Array
    least: float

    def of(
        self, design: sparse.csr_array, basis: Array, weights: Array, variances: Array | None = None
    ) -> Array:
        def squared(members: sparse.csr_array, values: Array) -> Array:
            sums = members.multiply(values).tocsr() @ design
            return (basis * ((sums.T @ sums) @ basis)).sum(axis=0)

        totals = self.members.T @ (self.members @ weights) + 1e-300
        # The fit absorbs the residuals of a component that rests on few groups.
        between = squared(self.members, weights / np.sqrt(totals))
        seen = np.maximum(squared(self.members, self.scores), between)
        rows = sparse.eye_array(len(weights), format="csr")
        return np.maximum(seen / squared(rows, np.sqrt(weights)), self.least)


def measure_noise(
    family: Family, rows: Rows, scores: Array, information: Array, used: Array | float
) -> tuple[Array, list[Noise]]:
    """Each output's dispersion and `Noise`, from the unweighted scores and information.

    The dispersion is that of one observation, times the weight that counts as one. So the copies
    of a row count once, a count counts in full, and no unit of the weights changes the evidence.
    """
    members, weighted = rows.units.members, rows.weights * scores
    sums = weighted if members is None else members @ weighted
    present = rows.weights if members is None else members @ rows.weights
    units = np.maximum(np.count_nonzero(present, axis=0), 1)
    squares = np.sum(weighted * scores, axis=0) + 1e-300
    single = _of_one_observation(family, rows, squares, information, used)
    multiple = np.sum(sums**2, axis=0) / squares
    if members is not None:
        multiple *= rows.unused_share(used) / np.maximum(
            1 - used / units, 0.5 if rows.units.are_groups else 0.1
        )
    between = single * multiple + 1e-300

    observation = rows.units.observation
    is_counted = family.has_own_dispersion and (observation != 1 or not np.any(rows.y % 1))
    prior = observation * (1.0 if is_counted else single)
    trust = np.sqrt(np.clip((units - used) / ENOUGH_UNITS, 0, 1))
    if members is None and not is_counted:
        trust = 1.0
    dispersion = np.maximum(between, observation * single) ** trust * prior ** (1 - trust)
    if family.has_joint_outputs:
        dispersion[:] = dispersion.mean()

    scaled = weighted / dispersion * np.sqrt(np.minimum(dispersion / between, 1))
    if members is None:
        return dispersion, [Noise(each**2, not family.has_classes) for each in scaled.T]
    if not rows.units.are_groups:
        parts = members.T @ ((members @ scaled) ** 2 / members.sum(axis=1)[:, None])
        return dispersion, [Noise(each, not family.has_classes) for each in parts.T]
    scaled /= np.sqrt(np.maximum(1 - used / units, 0.5))
    least = LEAST_WITHIN * np.minimum(single / dispersion, 1)
    return dispersion, [
        GroupNoise(s**2, False, members, s, low) for s, low in zip(scaled.T, least, strict=True)
    ]


def _of_one_observation(
    family: Family, rows: Rows, squares: Array, information: Array, used: Array | float
) -> Array:
    """The score's variance over the information, as if each weight were a count."""
    if family.has_classes and not np.any(rows.y % 1):
        return np.ones(len(squares))
    size = rows.average(np.abs(rows.y))
    least = 1e-8 * size**2 / np.maximum(family.variance(size), 1e-200) + 1e-30
    ratio = squares / np.sum(rows.weights * information, axis=0)
    return np.maximum(ratio / rows.unused_share(used), least)
