"""A file's rows, divided into those to train on and those to score."""

from argparse import Namespace
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from kxnn.cli.cells import code_columns, has_leading_zero, with_types
from kxnn.data.batches import joined, sample_rows
from kxnn.data.cells import distinct_texts, sorted_order
from kxnn.data.frames import as_vector
from kxnn.data.rows import hold_out
from kxnn.data.target import require_labels
from kxnn.data.units import find_units, named_units, read_groups


def split(
    batches: Callable[[], Iterator[pd.DataFrame]],
    target: str,
    roles: Mapping[str, str | None],
    categorical: Collection[str],
    arguments: Namespace,
) -> tuple[Any, pd.DataFrame, str]:
    """The training rows, as a stream if they are many; the rows to score; and what those are.

    A sample settles which columns are text, and gives the rows that are held out.
    """
    if not 0 <= arguments.test_share < 1:
        raise ValueError(
            f"--test-share must be at least 0 and below 1: got {arguments.test_share}."
        )
    frame, is_whole, zero_led = _survey(batches(), arguments)
    texts = [*categorical, *filter(None, [roles["groups"]]), *code_columns(frame, zero_led)]

    def typed(batch: pd.DataFrame) -> pd.DataFrame:
        batch = with_types(batch, arguments, dict.fromkeys(texts, ()))
        return batch.dropna(how="all", subset=[target] if arguments.drop_unlabelled else None)

    frame = typed(frame)
    texts += frame.select_dtypes("string").columns.tolist()
    ranks, groups = _ranks(as_vector(target, "the target", frame)), roles["groups"]
    if groups is None:
        features = frame.drop(columns=[target, *filter(None, roles.values())])
        units = find_units(features, ranks, categorical)
    else:
        units = named_units(read_groups(groups, frame))
    rng = np.random.default_rng(arguments.seed)
    held = hold_out(ranks[:, None], arguments.test_share, rng, units)
    test = frame[held]
    scored = (test, "held-out rows") if len(test) else (frame, "training rows")
    if is_whole:
        return frame[~held], *scored
    key = [groups] if groups else list(units.key)
    # A common profile is on both sides.
    tested = np.setdiff1d(_hashes(test, key), _hashes(frame[~held], key))

    def trained(batch: pd.DataFrame) -> pd.DataFrame:
        return batch[~(batch.index.isin(test.index) | np.isin(_hashes(batch, key), tested))]

    return map(trained, map(typed, batches())), *scored


def _survey(
    batches: Iterable[pd.DataFrame], arguments: Namespace
) -> tuple[pd.DataFrame, bool, set[str]]:
    """An even sample of the rows, whether it is all of them, and `has_leading_zero` of all."""
    rng = np.random.default_rng(np.random.default_rng(arguments.seed).integers(2**63))
    parts, zero_led = [], set()
    keys, highest = np.zeros(0), 1.0
    # The rows with the lowest random keys stay.
    for batch in chain(batches, [None]):
        if batch is not None:
            size = arguments.rows_in_memory or sample_rows(batch.shape[1])
            own = rng.random(len(batch))
            zero_led |= has_leading_zero(batch, arguments)
            parts.append(batch[own < highest])
            keys = np.append(keys, own[own < highest])
        if len(keys) > (size if batch is None else 1.5 * size):
            highest = np.partition(keys, size)[size]
            parts, keys = [joined(parts)[keys < highest]], keys[keys < highest]
    return joined(parts), highest == 1, zero_led


def _ranks(target: pd.Series) -> np.ndarray:
    codes, texts = distinct_texts(target, "the target")
    require_labels(codes >= 0, target)
    return np.argsort(sorted_order(texts))[codes]


def _hashes(frame: pd.DataFrame, key: list[str]) -> np.ndarray:
    """A number for each row's values in the `key` columns. With none, or all blank, its own."""
    own = pd.util.hash_array(frame.index.to_numpy())
    if not key:
        return own
    parts = pd.DataFrame({name: read_groups(name, frame) for name in key})
    return np.where(parts.any(axis=1), pd.util.hash_pandas_object(parts, index=False), own)
