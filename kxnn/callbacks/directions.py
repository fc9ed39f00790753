"""Chooses the ridges' directions: all at once, or beside other terms."""

from itertools import product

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
            family, intercept = run.family, network.intercept.numpy()
            search = RidgeSearch(
                ridges, network.mains.kept(), family, run.rows(), intercept, run.rng
            )
            search.find(self.sparsity)


class RidgePursuit:
    """One round's search for ridges beside other terms, in some of the rows and columns."""

    def __init__(self, run: Run, ridges: Ridges) -> None:
        self.run, self.ridges = run, ridges
        rows, present = run.rows(), ridges.directions()[:, slots_of(ridges.kept())]
        promise = np.where(present.any(axis=1), np.inf, strengths(run)[list(ridges.unbound)])
        most = max(PURSUED_FEATURES, np.isinf(promise).sum())
        self.searched = np.sort(np.argsort(-promise, kind="stable")[:most])
        self.some = run.rng.permutation(len(rows))[:PURSUED_ROWS]
        sides, positions = [ridges.sides[i] for i in self.searched], rows.positions[self.some]
        self.x = np.array([standard_values(side, positions) for side in sides])
        self.features, self.found = [side.feature for side in sides], present[self.searched]
        run.notes.setdefault("candidates", {})[Ridge.kind] = len(sides) ** 2

    def search(self, fit: PenalisedFit, triples: Scores | None) -> bool:
        """Refine the present directions, look for more, and say whether there are any."""
        starts = self._starts(fit, triples)
        self.found = self._pursuit(fit, []).grown(self.found, starts, self.ridges.capacity)
        return bool(self.found.size)

    def contest(self, fit: PenalisedFit) -> list[Term]:
        """Start the ridges that beat this fit's other terms, and return those that they replace."""
        rivals = {
            term: np.isin(self.features, term.features)
            for term in fit.keys
            if term.kind != Ridge.kind and {*term.features} <= {*self.features}
            if fit.standing(term).signs > DECISIVE and not term.is_forced
        }
        found, replaced = self._pursuit(fit, []).contested(self.found, rivals)
        found = self._pursuit(fit, replaced).polished(found) if replaced else found
        if not found.size:
            return []
        directions = np.zeros((len(self.ridges.sides), found.shape[1]))
        directions[self.searched] = found
        self.ridges.start(directions, self.run.rows(), self.run.rng)
        return replaced

    def _pursuit(self, fit: PenalisedFit, absent: list[Term]) -> Pursuit:
        absent, problem = self.ridges.kept() + absent, fit.problem()
        leftovers = [
            Leftover(part, problem.of(output), self.some, absent)
            for output, part in enumerate(fit.outputs)
        ]
        pairs = product(self.features, repeat=2)
        apart = [(*sorted(pair),) in self.ridges.forbidden for pair in pairs]
        signal = np.mean(np.var(fit.eta - fit.offset, axis=0) * problem.weights)
        is_exact = fit.family.is_least_squares
        return Pursuit(self.x, leftovers, np.reshape(apart, (len(self.x), -1)), signal * is_exact)

    def _starts(self, fit: PenalisedFit, triples: Scores | None) -> Array:
        """From the residuals and η, from the largest pairs and the best triples, and at random."""
        gradient, weights = (each[self.some] for each in fit.problem()[:2])
        targets = gradient, weights * (fit.eta - fit.offset)[self.some]
        starts = [d for each in targets for d in along_curvature(self.x.T, each, weights, 5).T]
        places, trend = {f: place for place, f in enumerate(self.features)}, starts[-1]
        pairs = sorted(self.run.network.kept([Pair.kind]), key=lambda t: -fit.standing(t).size)
        starts += along_columns([term.features for term in pairs], places, trend, SEEDS)
        if triples:
            ranked = triples.take(np.argsort(-triples.evidence.max(axis=1), kind="stable"))
            starts += along_columns(ranked.names(), places, trend, SEEDS)
        starts += [*self.run.rng.normal(size=(RANDOM_STARTS, len(self.x)))]
        return retract(np.transpose(starts), False)
