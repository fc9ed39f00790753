"""Scores rows from a fitted model's tables. `predict`, `explain` and the SavedModel all use it."""

import os
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

from kxnn.families import Tensor
from kxnn.layers import FeatureEncoder
from kxnn.layers.network import AdditiveNetwork
from kxnn.maths.axes import Array, chunks
from kxnn.target import Target

EAGER_CALLS = 10
"""Calls that cost about as much run eagerly as tracing a graph does."""
XLA_CELLS = 4_000_000
"""Rows times terms from which XLA repays its compile time within one call."""


class UnseenValuesWarning(UserWarning):
    """Some rows hold a level or a blank that training never saw."""


class Scorer:
    """A model's tables at one moment, with the subnetworks already run on their knots."""

    def __init__(self, encoder: FeatureEncoder, network: AdditiveNetwork, target: Target) -> None:
        self.encoder, self.network, self.target = encoder, network, target
        self.terms = network.kept()
        self.lookups = {
            kind: {name: np.asarray(part) for name, part in lookup.items() if name != "shapes"}
            for kind, lookup in network.tabulate().items()
        }
        self.intercept = target.in_target_units(network.intercept.numpy().astype(float))
        self._used = np.array(sorted({f for term in self.terms for f in term.features}), "int32")
        self._variables = [weight.value for weight in network.weights]
        self._fingerprint = self._read_fingerprint()
        self._compiled: dict[tuple, Callable[[Array], tuple[Tensor, Tensor]]] = {}
        self._calls = 0

    def is_current(self, target: Target) -> bool:
        """Whether the model is still the one that these tables came from."""
        return target is self.target and self._read_fingerprint() == self._fingerprint

    def _read_fingerprint(self) -> list[bytes]:
        return [bytes(memoryview(each.read_value())) for each in self._variables]

    def contributions(self, positions: Tensor) -> Tensor:
        """The (rows, terms, outputs) float64 values of the terms, on the scale of η."""
        values = self.network.contributions(self.lookups, positions)
        return ops.cast(values, "float64") * np.array(self.target.scale)

    def eta(self, contributions: Tensor, offset: Tensor) -> Tensor:
        return ops.sum(contributions, axis=1) + self.intercept + offset

    def etas(self, values: Array, offset: Any) -> Array:
        """The (rows, outputs) η of a matrix from `Schema.read`."""
        return self._score(values, True, np.asarray) + np.asarray(offset)

    def apply(self, function: Callable[[Array], Array], values: Array) -> Array:
        """A function of the contributions, over a matrix from `Schema.read`, in bounded memory."""
        return self._score(values, False, function)

    def _score(self, values: Array, summed: bool, function: Callable[[Array], Array]) -> Array:
        width = max(values.shape[1], len(self.terms))
        parts = chunks(len(values), width)
        size = parts[0].stop if len(values) * width >= XLA_CELLS else None
        compute = self._function(summed, size, values.shape[1])

        def score(rows: slice) -> tuple[Array, Array]:
            chunk = values[rows]
            count = len(chunk)
            if size and count < size:
                chunk = np.pad(chunk, [(0, size - count), (0, 0)])
            result, unseen = (np.asarray(each)[:count] for each in compute(chunk))
            return function(result), unseen

        if size:
            # XLA runs a call on one core.
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                results = list(pool.map(score, parts))
        else:
            results = list(map(score, parts))
        scores, unseen = map(np.concatenate, zip(*results, strict=True))
        self._warn(unseen)
        return scores

    def _function(self, summed: bool, size: int | None, columns: int) -> Callable[[Array], Any]:
        """The cheapest way to score chunks: eagerly, as a graph, or at one `size` under XLA."""
        self._calls += 1
        compute = partial(self._compute, summed)
        if size is None and self._calls <= EAGER_CALLS:
            return compute
        if (summed, size) not in self._compiled:
            graph = tf.function(compute, autograph=False, jit_compile=size is not None)
            spec = tf.TensorSpec((size, columns), "float64")
            self._compiled[summed, size] = graph.get_concrete_function(spec)
        return lambda chunk: self._compiled[summed, size](tf.constant(chunk))

    def _compute(self, summed: bool, values: Tensor) -> tuple[Tensor, Tensor]:
        positions = self.encoder.locate(values)
        contributions = self.contributions(positions)
        unseen = tf.gather(positions, self._used, axis=1) < 0
        return self.eta(contributions, 0.0) if summed else contributions, unseen

    def _warn(self, unseen: Array) -> None:
        if unseen.any():
            counts = zip(self._used, unseen.sum(axis=0), strict=True)
            found = ", ".join(f"{self.encoder.schema.names[c]!r} ({n})" for c, n in counts if n)
            warnings.warn(
                f"{unseen.any(axis=1).sum()} of {len(unseen)} rows hold a level or a blank that "
                f"training never saw, in {found}. Those terms contribute their average, 0.",
                UnseenValuesWarning,
                stacklevel=6,
            )
