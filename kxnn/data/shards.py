"""Rows on disk."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from kxnn.data.batches import gathered
from kxnn.data.rows import Rows, checksum
from kxnn.utils.types import Array


class OnDisk:
    """Lists of objects, in a temporary file that has no name and so cannot outlive the process."""

    def __init__(self) -> None:
        self.file: Any = None
        self.offsets: defaultdict[int, list[int]] = defaultdict(list)

    def append(self, item: object, key: int = 0) -> None:
        self.file = self.file or tempfile.TemporaryFile()  # noqa: SIM115
        self.offsets[key].append(self.file.seek(0, 2))
        try:
            pickle.dump(item, self.file, pickle.HIGHEST_PROTOCOL)
        except OSError as error:
            raise OSError(
                f"The stream's rows could not be kept in {tempfile.gettempdir()}: {error}. Check "
                "that the stream ends, or set TMPDIR to a folder with more room."
            ) from error

    def read(self, key: int = 0) -> Iterator[Any]:
        for offset in self.offsets[key]:
            self.file.seek(offset)
            yield pickle.load(self.file)

    def close(self) -> None:
        if self.file is not None:
            self.file.close()


class Shards(OnDisk):
    """Encoded rows, dealt at random into shards that each fit in memory."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: Array = np.zeros(0, int)
        self.checksum = 0

    def deal(self, parts: Iterable[Rows], rows: int, size: int, rng: np.random.Generator) -> None:
        """Each shard gets its share of every part, so none inherits the stream's order."""
        count = -(-rows // size)
        self.sizes = np.zeros(count, int)
        for part in map(Rows.joined, gathered(parts, size)):
            order, first = rng.permutation(len(part)), self.sizes.sum()
            self.checksum = checksum(part, self.checksum)
            for turn in range(count):
                shard, own = (first + turn) % count, order[turn::count]
                self.append(part.take(own), shard)
                self.sizes[shard] += len(own)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, shard: int) -> Rows:
        return Rows.joined(list(self.read(shard)))

    def __iter__(self) -> Iterator[Rows]:
        return map(self.__getitem__, range(len(self)))
