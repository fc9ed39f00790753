"""One term of a penalised fit: its basis, its prior and its coefficients."""

from collections.abc import Sequence
from copy import copy

import numpy as np
from scipy import sparse

from kxnn.maths import kernels
from kxnn.maths.axes import Axis, weighted_gram
from kxnn.newton.bases import RANKS, Trial, is_cramped
from kxnn.newton.selection import Standing
from kxnn.newton.spectrum import Spectrum, Verdict
from kxnn.newton.working import Problem
from kxnn.utils.types import Array

STALE = 1.3
"""A basis is made anew when its components' information is off by this factor."""
SHARPER = 4
"""So it is when the noise has fallen by this factor, since another kernel may now win."""
HIDDEN = 0.5
"""Other terms hide one of whose smoothest component they leave less than this share."""


class Smoother:
    """A term's table for one output: `spectrum.basis @ coefficients`.

    No component's prior variance passes `max_variance`.
    """

    spectrum: Spectrum
    verdict: Verdict
    coefficients: Array
    information: Array
    """The rows' information on each component, with all others fixed."""
    noise: Array
    """By how much each component's score is noisier than that information says."""
    shares: Array
    """The share of that information which is left when the others are free."""
    scores: Array
    """Each component's z-score, with the others free."""

    def __init__(
        self,
        design: sparse.csr_array,
        axes: Sequence[Axis],
        prior: kernels.Prior,
        max_variance: float = np.inf,
    ) -> None:
        self.prior, self.max_variance = prior, max_variance
        self.design, self.transposed, self.axes = design, design.T, axes
        self.table = np.zeros(design.shape[1])
        self.alone, self.rank = -np.inf, 0
        self.is_stale = True
        """Whether the term needs a new basis."""
        self.total = 0.0
        """The sum of the weights under which the basis is orthonormal; 0 before the first."""
        self.gain = 1.0
        """The present sum of the weights over `total`."""

    @property
    def precision(self) -> Array:
        """The coefficients' prior precision."""
        return self.gain / self.ratios

    @property
    def shrinkage(self) -> Array:
        """The share of each component that the rows would determine, with all others fixed."""
        return self.ratios / (1 + self.ratios)

    @property
    def degrees(self) -> float:
        return np.sum(1 - 1 / (1 + self.ratios * self.shares)) if self.total else 0.0

    @property
    def standing(self) -> Standing:
        size = self.gain * np.sum(self.coefficients**2) / 2
        is_hidden = bool(np.any(self.shares[:1] < HIDDEN))
        evidence, alone = self.verdict.evidence, self.alone if is_hidden else -np.inf
        return Standing(evidence, self.verdict.worth, size, max(evidence, alone), is_hidden)

    def on(self, design: sparse.csr_array) -> "Smoother":
        """A copy of this term on other rows."""
        other = copy(self)
        other.design, other.transposed = design, design.T
        return other

    def choose_basis(self, problem: Problem, opening: float = 0.0) -> float:
        """Take the kernel with the most evidence, and express the present table in its basis.

        An `opening` instead takes a plain kernel, of this variance in units of the noise.
        Returns the weighted mean that the table loses.
        """
        gram, before = weighted_gram(self.design, problem.weights), self.table
        fitted, self.total = gram @ self.table, problem.weights.sum()
        totals = self.transposed @ problem.gradient + fitted
        trial = Trial(self.design, problem, gram, totals, self.max_variance * self.total)
        prior = self.prior.plain() if opening else self.prior
        rank = self.rank or RANKS[0]
        self.spectrum, self.verdict, self.rank = trial.best(self.axes, prior, rank)
        self.gain, self.is_stale = 1.0, bool(opening)
        self.alone = self.verdict.evidence if opening else self.alone
        self.shares = self.noise = self.information = np.ones(len(self.verdict.ratios))
        broad = opening * len(problem.weights) * self.spectrum.shapes[0].astype(float) + 1e-12
        self._set_ratios(broad if opening else self.verdict.ratios)
        self.set_coefficients(fitted @ self.spectrum.basis)
        mass = gram.sum(axis=1)
        # What `reweigh` finds under these weights, as it leaves out that cells share rows.
        self._lumped = mass @ self.spectrum.basis**2
        return mass @ (before - self.table) / self.total

    def reweigh(self, problem: Problem) -> None:
        """Follow the rows' present weights and residuals."""
        self.gain = problem.weights.sum() / self.total
        basis, weights = self.spectrum.basis, problem.weights
        self.information = (self.transposed @ weights) @ basis**2 / self._lumped
        self.noise = problem.noise.of(self.design, basis, weights, self.shrinkage / self.gain)
        drift = self.shrinkage @ np.abs(np.log(self.information / self.gain))
        if drift > np.log(STALE) * (self.shrinkage.sum() + 1) or self.gain > SHARPER:
            self.is_stale = True

    def judge(self, pulls: Array, information: Array, odds: Array) -> None:
        """Choose the prior, from each component's score and information with the others free."""
        information = np.maximum(information, 1e-9 * self.gain)
        self.shares = information / self.gain
        self.scores = pulls / np.sqrt(information * self.noise)
        limit = self.max_variance * self.gain * self.total
        self.verdict = self.spectrum.judge(self.scores, self.shares, limit, odds)
        self._set_ratios(self.verdict.ratios)
        self.is_stale |= is_cramped(self.rank, self.shrinkage.sum())

    def _set_ratios(self, ratios: Array) -> None:
        """What the user has said overrules the evidence."""
        lead, degrees = self.spectrum.lead, self.prior.degrees
        if degrees is not None:
            ratios = self.spectrum.with_degrees(degrees - 1)
        self.ratios = np.array(ratios)
        if not self.prior.is_free:
            unshrunk = min(self.max_variance * self.gain * self.total, 1e12)
            self.ratios[: lead or None] = unshrunk
            self.verdict.doubt[: lead if lead and degrees is None else None] = 0

    def set_coefficients(self, coefficients: Array) -> None:
        self.coefficients, self.table = coefficients, self.spectrum.basis @ coefficients

    def project(self, rows: Array) -> Array:
        """A vector over rows as a vector over components: the transpose of `expand`."""
        return (self.transposed @ rows) @ self.spectrum.basis

    def expand(self, coefficients: Array) -> Array:
        return self.design @ (self.spectrum.basis @ coefficients)
