"""Chooses the pairs that a phase fits."""

from typing import Any

import numpy as np

from kxnn.newton.selection import pair_scores, smooth_functions
from kxnn.terms.group import slots_of
from kxnn.terms.interactions import Pair, Pairs
from kxnn.training.phases import PhaseCallback, Run
from kxnn.utils.checks import check_choice, check_count

HEREDITIES = ("weak", "strong", "none")
MOST_ROWS = 100_000


def read_heredity(heredity: str | bool) -> str:
    name = HEREDITIES[0 if heredity else -1] if isinstance(heredity, bool | np.bool_) else heredity
    check_choice("heredity", name, HEREDITIES)
    return str(name)


class InteractionScreening(PhaseCallback):
    """At the start of each round, adds the pairs that best explain the residuals.

    The model's forced pairs always enter, and its forbidden pairs never do.

    Args:
        top: The most pairs to add in one round: by default 10 for Newton steps, and else 20.
        heredity: "weak" asks for one kept parent, "strong" for both, "none" for neither. The
            default is the model's.
        min_score: The nats of evidence in a shallow two-way fit that a pair needs to be tried.
    """

    def __init__(
        self, top: int | None = None, heredity: str | bool | None = None, min_score: float = 0.0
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
        top = (10 if run.phase.newton else 20) if self.top is None else self.top
        ranked = [pair for pair in self.rank(run, pairs, top + len(tried)) if pair not in tried]
        new = forced + ranked[: min(top, len(pairs.room()) - len(forced))]
        run.network.add(Pair.kind, new)
        tried.update(new)
        # Pairs that were there before the first round come from a backup, and are not yet fitted.
        run.stop_phase = not new and not (present and run.round == 0)

    def rank(self, run: Run, pairs: Pairs, top: int) -> list[tuple[int, int]]:
        """The allowed pairs that pass `min_score`, best first."""
        heredity = self.heredity or pairs.heredity
        mains = run.network.mains
        parents = mains.candidates if heredity == "none" else slots_of(mains.kept())
        partners = parents if heredity == "strong" else mains.candidates

        rows, (gradient, weights) = run.rows(), run.residuals()
        sample = (
            run.rng.permutation(len(rows))[:MOST_ROWS] if len(rows) > MOST_ROWS else slice(None)
        )
        scores = np.full((len(pairs.sides),) * 2, -np.inf, "float32")
        if "functions" not in run.notes:
            run.notes["functions"] = smooth_functions([side.column.axis for side in pairs.sides])
        scores[parents] = pair_scores(
            rows.positions[sample],
            run.notes["functions"],
            parents,
            gradient[sample],
            weights[sample],
        )
        scores[:, np.setdiff1d(np.arange(len(scores)), partners)] = -np.inf
        scores = np.maximum(scores, scores.T)
        scores[np.tri(len(scores), dtype=bool)] = -np.inf
        for pair in pairs.forbidden:
            scores[pair] = -np.inf
        run.notes["candidates"] = {Pair.kind: int(np.isfinite(scores).sum())}
        passing = np.argwhere(scores > self.min_score)
        order = np.argsort(-scores[tuple(passing.T)], kind="stable")[:top]
        return list(map(tuple, passing[order].tolist()))
