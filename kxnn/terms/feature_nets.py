"""NAM's feature nets: an ensemble of ExU or ReLU networks per column, as one batched network."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from kxnn.data.schema import Schema
from kxnn.layers import _grids as grids
from kxnn.layers._grids import Slots, pick
from kxnn.layers._hidden import FullPrecision, HiddenLayers, add_filled
from kxnn.layers.subnetworks import Subnetworks
from kxnn.terms.group import slots_of
from kxnn.terms.mains import MainEffects
from kxnn.terms.term import Lookup, Term
from kxnn.utils.types import Array, Tensor


@dataclass(frozen=True)
class NAMOptions:
    """The arguments of `kxnn.NAM` that shape its networks and their training."""

    unit: str
    members: int
    subnetworks: int
    dropout: float
    feature_dropout: float
    output_penalty: float
    weight_decay: float


class Ensemble(FullPrecision):
    """For each term, `members` × `subnetworks` networks, which each output mixes in its own way."""

    def __init__(
        self,
        terms: int,
        widths: Sequence[int],
        activation: Any,
        options: NAMOptions,
        rng: np.random.Generator,
        dtype: str,
    ) -> None:
        super().__init__(name="hidden", dtype=dtype)
        self.options, self.count = options, options.members * options.subnetworks
        _, first, *rest, outputs = widths
        shape = (terms * self.count, 1, first)
        steepness = (
            rng.normal(4, 0.5, shape) if options.unit == "exu" else rng.normal(0, 1.5, shape)
        )
        self.steepness = add_filled(self, "steepness", steepness, trainable=True)
        self.centres = add_filled(self, "centres", rng.uniform(-1, 1, shape), trainable=True)
        self.rest = HiddenLayers(
            len(steepness), [first, *rest, 1], activation, rng, dtype, is_first=False
        )
        mix = 1 + rng.normal(
            0, 1 * (outputs > 1), (terms, options.members, options.subnetworks, outputs)
        )
        self.mix = add_filled(self, "mix", mix / options.subnetworks, trainable=outputs > 1)
        self.seeds = keras.random.SeedGenerator(int(rng.integers(2**31)))
        self.built = True

    def silence(self) -> None:
        self.rest.silence()

    def run(self, points: Tensor, slots: Slots) -> Tensor:
        """The members' average: (terms, points, 1) to (terms, points, outputs)."""
        return ops.mean(self.members(points, slots, 0.0), axis=1)

    def members(self, points: Tensor, slots: Slots, dropout: float) -> Tensor:
        """Each member's (terms, members, points, outputs) values."""
        own = (
            None if slots is None else (slots[:, None] * self.count + np.arange(self.count)).ravel()
        )
        shifted = ops.repeat(points, self.count, axis=0) - pick(self.centres, own)
        if self.options.unit == "exu":
            units = ops.clip(ops.exp(pick(self.steepness, own)) * shifted, 0.0, 1.0)
        else:
            units = ops.relu(pick(self.steepness, own) * shifted)
        if dropout:
            # One mask serves all knots, since drawing random numbers would be most of a step.
            units *= keras.random.dropout(ops.ones_like(units[:, :1]), dropout, seed=self.seeds)
        mix = pick(self.mix, slots)
        values = ops.reshape(self.rest.run(units, own), (*mix.shape[:3], -1))
        return ops.einsum("tmsk,tmso->tmko", values, mix)


class EnsembleSubnetworks(Subnetworks):
    """Subnetworks whose hidden layers are an `Ensemble`."""

    def __init__(self, options: NAMOptions, **network: Any) -> None:
        super().__init__(**network)
        self.options = options

    def make_hidden(self, terms: int, widths: Sequence[int], rng: np.random.Generator) -> Ensemble:
        return Ensemble(terms, widths, self.activation, self.options, rng, self.dtype)


class FeatureNets(MainEffects):
    """Main effects that are ensemble averages.

    In a training step each row goes to one member. So members learn from different batches, each
    against its own error, at the cost of one network.
    """

    def __init__(self, schema: Schema, options: NAMOptions, **network: Any) -> None:
        super().__init__(schema, make_networks=partial(EnsembleSubnetworks, options), **network)
        self.options = options

    def look_up_batch(
        self, terms: Sequence[Term], positions: Tensor, trains: Collection[str]
    ) -> Lookup:
        slots = slots_of(terms)
        networks, mass = self.networks, pick(self.networks.mass, slots)
        # The members are most of the work, so they run just twice: as they are, and with dropout.
        members = networks.hidden.members(networks.points(slots), slots, self.options.dropout)
        hinges, raw = networks.hinge_tables(slots), networks.raw_tables(slots)
        mean, deviation = grids.moments(raw, mass)
        departures = members - (raw - hinges)[:, None]
        departures -= ops.sum(departures * mass[:, None, :, None], axis=2, keepdims=True)
        scales = self.combination.scales(slots)[:, None] / deviation
        read = partial(self._read_members, slots, departures * scales[:, None])
        return Lookup(terms, (raw - mean) * scales, read)

    def _read_members(
        self, slots: Array, departures: Tensor, tables: Tensor, positions: Tensor
    ) -> Tensor:
        own, tables = grids.take(positions, slots, axis=1), tables[:, None] + departures
        terms, members, size, outputs = tables.shape
        first = ops.cast(ops.arange(ops.shape(own)[0]) % members * size, own.dtype)[:, None]
        own = ops.where(own < 0, own, own + first)
        values = grids.interpolate(ops.reshape(tables, (terms, members * size, outputs)), [own])
        if not self.options.feature_dropout:
            return values
        seeds = self.networks.hidden.seeds
        return keras.random.dropout(values, self.options.feature_dropout, (None, terms, 1), seeds)

    def penalties(
        self, lookups: Mapping[str, Lookup], values: Mapping[str, Tensor], trains: Collection[str]
    ) -> dict[str, Tensor]:
        # Shapes have variance 1, so β² is a feature net's mean square.
        outputs = ops.mean(ops.square(self.combination.scales(slots_of(lookups[self.kind].terms))))
        kernels = self.networks.hidden.rest.kernels
        decay = sum(ops.sum(ops.square(kernel)) for kernel in kernels) / kernels[0].shape[0]
        return {
            "output": self.options.output_penalty * outputs,
            "weight_decay": self.options.weight_decay * decay,
        }
