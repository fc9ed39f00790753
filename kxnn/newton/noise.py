"""How noisy the scores are, measured between independent units and not between rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from kxnn.data.rows import Rows
from kxnn.families import Family
from kxnn.utils.types import Array

ENOUGH_UNITS = 25
"""With fewer left after the fit's degrees of freedom, they cannot tell noise from effects."""
LEAST_WITHIN = 0.25
"""At least this share of a row's noise is taken to be its own, and not its group's."""


class Noise(ABC):
    @abstractmethod
    def of(self, design: sparse.csr_array, basis: Array, weights: Array, variances: Any) -> Array:
        """By how much each component's score is noisier than the dispersion says, as a variance.

        `variances` are those of the components' estimates, or None before they are fitted.
        """


@dataclass(frozen=True)
class RowNoise(Noise):
    """A component that rests on a few large residuals is no evidence of an effect."""

    squares: Array
    """Each row's part of its unit's squared score."""
    shrinks: bool
    """Whether a fit takes a row's leverage off its residual, as it does for amounts."""

    def of(self, design: sparse.csr_array, basis: Array, weights: Array, variances: Any) -> Array:
        squares, basis = self.squares, basis**2
        if variances is not None and self.shrinks:
            leverage = weights * (design @ (basis @ variances))
            squares = squares / np.maximum(1 - leverage, 0.2) ** 2
        seen, expected = np.stack([squares @ design, weights @ design]) @ basis
        return np.maximum(seen / expected, 1)


@dataclass(frozen=True)
class GroupNoise(Noise):
    """The sandwich over groups, or what a level for each group would give, if that is more.

    The fit absorbs the residuals of a component that rests on few groups, and the sandwich alone
    would take that for a lack of noise.
    """

    members: sparse.csr_array
    """(groups, rows)"""
    scores: Array
    least: float
    """The least share of the dispersion that lies within groups."""

    def of(self, design: sparse.csr_array, basis: Array, weights: Array, variances: Any) -> Array:
        def squared(members: sparse.csr_array, values: Array) -> Array:
            sums = members.multiply(values).tocsr() @ design
            if sparse.issparse(basis):
                return np.ravel((sums**2).sum(axis=0)) @ basis**2
            return (basis * ((sums.T @ sums) @ basis)).sum(axis=0)

        shares = weights / (self.members.T @ (self.members @ weights) + 1e-300)
        apart = self.scores - shares * (self.members.T @ (self.members @ self.scores))
        within = np.clip(apart @ apart / (weights @ (1 - shares) + 1e-300), self.least, 1)
        alone = squared(sparse.eye_array(len(weights), format="csr"), np.sqrt(weights))
        shared = squared(self.members, np.sqrt(weights * shares))
        modelled = within * alone + (1 - within) * shared
        return np.maximum(squared(self.members, self.scores), modelled) / alone


def measure_noise(
    family: Family, rows: Rows, scores: Array, information: Array, used: Array | float
) -> tuple[Array, list[Noise]]:
    """Each output's dispersion and `Noise`, from the unweighted scores and information.

    The dispersion is that of one observation, times the weight that varies as one. So the copies
    of a row count once, a count counts in full, and no unit of the weights changes the evidence.
    """
    units, members, weighted = rows.units, rows.units.members, rows.weights * scores
    sums, sizes = (each if members is None else members @ each for each in (weighted, rows.weights))
    count = np.maximum(np.count_nonzero(sizes, axis=0), 1)
    # Much of a fit goes to what varies within groups, and takes nothing from their sums.
    unused = np.maximum(1 - used / count, 0.5 if units.are_groups else 0.1)
    squares = np.sum(weighted * scores, axis=0) + 1e-300
    single = _of_one_observation(family, rows, squares, information, used)
    between = single * np.sum(sums**2, axis=0) / squares * rows.unused_share(used) / unused + 1e-300

    lightest = min(units.observation, rows.weights[rows.weights > 0].min(initial=1))
    dispersion, is_counted = np.maximum(between, lightest * single), _is_counted(family, rows)
    if family.has_classes and members is None and not is_counted:
        # Under extreme class weights the scores are tiny, but a row can still gain many nats.
        typical = np.exp(np.log(rows.weights[rows.weights > 0]).mean())
        dispersion = np.maximum(dispersion, single * typical / 5)
    if not units.stay_together and (is_counted or members is not None):
        # A few cells cannot tell noise from effects, but the family or their rows can.
        trust = np.sqrt(np.clip((count - used) / ENOUGH_UNITS, 0, 1)) * (not units.are_levels)
        prior = units.observation if is_counted else lightest * single
        dispersion = dispersion**trust * prior ** (1 - trust)
    if family.has_joint_outputs:
        dispersion[:] = dispersion.mean()

    scaled = weighted / dispersion * np.sqrt(np.minimum(dispersion / between, 1))
    if members is not None and units.are_groups:
        least = LEAST_WITHIN * np.minimum(single / dispersion, 1)
        own = zip((scaled / np.sqrt(unused)).T, least, strict=True)
        return dispersion, [GroupNoise(members, *each) for each in own]
    parts = scaled**2
    if members is not None:
        parts = members.T @ ((members @ scaled) ** 2 / members.sum(axis=1)[:, None])
    return dispersion, [RowNoise(each, not family.has_classes) for each in parts.T]


def _is_counted(family: Family, rows: Rows) -> bool:
    """Whether the rows are counts, or rates with their sizes, so that theory gives their noise."""
    if not family.has_own_dispersion:
        return False
    if np.any(rows.y % 1):
        return rows.units.observation != 1
    return not family.has_classes or rows.units.numbers is not None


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
