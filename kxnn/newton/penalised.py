"""A sum of smoothers, fitted to rows under a family's likelihood."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from kxnn.data.rows import Rows
from kxnn.families import Family
from kxnn.maths.axes import Axis
from kxnn.maths.kernels import Prior
from kxnn.newton.additive import AdditiveFit
from kxnn.newton.smoother import Smoother
from kxnn.newton.working import Working, working
from kxnn.utils.types import Array

MOST_STEPS_EVER, LONG_STEP = 60, 0.25


class PenalisedFit:
    """One `AdditiveFit` per output. They share their terms, each under a key."""

    def __init__(self, family: Family, rows: Rows, intercept: Array) -> None:
        self.family, self.rows = family, rows
        self.outputs = [AdditiveFit(len(rows), float(each)) for each in intercept]
        self.offset = np.broadcast_to(rows.offset, (len(rows), len(intercept)))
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
        for output, fit in enumerate(self.outputs):
            fit.smoothers[key] = Smoother(design, axes, prior)
            if table is not None:
                fit.smoothers[key].table = table[:, output]

    def remove(self, key: Any) -> None:
        for fit in self.outputs:
            del fit.smoothers[key]

    def refresh(self) -> None:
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

    def evidence(self, key: Any) -> float:
        return sum(fit.smoothers[key].evidence for fit in self.outputs)

    def degrees_of_freedom(self) -> Array:
        return np.array([fit.degrees_of_freedom() for fit in self.outputs])

    def problem(self) -> Working:
        return working(self.family, self.rows, self.eta, self.degrees_of_freedom())

    def nats(self, eta: Array, dispersion: Array) -> float:
        """The negative log likelihood at η."""
        losses = np.asarray(self.family.loss(self.rows.y, eta)) * self.rows.weights
        return self.family.nats_per_loss * np.sum(
            losses.sum(axis=0) / dispersion[: losses.shape[1]]
        )

    def solve(self, most_steps: int) -> None:
        """Take Newton steps, one output at a time, until η has settled.

        Under a log link a step lowers η by 1 at most, and rows with small means add little to its
        gain. So steps go on past `most_steps` for as long as some rows are on their way.
        """
        for step in range(MOST_STEPS_EVER):
            gain, is_new, before = 0.0, False, self.eta.copy()
            for output, fit in enumerate(self.outputs):
                gradient, weights, dispersion = self.problem()
                if fit.choose_bases(gradient[:, output], weights[:, output]):
                    self.eta[:, output], is_new = fit.eta() + self.offset[:, output], step == 0
                    gradient, weights, dispersion = self.problem()
                loss = partial(self._nats_with, output, dispersion)
                offset = self.offset[:, output]
                start = self.eta[:, output] - offset
                eta = fit.step(gradient[:, output], weights[:, output], loss, start) + offset
                gain += weights[:, output] @ (eta - self.eta[:, output]) ** 2 / 2
                self.eta[:, output] = eta
            self.family = self.family.refitted(self.rows.y, self.eta, self.rows.weights)
            # A first step judges smoothness at the old solution, so it must move next to nothing.
            settled = max(0.5, 2e-4 * len(self.rows)) if step else 2e-5 * len(self.rows)
            is_moving = self.family.is_multiplicative and (
                np.mean(np.abs(self.eta - before) > LONG_STEP) > 0.002
            )
            if not is_moving and ((gain < settled and not is_new) or step + 1 >= most_steps):
                break

    def take_in(self, rows: Rows, designs: Mapping[Any, sparse.csr_array], multiple: float) -> None:
        """Learn from other rows, with the priors as they are. Then call `refresh`.

        This is recursive least squares, in which `multiple` times these rows stand for all rows
        so far, themselves included. So a step never overshoots, even on a rare level.
        """
        other = PenalisedFit(self.family, rows, self.intercept())
        for own, fit in zip(self.outputs, other.outputs, strict=True):
            fit.smoothers = {key: each.on(designs[key]) for key, each in own.smoothers.items()}
        for output, (own, fit) in enumerate(zip(self.outputs, other.outputs, strict=True)):
            other.refresh()
            gradient, weights, _ = other.problem()
            fit.advance(gradient[:, output], multiple * weights[:, output])
            own.set_coefficients(fit.coefficients())

    def _nats_with(self, output: int, dispersion: Array, column: Array) -> float:
        trial = self.eta.copy()
        trial[:, output] = column + self.offset[:, output]
        return self.nats(trial, dispersion)
