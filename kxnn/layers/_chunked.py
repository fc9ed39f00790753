"""Runs a tensor function over the rows of a table, in the cheapest way for their number."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from keras import tree

from kxnn.maths.axes import chunks
from kxnn.utils.threads import in_threads
from kxnn.utils.types import Array, Tensor

EAGER_CALLS = 10
"""Calls that cost about as much run eagerly as compiling does."""
XLA_CELLS = 4_000_000
"""Rows times width from which XLA repays its compile time within one call."""
FEW_ROWS = 4
"""Repeated calls on up to this many rows share one XLA program, which is the quickest to start."""


class ChunkRunner:
    """Applies a function of a (rows, columns) float64 matrix: eagerly, as a graph, or under XLA."""

    def __init__(self, function: Callable[[Tensor], Any]) -> None:
        self.function = function
        self.compiled: dict[int | None, Callable[[Tensor], Any]] = {}
        self.calls = self.cells = 0

    def run(
        self, vectors: Sequence[Array], rows: int, width: int, keep: Callable[..., None]
    ) -> None:
        """Pass each chunk's rows and result to `keep`. The function holds `width` values a row."""
        parts, size = chunks(rows, width), None
        self.calls, self.cells = self.calls + 1, self.cells + rows * width
        if self.cells >= XLA_CELLS and len(parts) > 1:
            size = parts[0].stop
        elif self.calls > EAGER_CALLS and rows <= FEW_ROWS:
            size = FEW_ROWS
        is_eager = size is None and self.calls <= EAGER_CALLS
        function = self._on_columns if is_eager else self._compiled(size, len(vectors))

        def compute(part: slice) -> None:
            count = min(part.stop, rows) - part.start
            columns = np.zeros((len(vectors), size or count))
            for column, vector in zip(columns, vectors, strict=True):
                column[:count] = vector[part]
            results = function(tf.constant(columns))
            keep(part, *(np.asarray(each)[:count] for each in tree.flatten(results)))

        # XLA runs a call on one core, and a graph on all.
        in_threads(compute, parts, rows if size else 0)

    def _on_columns(self, columns: Tensor) -> Any:
        return self.function(tf.transpose(columns))

    def _compiled(self, size: int | None, columns: int) -> Callable[[Tensor], Any]:
        if size not in self.compiled:
            graph = tf.function(self._on_columns, autograph=False, jit_compile=size is not None)
            spec = tf.TensorSpec((columns, size), "float64")
            self.compiled[size] = graph.get_concrete_function(spec)
        return self.compiled[size]
