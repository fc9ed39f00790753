"""Scores rows from a fitted model's tables. `predict`, `explain` and the SavedModel all use it."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from keras import ops

from kxnn.data.batches import Steps
from kxnn.data.inputs import labelled
from kxnn.data.rows import Rows
from kxnn.data.schema import Schema
from kxnn.data.target import Target, total_offset
from kxnn.data.unseen import ABSURD_WIDTHS, one_warning
from kxnn.layers import FeatureEncoder
from kxnn.layers import _grids as grids
from kxnn.layers._chunked import ChunkRunner
from kxnn.terms.branches import Branch
from kxnn.terms.term import Lookup, Term, contributions, stacked
from kxnn.utils.types import Array, Tensor


class Scorer:
    """Tables in the target's units, stacked by kind. Contributions come in the tables' order."""

    def __init__(
        self, schema: Schema, target: Target, intercept: Array, tables: Mapping[Term, Array]
    ) -> None:
        self.encoder, self.target, self.intercept = FeatureEncoder(schema), target, intercept
        self.branches = sorted(term for term in tables if isinstance(term, Branch))
        by_kind = sorted(tables.keys() - self.branches)
        self.used = sorted({feature for term in by_kind for feature in term.features})
        self.columns = np.array(self.used or [0], "int32")
        """The numbers of the columns that rows are scored from. A tensor needs at least one."""
        where = {feature: place for place, feature in enumerate(self.used)}
        self.lookups = []
        for _, group in groupby(by_kind, lambda term: term.kind):
            terms = list(group)
            standard = [tables[term] / target.scale for term in terms]
            whole = stacked(standard, np.max([each.shape for each in standard], axis=0))
            self.lookups.append(
                Lookup(terms, whole.astype("float32"), terms[0].reader(terms, where))
            )
        places = {term: place for place, term in enumerate([*by_kind, *self.branches])}
        self._order = np.array([places[term] for term in tables], "int32")
        self._width = max(sum(len(term.features) for term in tables), 1)
        self._runners: dict[tuple[str, ...], ChunkRunner] = {}

    def at_positions(self, positions: Tensor, branched: Tensor = None) -> tuple[Tensor, Tensor]:
        """η before any offset, and the contributions, from the positions of `columns`.

        `branched` is the branches' values side by side, in standard units. Without it they are 0.
        """
        standard = contributions(self.lookups, positions, self.target.outputs)
        if self.branches:
            shape = ops.shape(positions)[0], len(self.branches), self.target.outputs
            own = ops.zeros(shape) if branched is None else ops.reshape(branched, shape)
            standard = ops.concatenate([standard, ops.cast(own, standard.dtype)], axis=1)
        parts = ops.cast(standard, "float64") * np.array(self.target.scale)
        return ops.sum(parts, axis=1) + self.intercept, grids.take(parts, self._order, axis=1)

    def outputs(
        self, values: Tensor, shifts: Mapping[str, Tensor], branched: Tensor
    ) -> dict[str, Tensor]:
        """Everything about a matrix of the numbers and level slots of `columns`, as tensors."""
        positions = self.encoder.locate(values, self.columns)
        eta, parts = self.at_positions(positions, branched)
        eta += total_offset(shifts)
        far = (self.encoder.is_far(values, positions, self.columns, w) for w in (0, ABSURD_WIDTHS))
        marks = ops.cast(positions < 0, "int8") - sum(ops.cast(each, "int8") for each in far)
        return {
            "marks": marks[:, : len(self.used)],
            "contributions": parts,
            "eta": eta,
            "mean": self.target.family.mean(eta),
        }

    def score(self, output: str, frame: pd.DataFrame, shifts: Mapping[str, Array]) -> Array:
        """The rows' (rows, outputs) "eta" or "mean"."""
        scores = np.empty((len(frame), self.target.outputs))
        self._run(output, frame, shifts, scores.__setitem__)
        return scores

    def explain(self, frame: pd.DataFrame, keep: Callable[[slice, Array], object]) -> None:
        """Pass `keep` slices of the rows, with their (rows, terms, outputs) contributions to η."""
        self._run("contributions", frame, {}, keep)

    def outcomes(
        self, x: Any, y: Any, sample_weight: Any, steps: Steps | None = None, **shifts: Any
    ) -> Iterator[tuple[Rows, Array]]:
        """For each batch of a raw table or stream, its labels and its η, in standard units."""
        target, unit = self.target, None
        for data in labelled(x, y, sample_weight, self.encoder.schema.frame, steps, **shifts):
            unit = unit or data.unit(target)
            rows, sums = data.labels(target, unit=unit), self.score("eta", data.frame, {})
            yield rows, (sums - target.center) / target.scale + rows.offset

    def _run(
        self,
        output: str,
        frame: pd.DataFrame,
        shifts: Mapping[str, Array],
        keep: Callable[[slice, Array], object],
    ) -> None:
        key, schema = (output, *shifts), self.encoder.schema
        if key not in self._runners:
            self._runners[key] = ChunkRunner(partial(self._compute, *key))
        # Pruned columns are read too, so that bad input is an error whatever was kept.
        read, marks = schema.read(frame), []

        def keep_chunk(rows: slice, result: Array, strange: Array) -> None:
            keep(rows, result)
            if np.count_nonzero(strange):
                marks.append(strange)

        vectors = [*(read[column] for column in self.columns), *shifts.values()]
        for term, cells in zip(self.branches, schema.branch_cells(frame).T, strict=True):
            vectors += [*term.layer.values(cells).T]
        self._runners[key].run(vectors, len(frame), self._width, keep_chunk)
        with one_warning() as tally:
            tally.rows += len(frame)
            for strange in marks:
                tally.add(strange, [schema.names[column] for column in self.used])

    def _compute(self, output: str, *arguments: Tensor) -> tuple[Tensor, Tensor]:
        *roles, values = arguments
        count = len(self.columns)
        shifts = {role: values[:, count + index] for index, role in enumerate(roles)}
        outputs = self.outputs(values[:, :count], shifts, values[:, count + len(roles) :])
        return outputs[output], outputs["marks"]
