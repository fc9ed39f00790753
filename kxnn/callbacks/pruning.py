"""Drops the terms that do not earn their place."""

from typing import Any

import numpy as np

from kxnn.newton.selection import DECISIVE, Standing, evidence_needed, is_all_noise, strictness
from kxnn.terms.mains import Main
from kxnn.terms.term import Term
from kxnn.training.phases import PhaseCallback, Run
from kxnn.utils.alerts import NotLearntWarning, warn

TOLERANCE = 0.003


def judge_strictly(run: Run) -> None:
    """From now on no term gets the benefit of the doubt, although it had that before."""
    run.notes |= {"strictness": 1.0, "bars": {}}
    run.notes.setdefault("candidates", {})[Main.kind] = len(run.network.mains.candidates)


class Pruning(PhaseCallback):
    """At the end of a phase, keeps the terms that the data support.

    After Newton steps it judges each term by its evidence, the log Bayes factor against its
    absence, and by what it should gain on new rows. After backpropagation it ranks the terms by
    variance, and keeps the fewest whose validation loss is within a tolerance of the best.

    Args:
        min_evidence: The nats that a term needs. By default the bar follows the data: high where
            few candidates matter, and low where most do.
        tolerance: The share of validation loss that pruning may cost, by default 0.003. Giving it
            selects that rule after Newton steps too.
        min_weight: After backpropagation, a direction's smaller weights become exactly 0.
    """

    def __init__(
        self,
        min_evidence: float | None = None,
        tolerance: float | None = None,
        min_weight: float = 0.05,
    ) -> None:
        super().__init__()
        if min_evidence is not None and tolerance is not None:
            raise ValueError("Pruning judges by min_evidence or by tolerance. Give one of them.")
        self.min_evidence, self.tolerance, self.min_weight = min_evidence, tolerance, min_weight

    def on_train_begin(self, logs: Any = None) -> None:
        self.require_phases()
        if self.min_evidence is not None and self.model.init != "newton":
            raise ValueError("Only Newton steps give evidence. With init='random', set tolerance.")
        if self.min_evidence is not None and self.model.network.is_finished:
            warn(NotLearntWarning, "A second fit has no evidence to prune by. Fit a new model.")

    def on_phase_end(self, run: Run) -> None:
        is_judged = run.is_undone and run.phase.is_solved
        is_idle = run.phase.newton and run.stop_phase
        if is_judged or is_idle or (self.min_evidence is not None and not run.phase.newton):
            return
        if run.round == 0 and Main.kind not in run.phase.trains:
            run.notes.pop("strictness", None)  # Its terms have lowered the noise.
        # Newton steps refit every kind of term, so every kind is judged again, the newest first.
        for kind, group in reversed(run.network.groups.items()):
            if run.phase.newton or kind in run.phase.trains:
                free = set(group.kept()) - run.network.needed() - run.earlier
                if terms := sorted(term for term in free if not term.is_forced):
                    by_evidence = run.phase.newton and self.tolerance is None
                    (self.by_evidence if by_evidence else self.by_validation)(run, terms)
        for kind in set(run.phase.trains) & set(run.network.groups) if not run.phase.newton else ():
            run.network.groups[kind].sparsify(run.phase.trains, self.min_weight, run.rng)

    def by_evidence(self, run: Run, terms: list[Term]) -> None:
        """Drop the failing terms, refit, and repeat."""
        standings = run.standings()
        bar, least = self.min_evidence, 0.0
        if bar is None:
            bar, least = self.bar(run, terms[0], standings), terms[0].least_worth
        seen, kind = sorted((standings[t].evidence for t in terms), reverse=True), terms[0].kind
        # A term that an earlier phase admitted keeps the bar that it passed then.
        bars = run.notes.setdefault("bars", {})
        while failing := self.lacking_proof(run, terms, standings) or [
            t
            for t in terms
            if standings[t].evidence < bars.get(t, bar) or standings[t].worth < least
        ]:
            # Terms that overlap share their evidence, so they go half at a time.
            failing.sort(key=lambda term: standings[term].size)
            plain = [term for term in failing if not standings[term].is_hidden]
            hidden = [term for term in failing if standings[term].is_hidden]
            run.network.prune(plain + hidden[: (len(hidden) + 1) // 2])
            standings = run.standings()
            terms = [term for term in terms if term in standings]
        bars |= {term: bars.get(term, bar) for term in terms}
        self._record(run, kind, "evidence", seen, len(terms))

    def bar(self, run: Run, term: Term, standings: dict[Term, Standing]) -> float:
        """The evidence that a term of this one's kind needs."""
        mains = np.array([standings[each].signs for each in run.network.mains.kept()])
        strict = run.notes.setdefault("strictness", strictness(mains))
        if is_all_noise(np.array([each.signs for each in standings.values()])):
            return np.inf
        return evidence_needed(strict if term.least_worth else 1.0, _candidates(run, term.kind))

    def lacking_proof(
        self, run: Run, terms: list[Term], standings: dict[Term, Standing]
    ) -> list[Term]:
        """All terms of a rare kind, if none of them is beyond doubt."""
        if not terms or not terms[0].is_rare or self.min_evidence is not None:
            return []
        needed = evidence_needed(1.0, _candidates(run, terms[0].kind)) + DECISIVE
        return [] if any(standings[each].evidence > needed for each in terms) else list(terms)

    def by_validation(self, run: Run, terms: list[Term]) -> None:
        """Drop those of `terms` that the validation loss can do without."""
        # A pair that only corrects a main effect is not needed once it has handed that part over.
        tables = run.network.read()
        run.network.purify(tables, most=0)
        run.network.write(tables, run.network.intercept.numpy())
        ranked = run.network.by_variance(terms)
        losses = run.losses_without(ranked)
        tolerance = TOLERANCE if self.tolerance is None else self.tolerance
        affordable = np.array(losses) <= min(losses) + tolerance * abs(min(losses))
        dropped = int(np.flatnonzero(affordable)[-1])
        self._record(run, terms[0].kind, "loss", losses[::-1], len(terms) - dropped)
        run.network.prune(ranked[:dropped])

    def _record(self, run: Run, kind: str, measure: str, values: list[float], kept: int) -> None:
        phase = run.phase.name + f" {run.round + 1}" * bool(run.round)
        step = {
            "phase": phase,
            "kind": kind,
            "measure": measure,
            "values": list(map(float, values)),
        }
        self.model.record.prunings.append(step | {"kept": kept})


def _candidates(run: Run, kind: str) -> int:
    return max(run.notes.get("candidates", {}).get(kind, 0), len(run.network.kept([kind])))
