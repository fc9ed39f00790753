"""What `fit` and `evaluate` are given, read and checked once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kxnn.data.batches import Steps, batches, joined
from kxnn.data.frames import as_columns, as_vector
from kxnn.data.rows import Rows
from kxnn.data.target import THE_TARGET, Target, read_weights, total_offset
from kxnn.data.units import read_groups
from kxnn.utils.types import Array

SHIFTS = "exposure", "offset"


@dataclass(frozen=True)
class Labelled:
    """A raw table with its target."""

    frame: pd.DataFrame
    y: Any
    weights: Array
    shifts: dict[str, Any]
    """The arguments `exposure` and `offset`: None, a column's name, or a value per row."""
    reserved: list[str]
    """The columns that were named in another role, and are no features."""
    groups: pd.Series | None = None

    def __len__(self) -> int:
        return len(self.frame)

    @classmethod
    def joined(cls, parts: Sequence["Labelled"]) -> "Labelled":
        """Batches of one stream, whose shifts are therefore names."""
        return replace(
            parts[0],
            frame=joined([part.frame for part in parts]),
            y=pd.concat([part.y for part in parts]),
            weights=np.concatenate([part.weights for part in parts]),
            groups=None if parts[0].groups is None else pd.concat([p.groups for p in parts]),
        )

    def take(self, chosen: Array) -> "Labelled":
        shifts = {
            role: each if each is None or isinstance(each, str) else each[chosen]
            for role, each in self.shifts.items()
        }
        parts = self.frame[chosen], self.y[chosen], self.weights[chosen]
        groups = None if self.groups is None else self.groups[chosen]
        return Labelled(*parts, shifts, self.reserved, groups)

    def with_shifts(self, target: Target) -> Target:
        """The target, noting that from now on predictions need these shifts."""
        given = {role: values for role, values in self.shifts.items() if values is not None}
        named = {
            role: values if isinstance(values, str) else None for role, values in given.items()
        }
        return replace(target, shifts=tuple((dict(target.shifts) | named).items()))

    def unit(self, target: Target, class_weight: Mapping[Any, float] | None = None) -> float:
        """The mean weight."""
        return float(self.all_weights(target, class_weight).mean())

    def labels(
        self,
        target: Target,
        class_weight: Mapping[Any, float] | None = None,
        unit: float | None = None,
    ) -> Rows:
        """The rows without their features. A weight of `unit`, by default their mean, becomes 1."""
        y, weights = target.read(self.y, self.frame), self.all_weights(target, class_weight)
        shifts = target.read_shifts(self.frame, **dict.fromkeys(SHIFTS) | self.shifts)
        offset = np.zeros((len(y), 1)) + np.asarray(total_offset(shifts)) / np.array(target.scale)
        weights = (weights / (unit or weights.mean()))[:, None]
        if target.tasks:
            # A blank label has no weight, and a value that every family supports.
            weights, y = weights * ~np.isnan(y), np.nan_to_num(y, nan=1.0)
        return Rows(np.zeros((len(y), 0)), y, weights, offset)

    def all_weights(self, target: Target, class_weight: Mapping[Any, float] | None) -> Array:
        if not class_weight:
            return self.weights
        return self.weights * target.class_weights(target.read(self.y, self.frame), class_weight)


def labelled(
    x: Any,
    y: Any,
    sample_weight: Any,
    read: Callable[[Any], pd.DataFrame],
    steps: Steps | None = None,
    **per_row: Any,
) -> Iterator[Labelled]:
    """The batches of a table or a stream, less the rows of weight 0. There is at least one."""
    rows = used = 0
    for frame, given in batches(x, read, steps, y=y, sample_weight=sample_weight, **per_row):
        if len(frame):
            batch = _checked(frame, **given)
            weighs = batch.weights > 0
            rows, used = rows + len(frame), used + weighs.sum()
            if weighs.any():
                yield batch if weighs.all() else batch.take(weighs)
    if not rows:
        raise ValueError("The table has no rows.")
    if not used:
        raise ValueError("Every sample_weight is zero. At least one weight must be above zero.")


def _checked(
    frame: pd.DataFrame, y: Any, sample_weight: Any, groups: Any = None, **shifts: Any
) -> Labelled:
    if y is None:
        raise ValueError("This requires y to be passed, but the target y is None.")
    reserved = [
        each for each in (y, sample_weight, groups, *shifts.values()) if isinstance(each, str)
    ]
    weights, y = read_weights(sample_weight, frame), as_columns(y, THE_TARGET, frame)
    shifts = {
        role: each if each is None or isinstance(each, str) else as_vector(each, role, frame)
        for role, each in shifts.items()
    }
    groups = None if groups is None else read_groups(groups, frame)
    return Labelled(frame, y, weights, shifts, reserved, groups)
