"""A loss given to `compile`, in the form that Newton steps take."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from kxnn.families import Family
from kxnn.utils.types import Array, Tensor

WINDOW = 0.3
"""The curvature is measured over this share of the median residual, on each side of η."""


@dataclass(frozen=True)
class OwnLoss(Family):
    """The `base` family's link, with these `losses` of y and η.

    A pinball loss has no curvature at any row, but its mean over rows has. So the information is
    the family's, scaled to that mean. The dispersion is then estimated as for any family, which
    gives evidence and bands the variance of this loss's own estimates.
    """

    base: Family
    losses: Callable[[Tensor, Tensor], Tensor]

    name, link_name, nats_per_loss = "own", "", 1.0

    def link(self, mean: Array) -> Array:
        return self.base.link(mean)

    def mean(self, eta: Tensor) -> Tensor:
        return self.base.mean(eta)

    def loss(self, y: Tensor, eta: Tensor) -> Tensor:
        return self.losses(y, eta)

    def variance(self, mean: Array) -> Array:
        return self.base.variance(mean)

    def identified(self, values: Array) -> Array:
        return self.base.identified(values)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        usual, information = self.base.derivatives(y, eta)
        residuals = np.abs(usual) / np.maximum(information, 1e-300)
        score, curvature = self._score(y, eta), np.zeros(eta.shape[1])
        for output, step in enumerate(np.diag(WINDOW * np.median(residuals, axis=0).clip(1e-5, 1))):
            fall = self._score(y, eta - step) - self._score(y, eta + step)
            curvature[output] = fall[:, output].mean() / (2 * step[output])
        # Far from its optimum a loss may be straight. A step is then as long as the residuals.
        least = 0.2 * np.abs(score).mean(axis=0) / residuals.mean(axis=0).clip(1e-5, 5)
        return score, information / information.mean(axis=0) * np.maximum(curvature, least + 1e-30)

    def _score(self, y: Array, eta: Array) -> Array:
        at = tf.constant(eta)
        with tf.GradientTape() as tape:
            tape.watch(at)
            losses = self.losses(y, at)
        if (rise := tape.gradient(losses, at)) is None or not np.isfinite(rise).all():
            raise FloatingPointError(
                "The loss given to compile has no finite gradient in the prediction. Write it in "
                "keras.ops, and check it at this target's values."
            )
        return -np.asarray(rise)
