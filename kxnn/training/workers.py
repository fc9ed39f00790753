"""The workers of a `tf.distribute` strategy, and how they agree."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kxnn.utils.types import Array


class Workers:
    """Every worker runs the same fit, and takes the chief's word wherever a decision is made.

    Each worker must make the same calls in the same order. A single machine runs the same code
    as a cluster with one worker.
    """

    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self.strategy, self.replicas = strategy, strategy.num_replicas_in_sync
        self.is_chief = strategy.extended.should_checkpoint if self.is_cluster else True

    @property
    def is_cluster(self) -> bool:
        return self.replicas > 1 and self.replicas > len(self.strategy.extended.worker_devices)

    def on_chief(self, function: Callable[..., object], *args: Any, **options: Any) -> None:
        """Call a function that writes files, on the chief alone."""
        if self.is_chief:
            self.alone(function, *args, **options)

    def alone(self, function: Callable[..., object], *args: Any, **options: Any) -> None:
        """Call a function that the other workers may not be calling."""
        if not (self.is_cluster and tf.distribute.has_strategy()):
            function(*args, **options)
            return
        # Keras makes variables as it saves and loads. In a strategy's scope that waits for every
        # worker, and a new thread is outside the scope.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(function, *args, **options).result()

    def share(self, value: Any) -> Any:
        """The chief's value, which JSON must be able to hold."""
        if not self.is_cluster:
            return value
        return json.loads(self._broadcast(json.dumps(value).encode()))

    def share_variables(self, variables: Sequence[keras.Variable]) -> None:
        """Give the variables the chief's values."""
        if not self.is_cluster:
            return
        values = [np.asarray(variable.numpy()) for variable in variables]
        data, start = self._broadcast(b"".join(value.tobytes() for value in values)), 0
        for variable, value in zip(variables, values, strict=True):
            shared = np.frombuffer(data, value.dtype, value.size, start).reshape(value.shape)
            start += value.nbytes
            if not np.array_equal(shared, value):
                variable.assign(shared)

    def check_same(self, checksums: Callable[[], list[int]]) -> None:
        """Fail on every worker unless all hold the same rows."""
        if not self.is_cluster:
            return
        own = checksums()
        if self._sum(np.array([self.share(own) != own], "int64")).any():
            raise ValueError(
                "The workers were given different rows. Give each the whole data in the same "
                "order, with no unseeded shuffle: fit shares out each batch by itself."
            )

    def _broadcast(self, data: bytes) -> bytes:
        size = int(self._sum(np.array([len(data) * self.is_chief], "int64"))[0])
        padded = (data if self.is_chief else b"").ljust(size + -size % 8, b"\0")
        return self._sum(np.frombuffer(padded, "int64")).tobytes()[:size]

    def _sum(self, values: Array) -> Array:
        """The sum over the workers. A worker's first replica speaks for it."""
        parts = iter([values])
        spread = self.strategy.experimental_distribute_values_from_function(
            lambda _: tf.constant(next(parts, np.zeros_like(values)))
        )
        return self.strategy.reduce("sum", spread, axis=None).numpy()
