"""Families for measurements and amounts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from keras import ops

from kxnn.families.base import Family, LogLinkFamily, distributions, known
from kxnn.utils.types import Array, Tensor, register


@register
@dataclass(frozen=True)
class Gaussian(Family):
    """Any number, with the identity link. The loss is the squared error."""

    name = "gaussian"
    link_name = "identity"
    loss_name = "mean squared error"
    keras_losses = ("mse", "mean_squared_error")
    is_least_squares = True

    def link(self, mean: Array) -> Array:
        return mean

    def mean(self, eta: Tensor) -> Tensor:
        return eta

    def loss(self, y: Tensor, eta: Tensor) -> Tensor:
        return (y - eta) ** 2

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        return y - eta, np.ones_like(eta)

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)

    def distribution(self, eta: Tensor, dispersion: Array) -> Any:
        return distributions().Normal(eta, np.sqrt(known(dispersion)))


@register
@dataclass(frozen=True)
class LogGaussian(LogLinkFamily):
    """Amounts with one variance whatever their mean. The loss is the squared error."""

    name = "log_gaussian"
    loss_name = "mean squared error"
    keras_losses = Gaussian.keras_losses

    def loss(self, y: Tensor, eta: Tensor) -> Tensor:
        return (y - ops.exp(eta)) ** 2

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)

    def distribution(self, eta: Tensor, dispersion: Array) -> Any:
        return distributions().Normal(ops.exp(eta), np.sqrt(known(dispersion)))


@register
@dataclass(frozen=True)
class Gamma(LogLinkFamily):
    """Positive amounts, with variance φμ²."""

    name = "gamma"
    support = "above 0"
    has_heavy_tail = True

    def loss(self, y: Tensor, eta: Tensor) -> Tensor:
        gap = ops.log(y) - eta
        return 2 * (ops.exp(gap) - gap - 1)

    def variance(self, mean: Array) -> Array:
        return mean**2

    def supports(self, y: Array) -> Array:
        return y > 0

    def distribution(self, eta: Tensor, dispersion: Array) -> Any:
        return distributions().Gamma(1 / known(dispersion), log_rate=-eta - np.log(dispersion))


@register
@dataclass(frozen=True)
class Tweedie(LogLinkFamily):
    """Amounts with exact zeros, such as claim costs, with variance φμ^power for 1 < power < 2."""

    name = "tweedie"
    has_heavy_tail = True
    power: float = 1.5

    def __post_init__(self) -> None:
        if not 1 < self.power < 2:
            raise ValueError(
                f"Tweedie's power is between 1 (poisson) and 2 (gamma): got {self.power}."
            )

    def loss(self, y: Tensor, eta: Tensor) -> Tensor:
        low, high = 1 - self.power, 2 - self.power
        return 2 * (
            ops.exp(high * eta) / high - ops.exp(low * eta) * y / low + y**high / (low * high)
        )

    def variance(self, mean: Array) -> Array:
        return mean**self.power
