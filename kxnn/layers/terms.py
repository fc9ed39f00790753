"""A model's terms of one kind: their subnetworks, their scales, and what each depends on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

import keras
import numpy as np
from keras import ops
from scipy import sparse

from kxnn.families import Tensor
from kxnn.layers import grids
from kxnn.layers.combination import SparseCombination
from kxnn.layers.grids import Slots, pick
from kxnn.layers.hidden import FullPrecision, add_filled
from kxnn.layers.knot_networks import KnotNetworks
from kxnn.layers.pair_subnetworks import PairSubnetworks
from kxnn.layers.subnetworks import Subnetworks
from kxnn.maths.axes import Array, Axis, interpolation
from kxnn.maths.kernels import Prior

Lookup: TypeAlias = dict[str, Tensor]
"""All that scoring rows needs of a group's weights. Its "tables" are scaled by β, and its
"columns" say where in the positions to read."""


class Term(NamedTuple):
    """A kept term: its kind, its place in that kind's layers, and its columns' numbers."""

    kind: str
    slot: int
    features: tuple[int, ...]


class Terms(FullPrecision, ABC):
    """Terms of one kind. Which of them are kept lives in weights, so any checkpoint is whole."""

    kind: ClassVar[str]
    prior = Prior()

    def __init__(
        self, axes: Sequence[Axis], networks: KnotNetworks, inputs: int, l1: float
    ) -> None:
        super().__init__(name=f"{self.kind}_terms", dtype=networks.dtype)
        self.axes = tuple(axes)
        self.networks = networks
        self.combination = SparseCombination(l1, False, name="combination", dtype=self.dtype)
        with keras.name_scope(self.name):
            networks.build((None, inputs))
            self.combination.build(networks.compute_output_shape((None, inputs)))
        self.spread = add_filled(self, "spread", np.ones(self.combination.kernel.shape))
        """A term's standard deviation over rows, divided by the one over knots, which is |β|."""
        self.errors = add_filled(self, "errors", np.zeros(networks.kernel.shape))
        """The tables' standard errors. They are 0 until a fit has finished."""

    @abstractmethod
    def features(self, slots: Array) -> list[tuple[int, ...]]:
        """The columns of the terms in `slots`."""

    @abstractmethod
    def grid(self, term: Term) -> list[Axis]:
        """The axes of a term's table."""

    @abstractmethod
    def locate(self, term: Term, positions: Array) -> list[Array]:
        """Rows' positions on each axis of a term's table, from the encoder's positions."""

    @abstractmethod
    def indices(self, slots: Slots) -> Lookup:
        """What `look_up` needs beside the tables."""

    @abstractmethod
    def look_up(self, lookup: Lookup, positions: Tensor) -> Tensor:
        """The terms' (rows, terms, outputs) contributions. It reads no weight."""

    def tabulate(self, slots: Slots, mass: Tensor = None) -> Lookup:
        """Run the subnetworks on their knots."""
        shapes, scales = self.networks.tables(slots, mass), self.combination.scales(slots)
        spread_out = (slice(None), *[None] * (len(shapes.shape) - 2))
        return {"shapes": shapes, "tables": shapes * scales[spread_out]} | self.indices(slots)

    def tabulate_batch(self, slots: Slots, positions: Tensor, trains: Collection[str]) -> Lookup:
        """`tabulate`, in a training step of a phase that `trains` these things."""
        return self.tabulate(slots)

    def trained_weights(self, trains: Collection[str]) -> list[Tensor]:
        return self.trainable_weights

    def penalties(self, lookup: Lookup, slots: Slots, trains: Collection[str]) -> dict[str, Tensor]:
        """By name, what these terms add to the loss in backpropagation."""
        return {}

    def prior_of(self, term: Term) -> Prior:
        return self.prior

    def kept_slots(self) -> Array:
        return np.flatnonzero(self.combination.mask.numpy())

    def kept(self) -> list[Term]:
        slots = self.kept_slots()
        pairs = zip(slots.tolist(), self.features(slots), strict=True)
        return [Term(self.kind, slot, features) for slot, features in pairs]

    def set_kept(self, slots: Sequence[int] | Array, kept: bool) -> None:
        grids.put(self.combination.mask, np.array(slots, int), kept)

    def design(self, term: Term, positions: Array) -> sparse.csr_array:
        """The (rows, cells) matrix that does `look_up` for one term's flattened table."""
        return interpolation(self.locate(term, positions), [a.size for a in self.grid(term)])

    def cells(self, term: Term) -> tuple[slice, ...]:
        """The part of the padded grid that a term uses."""
        return tuple(slice(axis.size) for axis in self.grid(term))

    def pad(self, tables: Mapping[Term, Array], like: Tensor) -> tuple[Array, Array]:
        """The terms' slots, and their flattened or shaped tables on the grid of a weight."""
        whole = np.zeros((len(tables), *like.shape[1:]))
        for row, (term, table) in zip(whole, tables.items(), strict=True):
            row[self.cells(term)] = table.reshape(row[self.cells(term)].shape)
        return np.array([term.slot for term in tables], int), whole

    def store(self, weight: Tensor, tables: Mapping[Term, Array]) -> None:
        """Put those of the tables that are of this kind into a weight that has the grid."""
        grids.put(
            weight,
            *self.pad({t: each for t, each in tables.items() if t.kind == self.kind}, weight),
        )

    def set_deviations(self, deviations: Mapping[Term, Array]) -> None:
        """Record the kept terms' standard deviations over the training rows."""
        slots = self.kept_slots()
        scales = np.maximum(np.abs(self.combination.kernel.numpy()[slots]), 1e-30)
        found = np.reshape([deviations[term] for term in self.kept()], scales.shape)
        grids.put(self.spread, slots, found / scales)

    def assign(self, tables: Mapping[Term, Array]) -> Array:
        """Keep these terms with these tables, centred. Returns the sum of the means taken off."""
        slots, whole = self.pad(dict(sorted(tables.items())), self.networks.kernel)
        means, scales = self.networks.assign(slots, whole)
        grids.put(self.combination.kernel, slots, scales)
        self.set_kept(slots, True)
        return means.sum(axis=0)


