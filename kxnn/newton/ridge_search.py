"""Gauss-Newton steps on the directions W, with the ridge functions solved at each one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kxnn.data.rows import Rows
from kxnn.families import Family
from kxnn.maths import directions as steps
from kxnn.maths.axes import interpolation
from kxnn.newton.penalised import PenalisedFit
from kxnn.newton.posterior import profiled
from kxnn.newton.ridge_starts import along_curvature
from kxnn.newton.working import Working
from kxnn.terms.ridge import index_axis, index_knots
from kxnn.terms.ridges import Ridges
from kxnn.terms.term import Term
from kxnn.utils.types import Array

MOST_ROWS, MOST_FEATURES = 20_000, 60
WIDTHS = (0.3, 0.1, 0.03, 0.01, 0.003)
"""The penalty Σ log(1 + w²/width²) hardens through these widths into a count of the weights."""
STEPS_PER_WIDTH = (12, 5, 4, 4, 3)
LEAST_WEIGHT = 0.01


@dataclass
class Candidate:
    """Directions, with the ridge functions that suit them. Ridge j has the key j in `fit`."""

    directions: Array
    knots: list[Array]
    fit: PenalisedFit

    def curves(self) -> list[tuple[Array, Array]]:
        return [(knots, self.fit.table(j)) for j, knots in enumerate(self.knots)]


class RidgeSearch:
    """Finds sparse directions, and places each ridge's knots."""

    def __init__(
        self,
        ridges: Ridges,
        mains: Sequence[Term],
        family: Family,
        rows: Rows,
        intercept: Array,
        rng: np.random.Generator,
    ) -> None:
        self.ridges, self.orthogonal = ridges, ridges.projection.orthogonal
        self.family, self.all_rows, self.intercept, self.rng = family, rows, intercept, rng
        self.rows = rows.take(np.sort(rng.permutation(len(rows))[:MOST_ROWS]))
        self.x = np.asarray(ridges.standardise(self.rows.positions), float)
        self.mains = {term: term.design(self.rows.positions) for term in mains}

    def find(self, sparsity: float | None) -> None:
        features = self.x.shape[1]
        ranked = self._ranked_features()
        searched = np.sort(ranked[: max(MOST_FEATURES, self.ridges.capacity)])
        self.x = self.x[:, searched]
        default = 2 * np.log(len(searched) * min(self.ridges.capacity, 10)) + 3
        self.sparsity = default if sparsity is None else sparsity

        starts = [self._along_features(np.searchsorted(searched, ranked[: self.ridges.capacity]))]
        starts += [self._along_curvature()] if len(searched) > 1 else []
        found = [self._descend(self._fitted(start)) for start in starts]
        problem = min((each.fit.problem() for each in found), key=lambda p: p.dispersion.sum())
        costs = [
            _fit_cost(each, problem) + 2 * _free_weights(each.directions, LEAST_WEIGHT).sum()
            for each in found
        ]
        best = found[int(np.argmin(costs))]

        directions = np.zeros((features, best.directions.shape[1]))
        least = LEAST_WEIGHT if self.sparsity else 0.0
        directions[searched] = steps.thresholded(best.directions, least, self.orthogonal)
        self.ridges.start(directions, self.all_rows, self.rng)

    def _ranked_features(self) -> Array:
        """The features by the evidence for their own curves, in an additive fit."""
        features = self.x.shape[1]
        if features <= self.ridges.capacity:
            return np.arange(features)
        fit = self._fitted(np.eye(features), most_steps=3).fit
        return np.argsort([-fit.standing(j).evidence for j in range(features)], kind="stable")

    def _along_features(self, chosen: Array) -> Array:
        """The start that is an additive model."""
        directions = np.eye(self.x.shape[1])[:, chosen]
        spare = self.rng.normal(size=(len(directions), self.ridges.capacity - len(chosen)))
        return steps.retract(np.column_stack([directions, spare]), self.orthogonal)

    def _along_curvature(self) -> Array:
        """The start for dense directions: the linear trend, and where its residuals bend most."""
        gradient, weights, *_ = self._fitted(np.zeros((self.x.shape[1], 0))).fit.problem()
        count = min(self.ridges.capacity, self.x.shape[1], 8)
        directions = along_curvature(self.x, gradient, weights, count)
        return np.linalg.qr(directions)[0] if self.orthogonal else steps.retract(directions, False)

    def _fitted(
        self,
        directions: Array,
        last: Candidate | None = None,
        curves: list[tuple[Array, Array]] | None = None,
        most_steps: int = 4,
    ) -> Candidate:
        """Solve the ridge functions for these directions, from the last candidate's tables."""
        intercept = last.fit.intercept() if last else self.intercept
        fit = PenalisedFit(self.family, self.rows, intercept)
        for term, design in self.mains.items():
            fit.add(term, design, term.axes, term.prior, last.fit.table(term) if last else None)
        all_knots, weights = [], self.rows.weights.mean(axis=1)
        for j, index in enumerate((self.x @ directions).T):
            knots, positions, mass = index_knots(index, weights, 32)
            design = interpolation([positions], [len(knots)])
            table = None
            if curves:
                table = np.stack(
                    [np.interp(knots, curves[j][0], f) for f in curves[j][1].T], axis=1
                )
            fit.add(j, design, [index_axis(knots, mass)], self.ridges.prior.plain(), table)
            all_knots.append(knots)
        fit.refresh()
        fit.solve(1 if curves and most_steps == 4 else most_steps)
        return Candidate(directions, all_knots, fit)

    def _descend(self, current: Candidate) -> Candidate:
        for width, most_steps in zip(WIDTHS, STEPS_PER_WIDTH, strict=True):
            for _ in range(most_steps):
                current, gain = self._step(current, width)
                if gain < 1:
                    break
            current = self._without_idle(self._merged(current), strict=width < WIDTHS[1])
        return current

    def _step(self, current: Candidate, width: float) -> tuple[Candidate, float]:
        """One damped step, and the nats that it gained."""
        directions, curves = current.directions, current.curves()
        if not curves:
            return current, 0.0
        gradient, weights, *_ = problem = current.fit.problem()
        slopes = np.stack(
            [_slopes(*curve, z) for curve, z in zip(curves, (self.x @ directions).T, strict=True)],
            1,
        )
        x, information = self.x.astype("float32"), np.zeros((directions.size,) * 2)
        for output, fit in enumerate(current.fit.outputs):

            def jacobian(rows: Array, output: int = output) -> Array:
                return (x[rows, :, None] * slopes[rows, None, :, output]).reshape(
                    -1, directions.size
                )

            information += profiled(list(fit.smoothers.values()), weights[:, output], jacobian)
        pull = self.x.T @ np.sum(slopes * gradient[:, None], axis=2)
        # With this prior a weight lasts if its squared z-score passes the sparsity.
        precision = self.sparsity / 4 / (directions**2 + width**2)
        step = steps.gauss_newton(directions, pull, information, precision, self.orthogonal)

        def cost(each: Candidate) -> float:
            penalty = self.sparsity / 8 * np.log1p((each.directions / width) ** 2).sum()
            return _fit_cost(each, problem) + penalty

        for length in (1, 0.3):
            moved = steps.retract(directions + length * step, self.orthogonal)
            trial = self._fitted(moved, current, curves)
            if cost(trial) < cost(current) + 1:
                return trial, cost(current) - cost(trial)
        return current, 0.0

    def _worth(self, current: Candidate, price: float) -> Array:
        """Each ridge's evidence, less what choosing its direction could gain on noise."""
        chosen = _free_weights(current.directions, 0.1)
        return (
            np.array([current.fit.standing(j).evidence for j in range(len(chosen))])
            - price * chosen
        )

    def _without_idle(self, current: Candidate, strict: bool) -> Candidate:
        """Drop the ridges that only fit noise, since their orthogonality would bind the others."""
        is_plain = np.abs(current.directions).max(axis=0, initial=0) > 0.99
        worth = (
            self._worth(current, max(2, self.sparsity / 2))
            if strict
            else self._worth(current, 2) + 4
        )
        kept = np.flatnonzero((worth > 0) | is_plain)
        if len(kept) == len(is_plain):
            return current
        curves = current.curves()
        return self._fitted(current.directions[:, kept], current, [curves[j] for j in kept], 3)

    def _merged(self, current: Candidate) -> Candidate:
        """Straight ridges add up to one, which no step would find, since the loss is the same."""
        curves, problem = current.curves(), current.fit.problem()
        weights, straight = problem.weights, {}
        for j, index in enumerate((self.x @ current.directions).T):
            if weights.shape[1] == 1 and np.ptp(index) > 0:
                values = np.interp(index, curves[j][0], curves[j][1][:, 0])
                line = np.polyfit(index, values, 1, w=np.sqrt(weights[:, 0]))
                bend = weights[:, 0] @ (values - np.polyval(line, index)) ** 2
                if bend < 12 and current.fit.standing(j).evidence > self.sparsity / 2:
                    straight[j] = line[0]
        if len(straight) < 2:
            return current
        others = [j for j in range(len(curves)) if j not in straight]
        total = current.directions[:, list(straight)] @ list(straight.values())
        slope = np.linalg.norm(total)
        ends = np.array([-1e6, 1e6])
        directions = np.column_stack([current.directions[:, others], total / slope])
        kept = [*(curves[j] for j in others), (ends, slope * ends[:, None])]
        merged = self._fitted(directions, current, kept, 3)
        before, after = (_fit_cost(each, problem) for each in (current, merged))
        return merged if after < before + 2 else current


def _fit_cost(candidate: Candidate, problem: Working) -> float:
    """The negative log likelihood, plus a nat for each degree of freedom of the curves."""
    fit = candidate.fit
    return fit.nats(fit.eta, problem) + fit.degrees_of_freedom().sum()


def _free_weights(directions: Array, least: float) -> Array:
    return np.maximum(np.sum(np.abs(directions) > least, axis=0) - 1, 0)


def _slopes(knots: Array, table: Array, index: Array) -> Array:
    """A curve's (rows, outputs) slope, averaged over neighbouring intervals."""
    slopes = np.gradient(table, axis=0) / np.gradient(knots)[:, None]
    return np.stack([np.interp(index, knots, each) for each in slopes.T], axis=1).astype("float32")
