"""Families for classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

from kxnn.families.base import Family, distributions
from kxnn.utils.types import Array, Tensor, register

BASE_POINTS, BASE_ODDS, DOUBLING_POINTS = 600, 50, 20
"""A scorecard gives 600 points at 50 to 1 against the positive class, and 20 more at 100 to 1."""


@register
@dataclass(frozen=True)
class Binomial(Family):
    """Two classes, or a share of trials, with the logit link."""

    name = "binomial"
    link_name, link_words = "logit", "log odds"
    loss_name = "log loss"
    support = "one of two classes, or a share from 0 to 1"
    keras_losses = ("binary_crossentropy",)
    has_classes = has_own_dispersion = True
    nats_per_loss = 1.0

    def link(self, mean: Array) -> Array:
        return np.log(mean / (1 - mean))

    def mean(self, eta: Tensor) -> Tensor:
        return ops.sigmoid(eta)

    def loss(self, y: Tensor, eta: Tensor) -> Tensor:
        return ops.softplus(eta) - y * eta

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        mean = np.asarray(self.mean(eta))
        return y - mean, self.variance(mean)

    def table_scales(self, effect: Any, is_base: bool = False) -> dict[str, Any]:
        start = is_base * (BASE_POINTS - DOUBLING_POINTS * np.log2(BASE_ODDS))
        return {"points": start - effect * DOUBLING_POINTS / np.log(2)}

    def supports(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def distribution(self, eta: Tensor, dispersion: Array) -> Any:
        return distributions().Bernoulli(logits=eta, dtype=tf.float64)


@register
@dataclass(frozen=True)
class Multinomial(Family):
    """Several classes, with an output each and the softmax. The target is one-hot."""

    name = "multinomial"
    link_name = "log odds"
    loss_name = "log loss"
    keras_losses = ("categorical_crossentropy", "sparse_categorical_crossentropy")
    has_joint_outputs = True
    has_classes = has_own_dispersion = True
    nats_per_loss = 1.0

    def link(self, mean: Array) -> Array:
        return self.identified(np.log(mean))

    def mean(self, eta: Tensor) -> Tensor:
        return ops.softmax(eta)

    def loss(self, y: Tensor, eta: Tensor) -> Tensor:
        return -ops.sum(ops.log_softmax(eta) * y, axis=1, keepdims=True)

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        mean = np.asarray(self.mean(eta))
        return y - mean, self.variance(mean)

    def outputs(self, classes: Sequence[str]) -> Sequence[str]:
        return classes

    def encode(self, labels: Array, outputs: int) -> Array:
        return np.eye(outputs)[labels.astype(int)]

    def identified(self, values: Array) -> Array:
        return values - values.mean(axis=-1, keepdims=True)

    def distribution(self, eta: Tensor, dispersion: Array) -> Any:
        return distributions().Categorical(logits=eta)
