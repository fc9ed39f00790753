"""What one-input and two-input subnetworks share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from kxnn.layers import _grids as grids
from kxnn.layers._grids import Slots, pick
from kxnn.layers._hidden import FullPrecision, HiddenLayers, add_filled
from kxnn.maths.axes import Axis, padded
from kxnn.utils.checks import check_count
from kxnn.utils.types import Array, Tensor


class KnotNetworks(FullPrecision, ABC):
    """A batch of small networks that run on a grid of knots, not on rows.

    Each is a layer of hinge units at the knots with the output weights `kernel`, plus any hidden
    layers. Its table is normalised to mean 0 and variance 1 under `mass`, the data's density.
    """

    is_centred = True
    """False leaves a table's mean in it, for tables that another program has centred."""

    def __init__(
        self,
        hidden_units: Sequence[int],
        activation: Any,
        outputs: int | None,
        smoothness: float,
        seed: int | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        for units in hidden_units:
            check_count("Each of hidden_units", units, 1)
        self.hidden_units = tuple(hidden_units)
        self.activation = keras.activations.get(activation)
        self.outputs, self.smoothness, self.seed = outputs, smoothness, seed

    @abstractmethod
    def steps(self, slots: Slots) -> list[Tensor]:
        """For each axis of the grid, the hinge units' (terms, slots) sizes."""

    @abstractmethod
    def points(self, slots: Slots) -> Tensor:
        """The (terms, cells, inputs) points at which the hidden layers run."""

    def build_networks(self, mass: Array, inputs: int, rng: np.random.Generator) -> None:
        outputs = self.outputs or 1
        # A little noise gives unordered slots, which no hidden layer tells apart, a variance.
        kernel = rng.normal(0, 0.1, (*mass.shape, outputs))
        self.kernel = add_filled(self, "kernel", kernel, trainable=True)
        self.mass = add_filled(self, "mass", mass)
        widths = [inputs, *self.hidden_units, outputs]
        self.hidden: Any = self.make_hidden(len(mass), widths, rng) if self.hidden_units else None

    def make_hidden(self, terms: int, widths: Sequence[int], rng: np.random.Generator) -> Any:
        return HiddenLayers(terms, widths, self.activation, rng, self.dtype)

    def hinge_tables(self, slots: Slots) -> Tensor:
        return grids.integrate(pick(self.kernel, slots), self.steps(slots))

    def raw_tables(self, slots: Slots) -> Tensor:
        hinges = self.hinge_tables(slots)
        return self.constrain(hinges + self._hidden_tables(slots, hinges.shape), slots)

    def tables(self, slots: Slots = None, mass: Tensor = None) -> Tensor:
        """The networks' normalised values on the grid: (terms, *grid, outputs)."""
        tables = self.raw_tables(slots)
        mean, deviation = grids.moments(tables, pick(self.mass if mass is None else mass, slots))
        return (tables - mean if self.is_centred else tables) / deviation

    def constrain(self, tables: Tensor, slots: Slots) -> Tensor:
        """Give tables the layer's shape. Tables that have it already pass unchanged."""
        return tables

    def signs(self, tables: Array, mass: Array) -> Array | float:
        """The signs that β must carry for these tables to have the layer's shape."""
        return 1.0

    def assign(self, slots: Array, tables: Array) -> tuple[Array, Array]:
        """Solve for the `kernel` that gives these tables, and return their means and scales."""
        mass = self.mass.numpy()[slots].astype(float)
        mean, deviation = map(np.asarray, grids.moments(ops.convert_to_tensor(tables), mass))
        mean, is_flat = mean * self.is_centred, deviation < 1e-6
        deviation = deviation * self.signs(tables - mean, mass)
        # A flat term keeps its shape and gets the scale 0, since a constant has no normal form.
        wanted = (tables - mean) / deviation
        if is_flat.any():
            wanted = np.where(is_flat, self.raw_tables(slots), wanted)
        hinges = wanted - np.asarray(self._hidden_tables(slots, tables.shape))
        grids.put(self.kernel, slots, grids.differentiate(hinges, self.steps(slots)))
        return mean.reshape(len(slots), -1), (deviation * ~is_flat).reshape(len(slots), -1)

    def penalty(self, tables: Tensor, slots: Slots = None) -> Tensor:
        """The roughness penalty of normalised tables."""
        if not self.smoothness:
            return 0.0
        return self.smoothness * grids.roughness(tables, pick(self.mass, slots), self.steps(slots))

    def finish_call(self, tables: Tensor, values: Tensor) -> Tensor:
        if self.smoothness:
            self.add_loss(self.penalty(tables))
        return values if self.outputs else values[..., 0]

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return (input_shape[0], self.kernel.shape[0], *([self.outputs] if self.outputs else []))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "hidden_units": self.hidden_units,
            "activation": keras.activations.serialize(self.activation),
            "outputs": self.outputs,
            "smoothness": self.smoothness,
            "seed": self.seed,
        }

    def _hidden_tables(self, slots: Slots, shape: tuple[int, ...]) -> Tensor:
        if self.hidden is None:
            return 0.0
        return ops.reshape(self.hidden.run(self.points(slots), slots), shape)


def layout(axes: Sequence[Axis], dtype: str) -> tuple[Array, Array]:
    """The (axes, slots) hinge sizes, and the coordinates from -1 to 1; 0 at unordered slots."""
    width = max(axis.size for axis in axes)
    # Smaller steps on finer axes keep an optimizer's update to the whole curve the same size.
    steps = padded([np.full(axis.knots, 2 / max(axis.knots, 2)) for axis in axes], width=width)
    coordinates = padded([2 * axis.ranks - 1 for axis in axes], width=width)
    return steps.astype(dtype), coordinates.astype(dtype)
