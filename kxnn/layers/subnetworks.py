"""A batch of one-input subnetworks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from kxnn.families import Tensor, register
from kxnn.layers import grids
from kxnn.layers.grids import Slots, pick
from kxnn.layers.hidden import add_filled
from kxnn.layers.knot_networks import KnotNetworks, layout
from kxnn.maths.axes import Axis, padded

REACH = 4.0
"""A grid for real inputs spans this many standard deviations on each side of their mean."""
MOMENTUM = 0.99


@register
class Subnetworks(KnotNetworks):
    """One smooth network per input column: (rows, columns) to (rows, columns).

    Each network runs on a grid of knots and rows interpolate, so a row costs a table look-up
    whatever the network's size. Outputs have mean 0 and variance 1 on the training data; follow
    the layer with `SparseCombination` to scale and add them.

    Args:
        hidden_units: Widths of each network's hidden layers.
        activation: The hidden layers' activation.
        axes: `FeatureEncoder.axes`, when the inputs are that layer's positions. Without it they
            are real numbers, and the grid follows their mean and spread during training. Beyond
            four standard deviations a curve keeps its end value.
        knots: The size of the grid for real inputs.
        outputs: If given, the result is (rows, columns, outputs).
        smoothness: Weight of the roughness penalty, Σ mean(h''²), on a grid of length 1.
        seed: Seed of the first weights.
    """

    def __init__(
        self,
        hidden_units: Sequence[int] = (32, 32),
        activation: Any = "relu",
        *,
        axes: Sequence[Axis | dict[str, Any]] | None = None,
        knots: int = 64,
        outputs: int | None = None,
        smoothness: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(hidden_units, activation, outputs, smoothness, seed, **kwargs)
        self.axes = None if axes is None else tuple(map(Axis.of, axes))
        self.knots = knots

    def build(self, input_shape: tuple[int, ...]) -> None:
        columns = input_shape[-1]
        axes = self.axes or [Axis.even(self.knots)] * columns
        if len(axes) != columns:
            raise ValueError(f"Expected a column for each of {len(axes)} axes: got {columns}.")
        self._steps, self._coordinates = layout(axes)
        mass = padded([axis.mass for axis in axes])
        self.build_networks(mass, 1, np.random.default_rng(self.seed))
        if self.axes is None:
            self.span = add_filled(self, "span", np.tile([-REACH, REACH], (columns, 1)))
            self.batches = add_filled(self, "batches", np.zeros(()))

    def steps(self, slots: Slots) -> list[Tensor]:
        return [pick(self._steps, slots)]

    def points(self, slots: Slots) -> Tensor:
        return pick(self._coordinates[..., None], slots)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if self.axes is None:
            if training and self.trainable:
                self.follow(ops.stop_gradient(inputs))
            inputs = locate(inputs, self.span, self.knots)
        tables = self.tables()
        return self.finish_call(tables, grids.interpolate(tables, [inputs]))

    def follow(self, inputs: Tensor) -> None:
        """Move the grid and its mass toward a batch of real inputs, as batch normalisation does."""
        self.batches.assign_add(1.0)
        share = ops.maximum(1 / self.batches, 1 - MOMENTUM)
        mean, variance = ops.moments(inputs, axes=[0])
        reach = REACH * ops.sqrt(variance) + 1e-6
        span = ops.stack([mean - reach, mean + reach], axis=1)
        self.span.assign_add(share * (span - self.span))
        positions = locate(inputs, self.span, self.knots)[..., None]
        hats = ops.relu(1 - ops.abs(positions - np.arange(self.knots, dtype="float32")))
        self.mass.assign_add(share * (ops.mean(hats, axis=0) - self.mass))

    def get_config(self) -> dict[str, Any]:
        axes = None if self.axes is None else [axis.get_config() for axis in self.axes]
        return super().get_config() | {"axes": axes, "knots": self.knots}


def locate(inputs: Tensor, span: Tensor, knots: int) -> Tensor:
    """The positions of (rows, terms) real inputs on even grids with the (terms, 2) `span`."""
    low, high = span[:, 0], span[:, 1]
    return ops.clip((inputs - low) / (high - low), 0.0, 1.0) * (knots - 1)
