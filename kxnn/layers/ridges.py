"""Ridge functions h(wᵀx) of the standardised numeric columns."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from keras import ops
from scipy import sparse

from kxnn.families import Tensor
from kxnn.layers import grids
from kxnn.layers.grids import Slots, pick
from kxnn.layers.projection import Projection
from kxnn.layers.subnetworks import Subnetworks
from kxnn.layers.terms import Lookup, Term, Terms
from kxnn.maths import directions as steps
from kxnn.maths.axes import Array, Axis, at_positions, padded
from kxnn.maths.kernels import Prior
from kxnn.maths.shapes import Requirement, rises

BATCH_MOMENTUM = 0.9


class Ridges(Terms):
    """Ridge functions of a projection of `columns`, in which a blank counts as the mean.

    A phase that trains "directions" moves W, normalises each ridge over the batch and applies the
    L1 penalties. In any other, W is fixed.
    """

    kind = "ridge"
    networks: Subnetworks

    def __init__(
        self,
        axes: Sequence[Axis],
        columns: Sequence[int],
        projection: Projection,
        sparsity: float | None,
        degrees: float | None,
        l1: float,
        **network: Any,
    ) -> None:
        super().__init__(
            axes, Subnetworks(knots=128, name="networks", **network), projection.units, l1
        )
        self.columns, self.capacity = np.array(columns, "int32"), projection.units
        self.sparsity, self.prior = sparsity, Prior(degrees)
        projection.build((None, len(columns)))
        self.projection = projection
        width = max(axes[column].size for column in columns)
        self._standard = padded([axes[c].standard for c in columns], width=width).astype(self.dtype)
        self.built = True

    def standardise(self, positions: Tensor, columns: Tensor = None) -> Tensor:
        """The (rows, columns) standardised values, from the encoder's positions."""
        own = grids.take(positions, self.columns if columns is None else columns, axis=1)
        return grids.interpolate(self._standard[..., None], [own])[..., 0]

    def directions(self) -> Array:
        return self.projection.kernel.numpy().astype(float)

    def direction_error(self) -> float:
        """How far the kept directions are from orthonormal, or if they are free from length 1."""
        kept = self.directions()[:, self.kept_slots()]
        errors = np.abs(kept.T @ kept - np.eye(kept.shape[1]))
        return float((errors if self.projection.orthogonal else np.diag(errors)).max(initial=0))

    def set_directions(self, slots: Array, directions: Array, rng: np.random.Generator) -> None:
        """Keep these ridges alone, with these directions. W as a whole stays valid."""
        whole, others = self.directions(), np.setdiff1d(np.arange(self.capacity), slots)
        whole[:, slots] = directions
        if self.projection.orthogonal:
            whole[:, others] = steps.completed(directions, len(others), rng)
        self.projection.kernel.assign(whole)
        self.set_kept(others, False)

    def sparsify(self, least: float, rng: np.random.Generator) -> None:
        """Make the kept directions' small weights exactly 0."""
        slots = self.kept_slots()
        sparse_ones = steps.thresholded(
            self.directions()[:, slots], least, self.projection.orthogonal
        )
        self.set_directions(slots, sparse_ones, rng)

    def knots(self, slot: int) -> Array:
        return self.networks.grid.numpy()[slot, : self.networks.counts.numpy()[slot]].astype(float)

    def set_knots(self, slot: int, knots: Array, mass: Array) -> None:
        spare = self.networks.knots - len(knots)
        slots = np.array([slot])
        grids.put(self.networks.grid, slots, np.append(knots, knots[-1] + 1 + np.arange(spare)))
        grids.put(self.networks.counts, slots, len(knots))
        grids.put(self.networks.mass, slots, np.pad(mass, (0, spare)))

    def trim(self, tables: dict[Term, Array], positions: Array) -> None:
        """Cut each ridge's knots, and its table, down to the range of these rows."""
        for term in self.kept():
            (located,) = self.locate(term, positions)
            first = min(int(located.min()), len(tables[term]) - 2)
            used = slice(first, max(int(np.ceil(located.max())) + 1, first + 2))
            self.set_knots(
                term.slot, self.knots(term.slot)[used], self.grid(term)[0].mass[used] + 1e-12
            )
            tables[term] = tables[term][used]

    def orient(self, *tables: dict[Term, Array]) -> None:
        """Flip ridges, tables included, so that each direction's largest weight is positive."""
        directions = self.directions()
        for term in self.kept():
            direction = directions[:, term.slot]
            if direction[np.abs(direction).argmax()] < 0:
                directions[:, term.slot] = 0.0 - direction
                self.set_knots(
                    term.slot, -self.knots(term.slot)[::-1], self.grid(term)[0].mass[::-1]
                )
                for each in tables:
                    each[term] = each[term][::-1]
        self.projection.kernel.assign(directions)

    def features(self, slots: Array) -> list[tuple[int, ...]]:
        return [tuple(self.columns[each != 0].tolist()) for each in self.directions().T[slots]]

    def grid(self, term: Term) -> list[Axis]:
        knots = self.knots(term.slot)
        return [
            ridge_axis(knots, self.networks.mass.numpy()[term.slot, : len(knots)].astype(float))
        ]

    def locate(self, term: Term, positions: Array) -> list[Array]:
        direction, knots = self.directions()[:, term.slot], self.knots(term.slot)
        index = np.zeros(len(positions))
        for used in np.flatnonzero(direction):
            own = positions[:, self.columns[used]]
            index += direction[used] * at_positions(self._standard[used], own, 0.0)
        return [np.interp(index, knots, np.arange(len(knots)))]

    def indices(self, slots: Slots) -> Lookup:
        directions = ops.transpose(pick(ops.transpose(self.projection.kernel), slots))
        grid, counts = pick(self.networks.grid, slots), pick(self.networks.counts, slots)
        return {"columns": self.columns, "directions": directions, "grid": grid, "counts": counts}

    def look_up(self, lookup: Lookup, positions: Tensor) -> Tensor:
        indices = ops.matmul(self.standardise(positions, lookup["columns"]), lookup["directions"])
        return grids.interpolate(
            lookup["tables"], [grids.locate(indices, lookup["grid"], lookup["counts"])]
        )

    def trained_weights(self, trains: Collection[str]) -> list[Tensor]:
        moves = "directions" in trains
        return [
            each for each in self.trainable_weights if moves or each is not self.projection.kernel
        ]

    def tabulate_batch(self, slots: Slots, positions: Tensor, trains: Collection[str]) -> Lookup:
        if "directions" not in trains:
            return self.tabulate(slots)
        indices = ops.stop_gradient(ops.matmul(self.standardise(positions), self.projection.kernel))
        return self.tabulate(slots, mass=self.networks.follow(indices, BATCH_MOMENTUM))

    def penalties(self, lookup: Lookup, slots: Slots, trains: Collection[str]) -> dict[str, Tensor]:
        roughness = {"roughness": self.networks.penalty(lookup["shapes"], slots)}
        if "directions" not in trains:
            return roughness
        return roughness | {
            "l1_output": self.combination.penalty(),
            "l1_projection": self.projection.penalty(),
        }

    def requirements(self, tables: Mapping[Term, Array]) -> list[Requirement]:
        """With monotone ridges, each must keep to the way that its table runs on the whole."""
        found = []
        for term in self.kept() if self.networks.monotone else ():
            (axis,) = self.grid(term)
            trend = axis.mass @ (tables[term] * (axis.ranks - axis.mass @ axis.ranks))
            operator = sparse.csr_array(rises(axis.size, axis.size) * (1 if trend >= 0 else -1))
            found.append(Requirement("monotone", term, {term: operator}, count=axis.size - 1))
        return found


def ridge_axis(knots: Array, mass: Array) -> Axis:
    count = len(knots)
    return Axis(np.linspace(0, 1, count), knots, mass / mass.sum(), np.arange(count, dtype=float))
