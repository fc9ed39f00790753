"""A fitted model as a plain value. Training makes one, layers hold one, and views read one."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kxnn.data.schema import Schema
from kxnn.data.target import Target
from kxnn.terms.guarantees import Guarantee
from kxnn.terms.scoring import Scorer
from kxnn.terms.term import Effect, Term
from kxnn.utils.checks import unused
from kxnn.utils.types import Array

INTERCEPT, OFFSET = "intercept", "offset"


@dataclass(frozen=True, eq=False)
class Fitted:
    """η = intercept + offset + Σ effects, in the target's units."""

    schema: Schema
    target: Target
    intercept: Array
    effects: Mapping[Term, Effect]
    dispersion: Array
    """For each output; 0 where it is not known."""
    guarantees: tuple[Guarantee, ...] = ()

    @classmethod
    def from_standard(
        cls,
        schema: Schema,
        target: Target,
        intercept: Array,
        effects: Mapping[Term, Effect],
        dispersion: Array,
        guarantees: tuple[Guarantee, ...],
    ) -> "Fitted":
        """From the standard units in which training works."""
        scale = np.array(target.scale)
        scaled = {term: effect.scaled(scale) for term, effect in effects.items()}
        return cls(
            schema,
            target,
            target.in_target_units(intercept),
            scaled,
            dispersion * scale**2,
            guarantees,
        )

    @cached_property
    def importances(self) -> dict[Term, float]:
        """Each term's share of the summed variances, the largest first."""
        variances = {
            t: np.sum((e.deviation / self.target.scale) ** 2) for t, e in self.effects.items()
        }
        total = sum(variances.values()) or 1.0
        ranked = sorted(sorted(variances), key=lambda t: -variances[t])
        return {term: float(variances[term] / total) for term in ranked}

    @cached_property
    def named(self) -> dict[str, Term]:
        """The terms by name, the most important first. A column's name is its main effect's."""
        named: dict[str, Term] = {}
        ranks, taken = Counter[str](), {*self.schema.names, INTERCEPT, OFFSET}
        for term in self.importances:
            ranks[term.kind] += 1
            name = term.name(ranks[term.kind])
            if self.columns(term) != (name,) or name in (INTERCEPT, OFFSET) or name in named:
                name = unused(name, taken)
            named[name] = term
            taken.add(name)
        return named

    def columns(self, term: Term) -> tuple[str, ...]:
        return tuple(self.schema.names[feature] for feature in term.features)

    def shown(self, term: Term) -> tuple[Term, Effect]:
        return term.shown(self.effects[term])

    @cached_property
    def scorer(self) -> Scorer:
        tables = {term: self.effects[term].values for term in self.importances}
        return Scorer(self.schema, self.target, self.intercept, tables)
