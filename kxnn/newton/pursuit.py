"""Projection pursuit: sparse ridges that explain what other terms cannot, or explain it better.

While its direction moves, a ridge is a short series of Chebyshev polynomials in a squashed index.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from kxnn.maths import directions as steps
from kxnn.newton.belief import Belief, needless
from kxnn.newton.leftover import Leftover
from kxnn.newton.selection import DECISIVE
from kxnn.utils.types import Array

MOST_WEIGHTS = 8
DEGREE = 7
VARIANCES = 0.4 ** np.arange(DEGREE)
"""The polynomials' prior variances, over a ridge's height."""
REACH = 3
"""An index is squashed over so many of its mean distances from its centre."""
STAGES = (0.3, 10), (0.1, 4), (None, 2), (None, 2)
"""The width of the penalty Σ log(1 + w²/width²), or None for exact zeros, and the most steps."""
TRIAL = 0.5
"""The share of its price that a ridge must pay while the terms that it may replace are there."""
LEAST_BATCH, ALIKE, SAME = 6, 0.8, 0.97
"""New ridges start so many at a time, at cosines below ALIKE to the others. They merge at SAME."""
NOISELESS = 300
"""Beyond this ratio of signal to noise, what is left is the grids' error, and prices rise."""
MARGIN = 8.0
"""The nats by which a ridge must beat the simpler kinds."""
STRONG_START = 8
MOST_BARREN = 2
"""The search ends once so many batches have added little, or one has and no start promises
STRONG_START prices of a weight."""


class Curves(NamedTuple):
    """The ridges' curves along some directions. Ridge j has the key j."""

    directions: Array
    beliefs: list[Belief]
    """For each output."""
    evidence: float


