"""Drops the ridges that the others can stand in for."""

import numpy as np

from kxnn.terms.ridge import Ridge
from kxnn.terms.term import Effect, Term
from kxnn.training.phases import PhaseCallback, Run
from kxnn.utils.types import Array

ALIKE = 0.97
"""The cosine from which two directions count as one, and a curve as a straight line."""


class Redundancy(PhaseCallback):
    """At the end of a round, drops such ridges and asks for another round.

    Backpropagation splits a ridge among parallel ones, and a straight one among any that span it.
    Pruning cannot see that, since each part lowers the loss until the others are fitted again.
    """

    def on_phase_end(self, run: Run) -> None:
        if (ridges := run.network.groups.get(Ridge.kind)) is None:
            return
        kept, effects = run.network.by_variance(ridges.kept()), run.network.effects()
        directions = ridges.directions()
        for term in list(kept):
            own, others = (
                directions[:, term.slot],
                directions[:, [t.slot for t in kept if t != term]],
            )
            is_straight = not term.has_shape and _is_straight(term, effects[term])
            if np.abs(own @ others).max(initial=0) > ALIKE or (is_straight and _spans(others, own)):
                kept.remove(term)
                run.network.prune([term])
                run.repeat = True


def _is_straight(term: Term, effect: Effect) -> bool:
    spread = np.cov(term.axes[0].standard, effect.values.T, aweights=effect.mass)
    return bool(np.sum(spread[0, 1:] ** 2) >= ALIKE**2 * spread[0, 0] * np.trace(spread[1:, 1:]))


def _spans(others: Array, direction: Array) -> bool:
    """With weights of a modest size, which the others' curves can take on."""
    weights = np.linalg.lstsq(others, direction, rcond=0.05)[0]
    return bool(np.linalg.norm(others @ weights) > ALIKE)
