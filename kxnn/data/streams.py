"""Training data that may not fit in memory, as a sample and the rest."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from kxnn.data.batches import batch_rows, gathered, sample_rows
from kxnn.data.inputs import Labelled
from kxnn.data.rare_rows import RareRows
from kxnn.data.rows import validation_share
from kxnn.data.shards import OnDisk
from kxnn.data.units import draw_lots
from kxnn.utils.types import Array

LARGEST_GROUP = 0.1
"""The share of the sample up to which a group is drawn whole."""


class Stream(OnDisk):
    """Labelled batches, read once and kept on disk.

    A row that is likelier than others to be in the sample brings only a part of its weight there,
    and leaves the remainder among the `others`. So both stand for the whole stream.
    """

    held: Array | None = None
    """Marks the sample's validation rows, if the sample is not the whole stream."""
    has_divided_groups = False
    """Whether some groups are too large to be drawn whole."""
    left = 0
    """The number of rows among the `others`."""

    def draw(
        self,
        batches: Iterator[Labelled],
        size: int | None,
        validation_split: float | None,
        rare_rows: RareRows,
        rng: np.random.Generator,
    ) -> Labelled:
        """Read the stream, and return a sample of about `size` rows and any validation rows."""
        first = next(batches)
        columns = sum(map(np.size, first.frame.iloc[0]))  # An image is many cells.
        size = size or sample_rows(columns)
        joined = map(Labelled.joined, gathered(chain([first], batches), batch_rows(columns)))
        count, targets, largest = self._keep(joined, rare_rows)
        if count <= size:
            return Labelled.joined(list(self.read()))

        self.has_divided_groups = largest > size * LARGEST_GROUP
        # Where most rows have one target, the others tell more: they get up to half the sample.
        self.usual = max(targets, key=targets.__getitem__, default=None)
        usual = targets[self.usual]
        if usual > count / 2:
            self.unusual_chance = min(size / 2 / max(count - usual, 1), 1)
            self.chance = (size - self.unusual_chance * (count - usual)) / usual
        else:
            self.chance = self.unusual_chance = size / count
        self.held_chance = min(validation_share(validation_split, count), size / count)
        # Simulated data may have come from the same seed, and a column would then pick the rows.
        self.seed = int(rng.integers(2**63))

        parts, held = [], []
        for batch, shares, is_held in self._shares():
            parts.append(replace(batch, weights=batch.weights * shares).take(shares > 0))
            held.append(is_held[shares > 0])
            self.left += int(np.sum(shares < 1))
        self.held = np.concatenate(held)
        return Labelled.joined(parts)

    def others(self) -> Iterator[Labelled]:
        """What the sample leaves. The batches on disk are then given up."""
        with closing(self):
            for batch, shares, _ in self._shares() if self.left else ():
                if shares.min() < 1:
                    yield replace(batch, weights=batch.weights * (1 - shares)).take(shares < 1)

    def _keep(
        self, batches: Iterable[Labelled], rare_rows: RareRows
    ) -> tuple[int, Counter[Any], int]:
        """Put the batches on disk. Counts all rows, the commonest targets and the largest group."""
        count, targets, groups = 0, Counter[Any](), Counter[int]()
        for batch in batches:
            rare_rows.add(count, batch.frame, pd.DataFrame(batch.y))
            if isinstance(batch.y, pd.Series):
                targets.update(batch.y.value_counts().head(2).to_dict())
            if batch.groups is not None:
                groups.update(batch.groups[batch.groups > 0].value_counts().head(10).to_dict())
            count += len(batch)
            self.append(batch)
        self.rare_rows = rare_rows.rows()
        return count, targets, max(groups.values(), default=0)

    def _shares(self) -> Iterator[tuple[Labelled, Array, Array]]:
        """Each batch, the share of each row's weight that is in the sample, and the held rows."""
        rng, first = np.random.default_rng(self.seed), 0
        for batch in self.read():
            chances = np.full(len(batch), self.chance)
            if self.unusual_chance > self.chance:
                chances[~batch.y.isin([self.usual]).to_numpy()] = self.unusual_chance
            is_rare = np.isin(first + np.arange(len(batch)), self.rare_rows)
            chances[is_rare], first = 1, first + len(batch)
            if batch.groups is None or self.has_divided_groups:
                held_lots, lots = rng.random((2, len(batch)))
                is_held = (held_lots < self.held_chance) & ~is_rare
            else:
                held_lots, lots = draw_lots(batch.groups, self.seed)
                is_held = held_lots < self.held_chance
            shares = (lots < chances) * (self.chance / chances)
            yield batch, np.where(is_held, 1.0, shares), is_held
