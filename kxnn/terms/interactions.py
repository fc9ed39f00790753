"""Tables over several columns. Pairs are the kind that GAMI-Net has."""

from collections import UserDict
from collections.abc import Collection, Iterable, Mapping, MutableMapping, Sequence
from functools import reduce
from itertools import combinations
from typing import Any, ClassVar

import numpy as np
from keras import ops

from kxnn.data.schema import Schema
from kxnn.layers import _grids as grids
from kxnn.layers._hidden import load_first, save_first
from kxnn.layers.pair_subnetworks import PairSubnetworks
from kxnn.maths.axes import Axis
from kxnn.maths.kernels import Prior
from kxnn.terms.group import Terms
from kxnn.terms.mains import Main
from kxnn.terms.sides import Side
from kxnn.terms.term import Effect, Lookup, Term
from kxnn.utils.types import Array, Tensor


class Interaction(Term):
    """A table over `order` columns, which holds no main effect of any of them."""

    order: ClassVar[int]
    least_worth = 0.6
    """It was chosen for looking good, so it must be worth more than a main effect."""

    def purified(self, table: Array) -> Iterable[tuple[int, Array, Array]]:
        """The parts are averages under the other sides' marginals. Under the joint weights, a
        monotone model could get a main effect that is not monotone."""
        for axis, side in enumerate(self.sides):
            others = [each for each in range(self.order) if each != axis]
            mass = reduce(np.multiply.outer, [self.axes[each].mass for each in others])
            part = np.tensordot(mass, table, axes=(range(len(others)), others))
            part -= side.axis.mass @ part
            yield side.feature, side.to_column() @ part, np.expand_dims(part, others)

    def picture(self, effect: Effect) -> tuple[tuple[Side, ...], Effect]:
        """Beyond two sides, the one with the fewest slots comes last, to tell panels apart."""
        order = np.argsort(np.negative(self.shape), kind="stable") if self.order > 2 else (0, 1)
        values, errors = (each.transpose(*order, -1) for each in (effect.values, effect.errors))
        turned = Effect(values, errors, effect.mass.transpose(order), effect.deviation)
        return tuple(self.sides[axis] for axis in order), turned


class Room(PairSubnetworks):
    """Its last networks were never used, and need no place in a file."""

    def used(self) -> int:
        return 1 + int(np.flatnonzero(self.pairs.numpy().any(axis=1)).max(initial=0))

    def save_own_variables(self, store: Any) -> None:
        save_first(self, store, self.used())

    def load_own_variables(self, store: Any) -> None:
        load_first(self, store)


class Interactions(Terms):
    """Room for `capacity` terms of one kind, whose columns are chosen during training.

    A term has its lowest column first.
    """

    networks: Room
    room_class: ClassVar[type[Room]] = Room
    trains_hinges = True

    def __init__(
        self,
        term_class: type[Interaction],
        schema: Schema,
        capacity: int,
        heredity: str = "none",
        forbidden: Collection[tuple[int, ...]] = (),
        forced: Collection[tuple[int, ...]] = (),
        axes: Sequence[Axis] | None = None,
        **network: Any,
    ) -> None:
        vacant, axes = [(0,) * term_class.order] * capacity, axes or schema.axes
        networks = self.room_class(axes, vacant, name="networks", **network)
        super().__init__(term_class.kind, networks, len(schema.columns))
        self.term_class, self.heredity = term_class, heredity
        self.forbidden, self.forced = frozenset(forbidden), frozenset(forced)
        self.priors: MutableMapping[tuple[int, ...], Prior] = UserDict()
        self.sides = tuple(Side.coarse(c, f, axes[f]) for f, c in enumerate(schema.columns))
        self.set_kept(np.arange(capacity), False)

    def terms(self, slots: Sequence[int]) -> list[Term]:
        columns = self.networks.pairs.numpy().tolist()
        return [self.term(slot, tuple(columns[slot])) for slot in slots]

    def term(self, slot: int, features: tuple[int, ...]) -> Term:
        sides = tuple(self.sides[feature] for feature in features)
        return self.term_class(
            slot, features, sides, self.priors.get(features, Prior()), features in self.forced
        )

    def start_from(self, init: str) -> None:
        """From random weights, a hinge unit for each cell would learn the noise first."""
        super().start_from(init)
        self.trains_hinges = init == "newton"
        if not self.trains_hinges:
            self.networks.kernel.assign(ops.zeros_like(self.networks.kernel))

    def trained_weights(self, trains: Collection[str]) -> list[Tensor]:
        own = super().trained_weights(trains)
        return [each for each in own if self.trains_hinges or each is not self.networks.kernel]

    def allows(self, columns: tuple[int, ...]) -> bool:
        return self.forbidden.isdisjoint(combinations(columns, 2))

    def room(self) -> Array:
        """The vacant slots."""
        return np.flatnonzero(self.combination.mask.numpy() == 0)

    def save_own_variables(self, store: Any) -> None:
        save_first(self, store, self.networks.used())

    def load_own_variables(self, store: Any) -> None:
        load_first(self, store)

    def add(self, columns: Sequence[tuple[int, ...]]) -> None:
        """Start fitting more terms. Each begins with next to no effect."""
        slots = self.room()[: len(columns)]
        self.networks.set_pairs(slots, np.array(columns, int).reshape(-1, self.networks.order))
        grids.put(self.combination.kernel, slots, 0.01)
        self.set_kept(slots, True)


class Pair(Interaction):
    """A surface over two columns."""

    kind = "pair"
    order = 2


class Pairs(Interactions):
    """GAMI-Net's pairs."""

    def __init__(self, *arguments: Any, clarity: float = 0.0, **options: Any) -> None:
        super().__init__(Pair, *arguments, **options)
        self.clarity = clarity

    def penalties(
        self, lookups: Mapping[str, Lookup], values: Mapping[str, Tensor], trains: Collection[str]
    ) -> dict[str, Tensor]:
        """The marginal clarity penalty: Σ |mean(h_j f_jk)| over each pair and its two parents."""
        if not self.clarity or Main.kind not in lookups:
            return {}
        mains, pairs = lookups[Main.kind], lookups[self.kind]
        totals = ops.einsum("nmo,npo->mpo", values[Main.kind], values[self.kind])
        rows = ops.cast(ops.shape(values[self.kind])[0], self.dtype)
        products = grids.across_replicas(totals / rows)
        is_parent = [[[m.slot in p.features] for p in pairs.terms] for m in mains.terms]
        return {
            "clarity": self.clarity * ops.sum(ops.abs(products) * np.array(is_parent, self.dtype))
        }
