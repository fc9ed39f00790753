"""The Newton start: penalised Newton steps solve for the subnetworks' output weights."""

import numpy as np

from kxnn.layers.terms import Term
from kxnn.maths.axes import Array
from kxnn.training.constrained import constrained_solution
from kxnn.training.penalised import PenalisedFit
from kxnn.training.ridge_search import RidgeSearch
from kxnn.training.rows import Rows
from kxnn.training.run import Run, Solver

MOST_STEPS = 6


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
        self.is_final = False

    def begin(self) -> None:
        if self.run.round == 0:
            # New terms lower the noise, so main effects that were lost in it get another look.
            self.network.mains.set_kept(self.network.mains.candidates, True)
        if "directions" in self.run.phase.trains and self.network.ridges is not None:
            RidgeSearch(self.run, self.rows, self.network.ridges).find()

    def epoch(self) -> dict[str, float]:
        self.follow_network()
        self.fit.solve(MOST_STEPS)
        self.write(constrain=False)
        trained = ~self.run.held if self.run.is_spare else slice(None)
        return self.run.objective.scores(self.run.train, self.fit.eta[trained])

    def eta(self) -> tuple[Rows, Array]:
        if self.follow_network():
            self.fit.solve(2)
            self.is_final = False
        return self.rows, self.fit.eta

    def evidence(self) -> dict[Term, float]:
        self.eta()
        return {term: self.fit.evidence(term) for term in self.fit.keys}

    def end(self, is_last_round: bool) -> None:
        self.eta()
        if is_last_round and not self.is_final:
            self.write(constrain=True)

    def follow_network(self) -> bool:
        """Have a smoother for each kept term and no other, and say whether that was news."""
        kept, known = self.network.kept(), set(self.fit.keys)
        if known == set(kept):
            return False
        for term in known.difference(kept):
            self.fit.remove(term)
        for term in kept:
            if term not in known:
                group = self.network.groups[term.kind]
                design = group.design(term, self.positions)
                self.fit.add(term, design, group.grid(term), group.prior_of(term))
        self.fit.refresh()
        return True

    def write(self, constrain: bool) -> None:
        """Put the solution into the network.

        The layers keep any shape constraint by themselves, but bluntly. `constrain` first finds
        the best solution that keeps them.
        """
        tables, intercept = (
            {term: self.fit.table(term) for term in self.fit.keys},
            self.fit.intercept(),
        )
        pulls, intercept_pull = self._spare_pull()
        self.is_final = constrain or not self.network.is_constrained
        if constrain and self.network.is_constrained:
            tables, intercept = constrained_solution(self.fit, self.network)
        self.network.write(
            {t: tables[t] - pulls.get(t, 0) for t in tables}, intercept - intercept_pull
        )
        if self.network.is_constrained:
            written = self.network.read()
            pulls = {t: tables[t] - written[t].reshape(tables[t].shape) for t in tables}
            intercept_pull = intercept - self.network.intercept.numpy()
        self.withheld = pulls, intercept_pull

    def _spare_pull(self) -> tuple[dict[Term, Array], Array]:
        """What the tables and the intercept owe to the spare rows."""
        if not (self.run.is_spare and self.run.held.any()):
            return {}, np.zeros(1)
        gradient, weights, _ = self.fit.problem()
        trained = ~self.run.held
        without = [
            fit.reweighted(gradient[:, output] * trained, weights[:, output] * trained)
            for output, fit in enumerate(self.fit.outputs)
        ]
        pulls = {
            term: self.fit.table(term) - np.stack([tables[term] for _, tables in without], axis=1)
            for term in self.fit.keys
        }
        return pulls, self.fit.intercept() - [intercept for intercept, _ in without]

    def give_back(self, tables: dict[Term, Array], intercept: Array) -> None:
        """Add the spare rows' pull to the network's final tables and intercept, in place."""
        # A callback may have put back a checkpoint with other terms.
        if self.withheld is not None and self.withheld[0].keys() == tables.keys():
            for term, pull in self.withheld[0].items():
                tables[term] += pull.reshape(tables[term].shape)
            intercept += self.withheld[1]
