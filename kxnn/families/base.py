"""What a family must say about itself, and what follows from that."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf
from keras import ops

from kxnn.utils.types import Array, Tensor

OF_THE_LINK = "link_words", "derivatives", "table_scales", "is_least_squares", "is_multiplicative"


@dataclass(frozen=True)
class Family(ABC):
    """A distribution of the target, whose mean is the inverse link of η.

    A new one needs `name`, `link_name`, `link`, `mean`, `loss` and `variance`. Its link need not be
    canonical. All arguments are float64, of shape (rows, outputs).
    """

    name: ClassVar[str]
    link_name: ClassVar[str]
    link_words: ClassVar[str] = ""
    """What labels call the link, if not by its name."""
    loss_name: ClassVar[str] = "deviance"
    nats_per_loss: ClassVar[float] = 0.5
    """Turns `loss` into a negative log likelihood at dispersion 1."""
    keras_losses: ClassVar[tuple[str, ...]] = ()
    """Keras losses that are this family's own under another name."""
    support: ClassVar[str] = "a finite number"
    outlier_gap: ClassVar[float] = 8.0
    """A target this many times as far out as all others is likely an error."""
    has_classes: ClassVar[bool] = False
    has_own_dispersion: ClassVar[bool] = False
    """Whether the dispersion is 1 in theory, as for counts."""
    has_heavy_tail: ClassVar[bool] = False
    """Whether a few huge targets are to be expected, as of claims."""
    has_joint_outputs: ClassVar[bool] = False
    """Whether each mean depends on every output's η."""
    is_least_squares: ClassVar[bool] = False
    """Whether the loss is (y - η)², so that the target's unit is η's, and one step solves it."""
    is_multiplicative: ClassVar[bool] = False
    """Whether the mean is exp(η), and so proportional to any exposure."""

    def __init_subclass__(cls) -> None:
        """A family that changes its parent's link does not inherit what rests on that link."""
        for name in OF_THE_LINK if "mean" in vars(cls) else ():
            if name not in vars(cls):
                setattr(cls, name, getattr(Family, name))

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
        at = tf.constant(eta)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(at)
            mean, loss = self.mean(at), self.loss(y, at)
        slope, rise = (np.asarray(tape.gradient(each, at)) for each in (mean, loss))
        variance = self.variance(np.asarray(mean))
        return -self.nats_per_loss * rise, slope**2 / np.where(variance > 0, variance, np.inf)

    def outputs(self, classes: Sequence[str]) -> Sequence[str]:
        """The names of η's columns, where one label has several."""
        return ()

    def encode(self, labels: Array, outputs: int) -> Array:
        """One label a row, or its class's number, in the form that `loss` takes."""
        return labels[:, None]

    def table_scales(self, effect: Any, is_base: bool = False) -> dict[str, Any]:
        """An effect on η in the other forms that a rating table gives it."""
        return {}

    def scores(self, y: Array, mean: Array, weights: Array) -> dict[str, float]:
        """The scores of one output that are usual for this family alone."""
        if not (self.has_classes and set(y) == {0, 1}):
            return {}
        from sklearn import metrics  # It is slow to import.

        false, true, _ = metrics.roc_curve(y, mean, sample_weight=weights)
        area = metrics.auc(false, true)
        return {"AUC": area, "Gini": 2 * area - 1, "KS": np.abs(true - false).max()}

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


@dataclass(frozen=True)
class LogLinkFamily(Family, ABC):
    """A target of at least 0, whose mean is exp(η) and so proportional to any exposure."""

    link_name = "log"
    support = "0 or more"
    outlier_gap = 40.0
    is_multiplicative = True

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def mean(self, eta: Tensor) -> Tensor:
        return ops.exp(eta)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        mean = np.asarray(self.mean(eta))
        slope = mean / self.variance(mean)
        return (y - mean) * slope, mean * slope

    def table_scales(self, effect: Any, is_base: bool = False) -> dict[str, Any]:
        return {"relativity": np.exp(effect)}

    def supports(self, y: Array) -> Array:
        return y >= 0


def distributions() -> Any:
    # It takes a second to import, which only its users should pay.
    from tensorflow_probability import distributions

    return distributions


def known(dispersion: Array) -> Array:
    if not np.all(dispersion):
        raise ValueError(
            "The dispersion is unknown in a converted EBM or a checkpoint of a running fit."
        )
    return dispersion
