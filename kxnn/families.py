"""Response distributions. Each serves the Newton start, screening, backpropagation and export."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, TypeAlias

import keras
import numpy as np
from keras import ops

from kxnn.maths.axes import Array
from kxnn.names import check_choice

__all__ = ["Binomial", "Family", "Gaussian", "get"]

Tensor: TypeAlias = Any
register = keras.saving.register_keras_serializable("kxnn")


@dataclass(frozen=True)
class Family(ABC):
    """A distribution of the target, whose mean is the inverse link of η.

    All arguments are float64, of shape (rows, outputs).
    """

    name: ClassVar[str]
    link_name: ClassVar[str]
    loss_name: ClassVar[str] = "deviance"
    support: ClassVar[str] = "a finite number"
    keras_losses: ClassVar[tuple[str, ...]] = ()
    """Keras losses that are this family's own under another name."""
    has_classes: ClassVar[bool] = False
    nats_per_loss: ClassVar[float] = 0.5
    """Turns `loss` into a negative log likelihood at dispersion 1."""

    @abstractmethod
    def link(self, mean: Array) -> Array:
        """η at a mean."""

    @abstractmethod
    def mean(self, eta: Tensor) -> Tensor:
        """The inverse link."""

    @abstractmethod
    def loss(self, y: Tensor, eta: Tensor) -> Tensor:
        """Each row's deviance, or its log loss where the target is a class."""

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """The target's variance at dispersion 1."""

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """The score and the Fisher information in η, at dispersion 1."""
        mean = np.asarray(self.mean(eta))
        return y - mean, self.variance(mean)

    def supports(self, y: Array) -> Array:
        return np.isfinite(y)

    def get_config(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Family":
        return cls(**config)


@register
@dataclass(frozen=True)
class Gaussian(Family):
    """Any number, with the identity link. The loss is the squared error."""

    name = "gaussian"
    link_name = "identity"
    loss_name = "mean squared error"
    keras_losses = ("mse", "mean_squared_error")

    def link(self, mean: Array) -> Array:
        return mean

    def mean(self, eta: Tensor) -> Tensor:
        return eta

    def loss(self, y: Tensor, eta: Tensor) -> Tensor:
        return (y - eta) ** 2

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)


@register
@dataclass(frozen=True)
class Binomial(Family):
    """Two classes, or a share of trials, with the logit link."""

    name = "binomial"
    link_name = "logit"
    loss_name = "log loss"
    support = "one of two classes, or a share from 0 to 1"
    keras_losses = ("binary_crossentropy",)
    has_classes = True
    nats_per_loss = 1.0

    def link(self, mean: Array) -> Array:
        return np.log(mean / (1 - mean))

    def mean(self, eta: Tensor) -> Tensor:
        return ops.sigmoid(eta)

    def loss(self, y: Tensor, eta: Tensor) -> Tensor:
        return ops.softplus(eta) - y * eta

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def supports(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)


_BY_NAME: dict[str, type[Family]] = {each.name: each for each in (Gaussian, Binomial)}


def get(family: "str | Family | dict[str, Any]") -> Family:
    """A family from its name, from its Keras config, or from itself."""
    if isinstance(family, dict):
        family = keras.saving.deserialize_keras_object(family)
    if isinstance(family, Family):
        return family
    check_choice("family", family, _BY_NAME)
    return _BY_NAME[str(family)]()
