"""Drops the terms that do not earn their place."""

from typing import Any

import numpy as np

from kxnn.layers.terms import Term
from kxnn.maths.selection import evidence_needed, is_all_noise, strictness
from kxnn.training.finish import purify
from kxnn.training.run import PhaseCallback, Run

PAPER_TOLERANCE = 0.01
LENIENT_BARS = {"main": -0.7, "pair": 1.0}
"""Pairs were chosen for looking good, so they need more evidence than main effects."""


class Pruning(PhaseCallback):
    """At the end of a phase, keeps the terms that the data support.

    After Newton steps it judges each term by its evidence, the log Bayes factor against its
    absence. After backpropagation it ranks the terms by variance, and keeps the fewest whose
    validation loss is within a tolerance of the best.

    Args:
        min_evidence: The nats that a term needs. By default the bar follows the data: high where
            few candidates matter, and low where most do.
        tolerance: The share of validation loss that pruning may cost, by default 0.01. Giving it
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
        self.min_evidence, self.tolerance, self.min_weight = min_evidence, tolerance, min_weight

    def on_train_begin(self, logs: Any = None) -> None:
        self.require_phases()
        self.strict: float | None = None

    def on_phase_begin(self, run: Run) -> None:
        if run.round == 0:
            self.strict = None

    def on_phase_end(self, run: Run) -> None:
        # Newton steps refit every kind of term, so every kind is judged again, the newest first.
        kinds = run.network.groups if run.solver.converges else run.phase.trains
        for kind in sorted(set(kinds) & set(run.network.groups), reverse=True):
            free = set(run.network.kept([kind])) - run.network.needed()
            terms = [term for term in sorted(free) if term.features not in run.protected]
            if terms and self.tolerance is None and run.solver.evidence() is not None:
                self.prune_by_evidence(run, terms)
            elif terms:
                run.network.prune(self.by_validation(run, terms))
        if run.network.ridges is not None and "directions" in kinds:
            run.network.ridges.sparsify(self.min_weight, run.rng)

    def prune_by_evidence(self, run: Run, terms: list[Term]) -> None:
        """Drop the weaker half of the failing terms, refit, and repeat.

        Correlated terms share their evidence, so all of them can fail until some have gone.
        """
        evidence = run.solver.evidence() or {}
        bar = (
            self.bar(run, terms[0].kind, evidence)
            if self.min_evidence is None
            else self.min_evidence
        )
        seen = sorted((evidence[term] for term in terms), reverse=True)
        while failing := [term for term in terms if evidence.get(term, np.inf) < bar]:
            run.network.prune(sorted(failing, key=evidence.__getitem__)[: (len(failing) + 1) // 2])
            evidence = run.solver.evidence() or {}
        _record(run, terms[0].kind, "evidence", seen, sum(term in evidence for term in terms))

    def bar(self, run: Run, kind: str, evidence: dict[Term, float]) -> float:
        """The evidence that a term of this kind needs."""
        if self.strict is None:
            mains = [value for term, value in evidence.items() if term.kind == "main"]
            self.strict = strictness(np.array(mains))
        if is_all_noise(np.array(list(evidence.values()))):
            return np.inf
        candidates = max(run.candidates.get(kind, 0), len(run.network.kept([kind])))
        # A ridge has had its direction fitted too, so it never gets the benefit of the doubt.
        strict = self.strict if kind in LENIENT_BARS else 1.0
        return evidence_needed(strict, candidates, LENIENT_BARS.get(kind, 0.0))

    def by_validation(self, run: Run, terms: list[Term]) -> list[Term]:
        """Those of `terms` that the validation loss can do without."""
        # A pair that only mends a main effect is not needed once it has handed that part over.
        tables = run.network.read()
        purify(run.network, tables, revive=False)
        run.network.write(tables, run.network.intercept.numpy())
        variances, rows = run.network.variances(), run.monitored
        ranked = sorted(terms, key=variances.__getitem__)
        contributions = np.asarray(
            run.network.contributions(run.network.tabulate(), rows.positions)
        )
        values = dict(zip(variances, contributions.swapaxes(0, 1), strict=True))
        eta = run.eta(rows)
        losses = [run.objective.row_losses(rows, eta).mean()]
        for term in ranked:
            eta = eta - values[term]
            losses.append(run.objective.row_losses(rows, eta).mean())
        tolerance = PAPER_TOLERANCE if self.tolerance is None else self.tolerance
        affordable = np.array(losses) <= min(losses) + tolerance * abs(min(losses))
        dropped = int(np.flatnonzero(affordable)[-1])
        _record(run, terms[0].kind, "loss", losses[::-1], len(terms) - dropped)
        return ranked[:dropped]


def _record(run: Run, kind: str, measure: str, values: list[float], kept: int) -> None:
    phase = run.phase.name + f" {run.round + 1}" * bool(run.round)
    step = {"phase": phase, "kind": kind, "measure": measure, "values": list(map(float, values))}
    run.model.record.prunings.append(step | {"kept": kept})
