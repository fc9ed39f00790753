"""Shape constraints on the tables, as inequalities on a fit's coefficients."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from kxnn.maths.shapes import Requirement
from kxnn.newton.inequalities import Projection, project
from kxnn.newton.overlap import slices
from kxnn.newton.posterior import Posterior
from kxnn.newton.smoother import Smoother
from kxnn.utils.types import Array

Shapes: TypeAlias = Callable[[dict[Any, Array]], list[Requirement]]
"""Gives the constraints on one output's flattened tables."""

TOLERANCE = 1e-6


class Constraints:
    """Requirements on some smoothers in their present bases. It remembers which ones bind."""

    def __init__(
        self, smoothers: Mapping[Any, Smoother], requirements: Sequence[Requirement]
    ) -> None:
        self.requirements = requirements
        sizes = [len(each.coefficients) for each in smoothers.values()]
        bound = {key for each in requirements for key in (*each.curves, *each.surfaces)}
        self.places = {
            key: (smoothers[key].spectrum.basis, own)
            for key, own in slices(smoothers, sizes).items()
            if key in bound
        }
        self.binding = np.zeros((1 + sum(sizes), 0))

    def nearest(self, posterior: Posterior, start: Array, rounds: int) -> Projection:
        found = project(posterior, start, self._violated, rounds, self.binding)
        self.binding = found.binding
        return found

    def _violated(self, coefficients: Array) -> Array:
        """The normals of the worst broken constraint in each stretch of intervals."""
        tables = {key: basis @ coefficients[own] for key, (basis, own) in self.places.items()}
        cuts = [self.binding[:, :0]]
        for requirement in self.requirements:
            margins = requirement.margins(tables)
            beside = np.pad(margins, 1, constant_values=np.inf)
            is_worst = (margins <= beside[:-2]) & (margins < beside[2:])
            broken = np.flatnonzero(is_worst & (margins < -TOLERANCE))
            normals = np.zeros((len(coefficients), len(broken)))
            for key, operator in requirement.worst(tables, broken).items() if len(broken) else ():
                basis, own = self.places[key]
                normals[own] = (operator @ basis).T
            cuts.append(normals)
        return np.column_stack(cuts)
