"""Chooses the pairs that a phase fits."""

from itertools import islice
from math import comb
from typing import Any

import numpy as np

from kxnn.maths.kernels import Prior
from kxnn.newton.heights import by_strength
from kxnn.newton.pair_scores import Scores, pair_scores, smooth_functions
from kxnn.terms.group import slots_of
from kxnn.terms.interactions import Interactions, Pair, Pairs
from kxnn.training.phases import PhaseCallback, Run
from kxnn.utils.checks import check_choice, check_count
from kxnn.utils.types import Array

HEREDITIES = ("weak", "strong", "none")
MOST_ROWS = 100_000
ORPHAN_FUNCTIONS = 300
"""For all pruned columns together. Their pairs are many, and must show in a plainer fit."""


def read_heredity(heredity: str | bool) -> str:
    name = HEREDITIES[0 if heredity else -1] if isinstance(heredity, bool | np.bool_) else heredity
    check_choice("heredity", name, HEREDITIES)
    return str(name)


class InteractionScreening(PhaseCallback):
    """At the start of each round, adds the pairs that best explain the residuals.

    The model's forced pairs always enter, and its forbidden pairs never do.

    Args:
        top: The most pairs to add in one round: by default 20, or for Newton steps half as
            many as there are, and at least 10.
        heredity: "weak" asks for one kept parent, "strong" for both, "none" for neither. The
            default is the model's.
        min_score: The nats that a pair must promise in a shallow two-way fit, to be tried.
    """

    def __init__(
        self, top: int | None = None, heredity: str | bool | None = None, min_score: float = 0.1
    ) -> None:
        super().__init__()
        check_count("top", top or 0)
        self.top, self.min_score = top, min_score
        self.heredity = None if heredity is None else read_heredity(heredity)

    def on_train_begin(self, logs: Any = None) -> None:
        self.require_phases()
        if not any(Pair.kind in phase.trains for phase in self.model.make_phases()):
            raise ValueError(f"{type(self.model).__name__} has no pairs to screen. Use GAMINet.")

    def on_phase_begin(self, run: Run) -> None:
        pairs = run.network.groups.get(Pair.kind)
        if pairs is None or Pair.kind not in run.phase.trains:
            return
        present = {term.features for term in pairs.kept()}
        forced = sorted(pairs.forced - present)
        scores = self.scores(run, pairs)
        new = forced + best_candidates(run, pairs, scores, self.top, self.min_score)
        run.network.add(Pair.kind, new)
        # Pairs that were there before the first round come from a backup, and are not yet fitted.
        run.stop_phase = not new and not (present and run.round == 0)
        if run.phase.newton and run.round == 0 and not run.stop_phase:
            # Pairs lower the noise, so main effects that were lost in it get another look.
            run.network.revive_mains()

    def scores(self, run: Run, pairs: Pairs) -> Scores | None:
        """Of the pairs that heredity allows, if there are any."""
        heredity, mains = self.heredity or pairs.heredity, run.network.mains
        parents = slots_of(mains.kept())
        partners = parents if heredity == "strong" else mains.candidates
        orphans = np.setdiff1d(mains.candidates, parents) if heredity == "none" else parents[:0]
        count = (
            comb(len(partners), 2) - comb(len(partners) - len(parents), 2) + comb(len(orphans), 2)
        )
        run.notes.setdefault("candidates", {})[Pair.kind] = count

        if "functions" not in run.notes:
            axes, places = zip(*((s.axis, s.slot_places()) for s in pairs.sides), strict=True)
            run.notes["functions"] = smooth_functions(axes, places)
        functions, (positions, *residuals) = run.notes["functions"], screened_rows(run, MOST_ROWS)
        found = list(pair_scores(positions, functions, (parents, partners), *residuals))
        plainer = max(ORPHAN_FUNCTIONS // max(len(orphans), 1), 1)
        functions = functions[0][..., :plainer], functions[1][:, :plainer]
        for block in pair_scores(positions, functions, (orphans, orphans), *residuals):
            found.append(block.take(block.evidence.max(axis=1) > np.log(2 * count)))
        return Scores.joined(found) if found else None


def best_candidates(
    run: Run, group: Interactions, scores: Scores | None, top: int | None, min_score: float
) -> list[tuple[int, ...]]:
    """The best allowed terms that were never tried. Each gets the prior that all have taught."""
    kept, tried = {term.features for term in group.kept()}, run.notes.setdefault("tried", set())
    tried.update(kept, group.forced)
    if not scores or not (names := scores.names()):
        return []
    # The residuals no longer show a kept term, so it counts as it did when it was chosen.
    chosen = run.notes.setdefault("chosen", {})
    for place, name in enumerate(names):
        if name in kept and name in chosen:
            scores.evidence[place] = chosen[name]
    odds = by_strength(scores.evidence, strengths(run)[scores.columns])
    worth = scores.expected_worth(odds)
    passing = np.argsort(-worth, kind="stable")[: np.sum(worth > min_score)]
    if top is None:
        top = max(10, len(kept) // 2) if run.phase.newton else 20
    room = len(group.room()) - len(group.forced - kept)
    untried = (place for place in passing if names[place] not in tried)
    best = list(islice((place for place in untried if group.allows(names[place])), min(top, room)))
    for place in best:
        tried.add(names[place])
        chosen[names[place]] = scores.evidence[place].copy()
        group.priors[names[place]] = Prior(odds=odds[place])
    return [names[place] for place in best]


def screened_rows(run: Run, most: int) -> tuple[Array, Array, Array]:
    """The positions, scores and information of up to `most` rows."""
    rows, (gradient, weights) = run.rows(), run.residuals()
    some = run.rng.permutation(len(rows))[:most] if len(rows) > most else slice(None)
    return rows.positions[some], gradient[some], weights[some]


def strengths(run: Run) -> Array:
    """For each column, the squared z-score of all that its terms explain."""
    sizes = np.zeros(len(run.network.mains.all))
    for term, standing in run.standings().items():
        sizes[list(term.features)] += 2 * standing.size
    return sizes
