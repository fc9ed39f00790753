"""A term's table in a basis where the evidence for any smoothness is a sum over components."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kxnn.newton.heights import HEIGHT_ODDS, HEIGHTS
from kxnn.utils.types import Array

# The candidate priors: each of HEIGHTS, with every rate of decay, after every plateau.
DECAYS = np.array([1.0, 1.5, 2.5])
PLATEAUS = np.array([0, 2, 6, 18, 54])


class Verdict(NamedTuple):
    """What a term's scores say about its prior."""

    evidence: float
    """The log Bayes factor against no effect."""
    ratios: Array
    """(components,): the v that shrinks as all priors do on average."""
    doubt: Array
    """(components,): the variance of the shrinkage over the priors."""
    by_height: Array
    """The evidence for each of HEIGHTS."""
    worth: float
    """The nats that the term is expected to gain on as many new rows."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Centred tables, orthonormal under the rows' weights, from smoothest to roughest.

    Each component's score z is then N(0, 1 + v s), where v is its prior signal-to-noise ratio and
    s the share of it that no other component explains. A candidate prior is one sequence of v.
    """

    basis: Array
    """(cells, components)"""
    shapes: Array
    """(shapes, components): v over its height."""
    odds: Array
    """(shapes,): their prior probabilities."""
    lead: int = 0
    """So many components come first and span the factor's first columns."""

    @classmethod
    def of(cls, factor: Array, gram: sparse.csr_array, lead: int = 0) -> "Spectrum":
        """Diagonalise a prior covariance F Fᵀ against the weighted Gram matrix of the cells."""
        mass = gram.sum(axis=1)
        factor = factor - mass @ factor / max(mass.sum(), 1e-300)
        inner = factor.T @ (gram @ factor)
        floor = max(1e-10 * inner.diagonal().max(), 1e-14 * mass.sum(), 1e-300)
        first, leading = _principal(inner[:lead, :lead], floor)
        shared = leading.T @ inner[:lead, lead:]
        values, rest = _principal(inner[lead:, lead:] - shared.T @ shared, floor)
        head = factor[:, :lead] @ leading
        basis = np.column_stack([head, factor[:, lead:] @ rest - head @ (shared @ rest)])
        values = np.concatenate([first, values])

        plateaus = PLATEAUS[: max(1, np.searchsorted(PLATEAUS, len(values) / 2))]
        knees = -np.sort(-values)[plateaus] if len(values) else np.ones(1)
        shapes = [np.minimum(values / knee, 1) ** decay for knee in knees for decay in DECAYS]
        odds = np.repeat(1 / (1 + plateaus), len(DECAYS))  # Smooth effects are the commonest.
        if len(first):
            shapes += [shapes[0] * np.where(np.arange(len(values)) < len(first), 1, 1e-9)]
            odds = np.append(odds, 1.0)
        return cls(basis, np.array(shapes, np.float32), odds / odds.sum(), len(first))

    @classmethod
    def of_levels(cls, mass: Array) -> "Spectrum":
        """An independent effect for each level. That is diagonal as it is, so it stays sparse."""
        seen = np.flatnonzero(mass > 0)
        basis = sparse.csr_array(
            (mass[seen] ** -0.5, (seen, np.arange(len(seen)))), (len(mass), len(seen))
        )
        # Heights are far apart, and thousands of levels tell their variance more closely.
        sizes = mass[seen] / mass.max() / 3 ** np.array([[0], [1 / 3], [2 / 3]])
        return cls(basis, sizes.astype(np.float32), np.full(3, 1 / 3))

    def judge(
        self, scores: Array, shares: Array | float, max_height: float, odds: Array = HEIGHT_ODDS
    ) -> Verdict:
        """Weigh the priors by these z-scores. `odds` are the heights' prior probabilities."""
        squares = (scores**2).astype(np.float32)
        useful = min(max_height, 100 * np.max((1 + squares) / shares, initial=1))
        count = max(int(np.searchsorted(HEIGHTS, useful)), 4)
        signal = HEIGHTS[:count, None, None].astype(np.float32) * (self.shapes * np.float32(shares))
        signal = signal.reshape(count * len(self.odds), len(scores))
        unshrunk = 1 + signal
        missed = 1 / unshrunk
        costs = (missed @ squares + np.log(unshrunk).sum(axis=1)).astype(float) / 2
        fits = np.exp(costs.min() - costs).reshape(count, -1) * self.odds
        best = np.sum(scores**2) / 2 - costs.min()
        by_height = np.full(len(HEIGHTS), -np.inf)
        by_height[:count] = best + np.log(fits.sum(axis=1) + 1e-300)
        posterior = (fits * odds[:count, None]).ravel()
        posterior = (posterior / posterior.sum()).astype(np.float32)
        kept, lost = ((posterior @ each).astype(float) for each in (signal * missed, missed))
        doubt = np.maximum(posterior @ missed**2 - lost**2, 0)
        evidence = best + np.log(fits.sum(axis=1) @ HEIGHT_ODDS[:count] + 1e-300)
        return Verdict(
            evidence,
            np.clip(kept / lost / shares, 1e-12, 1e14),
            doubt,
            by_height,
            np.sum((kept * scores) ** 2) / 2,
        )

    def with_degrees(self, degrees: float) -> Array:
        """The v under which the components after the `lead` use so many degrees of freedom."""
        heights, shape = np.logspace(-6, 14, 200), self.shapes[0].astype(float) + 1e-30
        signal = heights[:, None] * shape[self.lead :]
        used = np.sum(signal / (1 + signal), axis=1)
        return shape * np.exp(np.interp(degrees, used, np.log(heights)))


def _principal(covariance: Array, floor: float) -> tuple[Array, Array]:
    """The eigenvalues above `floor`, the largest first, and eigenvectors that whiten."""
    values, vectors = np.linalg.eigh(covariance)
    kept = np.flatnonzero(values > floor)[::-1]
    return values[kept], vectors[:, kept] / np.sqrt(values[kept])
