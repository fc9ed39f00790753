"""`Column.read` for levels, in stock TensorFlow operations: keras.ops has none for text.

The look-ups use no table resource, so a SavedModel needs no initialiser to run them. All columns
share each operation, because on a few rows the number of operations sets the time.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from kxnn.data.cells import NUMBER
from kxnn.data.column import Column
from kxnn.maths.axes import UNSEEN, padded
from kxnn.utils.types import Tensor

HASHES = 2**62
"""So many that two texts never share one in practice."""


def level_slots(cells: Mapping[Column, Tensor]) -> dict[Column, Tensor]:
    """Each cell's slot as float64: NaN for a blank, and UNSEEN for an unknown level."""
    # Tables are padded to the longest of their group, so a long one must not join short ones.
    groups = defaultdict(list)
    for column, each in cells.items():
        dtype = each.dtype if each.dtype in (tf.string, tf.float32) else tf.float64
        groups[dtype, (len(column.slots_by_text) // 64).bit_length()].append(column)
    slots: dict[Column, Tensor] = {}
    for (dtype, _), columns in groups.items():
        is_text = dtype == tf.string
        own = tf.stack([cells[c] if is_text else tf.cast(cells[c], "float64") for c in columns])
        if is_text:
            found = _of_texts(own, columns)
        else:
            found = tf.where(
                tf.math.is_nan(own), own, _by_number(own, columns, dtype == tf.float32)
            )
        slots |= zip(columns, tf.unstack(found), strict=True)
    return slots


def _of_texts(texts: Tensor, columns: Sequence[Column]) -> Tensor:
    texts = tf.strings.strip(texts)
    lower = tf.strings.lower(texts, encoding="utf-8")
    slots = _otherwise(columns)
    if any(column.slots_by_number for column in columns):
        digits = tf.where(lower == "true", "1", tf.where(lower == "false", "0", lower))
        digits = tf.where(tf.strings.regex_full_match(digits, NUMBER), digits, "nan")
        slots = _by_number(tf.strings.to_number(digits, tf.float64), columns)
    slots = _by_text(lower, [column.slots_by_lower_case for column in columns], slots)
    return _by_text(texts, [column.slots_by_text | {"": np.nan} for column in columns], slots)


def _by_text(texts: Tensor, tables: Sequence[Mapping[str, float]], otherwise: Tensor) -> Tensor:
    def hashed(some: Tensor) -> Tensor:
        return tf.strings.to_hash_bucket_fast(some, HASHES)

    with tf.init_scope():
        keys = [hashed(tf.constant(list(table), tf.string)).numpy() for table in tables]
    slots = [np.array(list(table.values())) for table in tables]
    return _look_up(hashed(texts), keys, slots, HASHES, otherwise)


def _by_number(numbers: Tensor, columns: Sequence[Column], is_single: bool = False) -> Tensor:
    tables = [each.slots_by_single if is_single else each.slots_by_number for each in columns]
    keys = [np.array(list(table), float) for table in tables]
    slots = [np.array(list(table.values())) for table in tables]
    return _look_up(numbers, keys, slots, np.inf, _otherwise(columns))


def _otherwise(columns: Sequence[Column]) -> Tensor:
    return np.array([[each.other_slot] for each in columns], float)


def _look_up(
    wanted: Tensor, keys: list[Tensor], slots: list[Tensor], highest: float, otherwise: Tensor
) -> Tensor:
    """The slots of (columns, rows) keys. Each column's table ends with the key `highest`."""
    width, orders = 1 + max(map(len, keys)), list(map(np.argsort, keys))
    known = padded([k[o] for k, o in zip(keys, orders, strict=True)], highest, width)
    values = padded([s[o] for s, o in zip(slots, orders, strict=True)], UNSEEN, width)
    starts = width * np.arange(len(keys), dtype="int32")[:, None]
    index = tf.minimum(tf.searchsorted(known, wanted), width - 1) + starts
    is_known = tf.gather(known.ravel(), index) == wanted
    return tf.where(is_known, tf.gather(values.ravel(), index), otherwise)
