"""The layers that hold ridges: a projection, and a subnetwork for each of its directions."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from keras import ops

from kxnn.data.rows import Rows
from kxnn.data.schema import Schema
from kxnn.layers import _grids as grids
from kxnn.layers._grids import pick
from kxnn.layers.projection import Projection
from kxnn.layers.subnetworks import Subnetworks
from kxnn.maths import directions as steps
from kxnn.maths.kernels import Prior
from kxnn.terms.group import Terms, slots_of
from kxnn.terms.ridge import IndexSide, Ridge, index_knots, standardiser, weighted_index
from kxnn.terms.sides import Side
from kxnn.terms.term import Effect, Lookup, Term
from kxnn.utils.types import Array, Tensor

BATCH_MOMENTUM = 0.9
DIRECTIONS = "directions"
"""A phase that trains this moves W, and applies the L1 penalties. In any other, W is fixed."""


def ridge_columns(schema: Schema, apart: Collection[str]) -> list[int]:
    """The numeric columns, but for those named."""
    return [f for f, c in enumerate(schema.columns) if len(c.knots) > 1 and c.name not in apart]


class Ridges(Terms):
    """Ridge functions of a projection of the columns of some `sides`.

    With `follows`, their grids follow the batches while W moves, as they must from a random start.
    """

    networks: Subnetworks

    def __init__(
        self,
        schema: Schema,
        sides: Sequence[Side],
        projection: Projection,
        prior: Prior,
        l1: float,
        follows: bool,
        **network: Any,
    ) -> None:
        networks = Subnetworks(knots=128, name="networks", **network)
        super().__init__(Ridge.kind, networks, projection.units, l1)
        projection.build((None, len(sides)))
        self.projection, self.capacity = projection, projection.units
        self.sides, self.prior, self.follows = tuple(sides), prior, follows
        self.unbound = tuple(side.feature for side in sides)
        self.standardise = standardiser(self.sides, range(len(schema.columns)), self.dtype)

    def terms(self, slots: Sequence[int]) -> list[Term]:
        networks, directions = self.networks, self.directions()
        knots, mass = (each.numpy().astype(float) for each in (networks.grid, networks.mass))
        counts = networks.counts.numpy()
        promises = (bool(networks.monotone), self.projection.orthogonal)
        found: list[Term] = []
        for slot in slots:
            used, own = np.flatnonzero(directions[:, slot]), (slot, slice(counts[slot]))
            side = IndexSide.of(
                [self.sides[i] for i in used], directions[used, slot], knots[own], mass[own]
            )
            features = tuple(each.feature for each in side.inputs)
            found.append(Ridge(slot, features, (side,), self.prior, False, *promises))
        return found

    def directions(self) -> Array:
        return self.projection.kernel.numpy().astype(float)

    def set_directions(self, slots: Array, directions: Array, rng: np.random.Generator) -> None:
        """Keep these ridges alone, with these directions. W as a whole stays valid."""
        whole, others = self.directions(), np.setdiff1d(np.arange(self.capacity), slots)
        whole[:, slots] = directions
        if self.projection.orthogonal:
            whole[:, others] = steps.completed(directions, len(others), rng)
        self.projection.kernel.assign(whole)
        self.set_kept(others, False)

    def start(self, directions: Array, rows: Rows, rng: np.random.Generator) -> None:
        """Fit ridges along these directions and no others, with knots that suit the rows."""
        slots = np.arange(directions.shape[1])
        self.set_directions(slots, directions, rng)
        self.set_kept(slots, True)
        for slot, direction in enumerate(directions.T):
            index = weighted_index(self.sides, direction, rows.positions)
            knots, _, mass = index_knots(index, rows.weights.mean(axis=1), self.networks.knots)
            self.set_knots(slot, knots, mass)

    def set_knots(self, slot: int, knots: Array, mass: Array) -> None:
        spare, slots = self.networks.knots - len(knots), np.array([slot])
        grids.put(self.networks.grid, slots, np.append(knots, knots[-1] + 1 + np.arange(spare)))
        grids.put(self.networks.counts, slots, len(knots))
        grids.put(self.networks.mass, slots, np.pad(mass, (0, spare)))

    def sparsify(self, trains: Collection[str], least: float, rng: np.random.Generator) -> None:
        if DIRECTIONS not in trains:
            return
        slots, orthogonal = slots_of(self.kept()), self.projection.orthogonal
        self.set_directions(
            slots, steps.thresholded(self.directions()[:, slots], least, orthogonal), rng
        )

    def hold(self, effects: Mapping[Any, Effect]) -> Array:
        directions = self.directions()
        for term, effect in effects.items():
            (side,) = term.sides
            directions[np.isin(list(self.unbound), term.features), term.slot] = side.weights
            self.set_knots(term.slot, side.axis.standard, effect.mass)
        self.projection.kernel.assign(directions)
        return super().hold(effects)

    def look_up(self, terms: Sequence[Term], mass: Tensor = None) -> Lookup:
        """W and the grids are read from the weights, which a step moves."""
        slots = slots_of(terms)
        directions = grids.take(self.projection.kernel, slots, axis=1)
        knots, counts = pick(self.networks.grid, slots), pick(self.networks.counts, slots)

        def read(tables: Tensor, positions: Tensor) -> Tensor:
            indices = ops.matmul(self.standardise(positions), directions)
            return grids.interpolate(tables, [grids.locate(indices, knots, counts)])

        return self.tabulate(terms, read, mass)

    def look_up_batch(
        self, terms: Sequence[Term], positions: Tensor, trains: Collection[str]
    ) -> Lookup:
        if DIRECTIONS not in trains or not self.follows:
            return self.look_up(terms)
        indices = ops.stop_gradient(ops.matmul(self.standardise(positions), self.projection.kernel))
        return self.look_up(terms, self.networks.follow(indices, BATCH_MOMENTUM))

    def trained_weights(self, trains: Collection[str]) -> list[Tensor]:
        own = super().trained_weights(trains)
        return [each for each in own if DIRECTIONS in trains or each is not self.projection.kernel]

    def penalties(
        self, lookups: Mapping[str, Lookup], values: Mapping[str, Tensor], trains: Collection[str]
    ) -> dict[str, Tensor]:
        own = lookups[self.kind]
        found = {"roughness": self.networks.penalty(own.shapes, slots_of(own.terms))}
        if DIRECTIONS in trains:
            found |= {
                "l1_output": self.combination.penalty(),
                "l1_projection": self.projection.penalty(),
            }
        return found

    def measures(self) -> dict[str, float]:
        kept = self.kept() if self.projection.orthogonal else []
        return {"orthogonality_error": max(Ridge.checks(kept).values())} if kept else {}
