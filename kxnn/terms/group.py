"""The layers that hold a model's terms of one kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence

import keras
import numpy as np

from kxnn.layers import _grids as grids
from kxnn.layers._hidden import FullPrecision, add_filled
from kxnn.layers._knot_networks import KnotNetworks
from kxnn.layers.combination import SparseCombination
from kxnn.terms.term import Effect, Lookup, Term, stacked
from kxnn.utils.types import Array, Tensor


class Terms(FullPrecision, ABC):
    """Subnetworks and their scales. Which are kept lives in weights, so any checkpoint is whole."""

    unbound: Collection[int] = ()
    """The columns in which these terms cannot keep a shape constraint."""
    forced: frozenset[tuple[int, ...]] = frozenset()
    """The columns of the interactions that the user has asked for."""
    forbidden: frozenset[tuple[int, ...]] = frozenset()
    """The pairs of columns that no term may hold together."""

    def __init__(self, kind: str, networks: KnotNetworks, inputs: int, l1: float = 0.0) -> None:
        super().__init__(name=f"{kind}_terms", dtype=networks.dtype)
        self.kind, self.networks, self.inputs = kind, networks, inputs
        self.combination = SparseCombination(l1, False, name="combination", dtype=self.dtype)
        with keras.name_scope(self.name):
            networks.build((None, inputs))
            self.combination.build(networks.compute_output_shape((None, inputs)))
        self.spread = add_filled(self, "spread", np.ones(self.combination.kernel.shape))
        """A term's standard deviation over rows, divided by the one over knots, which is |β|."""
        self.errors = add_filled(self, "errors", np.zeros(networks.kernel.shape))
        """The tables' standard errors. They are 0 until a fit has finished."""
        self.built = True

    @abstractmethod
    def terms(self, slots: Sequence[int]) -> list[Term]:
        """The terms that these slots hold at present."""

    def kept(self) -> list[Term]:
        return self.terms(np.flatnonzero(self.combination.mask.numpy()).tolist())

    def set_kept(self, slots: Sequence[int] | Array, kept: bool) -> None:
        grids.put(self.combination.mask, np.array(slots, int), kept)

    def look_up(self, terms: Sequence[Term]) -> Lookup:
        return self.tabulate(terms, terms[0].reader(terms, range(self.inputs)))

    def tabulate(
        self, terms: Sequence[Term], read: Callable[..., Tensor], mass: Tensor = None
    ) -> Lookup:
        """Run the subnetworks on their knots."""
        slots = slots_of(terms)
        shapes, scales = self.networks.tables(slots, mass), self.combination.scales(slots)
        tables = shapes * scales[(slice(None), *[None] * (len(shapes.shape) - 2))]
        return Lookup(terms, tables, read, shapes)

    # Backpropagation, in a phase that `trains` some kinds of term

    def start_from(self, init: str) -> None:
        """Prepare the hidden layers: after Newton steps they add nothing until they are trained."""
        if init == "newton":
            self.networks.hidden.silence()

    def look_up_batch(
        self, terms: Sequence[Term], positions: Tensor, trains: Collection[str]
    ) -> Lookup:
        return self.look_up(terms)

    def trained_weights(self, trains: Collection[str]) -> list[Tensor]:
        return self.trainable_weights if self.kind in trains else []

    def penalties(
        self, lookups: Mapping[str, Lookup], values: Mapping[str, Tensor], trains: Collection[str]
    ) -> dict[str, Tensor]:
        """By name, what these terms add to the loss of a batch with these contributions."""
        return {}

    def sparsify(self, trains: Collection[str], least: float, rng: np.random.Generator) -> None:
        """Where the phase has moved weights on columns, make those below `least` exactly 0."""

    def measures(self) -> dict[str, float]:
        """Numbers that are worth watching during a fit."""
        return {}

    # Between weights and plain values

    def effects(self, tables: Mapping[Term, Array]) -> dict[Term, Effect]:
        """These terms' tables, with what is recorded beside them."""
        weights = self.errors, self.networks.mass, self.combination.kernel, self.spread
        errors, mass, scales, spread = (each.numpy().astype(float) for each in weights)
        deviations = np.abs(scales * spread)
        cells = {t: (t.slot, *map(slice, t.shape)) for t in tables}
        return {
            t: Effect(v, errors[cells[t]], mass[cells[t]], deviations[t.slot])
            for t, v in tables.items()
        }

    def write(self, tables: Mapping[Term, Array]) -> Array:
        """Keep these terms with these tables, centred. Returns the sum of the means taken off."""
        terms = sorted(tables)
        shaped = [tables[term].reshape(*term.shape, -1) for term in terms]
        means, scales = self.networks.assign(
            slots_of(terms), stacked(shaped, self.errors.shape[1:])
        )
        grids.put(self.combination.kernel, slots_of(terms), scales)
        self.set_kept(slots_of(terms), True)
        return means.sum(axis=0)

    def hold(self, effects: Mapping[Term, Effect]) -> Array:
        """`write`, with all that a fit found."""
        slots = slots_of(effects)
        values, errors, mass, deviations = zip(*effects.values(), strict=True)
        grids.put(self.networks.mass, slots, stacked(mass, self.networks.mass.shape[1:]))
        grids.put(self.errors, slots, stacked(errors, self.errors.shape[1:]))
        means = self.write(dict(zip(effects, values, strict=True)))
        scales = np.maximum(np.abs(self.combination.kernel.numpy()[slots]), 1e-30)
        grids.put(self.spread, slots, np.array(deviations) / scales)
        return means


def slots_of(terms: Collection[Term]) -> Array:
    return np.array([term.slot for term in terms], int)
