"""A linear projection onto unit directions."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kxnn.layers._hidden import FullPrecision, add_filled
from kxnn.maths.directions import retract
from kxnn.utils.checks import check_count
from kxnn.utils.types import Tensor, register


@register
class Projection(FullPrecision):
    """x W: (rows, features) to (rows, units). The weight `kernel` is W, with unit columns.

    Args:
        units: The number of directions.
        orthogonal: Whether WᵀW = I. Train such a layer with `kxnn.callbacks.CayleyStep`. Without
            that callback, each step of the optimizer is projected back.
        l1: Weight of the penalty Σ|W|.
        seed: Seed of the first directions.
    """

    def __init__(
        self,
        units: int,
        orthogonal: bool = False,
        l1: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_count("units", units, 1)
        self.units, self.orthogonal, self.l1, self.seed = units, orthogonal, l1, seed

    def build(self, input_shape: tuple[Any, ...]) -> None:
        features = input_shape[-1]
        if self.orthogonal and self.units > features:
            raise ValueError(
                f"Orthogonal directions cannot outnumber numeric columns: got {self.units} for "
                f"{features} columns. Ask for fewer, or use free directions, as XNN does."
            )
        start = np.random.default_rng(self.seed).normal(size=(features, self.units))
        self.kernel = add_filled(self, "kernel", retract(start, self.orthogonal), trainable=True)
        self.kernel.constraint = Normalised(self.orthogonal)

    def penalty(self) -> Tensor:
        return self.l1 * ops.sum(ops.abs(self.kernel)) if self.l1 else 0.0

    def call(self, inputs: Tensor) -> Tensor:
        if self.l1:
            self.add_loss(self.penalty())
        return ops.matmul(inputs, self.kernel)

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return (*input_shape[:-1], self.units)

    def get_config(self) -> dict[str, Any]:
        own = {"units": self.units, "orthogonal": self.orthogonal, "l1": self.l1, "seed": self.seed}
        return super().get_config() | own


class Normalised(keras.constraints.Constraint):
    """Puts a kernel back on unit, or orthonormal, columns."""

    def __init__(self, orthogonal: bool) -> None:
        self.orthogonal = orthogonal

    def __call__(self, kernel: Tensor) -> Tensor:
        if not self.orthogonal:
            return ops.normalize(kernel, axis=0)
        basis, triangle = ops.qr(kernel)
        return basis * ops.cast(ops.where(ops.diagonal(triangle) < 0, -1.0, 1.0), basis.dtype)


def cayley_step(basis: Tensor, gradient: Tensor, step_size: Tensor) -> Tensor:
    """Rotate an orthonormal (features, ridges) basis downhill; it stays orthonormal.

    This is (I + τA/2)⁻¹(I - τA/2)W with A = GWᵀ - WGᵀ. A has low rank, so by the Woodbury
    identity the step costs O(features × ridges²).
    """
    left = ops.concatenate([gradient, basis], axis=1)
    right = ops.transpose(ops.concatenate([basis, -gradient], axis=1))
    system = ops.eye(left.shape[1], dtype=left.dtype) + step_size / 2 * (right @ left)
    moved = basis - step_size * (left @ ops.solve(system, right @ basis))
    # One Newton-Schulz step keeps rounding errors from adding up.
    return 1.5 * moved - 0.5 * moved @ (ops.transpose(moved) @ moved)
