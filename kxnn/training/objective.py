"""The loss that a fit minimises, and the scores that it reports."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kxnn.families import Tensor
from kxnn.maths.axes import Array
from kxnn.target import Target
from kxnn.training.rows import Rows


class Objective:
    """The family's loss, or the one given to `compile`, on η in standard units."""

    def __init__(self, model: keras.Model, target: Target) -> None:
        self.model, self.target, self.family = model, target, target.family
        self.custom: Any = None
        if model.loss is not None:
            loss = keras.losses.get(model.loss)
            name = model.loss if isinstance(model.loss, str) else _function_name(loss)
            if name not in self.family.keras_losses or getattr(loss, "label_smoothing", None):
                self.custom = loss

    def losses(self, y: Tensor, eta: Tensor) -> Tensor:
        """Each row's loss, as (rows, outputs) or (rows, 1)."""
        if self.custom is None:
            return self.family.loss(y, eta)
        # A Loss object's `call` is its value for each row, before any reduction.
        function = self.custom.call if isinstance(self.custom, keras.Loss) else self.custom
        y, eta = map(self.target.in_target_units, (y, eta))
        predicted = eta if getattr(self.custom, "from_logits", False) else self.family.mean(eta)
        losses = function(ops.cast(y, "float32"), ops.cast(predicted, "float32"))
        return ops.reshape(ops.cast(losses, "float64"), (-1, 1))

    @property
    def units(self) -> Array:
        """Factors that turn `losses` into the target's units."""
        return np.ones(1) if self.custom else np.square(self.target.scale)

    def row_losses(self, rows: Rows, eta: Array) -> Array:
        """Each row's weighted loss in the target's units. Their mean is the reported loss."""
        losses = np.asarray(self.losses(rows.y, eta)) * self.units
        return np.mean(losses * rows.weights / rows.weights.mean(axis=0), axis=1)

    def scores(self, rows: Rows, eta: Array) -> dict[str, float]:
        """The loss without penalties, and the compiled metrics, in the target's units."""
        scores = {"loss": float(self.row_losses(rows, eta).mean())}
        if self.has_metrics:
            self.model.reset_metrics()
            y = self.target.in_target_units(rows.y)
            mean = self.family.mean(self.target.in_target_units(eta))
            results = self.model.compute_metrics(None, y, mean, rows.weights.mean(axis=1))
            scores |= {name: float(value) for name, value in results.items() if name != "loss"}
        return scores

    @property
    def has_metrics(self) -> bool:
        return any(metric.name != "loss" for metric in self.model.metrics)


def _function_name(loss: Any) -> str | None:
    function = getattr(loss, "fn", loss)
    is_stock = getattr(function, "__module__", "").startswith("keras.")
    return getattr(function, "__name__", None) if is_stock else None
