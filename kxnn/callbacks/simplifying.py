"""Drops the terms that matter least, until few enough are left."""

from typing import Any

from kxnn.newton.belief import least_worth
from kxnn.terms.term import Term
from kxnn.training.phases import PhaseCallback, Run

AT_ONCE = 8
"""One in so many terms may go between two refits."""


class Simplifying(PhaseCallback):
    """At the start of its phase, leaves no more than `max_terms` terms."""

    def __init__(self, max_terms: int) -> None:
        super().__init__()
        self.max_terms = max_terms

    def on_train_begin(self, logs: Any = None) -> None:
        if (count := len(self.model.network.forced()) + len(self.model.branches)) > self.max_terms:
            raise ValueError(
                f"keep, smooth, forced_pairs and branches ask for {count} terms, more than "
                f"max_terms={self.max_terms}. Raise it, or force fewer."
            )

    def on_phase_begin(self, run: Run) -> None:
        run.stop_phase = True
        while drop_least(run, self.max_terms):
            run.stop_phase = not run.phase.newton  # Backpropagation is left to the tuning.


class LossByTerms(PhaseCallback):
    """At the start of each round, notes the validation loss and drops a few more terms."""

    def __init__(self) -> None:
        super().__init__()
        self.path: list[tuple[int, float, tuple[str, ...]]] = []
        self.gone: tuple[str, ...] = ()

    def on_phase_begin(self, run: Run) -> None:
        if not run.round:
            self.names = {term: name for name, term in self.model.fitted().named.items()}
        self.path.append((run.network.term_count(), run.losses().mean(), self.gone))
        self.gone = tuple(self.names[term] for term in drop_least(run, 0))
        run.repeat, run.stop_phase = bool(self.gone), not self.gone


def drop_least(run: Run, most: int) -> list[Term]:
    """Drop a few terms, on the way to `most`, and return them.

    After Newton steps they are those that are worth least, and else those with the least variance.
    """
    network, count = run.network, run.network.term_count()
    if (lot := min(max(count // AT_ONCE, 1), count - most)) < 1:
        return []
    needed = network.needed()
    free = [term for term in network.kept() if not term.is_forced and term not in needed]
    if run.phase.newton:
        dropped = least_worth(run.solved(), free, lot)
    else:
        dropped = network.by_variance(free)[:lot]
    network.drop(dropped)
    return dropped
