"""The Newton start: penalised Newton steps solve for the subnetworks' output weights."""

import numpy as np

from kxnn.layers.terms import Term
from kxnn.maths.axes import Array
from kxnn.maths.inequalities import MOST_ROUNDS
from kxnn.training.constrained import Constrained
from kxnn.training.penalised import PenalisedFit
from kxnn.training.ridge_search import RidgeSearch
from kxnn.training.rows import Rows
from kxnn.training.run import Run, Solver

MOST_STEPS = 6
ROUGH_ROUNDS = 5
"""Of projection, for an epoch's tables. The layers mend what those leave."""


class Newton(Solver):
    """Solves all kept terms together. One instance lasts through the phases of a fit.

    It judges by the evidence and needs no validation rows, so it also learns from the spare ones.
    What it writes to the network has their pull taken out again, which leaves them a fair test of
    backpropagation. `give_back` returns that pull when training is over.
    """

    converges = True

    def __init__(self, run: Run) -> None:
        self.run, self.network = run, run.network
        self.rows = run.rows if run.is_spare else run.train
        self.positions = np.asfortranarray(self.rows.positions)
        self.fit = PenalisedFit(run.objective.family, self.rows, self.network.intercept.numpy())
        self.withheld: tuple[dict[Term, Array], Array] | None = None
        self.is_final = self.is_written = False

    def begin(self) -> None:
        if self.run.round == 0:
            # New terms lower the noise, so main effects that were lost in it get another look.
            self.network.revive_mains()
        if "directions" in self.run.phase.trains and self.network.ridges is not None:
            RidgeSearch(self.run, self.rows, self.network.ridges).find()

    def epoch(self) -> None:
        self.follow_network()
        self.fit.solve(MOST_STEPS)
        self.is_final = self.is_written = False

    def publish(self) -> None:
        self.eta()
        if not self.is_written:
            self.write(rounds=ROUGH_ROUNDS)

    def scores(self) -> dict[str, float]:
        trained = ~self.run.held if self.run.is_spare else slice(None)
        return self.run.objective.scores(self.run.train, self.fit.eta[trained])

    def eta(self) -> tuple[Rows, Array]:
        if self.follow_network():
            self.fit.solve(2)
            self.is_final = self.is_written = False
        return self.rows, self.fit.eta

    def evidence(self) -> dict[Term, float]:
        self.eta()
        return {term: self.fit.evidence(term) for term in self.fit.keys}

    def end(self, is_last_round: bool) -> None:
        self.eta()
        if is_last_round and not self.is_final:
            self.write(exactly=True)
        self.publish()

    def take_in_shards(self) -> None:
        """Let the rest of a long stream refine the tables of the terms that its sample chose."""
        if not self.run.shards:
            return
        seen = self.rows.weights.sum()
        for rows in self.run.shards:
            seen += rows.weights.sum()
            designs = self.network.designs(self.fit.keys, np.asfortranarray(rows.positions))
            by_term = dict(zip(self.fit.keys, designs, strict=True))
            self.fit.take_in(rows, by_term, seen / rows.weights.sum())
        self.fit.refresh()
        self.write()

    def follow_network(self) -> bool:
        """Have a smoother for each kept term and no other, and say whether that was news."""
        kept, known = self.network.kept(), set(self.fit.keys)
        if known == set(kept):
            return False
        for term in known.difference(kept):
            self.fit.remove(term)
        # In the order of their names, the terms' fit does not depend on the order of the columns.
        names = self.run.model.encoder.schema.names
        new = [term for term in kept if term not in known]
        new.sort(key=lambda term: sorted(names[each] for each in term.features))
        for term, design in zip(new, self.network.designs(new, self.positions), strict=True):
            group = self.network.groups[term.kind]
            self.fit.add(term, design, group.grid(term), group.prior_of(term))
        self.fit.refresh()
        return True

    def write(self, exactly: bool = False, rounds: int = MOST_ROUNDS) -> None:
        """Put the solution into the network, less the spare rows' pull.

        Under shape constraints it is projected onto them, and with `exactly` solved again.
        """
        self.is_final, self.is_written = exactly or not self.network.is_constrained, True
        gradient, weights, _ = self.fit.problem()
        trained = ~self.run.held
        wholes, fairs = [], []
        for output, part in enumerate(self.fit.outputs):
            whole, step = part.coefficients(), np.zeros(1)
            if self.run.is_spare and not trained.all():
                step = part.reweighted(gradient[:, output] * trained, weights[:, output] * trained)
            fair = whole + step
            if self.network.is_constrained:
                constrained = Constrained(self.fit, output, self.network)
                whole = constrained.best() if exactly else whole
                fair = constrained.project(whole + step, rounds=rounds)
                whole = whole if exactly else fair - step
            wholes.append(whole)
            fairs.append(fair)
        self.network.write(*self.fit.solution(fairs))
        self.withheld = self.fit.solution([a - b for a, b in zip(wholes, fairs, strict=True)])

    def give_back(self, tables: dict[Term, Array], intercept: Array) -> None:
        """Add the spare rows' pull to the network's final tables and intercept, in place."""
        # A callback may have put back a checkpoint with other terms.
        if self.withheld is not None and self.withheld[0].keys() == tables.keys():
            for term, pull in self.withheld[0].items():
                tables[term] += pull.reshape(tables[term].shape)
            intercept += self.withheld[1]
