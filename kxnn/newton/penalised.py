"""A sum of smoothers, fitted to rows under a family's likelihood."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from kxnn.data.rows import Rows
from kxnn.families import Family
from kxnn.maths.axes import Axis
from kxnn.maths.kernels import Prior
from kxnn.newton import tails
from kxnn.newton.additive import AdditiveFit
from kxnn.newton.constrained import Shapes
from kxnn.newton.selection import Standing
from kxnn.newton.smoother import Smoother
from kxnn.newton.working import Working, working
from kxnn.utils.types import Array

MOST_STEPS_EVER, LONG_STEP = 60, 0.25
MAX_VARIANCE = 25.0
"""Under a link, no component's prior variance passes this. It keeps separable classes finite."""


class PenalisedFit:
    """One `AdditiveFit` per output. They share their terms, each under a key."""

    bound: list[Array] | None
    """Each output's best coefficients that keep the shapes, once they are final."""

    def __init__(
        self, family: Family, rows: Rows, intercept: Array, shapes: Shapes | None = None
    ) -> None:
        self.family = family
        self.outputs = [AdditiveFit(len(rows), float(each), shapes) for each in intercept]
        self.spread = tails.SPREAD if family.has_heavy_tail else 0
        """The cap on the largest losses."""
        self.after_step: Callable[[], None] = lambda: None
        self.shift(rows)

    def shift(self, rows: Rows) -> None:
        """Take the same rows with another offset."""
        self.rows = rows
        self.offset = np.broadcast_to(rows.offset, (len(rows), len(self.outputs)))
        self.refresh()

    @property
    def keys(self) -> list[Any]:
        return list(self.outputs[0].smoothers)

    def add(
        self,
        key: Any,
        design: sparse.csr_array,
        axes: Sequence[Axis],
        prior: Prior,
        table: Array | None = None,
    ) -> None:
        """Add a term, from zero or from a (cells, outputs) table. Then call `refresh`."""
        limit = np.inf if self.family.is_least_squares else MAX_VARIANCE
        for output, fit in enumerate(self.outputs):
            fit.smoothers[key] = Smoother(design, axes, prior, limit)
            if table is not None:
                fit.smoothers[key].table = table[:, output]

    def remove(self, key: Any) -> None:
        for fit in self.outputs:
            del fit.smoothers[key]

    def refresh(self) -> None:
        self.bound = None
        self.eta = self.offset + np.stack([fit.eta() for fit in self.outputs], axis=1)

    def table(self, key: Any) -> Array:
        return np.stack([fit.smoothers[key].table for fit in self.outputs], axis=1)

    def intercept(self) -> Array:
        return np.array([fit.intercept for fit in self.outputs])

    def solution(self, coefficients: Sequence[Array]) -> tuple[dict[Any, Array], Array]:
        """The (cells, outputs) tables and the intercept, from each output's coefficients."""
        parts = [fit.tables(each) for fit, each in zip(self.outputs, coefficients, strict=True)]
        tables = {key: np.stack([part[key] for part in parts], axis=1) for key in self.keys}
        return tables, np.array([each[0] for each in coefficients])

    def standing(self, key: Any) -> Standing:
        return Standing(*np.sum([fit.smoothers[key].standing for fit in self.outputs], axis=0))

    def degrees_of_freedom(self) -> Array:
        return np.array([fit.degrees_of_freedom() for fit in self.outputs])

    def problem(self, used: Any = None) -> Working:
        y = tails.capped(self.family, self.rows, self.eta, self.spread)
        used = self.degrees_of_freedom() if used is None else used
        return working(self.family, self.rows, self.eta, used, y)

    def nats(self, eta: Array, problem: Working) -> float:
        """The negative log likelihood at η."""
        losses = np.asarray(self.family.loss(problem.y, eta)) * self.rows.weights
        return self.family.nats_per_loss * np.sum(
            losses.sum(axis=0) / problem.dispersion[: losses.shape[1]]
        )

    def solve(self, most_steps: int) -> None:
        """Take Newton steps, one output at a time, until η has settled.

        Under a log link a step lowers η by 1 at most, and rows with small means add little to its
        gain. So steps go on past `most_steps` for as long as some rows are on their way.
        """
        if not any(s.total or s.table.any() for s in self.outputs[0].smoothers.values()):
            # Alone, a column may show nothing of what it adds to others, as a start to an end.
            for output in range(len(self.outputs)):
                self._step(output, is_opening=True)
        has_news = any(s.is_stale for fit in self.outputs for s in fit.smoothers.values())
        for step in range(MOST_STEPS_EVER):
            before = self.eta.copy()
            gain = sum(map(self._step, range(len(self.outputs))))
            self.family = self.family.refitted(self.rows.y, self.eta, self.rows.weights)
            self.after_step()
            # A first step judges smoothness at the old solution, so it must move next to nothing.
            rows = len(self.rows)
            settled = max(0.5, 2e-4 * rows) if step else 2e-5 * rows * (not has_news)
            is_moving = self.family.is_multiplicative and (
                np.mean(np.abs(self.eta - before) > LONG_STEP) > 0.002
            )
            if not is_moving and (gain < settled or step + 1 >= most_steps):
                break

        if self.spread == tails.SPREAD and has_news and self._is_cap_uneven():
            self.spread = tails.LOOSEST
            for smoother in (each for fit in self.outputs for each in fit.smoothers.values()):
                smoother.is_stale = True
            self.solve(most_steps)

    def _is_cap_uneven(self) -> bool:
        present = self.problem()
        for spread in tails.LOOSER:
            y = tails.capped(self.family, self.rows, self.eta, spread)
            scores = [self.family.derivatives(each, self.eta)[0] for each in (y, present.y)]
            excesses = self.rows.weights * (scores[0] - scores[1])
            for fit, excess, weights in zip(
                self.outputs, excesses.T, present.weights.T, strict=True
            ):
                if tails.has_pattern(list(fit.smoothers.values()), excess, weights):
                    return True
        return False

    def _step(self, output: int, is_opening: bool = False) -> float:
        """One output's Newton step, and the nats that it gained."""
        fit, offset, problem = self.outputs[output], self.offset[:, output], self.problem()
        if fit.choose_bases(problem.of(output), is_opening):
            self.eta[:, output] = fit.eta() + offset
            problem = self.problem(1.0 if is_opening else None)
        own, start = problem.of(output), self.eta[:, output] - offset
        if not is_opening:
            fit.learn_priors(own)
        eta = fit.step(own, partial(self.nats_with, output, problem), start)
        self.eta[:, output] = eta + offset
        return own.weights @ (eta - start) ** 2 / 2

    def take_in(self, rows: Rows, designs: Mapping[Any, sparse.csr_array], multiple: float) -> None:
        """Learn from other rows, with the priors as they are. Then call `refresh`.

        This is recursive least squares, in which `multiple` times these rows stand for all rows
        so far, themselves included. So a step never overshoots, even on a rare level.
        """
        other = PenalisedFit(self.family, rows, self.intercept())
        other.spread = self.spread
        for own, fit in zip(self.outputs, other.outputs, strict=True):
            fit.smoothers = {key: each.on(designs[key]) for key, each in own.smoothers.items()}
        for output, (own, fit) in enumerate(zip(self.outputs, other.outputs, strict=True)):
            other.refresh()
            gradient, weights, _ = other.problem().of(output)
            weights = weights * multiple
            assert own.overlap is not None
            at, posterior = fit.coefficients(), own.posterior(own.overlap.shares * weights.sum())
            fit.set_coefficients(at + fit.solved(fit.project(gradient), weights, posterior))
            own.set_coefficients(fit.coefficients())

    def nats_with(self, output: int, problem: Working, column: Array) -> float:
        """`nats`, with another η, less the offset, for one output."""
        trial = self.eta.copy()
        trial[:, output] = column + self.offset[:, output]
        return self.nats(trial, problem)
