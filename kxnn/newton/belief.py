"""What becomes of a joint posterior as terms leave it, without a new fit."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from kxnn.newton.overlap import slices
from kxnn.newton.penalised import PenalisedFit
from kxnn.utils.types import Array

NEEDED = 3.0
"""The nats of evidence that a term needs to stay beside a newcomer."""


class Belief(NamedTuple):
    """A normal posterior of some terms' coefficients."""

    mean: Array
    covariance: Array
    prior_precision: Array
    places: dict[Any, slice]

    def evidence(self, key: Any) -> float:
        """For a term, given the others: its prior density at 0 over its posterior's."""
        own = self.places[key]
        mean, block = self.mean[own], self.covariance[own, own]
        volume = np.linalg.slogdet(block)[1] + np.log(self.prior_precision[own]).sum()
        return (mean @ np.linalg.solve(block, mean) + volume) / 2

    def worth(self, key: Any) -> float:
        """The nats that a term should gain on as many new rows, with the others free."""
        own = self.places[key]
        mean, block = self.mean[own], self.covariance[own, own]
        return mean @ (np.linalg.solve(block, mean) - self.prior_precision[own] * mean) / 2

    def without(self, key: Any) -> "Belief":
        own = self.places[key]
        gain = np.linalg.solve(self.covariance[own, own], self.covariance[own]).T
        mean, covariance = (each - gain @ each[own] for each in (self.mean, self.covariance))
        return self._replace(mean=mean, covariance=covariance)


def needless(beliefs: Sequence[Belief], keys: Collection[Any]) -> dict[Any, float]:
    """Those of these terms that can go, one after the other, with the nats that each saves."""

    def evidence(key: Any) -> float:
        return sum(each.evidence(key) for each in beliefs)

    savings = {}
    for key in sorted(keys, key=evidence):
        if (nats := evidence(key)) < NEEDED:
            savings[key], beliefs = -nats, [each.without(key) for each in beliefs]
    return savings


def least_worth(fit: PenalisedFit, keys: Collection[Any], count: int) -> list[Any]:
    """So many of these terms, each worth least once the earlier ones have gone.

    So two terms that stand in for each other do not both go.
    """
    beliefs, apart, found = [], dict.fromkeys(keys, 0.0), list[Any]()
    for part, weights in zip(fit.outputs, fit.problem().weights.T, strict=True):
        posterior = part.posterior(weights)
        joint, lower = posterior.joint, posterior.covariance
        covariance, places = lower + np.tril(lower, -1).T, slices(part.smoothers, posterior.sizes)
        beliefs.append(
            Belief(part.coefficients()[joint], covariance, posterior.precision[joint], places)
        )
        for (key, smoother), size in zip(part.smoothers.items(), posterior.sizes, strict=True):
            if key in apart:
                apart[key] += smoother.information[size:] @ smoother.coefficients[size:] ** 2 / 2
    while apart and len(found) < count:
        found.append(min(apart, key=lambda key: apart[key] + sum(b.worth(key) for b in beliefs)))
        beliefs = [each.without(found[-1]) for each in beliefs]
        del apart[found[-1]]
    return found