class MainEffects(Terms):
    """A curve, or a table of levels, for each column.

    A `flat` column has no curve, only effects for its blanks and special codes.
    """

    kind = "main"

    def __init__(
        self,
        axes: Sequence[Axis],
        flat: Collection[int] = (),
        make_networks: Callable[..., Subnetworks] = Subnetworks,
        **network: Any,
    ) -> None:
        own = [axis.flattened() if index in flat else axis for index, axis in enumerate(axes)]
        super().__init__(
            own, make_networks(axes=own, name="networks", **network), len(axes), l1=0.0
        )
        self.skipped = np.array(
            [a.size - b.size for a, b in zip(axes, own, strict=True)], "float32"
        )
        self.bent: Collection[int] = ()
        """Columns with a curvature constraint, whose curves must answer their pairs' kinks."""
        self.candidates = np.flatnonzero([axis.size > 1 for axis in own])
        self.set_kept(np.setdiff1d(np.arange(len(axes)), self.candidates), False)
        self.built = True

    def features(self, slots: Array) -> list[tuple[int, ...]]:
        return [(slot,) for slot in slots.tolist()]

    def prior_of(self, term: Term) -> Prior:
        return Prior(full_rank=True) if term.slot in self.bent else self.prior

    def grid(self, term: Term) -> list[Axis]:
        return [self.axes[term.slot]]

    def locate(self, term: Term, positions: Array) -> list[Array]:
        own = positions[:, term.slot]
        return [np.maximum(own - self.skipped[term.slot], np.minimum(own, 0))]

    def indices(self, slots: Slots) -> Lookup:
        columns = pick(np.arange(len(self.axes), dtype="int32"), slots)
        return {"columns": columns, "skipped": pick(self.skipped, slots)}

    def look_up(self, lookup: Lookup, positions: Tensor) -> Tensor:
        own = grids.take(positions, lookup["columns"], axis=1)
        if self.skipped.any():
            own = ops.maximum(own - lookup["skipped"], ops.minimum(own, 0.0))
        return grids.interpolate(lookup["tables"], [own])


@dataclass(frozen=True)
class PairRules:
    """Which pairs of column numbers, the lower first, a model may and must have."""

    heredity: str
    forced: frozenset[tuple[int, int]]
    forbidden: frozenset[tuple[int, int]]


class Pairs(Terms):
    """Room for `capacity` surfaces, whose columns are chosen during training."""

    kind = "pair"
    networks: PairSubnetworks

    def __init__(
        self, axes: Sequence[Axis], capacity: int, rules: PairRules, clarity: float, **network: Any
    ) -> None:
        networks = PairSubnetworks(axes, [(0, 0)] * capacity, name="networks", **network)
        super().__init__(axes, networks, len(axes), l1=0.0)
        self.rules, self.clarity = rules, clarity
        self.set_kept(np.arange(capacity), False)
        self.built = True

    def room(self) -> int:
        return int(np.sum(self.combination.mask.numpy() == 0))

    def add(self, pairs: Sequence[tuple[int, int]]) -> None:
        """Start fitting more pairs. Each begins with next to no effect."""
        slots = np.flatnonzero(self.combination.mask.numpy() == 0)[: len(pairs)]
        self.networks.set_pairs(slots, np.array(pairs, int).reshape(-1, 2))
        grids.put(self.combination.kernel, slots, 0.01)
        self.set_kept(slots, True)

    def features(self, slots: Array) -> list[tuple[int, ...]]:
        return list(map(tuple, self.networks.pairs.numpy()[slots].tolist()))

    def grid(self, term: Term) -> list[Axis]:
        return [self.axes[feature].coarsened for feature in term.features]

    def locate(self, term: Term, positions: Array) -> list[Array]:
        return [self.axes[feature].coarsen(positions[:, feature]) for feature in term.features]

    def indices(self, slots: Slots) -> Lookup:
        return self.networks.sides(slots)

    def look_up(self, lookup: Lookup, positions: Tensor) -> Tensor:
        return self.networks.look_up(
            positions, lookup["tables"], lookup["columns"], lookup["coarse"]
        )
