"""A batch of one-input subnetworks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from kxnn.layers import _grids as grids
from kxnn.layers._grids import Slots, pick
from kxnn.layers._hidden import add_filled
from kxnn.layers._knot_networks import KnotNetworks, layout
from kxnn.maths.axes import Axis, padded
from kxnn.maths.shapes import SIGNS
from kxnn.utils.checks import check_choice, check_count
from kxnn.utils.types import Array, Tensor, register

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
        monotone: "increasing" or "decreasing" for every network, or a list with one of those
            or None for each. It holds by construction, on the whole line.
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
        monotone: str | Sequence[str | None] | None = None,
        outputs: int | None = None,
        smoothness: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(hidden_units, activation, outputs, smoothness, seed, **kwargs)
        self.axes = None if axes is None else tuple(map(Axis.of, axes))
        check_count("knots", knots, 2)
        self.knots, self.monotone = knots, monotone

    def build(self, input_shape: tuple[int, ...]) -> None:
        columns = input_shape[-1]
        axes = self.axes or [Axis.even(self.knots)] * columns
        if len(axes) != columns:
            raise ValueError(f"Expected a column for each of {len(axes)} axes: got {columns}.")
        self._steps, self._coordinates = layout(axes, self.dtype)
        mass = padded([axis.mass for axis in axes])
        self.build_networks(mass, 1, np.random.default_rng(self.seed))
        self._rising = _signs(
            self.monotone, columns, "monotone", ("increasing", "decreasing")
        ).astype(self.dtype)
        if self.axes is None:
            # The search among knots needs a width that is a power of two.
            self._even = np.arange(2 ** (self.knots - 1).bit_length()) * 2 / (self.knots - 1) - 1
            self.grid = add_filled(self, "grid", np.tile(REACH * self._even, (columns, 1)))
            self.counts = add_filled(self, "counts", np.full(columns, self.knots))
            self.batches = add_filled(self, "batches", np.zeros(()))

    def steps(self, slots: Slots) -> list[Tensor]:
        return [pick(self._steps, slots)]

    def points(self, slots: Slots) -> Tensor:
        return pick(self._coordinates[..., None], slots)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if self.axes is None:
            if training and self.trainable:
                self.follow(ops.stop_gradient(inputs))
            inputs = grids.locate(inputs, self.grid, self.counts)
        tables = self.tables()
        return self.finish_call(tables, grids.interpolate(tables, [inputs]))

    def follow(self, inputs: Tensor, momentum: float = MOMENTUM) -> Tensor:
        """Move the grid and its mass toward a batch of real inputs, and return the batch's mass."""
        self.batches.assign_add(1.0)
        share = ops.maximum(1 / self.batches, 1 - momentum)
        mean = grids.across_replicas(ops.mean(inputs, axis=0))
        variance = grids.across_replicas(ops.mean(ops.square(inputs - mean), axis=0))
        reach = REACH * ops.sqrt(variance) + 1e-4 * ops.abs(mean) + 1e-20
        grid = mean[:, None] + reach[:, None] * self._even.astype(self.dtype)
        self.grid.assign((1 - share) * self.grid + share * grid)
        mass = grids.knot_mass(grids.locate(inputs, self.grid, self.counts), self.knots)
        mass = grids.across_replicas(mass)
        self.mass.assign_add(share * (mass - self.mass))
        return mass

    def constrain(self, tables: Tensor, slots: Slots) -> Tensor:
        if not self._rising.any():
            return tables
        ordered = pick(self._steps > 0, slots)[..., None]
        signs = pick(self._rising, slots)[:, None, None]
        # Reflecting a wrong rise, where clipping would zero it, leaves no network without gradient.
        wrong = ops.relu(-signs * ops.diff(tables, axis=1)) * ops.cast(ordered[:, 1:], self.dtype)
        raised = 2 * signs * grids.running_sum(ops.pad(wrong, [[0, 0], [1, 0], [0, 0]]))
        return ops.where(ordered, tables + raised, tables)

    def signs(self, tables: Array, mass: Array) -> Array | float:
        if not self._rising.any():
            return 1.0
        trends = np.sum(
            (mass * np.arange(mass.shape[1]))[..., None] * tables, axis=1, keepdims=True
        )
        return np.where(trends * self._rising[0] < 0, -1.0, 1.0)

    def get_config(self) -> dict[str, Any]:
        axes = None if self.axes is None else [axis.get_config() for axis in self.axes]
        return super().get_config() | {"axes": axes, "knots": self.knots, "monotone": self.monotone}


def _signs(shapes: Any, columns: int, argument: str, known: Sequence[str]) -> Array:
    """+1, -1 or 0 for each column, from one shape for all or a list of them."""
    shapes = [shapes] * columns if shapes is None or isinstance(shapes, str) else list(shapes)
    if len(shapes) != columns:
        raise ValueError(f"{argument} needs one entry for each of {columns} columns: got {shapes}.")
    for shape in set(shapes) - {None}:
        check_choice(argument, shape, known)
    return np.array([SIGNS.get(shape, 0) for shape in shapes])
