"""Backpropagation: the Keras optimizer trains a phase's weights on mini-batches."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from kxnn.families import Tensor
from kxnn.maths.axes import Array
from kxnn.training.rows import Rows
from kxnn.training.run import Run, Solver

EAGER_STEPS = 8
"""Steps that cost less run one by one than tracing a graph does. Short phases end before it."""
XLA_STEPS = 400
"""A phase that has taken this many steps is long enough to repay XLA's compile time."""
LEARNING_RATES = {"random": 1e-2, "trained": 2e-3, "solved": 3e-4}
"""The default optimizer's rate, by what the phase starts from."""


class Backprop(Solver):
    """Trains the kept terms of the phase's kinds. The other terms are frozen."""

    def __init__(self, run: Run, start: str) -> None:
        self.run, self.network, self.model = run, run.network, run.model
        # What Newton steps solved is the family's loss, and no other.
        self.start = "random" if start == "solved" and run.objective.custom else start
        rows = len(run.train)
        wanted = max(rows / 16, 2048) if self.start == "solved" else np.clip(rows / 16, 32, 1024)
        self.batch_size = min(run.batch_size or int(np.ceil(rows / np.ceil(rows / wanted))), rows)
        self.steps = run.steps_per_epoch or -(-rows // self.batch_size)
        self.arrays = [tf.constant(array) for array in run.train.arrays()]
        # Relative to a constant model's loss, penalties and rates suit any target.
        constant = run.train.offset + self.network.intercept.numpy()
        losses = np.asarray(run.objective.losses(run.train.y, constant))
        self.unit = abs(float(run.train.average(losses).mean())) or 1.0

    def begin(self) -> None:
        self.slots = self.network.kept_slots()
        groups = [self.network.groups[kind] for kind in self.run.phase.trains if kind in self.slots]
        self.variables = [
            self.network.intercept,
            *(v for g in groups for v in g.trained_weights(self.run.phase.trains)),
        ]
        self.taken, self.best, self.waited = 0, np.inf, 0
        self.compiled: dict[bool, Callable[[Array], Tensor]] = {}
        if self.model.owns_optimizer:
            self.model.optimizer.learning_rate = LEARNING_RATES[self.start]

    def epoch(self) -> dict[str, float]:
        rows = len(self.run.train)
        order = self.run.rng.permutation(rows) if self.run.shuffle else np.arange(rows)
        batches = np.resize(order, (self.steps, self.batch_size)).astype("int32")
        stride = self.model.steps_per_execution if self._is_watched() else self.steps
        total = 0.0
        for first in range(0, self.steps, stride):
            self.run.callbacks.on_train_batch_begin(first)
            part = batches[first : first + stride]
            total += float(self._function()(part))
            self.taken += len(part)
            loss = total / (first + len(part))
            self.run.callbacks.on_train_batch_end(first + len(part) - 1, {"loss": loss})
            if self.model.stop_training:
                break
        if self.run.objective.has_metrics or self.run.validation is None:
            return self.run.objective.scores(*self.eta())
        return {"loss": loss}

    def observe(self, monitored: float) -> None:
        """Halve the default optimizer's rate on a plateau. A user's optimizer is left alone."""
        self.best, self.waited = (
            min(self.best, monitored),
            (self.waited + 1) * (monitored >= self.best),
        )
        if self.model.owns_optimizer and self.waited == self.run.phase.plateau:
            self.model.optimizer.learning_rate, self.waited = (
                self.model.optimizer.learning_rate / 2,
                0,
            )

    def eta(self) -> tuple[Rows, Array]:
        return self.run.train, self.run.eta(self.run.train)

    def _is_watched(self) -> bool:
        """Whether a callback wants to hear of batches, which rules out an epoch per call."""
        hooks = ["on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end"]
        stock = keras.callbacks.Callback
        return any(
            getattr(getattr(callback, hook), "__func__", None) is not getattr(stock, hook)
            for callback in self.run.callbacks.callbacks
            for hook in hooks
        )

    def _function(self) -> Callable[[Array], Tensor]:
        """The cheapest way to run the next batches: eagerly, as a graph, or under XLA."""
        choice = self.model.jit_choice
        is_short = (
            self.start == "solved" and max(self.taken, self.steps) + self.steps <= EAGER_STEPS
        )
        if self.model.run_eagerly or (is_short and choice == "auto"):
            return lambda batches: sum(map(self._step, batches))
        use_xla = (
            (self.start == "random" or self.taken >= XLA_STEPS) if choice == "auto" else choice
        )
        if use_xla not in self.compiled:
            signature = [tf.TensorSpec((None, self.batch_size), "int32")]
            self.compiled[use_xla] = tf.function(
                self._steps, input_signature=signature, autograph=False, jit_compile=use_xla
            ).get_concrete_function()
        return lambda batches: self.compiled[use_xla](tf.constant(batches))

    def _steps(self, batches: Tensor) -> Tensor:
        _, total = tf.while_loop(
            lambda step, _: step < tf.shape(batches)[0],
            lambda step, total: (step + 1, total + self._step(batches[step])),
            (0, np.float64(0)),
            parallel_iterations=1,
        )
        return total

    def _step(self, batch: Tensor) -> Tensor:
        """Update the weights, and return the batch's loss in the target's units."""
        positions, y, weights, offset = (tf.gather(array, batch) for array in self.arrays)
        with tf.GradientTape() as tape:
            total, penalty = self.network.training_pass(
                positions, self.slots, self.run.phase.trains
            )
            losses = self.run.objective.losses(y, ops.cast(total, "float64") + offset) * weights
            objective = ops.cast(ops.mean(losses), "float32") / self.unit + penalty
        gradients = tape.gradient(objective, self.variables, unconnected_gradients="zero")
        self.model.optimizer.apply([tf.convert_to_tensor(g) for g in gradients], self.variables)
        return ops.mean(losses * self.run.objective.units)
