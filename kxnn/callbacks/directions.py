"""Chooses the ridges' directions: all at once, or beside other terms."""

import numpy as np

from kxnn.callbacks.screening import strengths
from kxnn.maths.directions import retract
from kxnn.newton.leftover import Leftover
from kxnn.newton.pair_scores import Scores
from kxnn.newton.penalised import PenalisedFit
from kxnn.newton.pursuit import Pursuit
from kxnn.newton.ridge_search import RidgeSearch
from kxnn.newton.ridge_starts import along_columns, along_curvature
from kxnn.newton.selection import DECISIVE
from kxnn.terms.group import slots_of
from kxnn.terms.interactions import Pair
from kxnn.terms.ridge import Ridge, standard_values
from kxnn.terms.ridges import Ridges
from kxnn.terms.term import Term
from kxnn.training.phases import PhaseCallback, Run
from kxnn.utils.types import Array

PURSUED_FEATURES, PURSUED_ROWS = 20, 12_000
SEEDS, RANDOM_STARTS = 10, 16
"""A pursuit starts from so many pairs and as many triples, and from so many random directions."""


class DirectionSearch(PhaseCallback):
    """At the start of a phase, finds sparse directions. `sparsity` is that of the model."""

    def __init__(self, sparsity: float | None) -> None:
        super().__init__()
        self.sparsity = sparsity

    def on_phase_begin(self, run: Run) -> None:
        network = run.network
        if (ridges := network.groups.get(Ridge.kind)) is not None:
            run.notes["candidates"] = {Ridge.kind: len(ridges.sides) * ridges.capacity}
            family, intercept = self.model.target.family, network.intercept.numpy()
            search = RidgeSearch(
                ridges, network.mains.kept(), family, run.rows(), intercept, run.rng
            )
            search.find(self.sparsity)


def pursued(
    run: Run, fit: PenalisedFit, ridges: Ridges, triples: Scores | None
) -> tuple[Array, list[Term]]:
    """The present ridges' directions, refined, with any new ones; and the terms they replace."""
    rows, present = run.rows(), ridges.directions()[:, slots_of(ridges.kept())]
    promise = np.where(present.any(axis=1), np.inf, strengths(run)[list(ridges.unbound)])
    most = max(PURSUED_FEATURES, np.isinf(promise).sum())
    searched = np.sort(np.argsort(-promise, kind="stable")[:most])
    sides, some = [ridges.sides[i] for i in searched], run.rng.permutation(len(rows))[:PURSUED_ROWS]
    x, features = standard_values(sides, rows.positions[some]), [side.feature for side in sides]
    run.notes.setdefault("candidates", {})[Ridge.kind] = len(sides) ** 2

    def pursuit(absent: list[Term]) -> Pursuit:
        outputs = range(len(fit.outputs))
        return Pursuit(x, [Leftover(fit, each, some, ridges.kept() + absent) for each in outputs])

    rivals = {
        term: np.isin(features, term.features)
        for term in fit.keys
        if term.kind != Ridge.kind and not term.is_forced and {*term.features} <= {*features}
        if fit.standing(term).signs > DECISIVE
    }
    first, starts = pursuit([]), _starts(run, fit, x, some, features, triples)
    found, replaced = first.contested(
        first.grown(present[searched], starts, ridges.capacity), rivals
    )
    if replaced:
        found = pursuit(replaced).polished(found)
    directions = np.zeros((len(present), found.shape[1]))
    directions[searched] = found
    return directions, replaced


def _starts(
    run: Run, fit: PenalisedFit, x: Array, some: Array, features: list[int], triples: Scores | None
) -> Array:
    """From the residuals and from η, from the largest pairs and the best triples, and at random."""
    gradient, weights = (each[some] for each in fit.problem()[:2])
    explained = weights * (fit.eta - fit.offset)[some]
    starts = [d for e in (gradient, explained) for d in along_curvature(x.T, e, weights, 5).T]
    places, trend = {feature: place for place, feature in enumerate(features)}, starts[-1]
    pairs = sorted(run.network.kept([Pair.kind]), key=lambda term: -fit.standing(term).size)
    starts += along_columns([term.features for term in pairs], places, trend, SEEDS)
    if triples:
        ranked = triples.take(np.argsort(-triples.evidence.max(axis=1), kind="stable"))
        starts += along_columns(ranked.names(), places, trend, SEEDS)
    starts += [*run.rng.normal(size=(RANDOM_STARTS, len(features)))]
    return retract(np.transpose(starts), False)
