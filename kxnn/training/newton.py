"""The Newton start: penalised Newton steps solve for the subnetworks' output weights."""

from functools import partial

import numpy as np

from kxnn.layers.terms import Term
from kxnn.maths.additive import AdditiveFit
from kxnn.maths.axes import Array
from kxnn.maths.smoother import Smoother
from kxnn.training.rows import Rows
from kxnn.training.run import Run, Solver
from kxnn.training.working import Working, working

MOST_STEPS = 6


class Newton(Solver):
    """Solves all kept terms together. One instance lasts through the phases of a fit.

    It judges by the evidence and needs no validation rows, so it also learns from the spare ones.
    What it writes to the network has their pull taken out again, which leaves them a fair test of
    backpropagation. `give_back` returns that pull when training is over.
    """

    converges = True

    def __init__(self, run: Run) -> None:
        self.run, self.network, self.family = run, run.network, run.objective.family
        self.rows = run.rows if run.is_spare else run.train
        self.positions = np.asfortranarray(self.rows.positions)
        self.fits = [AdditiveFit(len(self.rows), float(b)) for b in self.network.intercept.numpy()]
        self.current = self.rows.offset + [fit.intercept for fit in self.fits]
        self.withheld: tuple[dict[Term, Array], Array] | None = None
        self.is_written = True

    def begin(self) -> None:
        if self.run.round == 0:
            # New terms lower the noise, so main effects that were lost in it get another look.
            self.network.mains.set_kept(self.network.mains.candidates, True)

    def epoch(self) -> dict[str, float]:
        self.follow_network()
        self.solve(MOST_STEPS)
        self.write()
        trained = ~self.run.held if self.run.is_spare else slice(None)
        return self.run.objective.scores(self.run.train, self.current[trained])

    def eta(self) -> tuple[Rows, Array]:
        if self.follow_network():
            self.solve(2)
        return self.rows, self.current

    def evidence(self) -> dict[Term, float]:
        self.eta()
        return {term: sum(fit.smoothers[term].evidence for fit in self.fits) for term in self.terms}

    def end(self, is_last_round: bool) -> None:
        self.eta()
        if is_last_round and not self.is_written:
            self.write()

    @property
    def terms(self) -> list[Term]:
        return list(self.fits[0].smoothers)

    def follow_network(self) -> bool:
        """Have a smoother for each kept term and no other, and say whether that was news."""
        kept, known = self.network.kept(), set(self.terms)
        for term in known.difference(kept):
            for fit in self.fits:
                del fit.smoothers[term]
        for term in kept:
            if term not in known:
                group = self.network.groups[term.kind]
                design = group.design(term, self.positions)
                for fit in self.fits:
                    fit.smoothers[term] = Smoother(design, group.grid(term))
        if known.difference(kept):
            self.current = self.rows.offset + np.stack([fit.eta() for fit in self.fits], axis=1)
        return known != set(kept)

    def problem(self) -> Working:
        used = np.array([fit.degrees_of_freedom() for fit in self.fits])
        return working(self.family, self.rows, self.current, used)

    def solve(self, most_steps: int) -> None:
        """Take Newton steps, one output at a time, until η has settled."""
        self.is_written = False
        offset = np.broadcast_to(self.rows.offset, self.current.shape)
        for step in range(most_steps):
            gain = 0.0
            for output, fit in enumerate(self.fits):
                gradient, weights, dispersion = (part[..., output] for part in self.problem())
                if fit.choose_bases(gradient, weights):
                    self.current[:, output] = fit.eta() + offset[:, output]
                    gradient, weights, dispersion = (part[..., output] for part in self.problem())
                loss = partial(self._nats, output, offset[:, output], dispersion)
                eta = fit.step(gradient, weights, loss) + offset[:, output]
                gain += weights @ (eta - self.current[:, output]) ** 2 / 2
                self.current[:, output] = eta
            if step and gain < max(0.5, 2e-5 * len(self.rows)):
                break

    def _nats(self, output: int, offset: Array, dispersion: Array, eta: Array) -> float:
        trial = self.current.copy()
        trial[:, output] = eta + offset
        losses = np.asarray(self.family.loss(self.rows.y, trial)) * self.rows.weights
        return self.family.nats_per_loss * losses[:, output % losses.shape[1]].sum() / dispersion

    def solution(self) -> tuple[dict[Term, Array], Array]:
        """The (cells, outputs) tables, and the intercept."""
        tables = {t: np.stack([f.smoothers[t].table for f in self.fits], 1) for t in self.terms}
        return tables, np.array([fit.intercept for fit in self.fits])

    def write(self) -> None:
        tables, intercept = self.solution()
        if self.run.is_spare and self.run.held.any():
            gradient, weights, _ = self.problem()
            trained = ~self.run.held
            intercepts, parts = zip(
                *(
                    fit.reweighted(gradient[:, output] * trained, weights[:, output] * trained)
                    for output, fit in enumerate(self.fits)
                ),
                strict=True,
            )
            fair = {term: np.stack([part[term] for part in parts], axis=1) for term in tables}
            self.withheld = {t: tables[t] - fair[t] for t in tables}, intercept - intercepts
            tables, intercept = fair, np.array(intercepts)
        self.network.write(tables, intercept)
        self.is_written = True

    def give_back(self, tables: dict[Term, Array], intercept: Array) -> None:
        """Add the spare rows' pull to the network's final tables and intercept, in place."""
        # A callback may have put back a checkpoint with other terms.
        if self.withheld is not None and self.withheld[0].keys() == tables.keys():
            for term, pull in self.withheld[0].items():
                tables[term] += pull.reshape(tables[term].shape)
            intercept += self.withheld[1]
