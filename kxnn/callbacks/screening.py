"""Chooses the pairs that a phase fits."""

from math import comb
from typing import Any

import numpy as np

from kxnn.maths.kernels import Prior
from kxnn.newton.heights import by_strength
from kxnn.newton.pair_scores import PairScores, pair_scores, smooth_functions
from kxnn.terms.group import slots_of
from kxnn.terms.interactions import Pair, Pairs
from kxnn.training.phases import PhaseCallback, Run
from kxnn.utils.checks import check_choice, check_count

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
        tried = run.notes.setdefault("tried", set())
        forced = sorted(pairs.forced - present)
        tried |= present | pairs.forced
        top = self.top
        if top is None:
            top = max(10, len(present) // 2) if run.phase.newton else 20
        ranked = self.rank(run, pairs, tried, top)
        new = forced + ranked[: len(pairs.room()) - len(forced)]
        run.network.add(Pair.kind, new)
        tried.update(new)
        # Pairs that were there before the first round come from a backup, and are not yet fitted.
        run.stop_phase = not new and not (present and run.round == 0)

    def rank(self, run: Run, pairs: Pairs, tried: set[Any], top: int) -> list[tuple[int, ...]]:
        """The best new pairs that pass `min_score`. Each gets the prior that all have taught."""
        if (scores := self.scores(run, pairs)) is None:
            return []
        names = list(map(tuple, scores.pairs.tolist()))
        # The residuals no longer show a kept pair, so it counts as it did when it was chosen.
        chosen, kept = run.notes.setdefault("chosen", {}), {t.features for t in pairs.kept()}
        for place, name in enumerate(names):
            if name in kept and name in chosen:
                scores.evidence[place] = chosen[name]
        sizes = np.zeros(len(pairs.sides))
        for term, standing in run.standings().items():
            sizes[list(term.features)] += 2 * standing.size
        odds = by_strength(scores.evidence, sizes[scores.pairs])
        worth = scores.expected_worth(odds)
        passing = np.argsort(-worth, kind="stable")[: np.sum(worth > self.min_score)]
        best = [place for place in passing if names[place] not in tried][:top]
        for place in best:
            chosen[names[place]] = scores.evidence[place].copy()
            pairs.priors[names[place]] = Prior(odds=odds[place])
        return [names[place] for place in best]

    def scores(self, run: Run, pairs: Pairs) -> PairScores | None:
        """Of the allowed pairs, if there are any."""
        heredity, mains = self.heredity or pairs.heredity, run.network.mains
        parents = slots_of(mains.kept())
        partners = parents if heredity == "strong" else mains.candidates
        orphans = np.setdiff1d(mains.candidates, parents) if heredity == "none" else parents[:0]
        count = (
            comb(len(partners), 2) - comb(len(partners) - len(parents), 2) + comb(len(orphans), 2)
        )
        run.notes["candidates"] = {Pair.kind: count}

        if "functions" not in run.notes:
            run.notes["functions"] = smooth_functions([side.column.axis for side in pairs.sides])
        rows, functions = run.rows(), run.notes["functions"]
        some = run.rng.permutation(len(rows))[:MOST_ROWS] if len(rows) > MOST_ROWS else slice(None)
        positions, residuals = rows.positions[some], [each[some] for each in run.residuals()]
        found = list(pair_scores(positions, functions, (parents, partners), *residuals))
        plainer = max(ORPHAN_FUNCTIONS // max(len(orphans), 1), 1)
        functions = functions[0][..., :plainer], functions[1][:, :plainer]
        for block in pair_scores(positions, functions, (orphans, orphans), *residuals):
            found.append(block.take(block.evidence.max(axis=1) > np.log(2 * count)))
        if not found:
            return None
        scores = PairScores(*map(np.concatenate, zip(*found, strict=True)))
        is_allowed = np.array([(*pair,) not in pairs.forbidden for pair in scores.pairs.tolist()])
        return scores.take(is_allowed) if is_allowed.any() else None
