"""The hidden layers of many small networks, as batched matrix products."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import keras
import numpy as np
from keras import ops

from kxnn.layers._grids import Slots, pick, put
from kxnn.utils.types import Array, Tensor


def add_filled(layer: keras.Layer, name: str, values: Array, trainable: bool = False) -> Tensor:
    """Give a layer a weight with these values. No global random state is touched."""
    return layer.add_weight(
        name=name,
        shape=values.shape,
        initializer=lambda shape, dtype: ops.convert_to_tensor(values.astype(dtype)),
        # TensorFlow keeps int32 variables on the CPU, where XLA on a GPU cannot reach them.
        dtype="int64" if values.dtype.kind == "i" else None,
        trainable=trainable,
    )


def own_weights(layer: keras.Layer) -> dict[str, Tensor]:
    """A layer's weights without its sublayers', under the names that they have in a file."""
    own = layer._trainable_variables + layer._non_trainable_variables
    return {str(place): weight for place, weight in enumerate(own)}


def save_first(layer: keras.Layer, store: Any, terms: int) -> None:
    for name, weight in own_weights(layer).items():
        store[name] = weight.numpy()[:terms]


def load_first(layer: keras.Layer, store: Any) -> None:
    for name, weight in own_weights(layer).items():
        put(weight, np.arange(len(store[name])), np.asarray(store[name]))


class FullPrecision(keras.Layer):
    """Computes in its weights' dtype under a mixed policy: float16 cannot tell knots apart."""

    def __init__(self, dtype: Any = None, **kwargs: Any) -> None:
        super().__init__(dtype=keras.dtype_policies.get(dtype).variable_dtype, **kwargs)


class HiddenLayers(FullPrecision):
    """One multilayer perceptron per term, on inputs between -1 and 1 if it `is_first`."""

    def __init__(
        self,
        terms: int,
        widths: Sequence[int],
        activation: Any,
        rng: np.random.Generator,
        dtype: str,
        is_first: bool = True,
    ) -> None:
        super().__init__(name="hidden", dtype=dtype)
        self.activation = keras.activations.get(activation)
        self.kernels, self.biases = [], []
        for depth, (inputs, units) in enumerate(pairwise(widths)):
            kernel = rng.normal(0, np.sqrt(2 / inputs), (terms, inputs, units))
            bias = np.zeros((terms, 1, units))
            if depth == 0 and is_first:
                # Each first unit bends at a random point of the inputs' range.
                kernel = rng.normal(0, 1.5, kernel.shape)
                bias = -np.sum(kernel * rng.uniform(-1, 1, kernel.shape), axis=1, keepdims=True)
            self.kernels.append(add_filled(self, f"kernel_{depth}", kernel, trainable=True))
            if depth < len(widths) - 2:
                self.biases.append(add_filled(self, f"bias_{depth}", bias, trainable=True))
        self.built = True

    def silence(self) -> None:
        """Make the layers add nothing until they are trained."""
        self.kernels[-1].assign(ops.zeros_like(self.kernels[-1]))

    def run(self, points: Tensor, slots: Slots) -> Tensor:
        """(terms, points, inputs) to (terms, points, outputs)."""
        for kernel, bias in zip(self.kernels, self.biases, strict=False):
            points = self.activation(ops.matmul(points, pick(kernel, slots)) + pick(bias, slots))
        return ops.matmul(points, pick(self.kernels[-1], slots))
