"""Backpropagation: the Keras optimizer trains a phase's weights on mini-batches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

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
        wanted = (
            np.clip(rows / 4, 2048, 65536)
            if self.start == "solved"
            else np.clip(rows / 16, 32, 1024)
        )
        size = min(run.batch_size or int(np.ceil(rows / np.ceil(rows / wanted))), rows)
        self.batch_size = size + -size % run.team.replicas
        self.sizes = [rows, *run.shards.sizes.tolist()]
        self.steps = run.steps_per_epoch or sum(-(-each // self.batch_size) for each in self.sizes)
        self.passes, self.waiting = self._passes(), [np.zeros(0)]
        # Relative to a constant model's loss, penalties and rates suit any target.
        constant = run.train.offset + self.network.intercept.numpy()
        losses = np.asarray(run.objective.losses(run.train.y, constant))
        self.unit = abs(float(run.train.average(losses).mean())) or 1.0

    def begin(self) -> None:
        self.slots = self.network.kept_slots()
        groups = [self.network.groups[kind] for kind in self.run.phase.trains if kind in self.slots]
        own = [each for group in groups for each in group.trained_weights(self.run.phase.trains)]
        self.variables = [each for each in (self.network.intercept, *own) if each.trainable]
        self.taken, self.best, self.waited = 0, np.inf, 0
        self.compiled: dict[bool, Callable[..., Tensor]] = {}
        if self.model.owns_optimizer:
            self.model.optimizer.learning_rate = LEARNING_RATES[self.start]

    def epoch(self) -> None:
        run, done = self.run, 0
        run.objective.reset()
        is_watched = has_hook(run.callbacks, "batch", "train_batch")
        stride = run.team.share(self.model.steps_per_execution if is_watched else self.steps)
        while done < self.steps:
            batches = self._next(min(stride, self.steps - done))
            run.callbacks.on_train_batch_begin(done)
            with ExitStack() as stack:
                for callback in run.phase.callbacks:
                    stack.enter_context(callback.around_steps())
                eta = np.asarray(self._function()(batches))
            done, self.taken = done + len(batches[0]), self.taken + len(batches[0])
            *labels, parts = batches[1:]
            is_own = parts[..., 0] > 0
            rows = Rows(parts[is_own], *(each[is_own] for each in labels))
            self.logs = run.objective.add(rows, eta[is_own])
            run.callbacks.on_train_batch_end(done - 1, dict(self.logs))
            if run.team.share(bool(self.model.stop_training)):
                break

    def scores(self) -> dict[str, float]:
        return dict(self.logs)

    def settle(self) -> None:
        """Take the weights' moving averages, if the optimizer keeps them."""
        self.model.optimizer.finalize_variable_values(self.model.optimizer._trainable_variables)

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

    def _passes(self) -> Iterator[list[Array]]:
        """Pass after pass over the rows, a shard at a time, as (steps, replicas, rows, columns).

        The last array is each row's part in its batch, which is 0 for what fills up a last one.
        """
        run, size = self.run, self.batch_size
        order = run.rng.permutation if run.shuffle else np.arange
        while True:
            for part in order(len(self.sizes)):
                rows = run.shards[part - 1] if part else run.train
                shape = (-(-len(rows) // size), run.team.replicas, size // run.team.replicas)
                chosen = np.resize(order(len(rows)), shape)
                is_own = np.arange(chosen.size).reshape(*shape, 1) < len(rows)
                parts = is_own / is_own.mean(axis=(1, 2), keepdims=True)
                yield [*(each.take(chosen, axis=0) for each in rows.arrays()), parts]

    def _next(self, steps: int) -> list[Array]:
        """Up to so many batches. An epoch goes on where the last one stopped."""
        waiting = self.waiting if len(self.waiting[0]) else next(self.passes)
        self.waiting = [each[steps:] for each in waiting]
        return [each[:steps] for each in waiting]

    def _function(self) -> Callable[[list[Array]], Tensor]:
        """The cheapest way to run the next batches: eagerly, as a graph, or under XLA."""
        # Replicas meet in each step, which is slow eagerly, and which XLA does not compile.
        choice = False if self.run.team.replicas > 1 else self.model.jit_choice
        is_short = (
            self.start == "solved" and max(self.taken, self.steps) + self.steps <= EAGER_STEPS
        )
        if self.model.run_eagerly or (is_short and choice == "auto"):
            return lambda batches: tf.stack(list(map(self._step, zip(*batches, strict=True))))
        use_xla = (
            (self.start == "random" or self.taken >= XLA_STEPS) if choice == "auto" else choice
        )
        if use_xla not in self.compiled:
            specs = [tf.TensorSpec((None, *each.shape[1:]), each.dtype) for each in self.waiting]
            graph = tf.function(self._steps, autograph=False, jit_compile=use_xla)
            self.compiled[use_xla] = graph.get_concrete_function(*specs)
        return lambda batches: self.compiled[use_xla](*map(tf.constant, batches))

    def _steps(self, *batches: Tensor) -> Tensor:
        steps, outputs = tf.shape(batches[0])[0], self.network.intercept.shape[0]
        _, etas = tf.while_loop(
            lambda step, _: step < steps,
            lambda step, etas: (step + 1, etas.write(step, self._step([b[step] for b in batches]))),
            (0, tf.TensorArray("float64", steps, element_shape=(*batches[0].shape[1:3], outputs))),
            parallel_iterations=1,
        )
        return etas.stack()

    def _step(self, batch: Sequence[Tensor]) -> Tensor:
        """Update the weights. Returns the (replicas, rows, outputs) η that they gave before."""
        strategy = self.run.team.strategy
        shares = strategy.experimental_distribute_values_from_function(
            lambda replica: [
                tf.convert_to_tensor(a[replica.replica_id_in_sync_group]) for a in batch
            ]
        )
        return strategy.reduce("sum", strategy.run(self._replica_step, shares), axis=None)

    @tf.autograph.experimental.do_not_convert
    def _replica_step(
        self, positions: Tensor, y: Tensor, weights: Tensor, offset: Tensor, parts: Tensor
    ) -> Tensor:
        with tf.GradientTape() as tape:
            total, penalty = self.network.training_pass(
                positions, self.slots, self.run.phase.trains
            )
            eta = ops.cast(total, "float64") + offset
            losses = self.run.objective.losses(y, eta) * weights
            objective = ops.cast(ops.mean(losses * parts), total.dtype) / self.unit + penalty
            # The optimizer sums the replicas' gradients.
            objective = self.model.optimizer.scale_loss(objective / self.run.team.replicas)
        if self.variables:
            gradients = tape.gradient(objective, self.variables, unconnected_gradients="zero")
            self.model.optimizer.apply(list(map(tf.convert_to_tensor, gradients)), self.variables)
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        return tf.one_hot(replica, self.run.team.replicas, dtype="float64")[:, None, None] * eta


def has_hook(callbacks: keras.callbacks.CallbackList, *events: str) -> bool:
    """Whether a callback wants to hear of these batches, which rules out running them as one."""
    hooks = [f"on_{event}_{end}" for event in events for end in ("begin", "end")]
    stock = keras.callbacks.Callback
    return any(
        getattr(getattr(callback, hook), "__func__", None) is not getattr(stock, hook)
        for callback in callbacks.callbacks
        for hook in hooks
        if getattr(callback, "hears_batches", True)
    )


def unwrapped(optimizer: keras.Optimizer) -> keras.Optimizer:
    """The optimizer that takes the steps, inside any that scales the loss."""
    return getattr(optimizer, "inner_optimizer", optimizer)


def restart_averages(optimizer: keras.Optimizer) -> None:
    """Start an optimizer's moving averages from weights that were set without it."""
    optimizer = unwrapped(optimizer)
    averages = optimizer._model_variables_moving_average if optimizer.use_ema else []
    for average, weight in zip(averages, optimizer._trainable_variables, strict=False):
        average.assign(weight)
