"""One term's penalised least squares, with its smoothness chosen by the evidence."""

from collections.abc import Sequence
from copy import copy

import numpy as np
from scipy import sparse

from kxnn.maths import kernels
from kxnn.maths.axes import Axis, weighted_gram
from kxnn.newton.spectrum import Spectrum
from kxnn.utils.types import Array

PAIR_RANKS = (80, 240, 720)
"""A pair starts with few components, and gets more while it uses its roughest ones."""
RICH = 60
"""Degrees of freedom from which a pair's data can also tell where it is rough."""
SHARPENINGS, JUMP_COST = 5, 3.0
"""A prior for jumps is shaped on the rows, so each degree of freedom pays nats for its place."""
LARGE_SCORE = 6.0
STALE = 1.3
"""A basis is made anew when the information along a step is off by this factor."""
SHARPER = 4
"""So it is when the noise has fallen by this factor, since another kernel may now win."""
MAX_VARIANCE = 25.0
"""No component's prior variance passes this, which keeps separable classes finite."""


class Smoother:
    """A term's table for one output: `spectrum.basis @ coefficients`.

    `gradient` is the rows' score (minus the loss's derivative in η) and `weights` their Fisher
    information, both divided by the dispersion.
    """

    spectrum: Spectrum
    coefficients: Array
    shrinkage: Array

    def __init__(
        self, design: sparse.csr_array, axes: Sequence[Axis], prior: kernels.Prior
    ) -> None:
        self.prior = prior
        self.design, self.transposed, self.axes = design, design.T, axes
        self.table = np.zeros(design.shape[1])
        self.evidence = 0.0
        self.rung = 0
        self.is_stale = True
        """Whether the term needs a new basis."""
        self.information = 0.0
        """The sum of the weights under which the basis is orthonormal; 0 before the first."""
        self.gain = 1.0
        """The present sum of the weights over `information`."""

    @property
    def precision(self) -> Array:
        """The coefficients' prior precision."""
        return self.gain * (1 / self.shrinkage - 1)

    def on(self, design: sparse.csr_array) -> "Smoother":
        """A copy of this term on other rows."""
        other = copy(self)
        other.design, other.transposed = design, design.T
        return other

    def choose_basis(self, gradient: Array, weights: Array) -> float:
        """Take the kernel with the most evidence, and express the present table in its basis.

        Returns the weighted mean that the table loses by that.
        """
        gram, before = weighted_gram(self.design, weights), self.table
        fitted = gram @ self.table
        squares, cell_weights = self.transposed @ gradient**2, gram.sum(axis=1)
        totals = self.transposed @ gradient + fitted
        self.information, self.gain, self.is_stale = weights.sum(), 1.0, False

        def candidate(factor: Array) -> tuple[float, Array, Spectrum]:
            spectrum = Spectrum.of(factor, gram)
            scores, noise = totals @ spectrum.basis, spectrum.excess_noise(squares, cell_weights)
            # On large scores, small differences in the noise would decide between the kernels.
            scores = np.sqrt(scores**2 - np.minimum(scores**2, LARGE_SCORE**2) * (1 - noise**-2))
            return *spectrum.judge(
                scores, MAX_VARIANCE * weights.sum(), self.prior.degrees
            ), spectrum

        factors = kernels.factors(self.axes, PAIR_RANKS[self.rung])
        candidates = list(map(candidate, factors[:1] if self.prior.full_rank else factors))
        best = int(np.argmax([evidence for evidence, _, _ in candidates]))
        self.evidence, self.shrinkage, self.spectrum = candidates[best]
        while self.is_cramped():
            self.rung += 1
            factors = kernels.factors(self.axes, PAIR_RANKS[self.rung])
            self.evidence, self.shrinkage, self.spectrum = candidate(factors[best])
        if len(self.axes) == len(factors) == 2 and self.shrinkage.sum() > RICH:
            table = self.spectrum.basis @ (self.shrinkage * (totals @ self.spectrum.basis))
            local = candidate(kernels.localised(factors[best], self.axes, table))
            # This prior was shaped on the same rows, so it must win by a margin.
            if local[0] > self.evidence + 0.1 * self.shrinkage.sum():
                self.evidence, self.shrinkage, self.spectrum = local
        if self.prior.jumps and self.axes[0].knots > 2 and self.evidence > JUMP_COST:
            _, shrinkage, spectrum = candidates[0]
            for _ in range(SHARPENINGS):
                table = spectrum.basis @ (shrinkage * (totals @ spectrum.basis))
                evidence, shrinkage, spectrum = candidate(kernels.jumpy(self.axes[0], table))
            if evidence - JUMP_COST * shrinkage.sum() > self.evidence:
                self.evidence, self.shrinkage, self.spectrum = evidence, shrinkage, spectrum
        self.set_coefficients(fitted @ self.spectrum.basis)
        return cell_weights @ (before - self.table) / self.information

    def is_cramped(self) -> bool:
        """Whether a pair would use more components than it has."""
        if len(self.axes) == 1 or self.rung + 1 == len(PAIR_RANKS):
            return False
        rank = PAIR_RANKS[self.rung]
        available = np.prod([axis.size - 1 for axis in self.axes])
        return bool(available > rank and self.shrinkage.sum() > 0.25 * rank)

    def update(self, gradient: Array, weights: Array) -> None:
        """Refit the term with the others held fixed, and update `gradient` in place."""
        information = weights.sum()
        self.gain = information / self.information
        root = np.sqrt(self.gain)
        scores = self.project(gradient) / root + root * self.coefficients
        noise = self.spectrum.excess_noise(self.transposed @ gradient**2, self.transposed @ weights)
        self.evidence, self.shrinkage = self.spectrum.judge(
            scores / noise, MAX_VARIANCE * information, self.prior.degrees
        )
        step = self.shrinkage * scores / root - self.coefficients
        change = self.expand(step)
        pull = weights * change
        # The basis is orthonormal only under the weights it was made for. Where those have
        # moved, a whole step would overshoot.
        mismatch = (np.einsum("i,i", pull, change) + 1e-6) / (self.gain * step @ step + 1e-6)
        self.is_stale = not 1 / STALE < mismatch < STALE or self.gain > SHARPER or self.is_cramped()
        length = 1 / max(mismatch, 1)
        self.set_coefficients(self.coefficients + length * step)
        gradient -= np.multiply(pull, length, out=pull)

    def set_coefficients(self, coefficients: Array) -> None:
        self.coefficients, self.table = coefficients, self.spectrum.basis @ coefficients

    def project(self, rows: Array) -> Array:
        """A vector over rows as a vector over components: the transpose of `expand`."""
        return (self.transposed @ rows) @ self.spectrum.basis

    def expand(self, coefficients: Array) -> Array:
        return self.design @ (self.spectrum.basis @ coefficients)
