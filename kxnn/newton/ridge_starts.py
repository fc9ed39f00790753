"""Directions from which a search for ridges sets out, in the standardised columns."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from kxnn.utils.types import Array


def along_columns(
    sets: Sequence[Sequence[int]], places: Mapping[int, int], trend: Array, most: int
) -> list[Array]:
    """For the first `most` sets whose columns have `places`: each sum and difference of these, and
    their part of a straight `trend`."""
    starts = []
    for columns in [each for each in sets if places.keys() >= set(each)][:most]:
        units = np.eye(len(places))[[places[each] for each in columns]]
        starts += [(1, *signs) @ units for signs in product((1, -1), repeat=len(columns) - 1)]
        starts.append(units.sum(axis=0) * (trend + 1e-9))
    return starts


def along_curvature(x: Array, gradient: Array, weights: Array, count: int) -> Array:
    """The (features, count) directions in which a straight fit's residuals bend most, and last its
    trend. `gradient` and `weights` are (rows, outputs), as for a Newton step."""
    shares = weights.mean(axis=1, keepdims=True) / weights.mean(axis=1).sum()
    x = x - np.sum(shares * x, axis=0)
    variances, axes = np.linalg.eigh(x.T @ (shares * x))
    whitening = axes / np.sqrt(variances + 0.01)
    x = x @ whitening
    trends = x.T @ gradient
    residuals = gradient - shares * (x @ trends)
    hessians = [(x * residual[:, None]).T @ x for residual in residuals.T]
    bends = np.linalg.eigh(sum(each @ each for each in hessians))[1][:, ::-1]
    trend = np.linalg.svd(trends, full_matrices=False)[0][:, :1]
    return whitening @ np.column_stack([bends[:, : count - 1], trend])
