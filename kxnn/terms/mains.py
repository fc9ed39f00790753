"""Main effects: a curve, or a table of levels, for each column."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from kxnn.data.schema import Schema
from kxnn.layers.subnetworks import Subnetworks
from kxnn.maths.kernels import Prior
from kxnn.terms.group import Terms
from kxnn.terms.sides import Side
from kxnn.terms.term import Effect, Term


class Main(Term):
    """One column's own effect."""

    kind = "main"
    least_worth = 0.15

    def shown(self, effect: Effect) -> tuple[Self, Effect]:
        """A flat side is shown at each of its column's knots."""
        (side,) = self.sides
        if side.places is None:
            return self, effect
        values, errors = (side.to_column() @ each for each in (effect.values, effect.errors))
        whole = replace(self, sides=(Side.whole(side.column, side.feature),))
        return whole, Effect(values, errors, side.column.axis.mass, effect.deviation)


class MainEffects(Terms):
    """A main effect for each column. A `flat` one has effects for its blanks and codes alone."""

    def __init__(
        self,
        schema: Schema,
        flat: Collection[int] = (),
        prior: Prior = Prior(),  # noqa: B008
        make_networks: Callable[..., Subnetworks] = Subnetworks,
        **network: Any,
    ) -> None:
        sides = [
            (Side.flat if f in flat else Side.whole)(c, f) for f, c in enumerate(schema.columns)
        ]
        networks = make_networks(axes=[side.axis for side in sides], name="networks", **network)
        super().__init__(Main.kind, networks, len(sides))
        self.all = tuple(Main(f, (f,), (side,), prior) for f, side in enumerate(sides))
        self.candidates = np.flatnonzero([side.axis.size > 1 for side in sides])
        self.set_kept(np.setdiff1d(np.arange(len(sides)), self.candidates), False)

    def terms(self, slots: Sequence[int]) -> list[Term]:
        return [self.all[slot] for slot in slots]

    def set_prior(self, feature: int, **changes: Any) -> None:
        """Change what a column's prior says. Where that overrules the evidence, so does pruning."""
        prior = replace(self.all[feature].prior, **changes)
        term = replace(self.all[feature], prior=prior, is_forced=not prior.is_free)
        self.all = (*self.all[:feature], term, *self.all[feature + 1 :])