class Pursuit:
    """Searches (features, ridges) directions in the standardised (features, rows) columns `x`.

    No ridge has two columns that the (features, features) matrix `apart` marks. `signal` is the
    ratio of signal to noise in the fit so far.
    """

    def __init__(
        self, x: Array, leftovers: Sequence[Leftover], apart: Array, signal: float
    ) -> None:
        self.x, self.leftovers, self.apart = x.astype("float32"), leftovers, apart
        self.price = (DECISIVE + np.log(len(x))) * max(signal / NOISELESS, 1)
        """The nats that a ridge pays for each weight: for its column, and for its value."""

    def grown(self, directions: Array, starts: Array, most: int) -> Array:
        """These directions refined, with as many more from the `starts` as earn their place."""
        promise, barren = self._promise(starts), 0
        waiting = list(np.argsort(-promise, kind="stable"))
        while (count := directions.shape[1]) < most and barren < MOST_BARREN:
            room, batch = min(max(LEAST_BATCH, count // 2), most - count), list[int]()
            for start in waiting:
                along = np.abs(starts[:, start] @ directions).max(initial=0)
                same_columns = (np.abs(starts[:, start]) @ np.abs(starts[:, batch])).max(initial=0)
                if len(batch) < room and along < ALIKE and same_columns < 0.99:
                    batch.append(start)
            if barren and promise[batch].max(initial=0) < STRONG_START * self.price:
                break
            waiting = [start for start in waiting if start not in batch]
            directions = self._descended(np.column_stack([directions, starts[:, batch]]), STAGES)
            barren += directions.shape[1] <= count + room // 4
        return directions

    def contested(self, directions: Array, rivals: Mapping[Any, Array]) -> tuple[Array, list[Any]]:
        """The ridges that clearly beat the terms in their columns, and the terms that they replace.

        `rivals` marks the columns of each term that may go. What that saves counts for a ridge.
        """
        while directions.size:
            current, is_used = self._solved(directions), directions != 0
            covers = {key: is_used[own].all(axis=0) for key, own in rivals.items()}
            savings = needless(self._beside(current), [key for key in rivals if covers[key].any()])
            gains = sum(nats * covers[key] / covers[key].sum() for key, nats in savings.items())
            series = self._series(directions)[0]
            for leftover, belief in zip(self.leftovers, current.beliefs, strict=True):
                parts = np.sum(belief.mean.reshape(-1, DEGREE, 1).astype("f4") * series, axis=1)
                gains += list(map(belief.evidence, belief.places)) / leftover.noise(parts)
            margins = gains - self.price * is_used.sum(axis=0) - MARGIN
            if margins.min() > 0:
                return directions, list(savings)
            directions = np.delete(directions, margins.argmin(), axis=1)
        return directions, []

    def polished(self, directions: Array) -> Array:
        """These sparse directions, refined."""
        return self._descended(directions, [(None, 3)])

    def _beside(self, current: Curves) -> list[Belief]:
        """For each output, the other terms' posterior beside ridges that are free to turn."""
        directions, found = current.directions, []
        for leftover, belief in zip(self.leftovers, current.beliefs, strict=True):
            functions = self._linearised(directions, belief, directions != 0)
            turns = np.full(np.count_nonzero(directions), 10.0)
            found.append(leftover.beside(functions, np.append(belief.prior_precision, turns)))
        return found

    def _promise(self, starts: Array) -> Array:
        """The squared z-score of a plain curve along each start, by itself."""
        series, promise = self._series(starts)[0][:, :4], np.zeros(starts.shape[1])
        for leftover in self.leftovers:
            scores, information = leftover.regress(series)
            hessians = information + np.diag(1 / _first_priors(leftover)[:4])
            promise += np.sum(scores * np.linalg.solve(hessians, scores[..., None])[..., 0], axis=1)
        return promise

    def _descended(self, directions: Array, stages: Sequence[tuple]) -> Array:
        """Move dense directions, cut the weights that do not pay, and move the others again."""
        for width, most_steps in stages:
            if not directions.size:
                break
            current = self._solved(directions)
            if width is None:
                current = self._thinned(current)
            for _ in range(most_steps):
                current, gain = self._step(current, width)
                if gain < 0.5:
                    break
            directions = self._without_idle(current, width)
        return directions

    def _without_idle(self, current: Curves, width: float | None) -> Array:
        """Drop the ridges that do not pay for their weights, one at a time, as they may overlap."""
        while True:
            directions = current.directions
            weights = np.sum(np.abs(directions) > (width or 0), axis=0).clip(1, MOST_WEIGHTS)
            evidence = [sum(b.evidence(j) for b in current.beliefs) for j in range(len(weights))]
            margins = evidence - TRIAL * self.price * weights
            # Along one column, a main effect is the simpler kind.
            margins[np.count_nonzero(directions, axis=0) < 2] = -np.inf
            # A second ridge along the same direction only refines the first one's polynomial.
            is_weaker = np.less.outer(evidence, evidence)
            margins[
                np.any(is_weaker & (np.abs(directions.T @ directions) > SAME), axis=1)
            ] = -np.inf
            if margins.min() > 0:
                return directions
            if not (directions := np.delete(directions, margins.argmin(), axis=1)).size:
                return directions
            current = self._solved(directions)

    def _thinned(self, current: Curves) -> Curves:
        """Without the weights that do not pay. Damping curbs cuts that only look harmless."""
        sizes = np.abs(current.directions)
        is_free = (sizes > 0) & (sizes < sizes.max(axis=0))  # The largest fixes a ridge's scale.
        information = self._derivatives(current, is_free)[1]

        def value(each: Curves) -> float:
            return each.evidence - self.price * np.count_nonzero(each.directions)

        damped = (information + each * np.eye(len(information)) for each in (1, 100, 10_000))
        return max(
            (self._solved(self._cut(current.directions, is_free, e)) for e in damped), key=value
        )

    def _cut(self, directions: Array, is_free: Array, information: Array) -> Array:
        """Make the least certain weight 0 and let the others make up for it, until all pay."""
        directions, covariance = directions.copy(), np.linalg.inv(information)
        left = np.ones(len(covariance), bool)
        while True:
            weights, is_used = directions[is_free], directions != 0
            nats = weights**2 / np.where(left, covariance.diagonal(), 1) / 2
            is_barred = (self.apart @ is_used) | (is_used.sum(axis=0) > MOST_WEIGHTS)
            if not len(due := np.flatnonzero(left & ((nats < self.price) | is_barred[is_free]))):
                return steps.retract(directions, False)
            left[cut := due[nats[due].argmin()]] = False
            share = covariance[cut] / covariance[cut, cut]
            directions[is_free] = (weights - share * weights[cut]) * left
            covariance = covariance - np.outer(share, covariance[cut])

    def _step(self, current: Curves, width: float | None) -> tuple[Curves, float]:
        """One damped Gauss-Newton step, and the nats that it gained. With no width, zeros stay."""
        directions = current.directions
        is_free = (directions != 0) | bool(width)
        pull, information = np.zeros_like(directions), np.zeros((directions.size,) * 2)
        own = np.ix_(is_free.ravel(), is_free.ravel())
        pull[is_free], information[own] = self._derivatives(current, is_free)
        precision = self.price / 2 / (directions**2 + width**2) if width else 0 * directions
        step = steps.gauss_newton(directions, pull, information, precision, False) * is_free

        def cost(each: Curves) -> float:
            penalty = np.log1p((each.directions / width) ** 2).sum() if width else 0
            return self.price / 4 * penalty - each.evidence

        for length in (1, 0.3):
            trial = self._solved(steps.retract(directions + length * step, False))
            if cost(trial) < cost(current):
                return trial, cost(current) - cost(trial)
        return current, 0.0

    def _derivatives(self, current: Curves, is_free: Array) -> tuple[Array, Array]:
        """The score and the information of the free weights, with the curves free to follow."""
        count, size = np.count_nonzero(is_free), DEGREE * is_free.shape[1]
        pull, information = np.zeros(count), np.zeros((count, count))
        for leftover, belief in zip(self.leftovers, current.beliefs, strict=True):
            scores, both = leftover.regress(self._linearised(current.directions, belief, is_free))
            cross = both[size:, :size]
            pull += scores[size:] - cross @ belief.mean
            information += both[size:, size:] - cross @ belief.covariance @ cross.T
        return pull, information

    def _linearised(self, directions: Array, belief: Belief, is_free: Array) -> Array:
        """The polynomials, and then the curves' derivative in each free weight."""
        series, squashed, stretch = self._series(directions)
        curves = np.pad(belief.mean.reshape(-1, DEGREE).T, [(1, 0), (0, 0)])
        derivative = chebyshev.chebder(curves).astype("float32")[..., None]
        slopes = chebyshev.chebval(squashed, derivative, tensor=False) * stretch
        features, ridges = np.nonzero(is_free)
        return np.concatenate([*series, self.x[features] * slopes[ridges]])

    def _solved(self, directions: Array) -> Curves:
        series, count = self._series(directions)[0], directions.shape[1]
        places = {j: slice(j * DEGREE, (j + 1) * DEGREE) for j in range(count)}
        beliefs, evidence = [], 0.0
        for leftover in self.leftovers:
            scores, information = leftover.regress(series.reshape(count * DEGREE, -1))
            updated = np.tile(_first_priors(leftover), count)
            for _ in range(4):
                priors, covariance = updated, np.linalg.inv(information + np.diag(1 / updated))
                mean = covariance @ scores
                # MacKay's update of each ridge's height.
                used = (1 - covariance.diagonal() / priors).reshape(count, -1).sum(axis=1)
                sizes = (mean**2 / priors).reshape(count, -1).sum(axis=1)
                updated = priors * np.repeat((sizes + 0.3) / (used + 0.3), DEGREE)
            volume = np.linalg.slogdet(covariance)[1] - np.log(priors).sum()
            evidence += (scores @ mean + volume) / 2
            beliefs.append(Belief(mean, covariance, 1 / priors, places))
        return Curves(directions, beliefs, evidence)

    def _series(self, directions: Array) -> tuple[Array, Array, Array]:
        """The (ridges, DEGREE, rows) polynomials, their argument, and its slope in the index."""
        index = directions.T.astype("float32") @ self.x
        index -= index.mean(axis=1, keepdims=True)
        scale = REACH * np.abs(index).mean(axis=1, keepdims=True) + np.float32(1e-9)
        squashed = np.tanh(index / scale)
        series = np.moveaxis(chebyshev.chebvander(squashed, DEGREE), 2, 1)[:, 1:]
        return series, squashed, (1 - squashed**2) / scale


def _first_priors(leftover: Leftover) -> Array:
    """For a ridge that stands clear of the noise."""
    return VARIANCES * 1e3 / np.sum(leftover.roots**2)
