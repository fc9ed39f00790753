"""Raw columns to positions on their axes."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from kxnn.data.frames import as_frame
from kxnn.data.schema import Schema
from kxnn.layers import _grids as grids
from kxnn.layers._chunked import ChunkRunner
from kxnn.layers._levels import level_slots
from kxnn.maths.axes import UNSEEN, Axis, padded
from kxnn.utils.types import Array, Tensor, register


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
        self._blank_slots = np.array([column.blank_slot for column in columns], float)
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
        return np.stack(self.schema.read(self.schema.frame(table)), axis=1)

    def positions(self, table: Any) -> Array:
        """This layer's result for a raw table of any length."""
        vectors = self.schema.read(self.schema.frame(table))
        rows, columns = len(vectors[0]), np.arange(len(vectors))
        locate = ChunkRunner(lambda values: self.locate(values, columns))
        positions = np.empty((rows, len(vectors)), "float32")
        locate.run(vectors, rows, len(vectors), positions.__setitem__)
        return positions

    def call(self, inputs: Tensor | Mapping[str, Tensor]) -> Tensor:
        columns = np.arange(len(self.schema.columns))
        values = self.stack(inputs, columns) if isinstance(inputs, Mapping) else inputs
        return self.locate(values, columns)

    def stack(self, inputs: Mapping[str, Tensor], columns: Array) -> Tensor:
        """What `read` does for a table, on tensors, for the columns with these numbers."""
        chosen = [self.schema.columns[number] for number in columns]
        vectors = {
            c: _as_vector(inputs[c.name])
            if c.shape is None
            else tf.zeros(tf.shape(inputs[c.name])[:1])
            for c in chosen
        }
        for column in (c for c in chosen if c.kind != "levels" and not c.is_constant):
            if vectors[column].dtype == tf.string:
                raise TypeError(f"A tensor for {column.name!r} holds numbers; for dates, seconds.")
        levels = {c: v for c, v in vectors.items() if c.kind == "levels" and not c.is_constant}
        vectors |= level_slots(levels)
        vectors |= {c: tf.zeros(tf.shape(vectors[c]), "float64") for c in chosen if c.is_constant}
        return ops.stack([ops.cast(vectors[each], "float64") for each in chosen], axis=1)

    def locate(self, values: Tensor, columns: Array) -> Tensor:
        """Positions from a matrix of the numbers and level slots of these columns."""
        values = positions = ops.cast(values, "float64")
        numeric = [i for i, c in enumerate(columns) if self.schema.columns[c].kind != "levels"]
        if len(numeric) == len(columns) > 0:
            positions = self._locate_numbers(values, columns)
        elif numeric:
            located = self._locate_numbers(grids.take(values, numeric, axis=1), columns[numeric])
            places = np.arange(len(columns))
            places[numeric] = len(columns) + np.arange(len(numeric))
            positions = grids.take(ops.concatenate([values, located], axis=1), places, axis=1)
        blanks = self._blank_slots[columns]
        return ops.cast(ops.where(ops.isnan(values), blanks, positions), "float32")

    def is_far(
        self, values: Tensor, positions: Tensor, columns: Array, widths: float = 0
    ) -> Tensor:
        """Marks the numbers that lie far outside the training range, given `locate`'s result.

        With `widths`, they must lie further out by so many times the range that is not far.
        """
        low, high = np.transpose([self.schema.columns[each].reach for each in columns])
        if widths:
            low, high = low - widths * (high - low), high + widths * (high - low)
        on_curve = (positions >= 0) & (positions < self._counts[columns].astype("float32"))
        return on_curve & ((values < low) | (values > high))

    def _locate_numbers(self, values: Tensor, columns: Array) -> Tensor:
        own, counts = [self.schema.columns[each] for each in columns], self._counts[columns]
        width = max(2 ** int(counts.max() - 1).bit_length(), 2)
        knots = padded([np.array(each.knots) for each in own], np.inf, width)
        positions = grids.locate(values, knots, counts, self._has_steps)
        if counts.min() < 2:
            positions = ops.where(counts > 1, positions, np.where(counts, 0.0, UNSEEN))
        codes = padded([np.array(list(each.slots_by_code)) for each in own], np.nan, 0)
        slots = padded([np.array(list(each.slots_by_code.values())) for each in own], width=0)
        for code, slot in zip(codes.T, slots.T, strict=True):
            positions = ops.where(values == code, slot, positions)
        return positions

    def compute_output_spec(self, inputs: Any) -> keras.KerasTensor:
        return keras.KerasTensor((None, len(self.schema.columns)), "float32")

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"schema": self.schema.get_config()}


def _as_vector(cells: Any) -> Tensor:
    """A tensor that keeps an array's dtype, which says how its numbers were rounded."""
    hint = None if hasattr(cells, "dtype") else "float64"
    return tf.reshape(tf.convert_to_tensor(cells, dtype_hint=hint), [-1])
