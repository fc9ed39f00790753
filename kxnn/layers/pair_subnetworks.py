"""A batch of two-input subnetworks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from kxnn.families import Tensor, register
from kxnn.layers import grids
from kxnn.layers.grids import Slots, pick
from kxnn.layers.hidden import add_filled
from kxnn.layers.knot_networks import KnotNetworks, layout
from kxnn.maths.axes import Array, Axis, padded

EMBEDDING = 2
"""Learned coordinates of a level, by which the hidden layers tell it from the others."""


@register
class PairSubnetworks(KnotNetworks):
    """One network per pair of features: (rows, features) positions to (rows, pairs).

    Args:
        axes: `FeatureEncoder.axes`. The inputs are that layer's positions.
        pairs: Pairs of column numbers. They live in the weight `pairs`, so `set_pairs` can change
            them during training.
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
        self._first_pairs = np.array(pairs, int).reshape(len(pairs), 2)
        if not np.isin(self._first_pairs, np.arange(len(axes))).all():
            raise ValueError(f"Pairs must be column numbers below {len(axes)}: got {pairs}.")

    def build(self, input_shape: tuple[int, ...]) -> None:
        coarse = [axis.coarsened for axis in self.axes]
        self._steps, self._coordinates = layout(coarse, self.dtype)
        self._marginals = padded([axis.mass for axis in coarse])
        self._coarse = padded([axis.coarse for axis in self.axes]).astype(self.dtype)
        rng = np.random.default_rng(self.seed)
        self.pairs = add_filled(self, "pairs", self._first_pairs)
        self.build_networks(self._product_mass(self._first_pairs), 2 + EMBEDDING, rng)
        if self.hidden is not None:
            shape = (len(self._first_pairs), 2, self._steps.shape[1], EMBEDDING)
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
            * np.eye(2, dtype=self.dtype)[:, None]
        )
        sides = ops.concatenate([own, pick(self.embeddings, slots) * unordered[..., None]], axis=-1)
        points = sides[:, 0, :, None] + sides[:, 1, None, :]
        return ops.reshape(points, (pairs.shape[0], -1, 2 + EMBEDDING))

    def sides(self, slots: Slots = None) -> dict[str, Tensor]:
        """What `look_up` needs beside the tables: the columns, and their maps to the grid."""
        columns = ops.cast(ops.reshape(pick(self.pairs, slots), (-1,)), "int32")
        return {"columns": columns, "coarse": grids.take(self._coarse, columns, axis=0)[..., None]}

    @staticmethod
    def look_up(positions: Tensor, tables: Tensor, columns: Tensor, coarse: Tensor) -> Tensor:
        """The (rows, pairs, outputs) values of tables at the encoder's positions."""
        fine = grids.take(positions, columns, axis=1)
        located = grids.interpolate(coarse, [fine])[..., 0] + ops.cast(
            ops.minimum(fine, 0.0), coarse.dtype
        )
        return grids.interpolate(tables, [located[:, 0::2], located[:, 1::2]])

    def call(self, inputs: Tensor) -> Tensor:
        tables = self.tables()
        return self.finish_call(tables, self.look_up(inputs, tables, **self.sides()))

    def get_config(self) -> dict[str, Any]:
        axes = [axis.get_config() for axis in self.axes]
        return super().get_config() | {"axes": axes, "pairs": self._first_pairs.tolist()}

    def _product_mass(self, pairs: Array) -> Array:
        return self._marginals[pairs[:, 0], :, None] * self._marginals[pairs[:, 1], None, :]
