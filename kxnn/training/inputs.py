"""What `fit` and `evaluate` are given, read and checked once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kxnn.maths.axes import Array
from kxnn.schema import as_vector
from kxnn.target import Target, as_labels, read_weights, total_offset
from kxnn.training.rows import Rows


@dataclass(frozen=True)
class Labelled:
    """A raw table with its target, less the rows of weight 0."""

    frame: pd.DataFrame
    y: Any
    weights: Array
    shifts: dict[str, Any]
    """The arguments `exposure` and `offset`: None, a column's name, or a value per row."""
    reserved: list[str]
    """The columns that were named as the target, the weights or a shift, and are no features."""

    @classmethod
    def of(cls, frame: pd.DataFrame, y: Any, sample_weight: Any, **shifts: Any) -> "Labelled":
        if y is None:
            raise ValueError("This requires y to be passed, but the target y is None.")
        if not len(frame):
            raise ValueError("The table has no rows.")
        reserved = [each for each in (y, sample_weight, *shifts.values()) if isinstance(each, str)]
        weights = read_weights(sample_weight, frame)
        y = as_labels(y, frame)
        # A model that read its own target would look perfect.
        labels = y.items() if isinstance(y, pd.DataFrame) else [(y.name, y)]
        reserved += [name for name, cells in labels if name in frame and frame[name].equals(cells)]
        used = weights > 0
        if not used.all():
            for role, values in shifts.items():
                if values is not None and not isinstance(values, str):
                    shifts[role] = as_vector(values, role, frame).to_numpy()[used]
            frame, y, weights = frame[used], y[used], weights[used]
        return cls(frame, y, weights / weights.max(), shifts, reserved)

    @property
    def features(self) -> pd.DataFrame:
        return self.frame.drop(columns=self.reserved, errors="ignore")

    def with_shifts(self, target: Target) -> Target:
        """The target, noting that from now on predictions need these shifts."""
        given = {role: values for role, values in self.shifts.items() if values is not None}
        named = {
            role: values if isinstance(values, str) else None for role, values in given.items()
        }
        return replace(target, shifts=tuple((dict(target.shifts) | named).items()))

    def labels(self, target: Target, class_weight: Mapping[Any, float] | None = None) -> Rows:
        """The rows without their features."""
        y, weights = target.read(self.y, self.frame), self.weights
        if class_weight:
            weights = weights * target.class_weights(y, class_weight)
        offset = np.asarray(total_offset(target.read_shifts(self.frame, **self.shifts)))
        offset = np.zeros((len(y), 1)) + offset / target.scale
        weights = (weights / weights.mean())[:, None]
        if target.tasks:
            # A blank label has no weight, and a value that every family supports.
            weights, y = weights * ~np.isnan(y), np.nan_to_num(y, nan=1.0)
        return Rows(np.zeros((len(y), 0)), y, weights, offset)
