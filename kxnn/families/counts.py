"""Families for counts."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops
from scipy import optimize

from kxnn.families.base import Family, LogLinkFamily, distributions
from kxnn.utils.types import Array, Tensor, register


@register
@dataclass(frozen=True)
class Poisson(LogLinkFamily):
    """Counts or rates, with variance μ."""

    name = "poisson"
    keras_losses = ("poisson",)
    has_own_dispersion = True

    def loss(self, y: Tensor, eta: Tensor) -> Tensor:
        return 2 * (tf.math.xlogy(y, y) - y * eta - y + ops.exp(eta))

    def variance(self, mean: Array) -> Array:
        return mean

    def distribution(self, eta: Tensor, dispersion: Array) -> Any:
        return _with_quantiles(distributions().Poisson(log_rate=eta), "poisson", np.exp(eta))


@register
@dataclass(frozen=True)
class NegativeBinomial(LogLinkFamily):
    """Counts with variance μ + alpha μ². Unless `fixed`, the fit estimates alpha.

    The loss is the log loss, which unlike the deviance can be compared between values of alpha.
    """

    name = "negative_binomial"
    loss_name = "log loss"
    nats_per_loss = 1.0
    has_own_dispersion = True
    alpha: float = 1.0
    fixed: bool = False

    def __post_init__(self) -> None:
        if not self.alpha > 0:
            raise ValueError(f"alpha must be above 0: got {self.alpha}. For 0, use 'poisson'.")

    def loss(self, y: Tensor, eta: Tensor) -> Tensor:
        size, logits = 1 / self.alpha, eta + math.log(self.alpha)
        ways = tf.math.lgamma(y + size) - tf.math.lgamma(y + 1) - math.lgamma(size)
        return ops.softplus(logits) * (y + size) - y * logits - ways

    def variance(self, mean: Array) -> Array:
        return mean + self.alpha * mean**2

    @property
    def is_estimated(self) -> bool:
        return not self.fixed

    def refitted(self, y: Array, eta: Array, weights: Array) -> Family:
        def loss(log_alpha: float) -> float:
            return np.sum(weights * np.asarray(NegativeBinomial(math.exp(log_alpha)).loss(y, eta)))

        if self.fixed:
            return self
        best = optimize.minimize_scalar(loss, bounds=(-10, 6), options={"xatol": 0.005})
        return replace(self, alpha=math.exp(best.x))

    def distribution(self, eta: Tensor, dispersion: Array) -> Any:
        size = np.float64(1 / self.alpha)
        counts = distributions().NegativeBinomial(
            size, logits=eta - np.log(size), require_integer_total_count=False
        )
        return _with_quantiles(counts, "nbinom", size, size / (size + np.exp(eta)))


def _with_quantiles(counts: Any, twin: str, *parameters: Any) -> Any:
    """TensorFlow Probability has no quantiles of counts, so SciPy's twin lends its own."""
    from scipy import stats

    quantile = getattr(stats, twin)(*parameters).ppf
    counts._quantile = lambda level: tf.constant(quantile(level).clip(0), counts.dtype)
    return counts
