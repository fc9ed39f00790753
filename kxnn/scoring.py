"""Scores rows from a fitted model's tables. `predict`, `explain` and the SavedModel all use it."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import tensorflow as tf
from keras import ops

from kxnn.alerts import OutOfRangeWarning, UnseenValuesWarning
from kxnn.families import Tensor
from kxnn.layers import FeatureEncoder
from kxnn.layers.chunked import ChunkRunner
from kxnn.layers.network import AdditiveNetwork
from kxnn.maths.axes import Array
from kxnn.target import Target, total_offset
from kxnn.unseen import one_warning

MARKS = {UnseenValuesWarning: 1, OutOfRangeWarning: 2}


class Scorer:
    """A model's tables at one moment, with the subnetworks already run on their knots."""

    def __init__(self, encoder: FeatureEncoder, network: AdditiveNetwork, target: Target) -> None:
        self.encoder, self.network, self.target = encoder, network, target
        self.terms = network.kept()
        self.used = sorted({feature for term in self.terms for feature in term.features})
        self.columns = np.array(self.used or [0], "int32")
        """The numbers of the columns that rows are scored from. A tensor needs at least one."""
        self.lookups = {
            kind: {name: np.asarray(part) for name, part in lookup.items() if name != "shapes"}
            for kind, lookup in network.tabulate().items()
        }
        places = np.zeros(len(encoder.axes), "int32")
        places[self.columns] = np.arange(len(self.columns))
        for lookup in self.lookups.values():
            lookup["columns"] = places[lookup["columns"]]
        self._width = max(sum(len(each["columns"]) for each in self.lookups.values()), 1)
        self.intercept = target.in_target_units(network.intercept.numpy().astype(float))

        copies = tf.distribute.get_strategy().experimental_local_results
        self._variables = [copies(weight.value)[0] for weight in network.scoring_weights()]
        self._snapshots = [each.numpy().tobytes() for each in self._variables]
        self._runners: dict[tuple[str, ...], ChunkRunner] = {}

    def is_current(self, target: Target) -> bool:
        """Whether the model is still the one that these tables came from."""
        # This is half of one row's time. Unlike `numpy()` and `==`, these calls copy nothing.
        read = tf.raw_ops.ReadVariableOp
        return target is self.target and all(
            snapshot.startswith(np.asarray(read(resource=each.handle, dtype=each.dtype)).data)
            for snapshot, each in zip(self._snapshots, self._variables, strict=True)
        )

    def outputs(self, values: Tensor, shifts: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Everything about a matrix of the numbers and level slots of `columns`, as tensors."""
        positions = self.encoder.locate(values, self.columns)
        standard = self.network.contributions(self.lookups, positions)
        contributions = ops.cast(standard, "float64") * np.array(self.target.scale)
        eta = ops.sum(contributions, axis=1) + self.intercept + total_offset(shifts)
        return {
            "unseen": positions[:, : len(self.used)] < 0,
            "far": self.encoder.is_far(values, positions, self.columns)[:, : len(self.used)],
            "contributions": contributions,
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
        self._runners[key].run(vectors, len(frame), self._width, keep_chunk)
        with one_warning() as tally:
            tally.rows += len(frame)
            for strange, (kind, bit) in product(marks, MARKS.items()):
                tally.add(kind, strange == bit, [schema.names[column] for column in self.used])

    def _compute(self, output: str, *arguments: Tensor) -> tuple[Tensor, Tensor]:
        *roles, values = arguments
        count = len(self.columns)
        shifts = {role: values[:, count + index] for index, role in enumerate(roles)}
        outputs = self.outputs(values[:, :count], shifts)
        marks = ops.cast(outputs["unseen"], "int8") + 2 * ops.cast(outputs["far"], "int8")
        return outputs[output], marks
