"""Backpropagation: the Keras optimizer trains a phase's weights on mini-batches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from kxnn.data import branch_cells
from kxnn.data.rows import Rows
from kxnn.newton.bands import spline_fit
from kxnn.newton.penalised import PenalisedFit
from kxnn.terms.branches import Branch
from kxnn.training.job import Job, Solver
from kxnn.training.phases import Phase
from kxnn.training.stock import has_hook
from kxnn.utils.types import Array, Tensor

XLA_STEPS, XLA_ROWS = 1000, 5000
"""A phase repays XLA's compile time if it has taken so many steps, or starts at random on so many
rows."""
LEARNING_RATES = {"random": 1e-2, "trained": 2e-3, "solved": 3e-4}
"""The default optimizer's rate, by what the phase starts from."""
BRANCH_RATE, BRANCH_BATCHES = 3e-3, (32, 256)
"""With a user's network: the highest default rate, and the range of the batches' size."""
MOST_CELLS = 2**25
"""Of the branches' arrays, in the batches of one call."""


class Backprop(Solver):
    """Trains the kept terms of the phase's kinds. The other terms are frozen."""

    def __init__(
        self, job: Job, phase: Phase, callbacks: keras.callbacks.CallbackList, start: str
    ) -> None:
        self.job, self.network, self.model, self.workers = job, job.network, job.model, job.workers
        self.phase, self.callbacks, self.start, self.rows = phase, callbacks, start, job.data.train
        rows = len(self.rows)
        wanted = (
            np.clip(rows / 4, 2048, 65536)
            if self.start == "solved"
            else np.clip(rows / 16, 32, 1024)
        )
        self.trains_branches = Branch.kind in phase.trains
        if self.network.branches:
            wanted = np.clip(rows / 64, *BRANCH_BATCHES)
        size = min(
            self.job.schedule.batch_size or int(np.ceil(rows / np.ceil(rows / wanted))), rows
        )
        self.batch_size = size + -size % self.workers.replicas
        self.sizes = [rows, *self.job.data.shards.sizes.tolist()]
        self.steps = self.job.schedule.steps_per_epoch or sum(
            -(-each // self.batch_size) for each in self.sizes
        )
        self.passes, self.waiting = self._passes(), [np.zeros(0)]
        # Relative to a constant model's loss, penalties and rates suit any target.
        constant = self.rows.offset + self.network.intercept.numpy()
        losses = np.asarray(self.job.objective.losses(self.rows.y, constant))
        self.unit = abs(float(self.rows.average(losses).mean())) or 1.0

    def begin(self) -> None:
        restart_averages(self.model.optimizer)
        self.kept = self.network.by_kind()
        own = [
            w
            for kind in self.kept
            for w in self.network.groups[kind].trained_weights(self.phase.trains)
        ]
        for layer, cells in self.network.by_branch(self.rows) if self.trains_branches else ():
            layer.open(cells, self.problem(self.job.objective.likelihood).gradient)
            own += layer.trainable_weights
        self.variables = [
            each
            for each in {id(w): w for w in (self.network.intercept, *own)}.values()
            if each.trainable
        ]
        self.taken, self.best, self.waited = 0, np.inf, 0
        self.compiled: dict[bool, Callable[..., Tensor]] = {}
        if self.model.owns_optimizer:
            highest = BRANCH_RATE if self.trains_branches else np.inf
            own_rate = None if self.network.is_finished else self.phase.rate
            self.model.optimizer.learning_rate = min(
                own_rate or LEARNING_RATES[self.start], highest
            )

    def solved(self) -> PenalisedFit:
        network, family = self.network, self.job.objective.likelihood
        tables, intercept = network.read(), network.intercept.numpy()
        return spline_fit(
            family, network.shifted(self.rows), tables, intercept, network.requirements
        )

    def epoch(self) -> None:
        done = 0
        self.job.objective.reset()
        is_watched = has_hook(self.callbacks, "batch", "train_batch")
        stride = self.workers.share(self.model.steps_per_execution if is_watched else self.steps)
        while done < self.steps:
            batches = self._next(min(stride, self.steps - done))
            self.callbacks.on_train_batch_begin(done)
            with ExitStack() as stack:
                for callback in self.phase.callbacks:
                    stack.enter_context(callback.around_steps())
                eta = np.asarray(self._function(batches)(batches))
            done, self.taken = done + len(batches[0]), self.taken + len(batches[0])
            *labels, parts = batches[1:5]
            is_own = parts[..., 0] > 0
            rows = Rows.of(each[is_own] for each in (parts, *labels))
            self.logs = self.job.objective.add(rows, eta[is_own])
            self.callbacks.on_train_batch_end(done - 1, dict(self.logs))
            if self.workers.share(bool(self.model.stop_training)):
                break

    def scores(self) -> dict[str, float]:
        return dict(self.logs)

    def settle(self) -> None:
        """Take the weights' moving averages, if the optimizer keeps them."""
        self.model.optimizer.finalize_variable_values(self.model.optimizer._trainable_variables)

    def observe(self, logs: dict[str, float]) -> None:
        """Halve the default optimizer's rate on a plateau. A user's optimizer is left alone."""
        if (
            monitored := logs.get("loss" if self.job.data.validation is None else "val_loss")
        ) is None:
            return
        self.best, self.waited = (
            min(self.best, monitored),
            (self.waited + 1) * (monitored >= self.best),
        )
        if self.model.owns_optimizer and self.waited == self.phase.plateau:
            self.model.optimizer.learning_rate = self.model.optimizer.learning_rate / 2
            self.waited = 0

    def eta(self) -> Array:
        return self.job.eta(self.rows)

    def _passes(self) -> Iterator[list[Array]]:
        """Pass after pass over the rows, a shard at a time, as (steps, replicas, rows, columns).

        The rows' arrays are followed by each row's part in its batch, which is 0 for what fills up
        a last one, and by each branch's cells.
        """
        size = self.batch_size
        order = self.job.rng.permutation if self.job.schedule.shuffle else np.arange
        while True:
            for part in order(len(self.sizes)):
                rows = self.job.data.shards[part - 1] if part else self.rows
                shape = (
                    -(-len(rows) // size),
                    self.workers.replicas,
                    size // self.workers.replicas,
                )
                chosen = np.resize(order(len(rows)), shape)
                is_own = np.arange(chosen.size).reshape(*shape, 1) < len(rows)
                parts = is_own / is_own.mean(axis=(1, 2), keepdims=True)
                cells = (own[chosen] for _, own in self.network.by_branch(rows))
                yield [*(each.take(chosen, axis=0) for each in rows.arrays()), parts, *cells]

    def _next(self, steps: int) -> list[Array]:
        """Up to so many batches. An epoch goes on where the last one stopped."""
        waiting = self.waiting if len(self.waiting[0]) else next(self.passes)
        columns = [layer.column for layer in self.network.branches]
        width = self.batch_size * sum(column.cell_size for column in columns)
        steps = min(steps, 1 + MOST_CELLS // (1 + width))
        self.waiting, batches = [each[steps:] for each in waiting], [w[:steps] for w in waiting]
        return [*batches[:5], *map(branch_cells.stack, columns, batches[5:])]

    def _function(self, example: list[Array]) -> Callable[[list[Array]], Tensor]:
        """The cheapest way to run the next batches: eagerly, as a graph, or under XLA."""
        # Replicas meet in each step, which is slow eagerly, and which XLA does not compile.
        choice = False if self.workers.replicas > 1 else self.model.jit_choice
        if self.model.run_eagerly:
            return lambda batches: tf.stack(list(map(self._step, zip(*batches, strict=True))))
        is_long = self.taken >= XLA_STEPS or (
            self.start == "random" and sum(self.sizes) >= XLA_ROWS
        )
        # XLA reads no text, and is slow at convolutions on a processor.
        is_long &= not self.network.branches
        use_xla = is_long if choice == "auto" else choice
        if use_xla not in self.compiled:
            specs = [tf.TensorSpec((None, *each.shape[1:]), each.dtype) for each in example]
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
        strategy = self.workers.strategy
        shares = strategy.experimental_distribute_values_from_function(
            lambda replica: [
                tf.convert_to_tensor(a[replica.replica_id_in_sync_group]) for a in batch
            ]
        )
        return strategy.reduce("sum", strategy.run(self._replica_step, shares), axis=None)

    @tf.autograph.experimental.do_not_convert
    def _replica_step(
        self,
        positions: Tensor,
        y: Tensor,
        weights: Tensor,
        offset: Tensor,
        parts: Tensor,
        *cells: Tensor,
    ) -> Tensor:
        with tf.GradientTape() as tape:
            total, penalties = self.network.training_pass(positions, self.kept, self.phase.trains)
            total += sum(self.network.branched(cells, self.trains_branches))
            if self.trains_branches:
                own = (each for layer in self.network.branches for each in layer.losses)
                penalties["branches"] = sum(ops.cast(each, total.dtype) for each in own)
            eta = ops.cast(total, "float64") + offset
            losses = self.job.objective.losses(y, eta) * weights
            objective = ops.cast(ops.mean(losses * parts), total.dtype) / self.unit + sum(
                penalties.values()
            )
            # The optimizer sums the replicas' gradients.
            objective = self.model.optimizer.scale_loss(objective / self.workers.replicas)
        if self.variables:
            values = [each.value for each in self.variables]
            gradients = tape.gradient(objective, values, unconnected_gradients="zero")
            self.model.optimizer.apply(list(map(tf.convert_to_tensor, gradients)), self.variables)
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        return tf.one_hot(replica, self.workers.replicas, dtype="float64")[:, None, None] * eta


def unwrapped(optimizer: keras.Optimizer) -> keras.Optimizer:
    """The optimizer that takes the steps, inside any that scales the loss."""
    return getattr(optimizer, "inner_optimizer", optimizer)


def restart_averages(optimizer: keras.Optimizer) -> None:
    """Start an optimizer's moving averages from weights that were set without it."""
    optimizer = unwrapped(optimizer)
    averages = (
        optimizer._model_variables_moving_average if optimizer.use_ema and optimizer.built else []
    )
    for average, weight in zip(averages, optimizer._trainable_variables, strict=False):
        average.assign(weight)
