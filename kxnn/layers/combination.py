"""The weighted sum of terms."""

from typing import Any

import numpy as np
from keras import ops

from kxnn.layers._grids import Slots, pick
from kxnn.layers._hidden import FullPrecision, add_filled
from kxnn.utils.types import Tensor, register


@register
class SparseCombination(FullPrecision):
    """bias + Σ β_t f_t: (rows, terms) to (rows, 1), or (rows, terms, outputs) to (rows, outputs).

    The weight `kernel` is β. A term whose entry in the weight `mask` is 0 is pruned.

    Args:
        l1: Weight of the penalty Σ|β|.
        use_bias: Whether to add an intercept.
    """

    def __init__(self, l1: float = 0.0, use_bias: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.l1, self.use_bias = l1, use_bias

    def build(self, input_shape: tuple[int, ...]) -> None:
        terms, outputs = (*input_shape[1:], 1)[:2]
        self.kernel = add_filled(self, "kernel", np.full((terms, outputs), 0.1 / terms**0.5), True)
        self.mask = add_filled(self, "mask", np.ones(terms))
        if self.use_bias:
            self.bias = add_filled(self, "bias", np.zeros(outputs), trainable=True)

    def scales(self, slots: Slots = None) -> Tensor:
        """The (terms, outputs) β, with 0 for pruned terms."""
        return pick(self.kernel * self.mask[:, None], slots)

    def penalty(self) -> Tensor:
        return self.l1 * ops.sum(ops.abs(self.scales())) if self.l1 else 0.0

    def call(self, inputs: Tensor) -> Tensor:
        if self.l1:
            self.add_loss(self.penalty())
        terms = inputs if len(inputs.shape) == 3 else inputs[..., None]
        total = ops.sum(terms * self.scales(), axis=1)
        return total + self.bias if self.use_bias else total

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return (input_shape[0], self.kernel.shape[1])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"l1": self.l1, "use_bias": self.use_bias}
