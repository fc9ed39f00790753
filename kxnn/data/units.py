"""Which rows belong together, as the copies of a row or the months of a customer do."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kxnn.data import cells as read
from kxnn.data.frames import as_vector
from kxnn.data.repeats import ALIKE, find_repeats, share_within, usual_sizes
from kxnn.utils.types import Array

FEW_ROWS = 30


@dataclass(frozen=True)
class Units:
    """The independent units among some rows."""

    numbers: Array | None = None
    """Each row's unit, from 0; None where each row is its own."""
    are_groups: bool = False
    """Whether the rows of a unit may differ in their features."""
    key: tuple[str, ...] = ()
    """The columns whose values mark a unit, unless rows agree in them by mere chance."""
    observation: float = 1.0
    """The weight of one observation, if the weights are counts."""
    are_levels: bool = False
    """Whether each is a level that sums up many events, so that all noise is the family's own."""

    def __post_init__(self) -> None:
        if self.numbers is not None:
            numbers, distinct = pd.factorize(self.numbers)
            object.__setattr__(self, "numbers", numbers if len(distinct) < len(numbers) else None)

    @property
    def stay_together(self) -> bool:
        """Whether a unit's rows must be on one side of a split."""
        return self.numbers is not None and bool(self.are_groups or self.key)

    def take(self, index: Array | slice) -> "Units":
        return self if self.numbers is None else replace(self, numbers=self.numbers[index])

    @cached_property
    def members(self) -> sparse.csr_array | None:
        """The (units, rows) matrix that sums over each unit."""
        if self.numbers is None:
            return None
        rows = np.arange(len(self.numbers))
        return sparse.csr_array((np.ones(len(rows)), (self.numbers, rows)))

    def trimming(self, y: Array) -> Array | float:
        """Each row's factor that keeps a very large unit with one target from deciding the fit."""
        if self.numbers is None or not self.stay_together or share_within(self.numbers, y) > ALIKE:
            return 1.0
        sizes = np.bincount(self.numbers)[self.numbers]
        return np.minimum(usual_sizes(self.numbers, y) / sizes, 1)[:, None]


def observation(weights: Array) -> float:
    """The weight that stands for one observation. One weight for many rows is a mere scale."""
    is_scale = len(weights) > FEW_ROWS and not np.ptp(weights)
    return float(weights[0] if is_scale else 1)


def read_groups(groups: Any, frame: pd.DataFrame) -> pd.Series:
    """Each row's group as a hash of its text, the same in any batch or dtype; 0 for a blank."""
    codes, texts = read.distinct_texts(as_vector(groups, "groups", frame), "groups")
    hashes = pd.util.hash_array(np.array(texts, object), categorize=False)
    return pd.Series(np.append(hashes, np.uint64(0))[codes], frame.index)


def named_units(groups: pd.Series) -> Units:
    """The units of `read_groups`. A row whose group is blank stands alone."""
    hashes = groups.to_numpy()
    if len(hashes) > 1 and not np.ptp(hashes):
        raise ValueError(
            "groups is blank, or the same in every row. It names each row's customer or site."
        )
    return Units(np.where(hashes, hashes, np.arange(len(hashes), dtype=np.uint64)), are_groups=True)


def find_units(features: pd.DataFrame, y: Array, declared: Collection[str] = ()) -> Units:
    return Units(*find_repeats(features, y, declared))


def draw_lots(groups: pd.Series, seed: int) -> tuple[Array, Array]:
    """Two uniform numbers for each row of `read_groups`, which a group's rows share."""
    hashes = np.where(groups, groups, pd.util.hash_array(groups.index.to_numpy()))
    high, low = np.divmod(pd.util.hash_array(hashes ^ np.uint64(seed)), 2**32)
    return high / 2**32, low / 2**32
