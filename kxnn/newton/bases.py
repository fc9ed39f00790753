"""Which kernel a term takes: the one with the most evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from kxnn.maths import kernels
from kxnn.maths.axes import Axis
from kxnn.maths.kernels import Kernel
from kxnn.newton.spectrum import Spectrum, Verdict
from kxnn.newton.working import Problem
from kxnn.utils.types import Array

RANKS = (80, 240, 720)
"""A pair starts with few components, and gets more while it uses its roughest ones."""
RICH = 60
"""Degrees of freedom from which a pair's data can also tell where it is rough."""
SHARPENINGS, JUMP_COST = 5, 6.0
"""A prior for jumps is shaped on the rows, so each degree of freedom pays nats for its place."""
MANY_LEVELS = 256
"""A column with more has a sparse basis."""
LARGE_SCORE = 6.0


class Basis(NamedTuple):
    spectrum: Spectrum
    verdict: Verdict
    rank: int = 0
    """The rank at which a pair's kernel was cut, if a larger one has more to give."""

    @property
    def shrinkage(self) -> Array:
        return self.verdict.ratios / (1 + self.verdict.ratios)

    @property
    def degrees(self) -> float:
        return self.shrinkage.sum()


def _evidence(basis: Basis) -> float:
    return basis.verdict.evidence


def is_cramped(rank: int, degrees: float) -> bool:
    return bool(rank and degrees > 0.25 * rank)


@dataclass(frozen=True)
class Trial:
    """One term's rows, with the other terms' part taken out of the target."""

    design: sparse.csr_array
    problem: Problem
    gram: sparse.csr_array
    totals: Array
    """Each cell's score for a table of zeros."""
    max_height: float

    def best(self, axes: Sequence[Axis], prior: kernels.Prior, rank: int) -> Basis:
        if len(axes) > 1:
            return self._surface(axes, rank)
        (axis,) = axes
        if not axis.knots and axis.size > MANY_LEVELS:
            return self._judged(Spectrum.of_levels(self.gram.sum(axis=1)))
        choices = kernels.curves(axis, prior)
        tried = [self.of(kernel) for kernel in choices[:2]]
        if max(map(_evidence, tried)) > 0:
            tried += [self.of(kernel) for kernel in choices[2:]]
        best = self._blend(tried) if prior.is_free else max(tried, key=_evidence)
        if not (prior.is_free and prior.jumps) or axis.knots < 3 or _evidence(best) < JUMP_COST:
            return best
        jumpy = tried[0]
        for left in reversed(range(SHARPENINGS)):
            jumpy = self.of(kernels.jumpy(axis, self.table(jumpy)))
            # Sharpening sheds degrees of freedom, so the early rounds pay only a part.
            if _evidence(jumpy) - JUMP_COST * jumpy.degrees / (1 + left) < _evidence(best):
                return best
        return jumpy

    def _blend(self, tried: Sequence[Basis]) -> Basis:
        """Where no kernel clearly wins, one with their average prior covariance."""
        best, odds = max(tried, key=_evidence), softmax(list(map(_evidence, tried)))
        variances = [share * each.verdict.ratios for each, share in zip(tried, odds, strict=True)]
        parts = zip(tried, variances, strict=True)
        factor = np.column_stack([(b.spectrum.basis * v**0.5)[:, v > 1e-3] for b, v in parts])
        if odds.max() > 0.95 or not factor.size:
            return best
        blend = self.of(Kernel(factor / np.abs(factor).max()))
        return blend._replace(verdict=blend.verdict._replace(evidence=_evidence(best)))

    def _surface(self, axes: Sequence[Axis], rank: int) -> Basis:
        choices = kernels.surfaces(axes, rank)
        tried = [self.of(kernel) for kernel in choices]
        chosen = int(np.argmax(list(map(_evidence, tried))))
        best, kernel = tried[chosen], choices[chosen]
        available = np.prod([axis.size - 1 for axis in axes])
        for larger in RANKS[RANKS.index(rank) + 1 :] if available > rank else ():
            if not is_cramped(rank, best.degrees):
                best = best._replace(rank=rank)
                break
            rank, kernel = larger, kernels.surfaces(axes, larger)[chosen]
            best = self.of(kernel)
            if available <= rank:
                break
        if len(axes) == 2 and min(axis.knots for axis in axes) > 2 and best.degrees > RICH:
            local = self.of(kernels.localised(kernel, axes, self.table(best)))
            # This prior was shaped on the same rows, so it must win by a margin.
            if _evidence(local) > _evidence(best) + 0.1 * best.degrees:
                return local._replace(rank=best.rank)
        return best

    def of(self, kernel: Kernel) -> Basis:
        return self._judged(Spectrum.of(kernel.factor, self.gram, kernel.lead))

    def table(self, basis: Basis) -> Array:
        return basis.spectrum.basis @ (basis.shrinkage * (self.totals @ basis.spectrum.basis))

    def _judged(self, spectrum: Spectrum) -> Basis:
        squares = (self.totals @ spectrum.basis) ** 2
        noise = self.problem.noise.of(self.design, spectrum.basis, self.problem.weights, None)
        # On large scores, small differences in the noise would decide between the kernels.
        squares -= np.minimum(squares, LARGE_SCORE**2) * (1 - 1 / noise)
        return Basis(spectrum, spectrum.judge(np.sqrt(squares), 1.0, self.max_height))
