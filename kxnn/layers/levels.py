"""`Column.read` for levels, in stock TensorFlow operations: keras.ops has none for text.

The look-ups use no table resource, so a SavedModel needs no initialiser to run them.
"""

import numpy as np
import tensorflow as tf

from kxnn.families import Tensor
from kxnn.maths.axes import UNSEEN
from kxnn.schema import Column
from kxnn.schema.cells import NUMBER


def level_slots(cells: Tensor, column: Column) -> Tensor:
    """Each cell's slot as float64: NaN for a blank, and UNSEEN for an unknown level."""
    if cells.dtype != tf.string:
        numbers = tf.cast(cells, "float64")
        return tf.where(tf.math.is_nan(numbers), numbers, _by_number(numbers, column))
    texts, rows = tf.unique(tf.strings.strip(cells))
    lower = tf.strings.lower(texts, encoding="utf-8")
    digits = tf.where(lower == "true", "1", tf.where(lower == "false", "0", lower))
    digits = tf.where(tf.strings.regex_full_match(digits, NUMBER), digits, "nan")
    slots = _by_number(tf.strings.to_number(digits, tf.float64), column)
    slots = _by_text(lower, column.slots_by_lower_case, slots)
    slots = _by_text(texts, column.slots_by_text, slots)
    return tf.gather(tf.where(texts == "", np.float64("nan"), slots), rows)


def _by_text(texts: Tensor, slots: dict[str, int], otherwise: Tensor) -> Tensor:
    # Numbering the known texts first leaves every unknown one a higher number.
    known = tf.constant(list(slots), tf.string)
    index = tf.unique(tf.concat([known, texts], axis=0)).idx[len(slots) :]
    found = tf.gather(np.array([*slots.values(), UNSEEN]), tf.minimum(index, len(slots)))
    return tf.where(index < len(slots), found, otherwise)


def _by_number(numbers: Tensor, column: Column) -> Tensor:
    known, slots = np.array([*sorted(column.slots_by_number.items()), (np.inf, UNSEEN)]).T
    index = tf.minimum(tf.searchsorted(known, numbers), len(known) - 1)
    return tf.where(tf.gather(known, index) == numbers, tf.gather(slots, index), np.float64(UNSEEN))
