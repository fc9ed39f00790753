"""Response distributions. Each serves the Newton start, screening, backpropagation and export."""

import math
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, TypeAlias

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from scipy import optimize

from kxnn.maths.axes import Array
from kxnn.names import check_choice

__all__ = [
    "Binomial",
    "Family",
    "Gamma",
    "Gaussian",
    "LogGaussian",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Tweedie",
    "get",
]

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
    outlier_gap: ClassVar[float] = 8.0
    """A target this many times as far out as all others is likely an error."""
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

    def identified(self, values: Array) -> Array:
        """Values with an outputs axis, less any part that cannot change the mean."""
        return values

    @property
    def is_estimated(self) -> bool:
        """Whether `refitted` has anything to do."""
        return False

    def refitted(self, y: Array, eta: Array, weights: Array) -> "Family":
        """This family with any parameter of its own estimated at η."""
        return self

    def distribution(self, eta: Tensor, dispersion: Array) -> Any:
        """The TensorFlow Probability distribution of the target."""
        raise NotImplementedError(
            f"TensorFlow Probability has no {self.name} distribution. Use predict for the mean."
        )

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

    def distribution(self, eta: Tensor, dispersion: Array) -> Any:
        return _distributions().Normal(eta, np.sqrt(_known(dispersion)))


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

    def distribution(self, eta: Tensor, dispersion: Array) -> Any:
        return _distributions().Bernoulli(logits=eta, dtype=tf.float64)


@register
@dataclass(frozen=True)
class Multinomial(Family):
    """Several classes, with an output each and the softmax. The target is one-hot."""

    name = "multinomial"
    link_name = "log odds"
    loss_name = "log loss"
    keras_losses = ("categorical_crossentropy", "sparse_categorical_crossentropy")
    has_classes = True
    nats_per_loss = 1.0

    def link(self, mean: Array) -> Array:
        return self.identified(np.log(mean))

    def mean(self, eta: Tensor) -> Tensor:
        return ops.softmax(eta)

    def loss(self, y: Tensor, eta: Tensor) -> Tensor:
        return -ops.sum(ops.log_softmax(eta) * y, axis=1, keepdims=True)

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def identified(self, values: Array) -> Array:
        return values - values.mean(axis=-1, keepdims=True)

    def distribution(self, eta: Tensor, dispersion: Array) -> Any:
        return _distributions().Categorical(logits=eta)


@dataclass(frozen=True)
class LogLinkFamily(Family, ABC):
    """A target of at least 0, whose mean is exp(η) and so proportional to any exposure."""

    link_name = "log"
    support = "0 or more"
    outlier_gap = 40.0

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def mean(self, eta: Tensor) -> Tensor:
        return ops.exp(eta)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        mean = np.asarray(self.mean(eta))
        slope = mean / self.variance(mean)
        return (y - mean) * slope, mean * slope

    def supports(self, y: Array) -> Array:
        return y >= 0


@register
@dataclass(frozen=True)
class Poisson(LogLinkFamily):
    """Counts or rates, with variance μ."""

    name = "poisson"
    keras_losses = ("poisson",)

    def loss(self, y: Tensor, eta: Tensor) -> Tensor:
        return 2 * (tf.math.xlogy(y, y) - y * eta - y + ops.exp(eta))

    def variance(self, mean: Array) -> Array:
        return mean

    def distribution(self, eta: Tensor, dispersion: Array) -> Any:
        return _with_quantiles(_distributions().Poisson(log_rate=eta), "poisson", np.exp(eta))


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
        return _distributions().Normal(ops.exp(eta), np.sqrt(_known(dispersion)))


@register
@dataclass(frozen=True)
class Gamma(LogLinkFamily):
    """Positive amounts, with variance φμ²."""

    name = "gamma"
    support = "above 0"

    def loss(self, y: Tensor, eta: Tensor) -> Tensor:
        gap = ops.log(y) - eta
        return 2 * (ops.exp(gap) - gap - 1)

    def variance(self, mean: Array) -> Array:
        return mean**2

    def supports(self, y: Array) -> Array:
        return y > 0

    def distribution(self, eta: Tensor, dispersion: Array) -> Any:
        return _distributions().Gamma(1 / _known(dispersion), log_rate=-eta - np.log(dispersion))


@register
@dataclass(frozen=True)
class Tweedie(LogLinkFamily):
    """Amounts with exact zeros, such as claim costs, with variance φμ^power for 1 < power < 2."""

    name = "tweedie"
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


@register
@dataclass(frozen=True)
class NegativeBinomial(LogLinkFamily):
    """Counts with variance μ + alpha μ². Unless `fixed`, the fit estimates alpha.

    The loss is the log loss, which unlike the deviance can be compared between values of alpha.
    """

    name = "negative_binomial"
    loss_name = "log loss"
    nats_per_loss = 1.0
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
        counts = _distributions().NegativeBinomial(
            size, logits=eta - np.log(size), require_integer_total_count=False
        )
        return _with_quantiles(counts, "nbinom", size, size / (size + np.exp(eta)))


def _distributions() -> Any:
    # It takes a second to import, which only its users should pay.
    from tensorflow_probability import distributions

    return distributions


def _with_quantiles(counts: Any, twin: str, *parameters: Any) -> Any:
    """TensorFlow Probability has no quantiles of counts, so SciPy's twin lends its own."""
    from scipy import stats

    quantile = getattr(stats, twin)(*parameters).ppf
    counts._quantile = lambda level: tf.constant(quantile(level).clip(0), counts.dtype)
    return counts


def _known(dispersion: Array) -> Array:
    if not np.all(dispersion):
        raise ValueError(
            "The dispersion is unknown in a converted EBM or a checkpoint of a running fit."
        )
    return dispersion


_BY_NAME: dict[str, Any] = {
    each.name: each
    for each in (
        Gaussian,
        Binomial,
        Multinomial,
        Poisson,
        Gamma,
        Tweedie,
        NegativeBinomial,
        LogGaussian,
    )
}


def get(family: "str | Family | dict[str, Any]") -> Family:
    """A family from its name, from its Keras config, or from itself."""
    if isinstance(family, dict):
        family = keras.saving.deserialize_keras_object(family)
    if isinstance(family, Family):
        return family
    check_choice("family", family, _BY_NAME)
    return _BY_NAME[str(family)]()
