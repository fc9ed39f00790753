"""Raw columns to positions on their axes."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from kxnn.families import Tensor, register
from kxnn.layers import grids
from kxnn.layers.levels import level_slots
from kxnn.maths.axes import UNSEEN, Array, Axis, chunks, padded
from kxnn.schema import Schema, as_frame


@register
class FeatureEncoder(keras.Layer):
    """Locates raw values among each column's knots or levels: (rows, features) float32.

    A result of 3.25 lies a quarter of the way from knot 3 to knot 4. Levels, special codes and
    blanks have whole slots of their own, and a value that training never saw is -1. Values stay
    float64 until they are located.

    The input is a dict with a float64 or string tensor per column, or the matrix from `read`.

    >>> encoder = FeatureEncoder.from_table({"age": [20, 30, 50], "job": ["b", "a", "b"]})
    >>> encoder(encoder.read({"age": [40], "job": ["a"]})).numpy().tolist()
    [[1.5, 0.0]]
    """

    def __init__(self, schema: Schema | Sequence[dict[str, Any]], **kwargs: Any) -> None:
        super().__init__(**kwargs | {"autocast": False})
        self.schema = schema if isinstance(schema, Schema) else Schema.from_config(schema)
        self.supports_jit = not any(column.served_as_text for column in self.schema.columns)
        self._convert_input_args = False
        self._allow_non_tensor_positional_args = True
        columns = self.schema.columns
        self._counts = np.array([len(column.knots) for column in columns], "int32")
        width = 2 ** int(self._counts.max() - 1).bit_length()
        self._knots = padded([np.array(column.knots) for column in columns], np.inf, max(width, 2))
        self._codes = padded([np.array(column.codes) for column in columns], np.nan, 0)
        self._blank_slots = np.array([column.blank_slot for column in columns], float)
        self._are_levels = np.array([column.kind == "levels" for column in columns])
        self._has_steps = any(column.has_steps for column in columns)
        self.built = True

    @classmethod
    def from_table(cls, table: Any, **options: Any) -> "FeatureEncoder":
        """An encoder for a table. It takes the models' `categorical` and `special_values`."""
        return cls(Schema.learn(as_frame(table), **options))

    @property
    def axes(self) -> list[Axis]:
        """For the `axes` argument of `Subnetworks` and `PairSubnetworks`."""
        return self.schema.axes

    def read(self, table: Any) -> Array:
        """A raw table as a float64 matrix that this layer, and so stock `fit`, takes."""
        return self.schema.read(self.schema.frame(table))

    def positions(self, table: Any) -> Array:
        """This layer's result for a raw table of any length."""
        values = self.read(table)
        return np.concatenate([self.locate(values[rows]) for rows in chunks(*values.shape)])

    def call(self, inputs: Tensor | Mapping[str, Tensor]) -> Tensor:
        return self.locate(self.stack(inputs) if isinstance(inputs, Mapping) else inputs)

    def stack(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """What `read` does for a table, on tensors."""
        vectors = []
        for column in self.schema.columns:
            cells = tf.reshape(
                tf.convert_to_tensor(inputs[column.name], dtype_hint="float64"), [-1]
            )
            if column.is_constant:
                vectors.append(tf.zeros(tf.shape(cells), "float64"))
            elif column.kind == "levels":
                vectors.append(level_slots(cells, column))
            else:
                vectors.append(ops.cast(cells, "float64"))
        return ops.stack(vectors, axis=1)

    def locate(self, values: Tensor) -> Tensor:
        """Positions from a (rows, features) matrix of numbers and level slots."""
        values = ops.cast(values, "float64")
        positions = ops.where(
            self._counts > 1, grids.locate(values, self._knots, self._counts, self._has_steps), 0.0
        )
        positions = ops.where(self._counts > 0, positions, UNSEEN)
        positions = ops.where(self._are_levels, values, positions)
        for number, codes in enumerate(self._codes.T):
            positions = ops.where(values == codes, self._counts + float(number), positions)
        return ops.cast(ops.where(ops.isnan(values), self._blank_slots, positions), "float32")

    def compute_output_spec(self, inputs: Any) -> keras.KerasTensor:
        return keras.KerasTensor((None, len(self.schema.columns)), "float32")

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"schema": self.schema.get_config()}
