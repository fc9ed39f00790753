"""The forms in which a special code or a numeric level can arrive, after rounding on its way."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

import numpy as np

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value", bound=Hashable)

PARSER_ERROR = 3
"""The last binary places by which TF-Serving's JSON parser can miss a number of over 15 digits."""


def single(number: float) -> float:
    """The number after passing through float32."""
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def shortest(number: float) -> float:
    """The number with the fewest digits that is the same in float32."""
    return float(str(np.float32(single(number))))


def unambiguous(pairs: Iterable[tuple[Key, Value]]) -> dict[Key, Value]:
    """The pairs whose key stands for one value only."""
    distinct = dict.fromkeys(pairs)
    counts = Counter(key for key, _ in distinct)
    return {key: value for key, value in distinct if counts[key] == 1}


def with_roundings(exact: Mapping[float, Value]) -> dict[float, Value]:
    """The numbers, and their roundings. A whole number's could be another, and is left out."""
    near: list[tuple[float, Value]] = []
    for number, value in exact.items():
        if not single(number).is_integer():
            near.append((shortest(number) if single(number) == number else single(number), value))
        is_countable = number.is_integer() and abs(number) < 2**53
        if not is_countable and float(f"{number:.15g}") != number:
            steps = np.spacing(number) * np.arange(-PARSER_ERROR, PARSER_ERROR + 1)
            near += [(number + step, value) for step in steps.tolist()]
    return unambiguous(near) | dict(exact)
