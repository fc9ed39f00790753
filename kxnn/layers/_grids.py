"""Tables on grids of knots, as tensor functions.

A table is (terms, *grid, outputs). `slots` are the numbers of the terms to compute; None is all.
"""

from collections.abc import Sequence
from typing import TypeAlias

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from kxnn.utils.types import Array, Tensor

Slots: TypeAlias = Array | None

LARGEST_TRIANGLE = 1024


def take(values: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """`ops.take` without its wrapping of negative indices, which costs more than the look-up."""
    return tf.gather(values, indices, axis=axis)


def pick(per_term: Tensor, slots: Slots) -> Tensor:
    """The part of a per-term tensor that belongs to `slots`."""
    if slots is None or len(slots) == per_term.shape[0]:
        return ops.convert_to_tensor(per_term)
    return take(per_term, slots, axis=0)


def put(variable: Tensor, slots: Array, values: Tensor) -> None:
    """Assign to the part of a per-term weight that belongs to `slots`."""
    whole = np.array(variable.numpy())
    whole[slots] = values
    variable.assign(whole)


def locate(values: Tensor, knots: Tensor, counts: Tensor, steps: bool = False) -> Tensor:
    """The positions of (rows, terms) values among each term's first `counts` sorted knots.

    The width of the (terms, width) `knots` is a power of two. Outside values go to the nearer end.
    With `steps`, a position is that of the knot at or below the value.
    """
    terms, width = knots.shape
    first, flat = np.arange(terms, dtype="int32") * width, ops.reshape(knots, (-1,))
    # A binary search of all columns at once.
    lower = ops.zeros_like(values, "int32") + first
    for power in reversed(range(width.bit_length() - 1)):
        lower += ops.cast(values >= take(flat, lower + 2**power), "int32") * 2**power
    lower = ops.minimum(lower, ops.maximum(ops.cast(counts, "int32") - 2, 0) + first)
    left, right = take(flat, lower), take(flat, lower + 1)
    fraction = values >= right if steps else ops.clip((values - left) / (right - left), 0.0, 1.0)
    return ops.cast(lower - first, values.dtype) + ops.cast(fraction, values.dtype)


def across_replicas(mean: Tensor) -> Tensor:
    """A mean over one replica's share of a batch, as the mean over the whole batch."""
    context = tf.distribute.get_replica_context()
    if context is None or context.num_replicas_in_sync == 1:
        return mean
    return context.all_reduce("mean", mean)


def knot_mass(positions: Tensor, size: int) -> Tensor:
    """Each knot's (terms, size) share of the (rows, terms) positions."""
    terms = positions.shape[1]
    lower = ops.cast(ops.minimum(positions, size - 2.0), "int32")
    fraction = positions - ops.cast(lower, positions.dtype)
    cells = ops.reshape(lower + np.arange(terms, dtype="int32") * size, (-1,))
    shares = ops.reshape(ops.stack([1 - fraction, fraction]), (-1,))
    totals = ops.segment_sum(shares, ops.concatenate([cells, cells + 1]), terms * size)
    return ops.reshape(totals, (terms, size)) / ops.cast(ops.shape(positions)[0], positions.dtype)


def interpolate(tables: Tensor, positions: Sequence[Tensor]) -> Tensor:
    """Look rows up in tables: (rows, terms, outputs), and 0 where a position is negative.

    `positions` has one (rows, terms) tensor for each axis of the grid.
    """
    terms, *grid, outputs = tables.shape
    cells = ops.reshape(tables, (-1, outputs))
    index, seen, axes = np.arange(terms, dtype="int32"), 1.0, []
    for axis, (position, size) in enumerate(zip(positions, grid, strict=True)):
        position = ops.cast(position, cells.dtype)
        lower = ops.cast(ops.clip(position, 0.0, max(size - 2.0, 0.0)), "int32")
        fraction = position - ops.cast(lower, position.dtype)
        stride = int(np.prod(grid[axis + 1 :])) * (size > 1)
        axes.append((stride, fraction[..., None]))
        index = index * size + lower
        seen = seen * ops.cast(position >= 0, position.dtype)

    def blend(corner: Tensor, remaining: list[tuple[int, Tensor]]) -> Tensor:
        if not remaining:
            return take(cells, corner, axis=0)
        (stride, fraction), *rest = remaining
        return blend(corner, rest) * (1 - fraction) + blend(corner + stride, rest) * fraction

    return blend(index, axes) * ops.expand_dims(seen, -1)


def relocate(positions: Tensor, maps: Tensor) -> Tensor:
    """(rows, columns) positions on other axes, from each slot's (columns, slots) place there."""
    located = interpolate(maps[..., None], [positions])[..., 0]
    return located + ops.cast(ops.minimum(positions, 0.0), located.dtype)


def interpolate_sides(tables: Tensor, located: Tensor) -> Tensor:
    """`interpolate`, where the positions on each term's axes stand side by side."""
    axes = len(tables.shape) - 2
    return interpolate(
        tables, [located[:, axis::axes] for axis in range(axes)] if axes > 1 else [located]
    )


def integrate(kernel: Tensor, steps: Sequence[Tensor]) -> Tensor:
    """A table from its rises between knots, which are the output weights of hinge units.

    `steps` has one (terms, slots) tensor for each axis of the grid: the size of a unit's rise at
    a knot, and 0 at an unordered slot, whose value stands alone.
    """
    for axis, step in enumerate(steps, start=1):
        step = along(step, axis, len(kernel.shape))
        kernel = ops.where(step > 0, running_sum(kernel * step, axis), kernel)
    return kernel


def running_sum(values: Tensor, axis: int = 1) -> Tensor:
    """`cumsum`, as a product with a triangle, which is much faster under XLA."""
    if values.shape[axis] > LARGEST_TRIANGLE:
        return ops.cumsum(values, axis)
    triangle = np.tri(values.shape[axis], dtype=keras.backend.standardize_dtype(values.dtype))
    return ops.moveaxis(ops.tensordot(values, triangle, axes=[[axis], [1]]), -1, axis)


def differentiate(tables: Array, steps: Sequence[Tensor]) -> Array:
    """The inverse of `integrate`."""
    for axis, step in enumerate(steps, start=1):
        step = np.asarray(along(step, axis, tables.ndim), float)
        rises = np.diff(tables, axis=axis, prepend=0) / np.where(step > 0, step, 1)
        tables = np.where(step > 0, rises, tables)
    return tables


def moments(tables: Tensor, mass: Tensor) -> tuple[Tensor, Tensor]:
    """Each table's mean and standard deviation under a (terms, *grid) mass."""
    grid = tuple(range(1, len(mass.shape)))
    mass = mass[..., None]
    mean = ops.sum(mass * tables, axis=grid, keepdims=True)
    variance = ops.sum(mass * ops.square(tables - mean), axis=grid, keepdims=True)
    return mean, ops.sqrt(variance + 1e-14)


def roughness(tables: Tensor, mass: Tensor, steps: Sequence[Tensor]) -> Tensor:
    """The sum over terms of the mean squared second derivative, on axes of length 1."""
    total = 0.0
    for axis, step in enumerate(steps, start=1):
        ordered = ops.cast(step > 0, tables.dtype)
        intervals = ops.sum(ordered, axis=1, keepdims=True) - 1
        scale = along((ordered * intervals**2)[:, 2:], axis, len(tables.shape))
        inner = (slice(None),) * axis + (slice(1, -1),)
        if tables.shape[axis] > 2:
            bends = ops.diff(tables, n=2, axis=axis) * scale
            total = total + ops.sum(mass[inner][..., None] * ops.square(bends))
    return total


def along(per_slot: Tensor, axis: int, rank: int) -> Tensor:
    """Reshape (terms, slots) to broadcast along one axis of a table."""
    terms, slots = per_slot.shape
    return ops.reshape(per_slot, (terms, *(slots if i == axis else 1 for i in range(1, rank))))
