"""The loss that a fit minimises, and the scores that it reports."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from kxnn.data.rows import Rows
from kxnn.data.target import Target
from kxnn.families import Family
from kxnn.training.own_loss import OwnLoss
from kxnn.utils.types import Array, Tensor


class Objective:
    """The family's loss, or the one given to `compile`, on η in standard units."""

    def __init__(self, model: keras.Model) -> None:
        self.model = model
        self.custom: Any = None
        if model.loss is not None:
            loss = keras.losses.get(model.loss)
            name = model.loss if isinstance(model.loss, str) else _function_name(loss)
            if name not in self.family.keras_losses or getattr(loss, "label_smoothing", None):
                self.custom = loss
        self.loss_wants_labels = self.custom is not None and self._wants_labels(self.custom)
        self.metrics: list[tuple[keras.Metric, bool]] = []
        """Each compiled metric, and whether it takes the classes' numbers."""

    @property
    def target(self) -> Target:
        return self.model.target

    @property
    def family(self) -> Family:
        return self.target.family

    @property
    def likelihood(self) -> Family:
        """What Newton steps, evidence and bands take the loss to be."""
        return self.family if self.custom is None else OwnLoss(self.family, self.losses)

    def refit_family(self, rows: Rows, eta: Array) -> None:
        """Estimate any parameter of the family's own."""
        self.model.target = replace(
            self.target, family=self.family.refitted(rows.y, eta, rows.weights)
        )

    def losses(self, y: Tensor, eta: Tensor) -> Tensor:
        """Each row's loss, as (rows, outputs) or (rows, 1)."""
        if self.custom is None:
            return self.family.loss(y, eta)
        # A Loss object's `call` is its value for each row, before any reduction.
        function = self.custom.call if isinstance(self.custom, keras.Loss) else self.custom
        y, eta = map(self.target.in_target_units, (y, eta))
        predicted = eta if getattr(self.custom, "from_logits", False) else self.family.mean(eta)
        y = ops.argmax(y, axis=1)[:, None] if self.loss_wants_labels else y
        pair = [self._by_task(ops.cast(each, "float32")) for each in (y, predicted)]
        if not len((losses := function(*pair)).shape):
            losses = _row_by_row(function, pair, losses)
        return ops.reshape(ops.cast(losses, "float64"), (-1, len(self.target.tasks) or 1))

    def _by_task(self, values: Tensor) -> Tensor:
        """Keras averages over the last axis, so each task's label becomes a row of its own."""
        return ops.reshape(values, (-1, 1)) if self.target.tasks else values

    @property
    def units(self) -> Array:
        """Factors that turn `losses` into the target's units."""
        return np.square(
            self.target.scale if self.family.is_least_squares and not self.custom else [1.0]
        )

    def row_losses(self, rows: Rows, eta: Array) -> Array:
        """Each row's weighted loss in the target's units. Their mean is the reported loss."""
        losses = np.asarray(self.losses(rows.y, eta)) * self.units
        return np.mean(losses * rows.weights, axis=1) / rows.weights.mean()

    def scores(self, rows: Rows, eta: Array) -> dict[str, float]:
        """The loss without penalties, and the compiled metrics, in the target's units."""
        return self.scores_over([(rows, eta)])

    def scores_over(
        self,
        batches: Iterable[tuple[Rows, Array]],
        callbacks: keras.callbacks.CallbackList | None = None,
    ) -> dict[str, float]:
        """`scores`, over batches of rows with their η. Their weights have one unit."""
        callbacks, scores = callbacks or keras.callbacks.CallbackList(), {}
        self.reset()
        callbacks.on_test_begin()
        for number, batch in enumerate(batches):
            callbacks.on_test_batch_begin(number)
            callbacks.on_test_batch_end(number, scores := self.add(*batch))
        callbacks.on_test_end(scores)
        return scores

    def add(self, rows: Rows, eta: Array) -> dict[str, float]:
        """The scores since `reset`, with these rows."""
        self.totals += np.array([self.row_losses(rows, eta).mean(), 1]) * rows.weights.sum()
        return {"loss": float(self.totals[0] / self.totals[1])} | self._update_metrics(rows, eta)

    def reset(self) -> None:
        self.totals = np.zeros(2)
        compiled = getattr(self.model, "_compile_metrics", None)
        if compiled is not None and not self.metrics:
            if not compiled.built:
                shape = (1, 1 if self.target.tasks else self.target.outputs)
                compiled.build(ops.zeros(shape), ops.zeros(shape))
            self.metrics = [(m, self._wants_labels(m.update_state)) for m in compiled.metrics]
        for metric, _ in self.metrics:
            metric.reset_state()

    def _update_metrics(self, rows: Rows, eta: Array) -> dict[str, float]:
        if not self.metrics:
            return {}
        y = self.target.in_target_units(rows.y)
        mean = self.family.mean(self.target.in_target_units(eta))
        y, mean = (self._by_task(ops.cast(each, "float32")) for each in (y, mean))
        weights = ops.cast(rows.weights.ravel(), "float32")
        # A task's blank label counts in no metric.
        plain = ops.cast(weights > 0, "float32") if self.target.tasks else None
        for place, (metric, wants_labels) in enumerate(self.metrics):
            labels = ops.argmax(y, axis=1)[:, None] if wants_labels else y
            is_weighted = place >= self.model.unweighted_metrics
            metric.update_state(labels, mean, sample_weight=weights if is_weighted else plain)
        results = self.model._compile_metrics.result().items()
        return {name: float(v) if ops.size(v) == 1 else np.asarray(v) for name, v in results}  # type: ignore[misc]

    def _wants_labels(self, function: Callable[[Tensor, Tensor], object]) -> bool:
        """Whether a loss or a metric refuses one-hot labels, as all sparse ones do."""
        if (classes := self.target.outputs) == 1 or not self.target.classes:
            return False
        one_hot = ops.one_hot(np.arange(classes + 2) % classes, classes, dtype="float32")
        try:
            function(one_hot, (one_hot + 1 / classes) / 2)
        except (ValueError, tf.errors.InvalidArgumentError):
            return True
        return False


def _row_by_row(function: Callable, pair: list[Tensor], whole: Tensor) -> Tensor:
    """A loss that gives one number for a batch, as each row's, which weights and evidence need."""
    losses = tf.vectorized_map(lambda row: function(row[0][None], row[1][None]), pair)
    if (
        tf.executing_eagerly()
        and not np.isclose(whole, [np.mean(losses), np.sum(losses)], 1e-2).any()
    ):
        raise ValueError(
            "The loss given to compile is no mean over rows. Let it return a value for each row, "
            "as by a mean with axis=-1."
        )
    return losses


def _function_name(loss: Any) -> str | None:
    function = getattr(loss, "fn", loss)
    is_stock = getattr(function, "__module__", "").startswith("keras.")
    return getattr(function, "__name__", None) if is_stock else None
