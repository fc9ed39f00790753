"""A term's table in a basis where the evidence for any smoothness is a sum over components."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kxnn.utils.types import Array

# The candidate priors: every height, with every rate of decay, after every plateau.
HEIGHTS = 3.0 ** np.arange(18)
DECAYS = np.array([1.0, 1.5, 2.5])
PLATEAUS = np.array([0, 2, 6, 18, 54])


@dataclass(frozen=True)
class Spectrum:
    """Centred tables, orthonormal under the rows' weights, from smoothest to roughest.

    Each component's score z is then N(0, 1 + v), where v is its prior signal-to-noise ratio, and
    its posterior mean is z v / (1 + v). A candidate prior is one decaying sequence of v.
    """

    basis: Array
    """(cells, components)"""
    shrinkages: Array
    """(priors, components): v / (1 + v)."""
    heights: Array
    """(priors,): the first component's v."""
    log_weights: Array
    """(priors,): each prior's log probability, less its cost Σ log(1 + v) / 2."""

    @classmethod
    def of(cls, factor: Array, gram: sparse.csr_array) -> "Spectrum":
        """Diagonalise a prior covariance F Fᵀ against the weighted Gram matrix of the cells."""
        mass = gram.sum(axis=1)
        factor = factor - mass @ factor / max(mass.sum(), 1e-300)
        values, vectors = np.linalg.eigh(factor.T @ (gram @ factor))
        floor = max(1e-10 * values[-1], 1e-14 * mass.sum(), 1e-300)
        kept = np.flatnonzero(values > floor)[::-1]
        values = values[kept]
        basis = factor @ (vectors[:, kept] / np.sqrt(values))

        plateaus = PLATEAUS[: max(1, np.searchsorted(PLATEAUS, len(values) / 2))]
        knees = values[plateaus] if len(values) else np.ones(1)
        shapes = np.minimum(values / knees[:, None], 1) ** DECAYS[:, None, None]
        ratios = (HEIGHTS[:, None, None, None] * shapes).astype(np.float32)
        # Small and smooth effects are the commonest.
        odds = HEIGHTS[:, None, None] ** -0.25 * np.ones((len(DECAYS), 1)) / (1 + plateaus)
        log_weights = np.log(odds / odds.sum()) - np.log1p(ratios).sum(axis=-1, dtype=float) / 2
        ratios = ratios.reshape(odds.size, len(values)).astype(float)
        heights = np.repeat(HEIGHTS, odds[0].size)
        return cls(basis, ratios / (1 + ratios), heights, log_weights.ravel())

    def excess_noise(self, squares: Array, weights: Array) -> Array:
        """By how much each score is noisier than the family says, from the cells' squared scores.

        A component that rests on a few large residuals is then no evidence of an effect.
        """
        seen, expected = np.stack([squares, weights]) @ self.basis**2
        return np.sqrt(np.maximum(seen / expected, 1))

    def judge(self, scores: Array, max_height: float, degrees: float | None) -> tuple[float, Array]:
        """The log Bayes factor against no effect, and the shrinkage averaged over the priors.

        With `degrees`, the shrinkage is that of the prior with the nearest degrees of freedom.
        """
        allowed = max(int(np.searchsorted(self.heights, max_height)), 1)
        shrinkages = self.shrinkages[:allowed]
        fits = self.log_weights[:allowed] + shrinkages @ scores**2 / 2
        posterior = np.exp(fits - fits.max())
        total = posterior.sum()
        if degrees is not None:
            posterior = total * (
                np.arange(allowed) == np.abs(shrinkages.sum(axis=1) - degrees).argmin()
            )
        return fits.max() + np.log(total), np.clip(posterior @ shrinkages / total, 1e-12, 1 - 1e-9)
