"""Branches: terms that a user's network computes from a column of text or arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from keras import ops

from kxnn.data import branch_cells
from kxnn.data.column import Column
from kxnn.data.rows import Rows
from kxnn.layers._hidden import FullPrecision, add_filled
from kxnn.maths.axes import Axis
from kxnn.maths.kernels import Prior
from kxnn.terms.sides import Side
from kxnn.terms.term import Effect, Term
from kxnn.utils.types import Array, Tensor

PERCENTILES = np.arange(101.0)
CELLS_PER_BATCH = 2**21
OPENING_ROWS, OPENING_SIZE = 1000, 0.2
"""A new branch is centred on so many rows, and its standard deviation cut to this."""


@dataclass(frozen=True, eq=False)
class PercentileSide(Side):
    """The training rows in the order of a branch's values, which is all that a table can show."""

    source: Any = None
    """The `Column` that the branch reads."""

    def cells(self, frame: pd.DataFrame, positions: Callable[[], Array]) -> pd.Series:
        return frame[self.source.name]


@dataclass(frozen=True)
class Branch(Term):
    """Its table holds the percentiles of its values. Rows are scored by its `layer`."""

    layer: Any = field(default=None, compare=False, repr=False)

    kind = "branch"

    def name(self, rank: int) -> str:
        return self.layer.column.name

    def reasons(self, name: str) -> dict[str, Side]:
        return {self.layer.column.name: self.sides[0]}


