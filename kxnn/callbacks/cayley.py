"""Steers the Cayley update of orthogonal projections."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf

from kxnn.layers.projection import Projection, cayley_step
from kxnn.training.backprop import unwrapped
from kxnn.training.phases import PhaseCallback
from kxnn.utils.types import Tensor


class CayleyStep(PhaseCallback):
    """Gives each orthogonal `Projection` the Cayley update on every mini-batch.

    A callback never sees gradients. So while a step is traced or run, this one takes the
    projections' gradients out of the optimizer's `apply`. It works in any Keras model, with XLA,
    loss scaling and any `steps_per_execution`, and an interrupted fit leaves nothing of it behind.

    Args:
        step_size: The step τ. It shrinks in proportion when the learning rate does.
    """

    hears_batches, needs_backpropagation = False, True

    def __init__(self, step_size: float = 0.3) -> None:
        super().__init__()
        self.step_size = step_size

    def on_train_begin(self, logs: Any = None) -> None:
        projections = [
            each for each in self.model._flatten_layers() if isinstance(each, Projection)
        ]
        self.kernels = [each.kernel for each in projections if each.orthogonal]
        self.first_rate, self.train_function = 0.0, None
        if hasattr(self.model, "make_phases"):
            defaults = (each for phase in self.model.make_phases() for each in phase.callbacks)
            if not any(isinstance(each, CayleyStep) for each in defaults):
                raise ValueError(
                    "CayleyStep moves orthogonal directions by backpropagation. That needs an ExNN "
                    "with init='random', or with an L1 penalty."
                )
            return
        if not self.kernels:
            raise ValueError("CayleyStep needs a model with a Projection(orthogonal=True).")
        if not self.model.optimizer.built:
            self.model.optimizer.build(self.model.trainable_variables)
        # Stock `fit` gets a second training function, and keeps its own for later fits.
        stock = self.model.train_function
        self.model.make_train_function(force=True)
        self.train_function, self.model.train_function = self.model.train_function, stock

    def on_train_end(self, logs: Any = None) -> None:
        self.kernels, self.train_function = [], None

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.first_rate = self.first_rate or float(self.model.optimizer.learning_rate.numpy())

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        stock, own = self.model.train_function, self.train_function
        if own is None:
            return

        def once(iterator: Any) -> Any:
            self.model.train_function = stock
            with self.around_steps():
                return own(iterator)

        self.model.train_function = once

    @contextmanager
    def around_steps(self) -> Iterator[None]:
        optimizer = unwrapped(self.model.optimizer)
        vars(optimizer)["apply"] = self._intercepting(optimizer)
        try:
            yield
        finally:
            del vars(optimizer)["apply"]

    def _intercepting(self, optimizer: keras.Optimizer) -> Callable[..., None]:
        def intercept(
            grads: Sequence[Tensor], trainable_variables: Sequence[Tensor] | None = None
        ) -> None:
            others = []
            variables = trainable_variables or self.model.trainable_variables
            for gradient, variable in zip(grads, variables, strict=True):
                if gradient is not None and any(variable is kernel for kernel in self.kernels):
                    decay = optimizer.learning_rate / self.first_rate if self.first_rate else 1.0
                    step = keras.ops.cast(
                        self.step_size * keras.ops.minimum(decay, 1.0), gradient.dtype
                    )
                    # Each replica holds a share of the gradient, which the optimizer would sum.
                    total = tf.distribute.get_replica_context().all_reduce("sum", gradient)
                    total /= optimizer.loss_scale_factor or 1
                    variable.assign(cayley_step(variable.value, total, step))
                else:
                    others.append((gradient, variable))
            if others:
                type(optimizer).apply(optimizer, *map(list, zip(*others, strict=True)))

        return intercept
