"""Drops the terms that matter least, until few enough are left."""

from collections.abc import Iterator
from typing import Any

import numpy as np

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
        if (count := len(self.model.network.forced())) > self.max_terms:
            raise ValueError(
                f"keep, smooth and forced_pairs ask for {count} terms, which is more than "
                f"max_terms={self.max_terms}. Raise it, or force fewer."
            )

    def on_phase_begin(self, run: Run) -> None:
        dropped = list(fewer_terms(run, self.max_terms))
        run.stop_phase = not (dropped and run.phase.newton)


class LossByTerms(Simplifying):
    """Drops all terms that can go, and notes the validation loss on the way."""

    def __init__(self) -> None:
        super().__init__(0)
        self.path: list[tuple[int, float, tuple[str, ...]]] = []

    def on_train_begin(self, logs: Any = None) -> None:
        """Forced terms just end the path."""

    def on_phase_begin(self, run: Run) -> None:
        def note(dropped: list[Term]) -> None:
            gone = tuple(names[term] for term in dropped)
            self.path.append((len(run.network.kept()), run.losses().mean(), gone))

        names = {term: name for name, term in self.model.fitted().named.items()}
        note([])
        for dropped in fewer_terms(run, 0):
            note(dropped)
        run.stop_phase = self.model.stop_training = True


def fewer_terms(run: Run, most: int) -> Iterator[list[Term]]:
    """Drop terms until `most` are left, a few at a time, and give each lot.

    Newton steps refit the others in between, and the terms that are worth least go. Under
    backpropagation those with the least variance do.
    """
    network = run.network
    while (count := len(kept := network.kept())) > most:
        free = sorted(term for term in set(kept) - network.needed() if not term.is_forced)
        if not free:
            return
        lot = min(max(count // AT_ONCE, 1), count - most)
        if run.phase.newton:
            dropped = least_worth(run.solved(), free, lot)
        else:
            effects = network.effects()
            dropped = sorted(free, key=lambda term: np.sum(effects[term].deviation ** 2))[:lot]
        network.drop(dropped)
        yield dropped