class BranchLayer(FullPrecision):
    """A network and a linear head: a batch of cells to (rows, outputs), in standard units."""

    def __init__(
        self,
        column: Column,
        feature: int,
        network: keras.Layer,
        outputs: int,
        seed: int | None,
        width: int | None,
    ) -> None:
        """`width` is that of the network's output. A file gives it, before any vocabulary."""
        super().__init__(name=f"branch_{feature}", autocast=False)
        self.column, self.feature, self.network, self.outputs = column, feature, network, outputs
        rng, width = np.random.default_rng(seed), width or self._width()
        if not network.built:
            dtype = "string" if column.served_as_text else "float32"
            network(keras.KerasTensor((None, *(column.shape or ())), dtype))
        head = np.eye(width) if width == outputs else rng.normal(0, width**-0.5, (width, outputs))
        self.head = add_filled(self, "head", head, trainable=True)
        self.blank = add_filled(self, "blank", np.zeros(outputs), trainable=True)
        self.centre = add_filled(self, "centre", np.zeros(outputs))
        self.is_open = add_filled(self, "is_open", np.zeros(()))
        """It adds nothing until its training begins, nor if that is undone."""
        self.percentiles = add_filled(self, "percentiles", np.zeros((len(PERCENTILES), outputs)))
        self.deviation = add_filled(self, "deviation", np.zeros(outputs))
        for dropout in (g for each in network._flatten_layers() for g in each._seed_generators):
            dropout.state.assign([rng.integers(2**31), 0])
        self.built = True

    def _width(self) -> int:
        blank = branch_cells.read(self.column, pd.Series([None] * 2))
        try:
            return self._features(tf.constant(branch_cells.stack(self.column, blank)))[0].shape[1]
        except (ValueError, TypeError, tf.errors.OpError) as error:
            holds = "text" if self.column.served_as_text else f"arrays of shape {self.column.shape}"
            raise ValueError(
                f"The branch for {self.column.name!r} cannot read that column, which holds {holds}."
                " It needs one input and one output, and for text an Input of dtype 'string' and a "
                f"TextVectorization on which adapt was called. Keras says: {error}"
            ) from error

    def _features(self, cells: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        """The network's (rows, width) output, and the (rows, 1) marks of blanks."""
        if self.column.served_as_text:
            cells = tf.strings.strip(tf.reshape(cells, [-1]))
            is_blank = cells == ""
        else:
            cells = tf.reshape(tf.cast(cells, "float32"), [-1, *(self.column.shape or ())])
            is_known = tf.math.is_finite(cells)
            is_blank = ~tf.reduce_any(is_known, list(range(1, len(cells.shape))))
            cells = tf.where(is_known, cells, 0.0)
        # Text with no word in it has no masked mean, and one NaN would spoil every gradient.
        is_masked = any(
            getattr(each, "mask_zero", False) for each in self.network._flatten_layers()
        )
        if training and is_masked:
            is_blank |= _lacks_number(self._run(cells, False))
        filler = "blank" if self.column.served_as_text else 1.0
        marks = tf.reshape(is_blank, [-1] + [1] * (len(cells.shape) - 1))
        found = self._run(tf.where(marks, filler, cells), training)
        is_blank = (is_blank | _lacks_number(found))[:, None]
        return tf.where(is_blank, tf.zeros_like(found), found), is_blank

    def _run(self, cells: Tensor, training: bool) -> Tensor:
        (found,) = keras.tree.flatten(self.network(cells, training=training))
        return ops.cast(tf.reshape(found, (tf.shape(cells)[0], -1)), self.dtype)

    def call(self, cells: Tensor, training: bool = False) -> Tensor:
        features, is_blank = self._features(cells, training)
        values = ops.matmul(features, self.head) - self.centre
        return self.is_open * ops.where(is_blank, self.blank, values)

    def values(self, cells: Array) -> Array:
        """`call` on any number of the cells that `branch_cells.read` gives."""
        if not len(cells) or not self.is_open.numpy():
            return np.zeros((len(cells), self.outputs))
        size = np.clip(CELLS_PER_BATCH // self.column.cell_size, 8, 2048)
        parts = (slice(start, start + size) for start in range(0, len(cells), size))
        batches = (tf.constant(branch_cells.stack(self.column, cells[rows])) for rows in parts)
        return np.concatenate([self(batch) for batch in batches], dtype=float)

    def open(self, cells: Array, scores: Array) -> None:
        """Let it add to η: with the sign of the rows' `scores`, and too little to do harm."""
        if not self.is_open.numpy():
            self.is_open.assign(1.0)
            some = slice(None, None, 1 + len(cells) // OPENING_ROWS)
            values = self.values(cells[some])
            signs = np.where(np.sum((values - values.mean(axis=0)) * scores[some], 0) < 0, -1, 1)
            scale = signs * OPENING_SIZE / np.maximum(values.std(axis=0), OPENING_SIZE)
            self.head.assign(self.head.numpy() * scale)
            self.centre.assign((self.centre.numpy() + values.mean(axis=0)) * scale)

    def measure(self, cells: Array, rows: Rows) -> Array:
        """Centre it on these rows, note its spread, and return the mean that it has lost."""
        values, shares = self.values(cells), rows.shares()
        values -= (mean := shares @ values)
        self.centre.assign_add(mean)
        # Where no row was blank, a blank stays at the average.
        self.blank.assign_sub(mean * (values == self.blank.numpy() - mean).any(axis=0))
        ranked = np.percentile(values, PERCENTILES, 0, method="inverted_cdf", weights=shares)
        self.percentiles.assign(ranked)
        self.deviation.assign(np.sqrt(shares @ values**2))
        return mean

    def effect(self) -> tuple[Branch, Effect]:
        axis, name = Axis.even(len(PERCENTILES)), f"percentile of {self.column.name}"
        shown = Column(name, "number", axis, False, tuple(PERCENTILES.tolist()))
        side = PercentileSide(shown, self.feature, axis, source=self.column)
        values, deviation = (w.numpy().astype(float) for w in (self.percentiles, self.deviation))
        term = Branch(self.feature, (self.feature,), (side,), layer=self)
        return term, Effect(values, 0 * values, axis.mass, deviation)


def _lacks_number(features: Tensor) -> Tensor:
    return tf.reduce_any(tf.math.is_nan(features), axis=1)


def as_covariates(layers: Sequence[BranchLayer], rows: Rows) -> tuple[Rows, list[Term]]:
    """A straight term in each branch's values, which take the place of its column's positions.

    Beside these, the band of a column that moves with a branch widens as it would in a GLM.
    """
    if rows.cells is None:
        return rows, []
    positions, terms = rows.positions.copy(), list[Term]()
    for layer, cells in zip(layers, rows.cells.T, strict=True):
        values, f = layer.values(cells)[:, layer.deviation.numpy().argmax()], layer.feature
        if np.ptp(values):
            positions[:, f] = (values - values.min()) / np.ptp(values)
            terms.append(
                Branch(f, (f,), (Side(layer.column, f, Axis.even(2)),), Prior(is_kept=True))
            )
    return replace(rows, positions=positions), terms
