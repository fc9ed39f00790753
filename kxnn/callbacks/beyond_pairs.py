"""Chooses the triples and the ridges that a phase adds to curves and pairs."""

from math import comb

import numpy as np

from kxnn.callbacks.directions import RidgePursuit
from kxnn.callbacks.pruning import judge_strictly
from kxnn.callbacks.screening import best_candidates, screened_rows, strengths
from kxnn.newton.pair_scores import Scores, smooth_functions
from kxnn.newton.penalised import PenalisedFit
from kxnn.newton.selection import CERTAIN
from kxnn.newton.triple_scores import mode_counts, triple_scores
from kxnn.terms.group import slots_of
from kxnn.terms.ridge import Ridge
from kxnn.terms.sides import Side
from kxnn.terms.term import Term
from kxnn.terms.triples import Triple, Triples
from kxnn.training.phases import PhaseCallback, Run

SCREENED_FUNCTIONS, SCREENED_ROWS, LEAST_SCORE = 80, 50_000, 0.02
LEAST_PARENTS = {"none": 0, "weak": 1, "strong": 3}
"""By heredity, how many of a triple's columns must have a main effect."""
MANY_REPLACED = 3


class BeyondPairs(PhaseCallback):
    """At the start of each round, adds the triples and the ridges that promise most.

    Both kinds are sought in the same residuals, so neither hides the other. Then a ridge must beat
    the new triples too. A kind is searched again for as long as it gains terms.
    """

    def on_phase_begin(self, run: Run) -> None:
        network, counts, due = run.network, run.notes.setdefault("counts", {}), {}
        for kind in {Triple.kind, Ridge.kind}.intersection(network.groups):
            if (count := len(network.kept([kind]))) > counts.get(kind, -1):
                due[kind], counts[kind] = network.groups[kind], count
        run.stop_phase = not due
        if run.stop_phase:
            return
        fit, triples, ridges = run.solved(), due.get(Triple.kind), due.get(Ridge.kind)
        scores = _triple_scores(run, fit, triples) if triples else None
        new = best_candidates(run, triples, scores, None, LEAST_SCORE) if triples else []
        pursuit, before = RidgePursuit(run, ridges) if ridges else None, set(network.kept())
        has_ridges = pursuit is not None and pursuit.search(fit, scores)
        if new:
            network.add(Triple.kind, new)
        if pursuit and has_ridges:
            replaced = pursuit.contest(fit := run.solved())
            if _is_sparse_after_all(fit, replaced):
                judge_strictly(run)
            network.prune(set(replaced) - network.needed())
        # Until something may have taken their place, GAMI-Net's terms are not judged again.
        run.earlier = set() if run.round or network.kept([Ridge.kind]) else before
        run.stop_phase = not (new or network.kept([Triple.kind, Ridge.kind]))
        if run.round == 1 and not run.stop_phase:
            network.revive_mains()  # The first round's terms have lowered the noise.


def _triple_scores(run: Run, fit: PenalisedFit, triples: Triples) -> Scores | None:
    """Of the triples that heredity allows, among the most promising columns."""
    mains = run.network.mains
    curves = {term.slot: fit.table(term) for term in mains.kept()}
    sides = [Side.coarse(side.column, side.feature) for side in triples.sides]
    axes = [side.led(curves) for side in sides]
    functions = smooth_functions(axes, [side.slot_places() for side in sides])
    counts = mode_counts(functions[1], np.sqrt(strengths(run) + 3), SCREENED_FUNCTIONS)
    run.notes.setdefault("candidates", {})[Triple.kind] = comb(np.count_nonzero(counts), 3)
    if np.count_nonzero(counts) < 3:
        return None
    scores = triple_scores(functions, counts, *screened_rows(run, SCREENED_ROWS))
    parents = np.isin(scores.columns, slots_of(mains.kept())).sum(axis=1)
    return scores.take(parents >= LEAST_PARENTS[triples.heredity])


def _is_sparse_after_all(fit: PenalisedFit, replaced: list[Term]) -> bool:
    """Whether it only seemed to need terms of every size, as long as it lacked its ridges."""
    doubtful = {term for term in fit.keys if fit.standing(term).evidence < CERTAIN}
    left = sum(term.kind != Triple.kind for term in doubtful.difference(replaced))
    certain = len(set(replaced) - doubtful)
    return certain >= max(left / 2, MANY_REPLACED)
