"""The Newton start: penalised Newton steps solve for the subnetworks' output weights."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from kxnn.families import Family
from kxnn.maths.axes import Axis
from kxnn.newton import shaped
from kxnn.newton.additive import AdditiveFit
from kxnn.newton.penalised import PenalisedFit
from kxnn.newton.selection import Standing
from kxnn.newton.working import Problem, Working
from kxnn.terms.term import Term, designs
from kxnn.training.job import Job, Solver
from kxnn.utils.types import Array

MOST_STEPS, MOST_OWN_STEPS = 6, 30
"""In an epoch. The curvature of a loss given to `compile` is known only on average."""
ROUGH_ROUNDS = 4
"""Of projection, for an epoch's tables. The layers enforce the rest."""


class Newton(Solver):
    """Solves all kept terms together. One instance lasts through the phases of a fit.

    It judges by the evidence and needs no validation rows, so it also learns from the spare ones.
    What it writes to the network has their pull taken out again, which keeps the validation loss
    fair. `give_back` returns that pull when training is over.
    """

    def __init__(self, job: Job, is_resumed: bool) -> None:
        self.job, self.network, self.data = job, job.network, job.data
        self.given = self.data.rows if self.data.is_spare else self.data.train
        self.rows = self.network.shifted(self.given)
        self.most_steps = MOST_STEPS if job.objective.custom is None else MOST_OWN_STEPS
        self.positions = np.asfortranarray(self.rows.positions)
        intercept, shapes = self.network.intercept.numpy(), self.network.requirements
        self.fit = PenalisedFit(job.objective.likelihood, self.rows, intercept, shapes)
        self.withheld: tuple[dict[Term, Array], Array] | None = None
        self.is_final = self.is_written = False
        if is_resumed:
            self.follow_network(self.network.read())
            self.fit.solve(self.most_steps)

    def report_to(self, hearers: Collection[Callable[[dict[str, float]], None]]) -> None:
        def report() -> None:
            logs = {
                "loss": self.job.objective.row_losses(self.rows, self.fit.eta).mean(),
                "terms": len(self.fit.keys),
                "degrees_of_freedom": self.fit.degrees_of_freedom().sum(),
            }
            for hear in hearers:
                hear(logs)

        self.fit.after_step = report if hearers else lambda: None

    def follow_branches(self) -> None:
        """Solve the tables for the branches as they are now."""
        self.rows = self.network.shifted(self.given)
        self.fit.shift(self.rows)
        self.fit.solve(2)
        self.write()

    def begin(self) -> None:
        for term in self._moved([t for t in self.network.kept() if t.direction() is not None]):
            self.fit.remove(term)  # It starts anew.

    def epoch(self) -> None:
        self.follow_network()
        self.fit.solve(self.most_steps)
        self.is_final = self.is_written = False

    def publish(self) -> None:
        self.eta()
        if not self.is_written:
            self.write()

    def scores(self) -> dict[str, float]:
        trained = ~self.data.held if self.data.is_spare else slice(None)
        return self.job.objective.scores(self.data.train, self.fit.eta[trained])

    def eta(self) -> Array:
        if self.follow_network():
            self.fit.solve(2)
            self.is_final = self.is_written = False
        return self.fit.eta

    def problem(self, family: Family) -> Working:
        self.eta()
        return self.fit.problem(1.0)

    def solved(self) -> PenalisedFit:
        self.eta()
        return self.fit

    def standings(self) -> dict[Term, Standing]:
        self.eta()
        return {term: self.fit.standing(term) for term in self.fit.keys}

    def end(self, is_last_round: bool) -> None:
        self.eta()
        if is_last_round and not self.is_final:
            self.write(exactly=True)
        self.publish()

    def take_in_shards(self) -> None:
        """Let the rest of a long stream refine the tables of the terms that its sample chose."""
        seen = self.rows.weights.sum()
        for rows in map(self.network.shifted, self.data.shards):
            seen += rows.weights.sum()
            self.fit.take_in(
                rows, designs(self.fit.keys, rows.positions), seen / rows.weights.sum()
            )
        self.fit.refresh()
        self.write(exactly=True)

    def follow_network(self, tables: Mapping[Term, Array] | None = None) -> bool:
        """Have a smoother for each kept term and no other, and say whether that was news.

        New ones start from zero, or from these `tables`.
        """
        kept, known = self.network.kept(), set(self.fit.keys)
        if known == set(kept):
            return False
        for term in known.difference(kept):
            self.fit.remove(term)
        # In the order of their names, the terms' fit does not depend on the order of the columns.
        names = self.job.model.encoder.schema.names
        new = [term for term in kept if term not in known]
        new.sort(key=lambda term: sorted(names[each] for each in term.features))
        if tables:  # An interaction's axes follow its main effects.
            new.sort(key=lambda term: len(term.sides))
        for term, design in designs(new, self.positions).items():
            table = tables[term].reshape(design.shape[1], -1) if tables else None
            self.fit.add(term, design, self._axes(term), term.prior, table)
        self.fit.refresh()
        return True

    def _axes(self, term: Term) -> list[Axis]:
        """Those on which a term is smooth. An interaction follows its monotone parent's rises."""
        parents = self.network.mains.terms(term.features) if len(term.sides) > 1 else ()
        curves = {each.slot: self.fit.table(each) for each in parents if each in self.fit.keys}
        axes = term.smooth_axes(curves)
        for each in self.network.guarantees:
            if each.is_monotone and each.feature in curves:
                place = term.features.index(each.feature)
                axes[place] = each.room(axes[place], curves[each.feature])
        return axes

    def write(self, exactly: bool = False) -> None:
        """Put the solution into the network, less the spare rows' pull.

        It keeps any shapes roughly, and the layers do the rest, unless it is wanted `exactly`.
        """
        is_constrained = self.network.is_constrained
        self.is_final, self.is_written = exactly or not is_constrained, True
        fairs = wholes = [part.coefficients() for part in self.fit.outputs]
        if self.data.is_spare and self.data.held.any():
            problem = self.fit.problem()
            fairs = [self._without_spare(f, problem.of(o)) for o, f in enumerate(self.fit.outputs)]
        if is_constrained:
            fairs = shaped.nearest(self.fit, fairs, ROUGH_ROUNDS * (1 + exactly))
        if is_constrained and exactly:
            # Steps on a long stream's sample would undo what its other rows taught.
            wholes = self.fit.bound = shaped.constrained(
                self.fit, 0 if self.data.shards else MOST_STEPS
            )
            fairs = fairs if self.data.is_spare else wholes
        tables, intercept = self.fit.solution(fairs)
        self.network.write(tables, intercept)
        if is_constrained and exactly:
            tables, intercept = self.network.read(), self.network.intercept.numpy()
        whole, level = self.fit.solution(wholes)
        pulls = {term: whole[term] - tables[term].reshape(whole[term].shape) for term in tables}
        self.withheld = pulls, level - intercept

    def _without_spare(self, part: AdditiveFit, problem: Problem) -> Array:
        trained, posterior = ~self.data.held, part.posterior(problem.weights)
        step = part.reweighted(problem.gradient * trained, problem.weights * trained, posterior)
        return part.coefficients() + step

    def has_solved(self, terms: Collection[Term]) -> bool:
        """A callback may have put back a checkpoint with other terms, or moved their sides."""
        return set(self.fit.keys) == set(terms) and not self._moved(terms)

    def _moved(self, terms: Collection[Term]) -> list[Term]:
        some, own = self.rows.positions[:64], {term: term for term in self.fit.keys}
        return [
            t
            for t in terms
            if t in own
            and (t.shape != own[t].shape or abs(t.design(some) - own[t].design(some)).max() > 1e-3)
        ]

    def give_back(self, tables: dict[Term, Array], intercept: Array) -> None:
        """Add the spare rows' pull to the network's final tables and intercept, in place."""
        if self.withheld is not None:
            for term, pull in self.withheld[0].items():
                tables[term] += pull.reshape(tables[term].shape)
            intercept += self.withheld[1]
