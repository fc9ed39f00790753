"""A batch of two-input subnetworks."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from keras import ops

from kxnn.layers import _grids as grids
from kxnn.layers._grids import Slots, pick
from kxnn.layers._hidden import add_filled
from kxnn.layers._knot_networks import KnotNetworks, layout
from kxnn.maths.axes import Axis, padded
from kxnn.utils.types import Array, Tensor, register

EMBEDDING = 2
"""Learned coordinates of a level, by which the hidden layers tell it from the others."""


@register
class PairSubnetworks(KnotNetworks):
    """One network per pair of features: (rows, features) positions to (rows, pairs).

    Args:
        axes: `FeatureEncoder.axes`. The inputs are that layer's positions.
        pairs: Pairs of column numbers. They live in the weight `pairs`, so `set_pairs` can change
            them during training. Longer tuples, all of one length, give tables with more axes.
        hidden_units: Widths of each network's hidden layers.
        activation: The hidden layers' activation.
        outputs: If given, the result is (rows, pairs, outputs).
        smoothness: Weight of the roughness penalty along both axes.
        seed: Seed of the first weights.
    """

    def __init__(
        self,
        axes: Sequence[Axis | dict[str, Any]],
        pairs: Sequence[Sequence[int]],
        hidden_units: Sequence[int] = (32, 32),
        activation: Any = "relu",
        *,
        outputs: int | None = None,
        smoothness: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(hidden_units, activation, outputs, smoothness, seed, **kwargs)
        self.axes = tuple(map(Axis.of, axes))
        self._first_pairs = np.array(pairs, int).reshape(len(pairs), -1)
        self.order = self._first_pairs.shape[1]
        if not np.isin(self._first_pairs, np.arange(len(axes))).all():
            raise ValueError(f"Pairs must be column numbers below {len(axes)}: got {pairs}.")

    def build(self, input_shape: tuple[int, ...]) -> None:
        coarse = [axis.coarsened for axis in self.axes]
        self._steps, self._coordinates = layout(coarse, self.dtype)
        self.marginals = padded([axis.mass for axis in coarse])
        self._coarse = padded([axis.coarse for axis in self.axes]).astype(self.dtype)
        rng = np.random.default_rng(self.seed)
        self.pairs = add_filled(self, "pairs", self._first_pairs)
        self.build_networks(self._product_mass(self._first_pairs), self.order + EMBEDDING, rng)
        if self.hidden is not None:
            shape = (len(self._first_pairs), self.order, self._steps.shape[1], EMBEDDING)
            self.embeddings = add_filled(self, "embeddings", rng.normal(0, 0.5, shape), True)

    def set_pairs(self, slots: Array, pairs: Array) -> None:
        """Let the networks in `slots` serve other pairs of columns."""
        grids.put(self.pairs, slots, pairs)
        grids.put(self.mass, slots, self._product_mass(pairs))

    def steps(self, slots: Slots) -> list[Tensor]:
        return ops.unstack(grids.take(self._steps, pick(self.pairs, slots), axis=0), axis=1)

    def points(self, slots: Slots) -> Tensor:
        pairs = pick(self.pairs, slots)
        unordered = grids.take((self._steps == 0).astype(self.dtype), pairs, axis=0)
        # Each side's coordinate has an input of its own; their embeddings add up.
        own = (
            grids.take(self._coordinates, pairs, axis=0)[..., None]
            * np.eye(self.order, dtype=self.dtype)[:, None]
        )
        sides = ops.concatenate([own, pick(self.embeddings, slots) * unordered[..., None]], axis=-1)
        points = sides[:, 0]
        for axis in range(1, self.order):
            points = points[:, :, None] + sides[:, axis, None]
            points = ops.reshape(points, (pairs.shape[0], -1, self.order + EMBEDDING))
        return points

    def call(self, inputs: Tensor) -> Tensor:
        tables, columns = self.tables(), ops.cast(ops.reshape(self.pairs, (-1,)), "int32")
        located = grids.relocate(grids.take(inputs, columns, 1), grids.take(self._coarse, columns))
        return self.finish_call(tables, grids.interpolate_sides(tables, located))

    def get_config(self) -> dict[str, Any]:
        axes = [axis.get_config() for axis in self.axes]
        return super().get_config() | {"axes": axes, "pairs": self._first_pairs.tolist()}

    def _product_mass(self, pairs: Array) -> Array:
        masses = [reduce(np.multiply.outer, self.marginals[columns]) for columns in pairs]
        return np.reshape(masses, (len(pairs), *self.marginals.shape[1:] * self.order))
