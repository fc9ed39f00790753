"""A cap that keeps a few large values from making up a sum of squares."""

import numpy as np

from kxnn.utils.types import Array


def self_tuned_cap(values: Array, count: Array | float) -> Array:
    """For each column, the c that solves Σ min(v², c²) = count · c².

    It grows with the root of the number of values, so on a light tail it soon caps nothing.
    """
    cap = np.abs(values).max(axis=0) + 1e-300
    for _ in range(20):
        cap = np.sqrt(np.minimum(values**2.0, cap**2).sum(axis=0) / count) + 1e-300
    return cap
