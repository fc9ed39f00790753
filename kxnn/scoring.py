"""Scores rows from a fitted model's tables. `predict`, `explain` and the SavedModel all use it."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops

from kxnn.families import Tensor
from kxnn.layers import FeatureEncoder
from kxnn.layers.network import AdditiveNetwork
from kxnn.maths.axes import Array, chunks
from kxnn.target import Target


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

    def contributions(self, positions: Tensor) -> Tensor:
        """The (rows, terms, outputs) float64 values of the terms, on the scale of η."""
        values = self.network.contributions(self.lookups, positions)
        return ops.cast(values, "float64") * np.array(self.target.scale)

    def eta(self, contributions: Tensor, offset: Tensor) -> Tensor:
        return ops.sum(contributions, axis=1) + self.intercept + offset

    def apply(self, function: Callable[[Tensor], Tensor], values: Array) -> Array:
        """A function of the contributions, over a matrix from `Schema.read`, in bounded memory."""
        used = sorted({feature for term in self.terms for feature in term.features})
        parts, unseen = [], []
        for rows in chunks(len(values), max(values.shape[1], len(self.terms))):
            positions = self.encoder.locate(values[rows])
            parts.append(np.asarray(function(self.contributions(positions))))
            unseen.append(np.asarray(positions)[:, used] < 0)
        self._warn(np.concatenate(unseen), used)
        return np.concatenate(parts)

    def etas(self, values: Array, offset: Any) -> Array:
        return self.apply(lambda each: self.eta(each, 0.0), values) + np.asarray(offset)

    def _warn(self, unseen: Array, columns: list[int]) -> None:
        if unseen.any():
            counts = zip(columns, unseen.sum(axis=0), strict=True)
            found = ", ".join(f"{self.encoder.schema.names[c]!r} ({n})" for c, n in counts if n)
            warnings.warn(
                f"{unseen.any(axis=1).sum()} of {len(unseen)} rows hold a level or a blank that "
                f"training never saw, in {found}. Those terms contribute their average, 0.",
                UnseenValuesWarning,
                stacklevel=5,
            )
