"""Prior covariances of tables, each as a factor F with covariance F Fᵀ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from kxnn.maths.axes import Axis
from kxnn.utils.types import Array

SMOOTH_WAVES, POLYNOMIALS = 16, 10
NUGGET = 0.1
"""A rough curve's own deviation at each knot, which lets single values stand out."""
BLUR = 0.05
"""The width, in ranks, over which a pair's local activity is averaged."""
LEAD = 1.2
"""The prior size of a main effect's shape in an interaction, over that of the smoothest one."""


@dataclass(frozen=True, eq=False)
class Prior:
    """What a model says about a term's smoothness. The evidence settles the rest."""

    degrees: float | None = None
    """Degrees of freedom that the user fixed."""
    is_kept: bool = False
    """Whether its levels and its straight trend are left unshrunk."""
    jumps: bool = True
    """Whether a curve may gather its change in a few steps."""
    full_rank: bool = False
    """Whether a curve must be able to bend at any single knot."""
    is_plain: bool = False
    odds: Array | None = None
    """Of each height, where other candidates have taught them."""

    @property
    def is_free(self) -> bool:
        """Whether the evidence decides all."""
        return self.degrees is None and not self.is_kept

    def plain(self) -> "Prior":
        return replace(self, jumps=False, is_plain=True)


@dataclass(frozen=True, eq=False)
class LedAxis(Axis):
    """An axis along which an interaction may well have the shape of the main effect, as a product
    of effects has."""

    curves: Array
    """(slots, outputs)"""


class Kernel(NamedTuple):
    factor: Array
    """(cells, columns)"""
    lead: int = 0
    """So many first columns stay components of their own."""


def curves(axis: Axis, prior: Prior) -> list[Kernel]:
    """The kernels among which a main effect chooses, the roughest first."""
    walk = _random_walk(axis)
    if axis.knots < 3:
        return [Kernel(_with_unordered(axis, walk))]
    rough = np.linalg.cholesky(walk @ walk.T + NUGGET**2 * np.eye(axis.knots))
    # The values' own scale serves straight lines; ranks serve skewed features.
    by_value, by_rank = _waves(axis.standard), _waves(axis.ranks)
    chosen = [(rough, 0), (by_value, 1), (by_rank, 0), (_polynomials(axis.standard), 1), (walk, 0)]
    if prior.degrees is not None or prior.is_plain:
        chosen = chosen[1:2]
    elif prior.full_rank:
        chosen = chosen[:1]
    if prior.is_free:
        return [Kernel(_with_unordered(axis, curve), lead) for curve, lead in chosen]
    fixed = _with_unordered(axis, by_value[:, :1])
    rests = (np.pad(curve, [(0, axis.size - axis.knots), (0, 0)]) for curve, _ in chosen)
    return [Kernel(np.column_stack([fixed, rest]), fixed.shape[1]) for rest in rests]


def surfaces(axes: Sequence[Axis], rank: int) -> list[Kernel]:
    """The kernels among which an interaction chooses: the `rank` smoothest products of modes."""
    functions, spectra = zip(*map(modes, axes), strict=True)
    separable = reduce(np.multiply.outer, spectra)
    isotropic = reduce(np.add.outer, [1 / each for each in spectra]) ** -2.0
    chosen = []
    for variances in [separable, isotropic][: 1 + (min(axis.knots for axis in axes) > 2)]:
        largest = np.argsort(-variances, axis=None, kind="stable")[:rank]
        products = np.sqrt(variances.flat[largest])[None]
        places = zip(functions, np.unravel_index(largest, variances.shape), strict=True)
        for own, index in reversed(list(places)):
            products = (own[:, None, index] * products).reshape(-1, len(largest))
        chosen.append(Kernel(products))
    return chosen


def localised(kernel: Kernel, axes: Sequence[Axis], table: Array) -> Kernel:
    """A pair's factor with more variance where its table twists, and less where it is flat."""
    (first, second), factor = axes, kernel.factor
    surface = table.reshape(first.size, second.size)[: first.knots, : second.knots]
    twists = np.diff(np.diff(surface, axis=0), axis=1) ** 2
    blurs = []
    for axis in axes:
        middles = (axis.ranks[1:] + axis.ranks[:-1]) / 2
        blur = np.exp(-((axis.ranks[:, None] - middles) ** 2) / (2 * BLUR**2)) + 1e-12
        blurs.append(blur / blur.sum(axis=1, keepdims=True))
    energy = blurs[0] @ twists @ blurs[1].T
    envelope = np.ones((first.size, second.size))
    envelope[: first.knots, : second.knots] = np.sqrt(energy / (energy.mean() + 1e-300) + 0.01)
    local = envelope[..., None] * factor.reshape(first.size, second.size, -1)
    local -= np.tensordot(first.mass, local, axes=(0, 0))
    local -= np.tensordot(second.mass, local, axes=(0, 1))[:, None]
    return Kernel(local.reshape(factor.shape))


def jumpy(axis: Axis, table: Array) -> Kernel:
    """A random walk whose steps are large where the table's are. Repeated, it sharpens jumps."""
    sizes = np.diff(table[: axis.knots]) ** 2
    variances = sizes / (sizes.sum() + 1e-300) + 1e-4 * np.diff(axis.ranks)
    steps = np.tri(axis.knots, k=-1)[:, :-1] * np.sqrt(variances)
    return Kernel(_with_unordered(axis, steps))


@lru_cache(maxsize=256)
def modes(axis: Axis) -> tuple[Array, Array]:
    """An axis's centred functions, smoothest first, and their relative prior variances.

    The functions are the (slots, modes) columns, orthonormal under the axis's mass.
    """
    factor = _with_unordered(axis, _random_walk(axis))
    factor = factor - axis.mass @ factor
    if isinstance(axis, LedAxis):
        smoothest = np.linalg.norm(factor * np.sqrt(axis.mass[:, None]), 2)
        curves = axis.curves - axis.mass @ axis.curves
        size = np.sqrt(axis.mass @ np.sum(curves**2, axis=1)) + 1e-150
        factor = np.column_stack([factor, LEAD * smoothest / size * curves])
    variances, vectors = np.linalg.eigh(factor.T @ (axis.mass[:, None] * factor))
    kept = np.flatnonzero(variances > 1e-9 * variances[-1])[::-1]
    return factor @ vectors[:, kept] / np.sqrt(variances[kept]), variances[kept] / variances[-1]


def _random_walk(axis: Axis) -> Array:
    """A trend in the ranks, plus an independent step between each two knots."""
    steps = np.tri(axis.knots, k=-1)[:, :-1] * np.sqrt(np.diff(axis.ranks))
    return np.column_stack([axis.ranks, steps])


def _waves(coordinates: Array) -> Array:
    """A straight line, plus cosines that fall off as under a cubic spline's penalty."""
    unit = _unit(coordinates)
    frequencies = np.arange(1, min(SMOOTH_WAVES, len(unit)) + 1)
    return np.column_stack(
        [unit, 0.5 * np.cos(np.pi * np.outer(unit, frequencies)) / frequencies**2]
    )


def _polynomials(coordinates: Array) -> Array:
    """Legendre polynomials that fall off geometrically, as those of an analytic function do."""
    degrees = np.arange(1, min(POLYNOMIALS, len(coordinates) - 1) + 1)
    return (
        np.polynomial.legendre.legvander(2 * _unit(coordinates) - 1, degrees[-1])[:, 1:]
        * 0.5**degrees
    )


def _unit(coordinates: Array) -> Array:
    return (coordinates - coordinates[0]) / max(np.ptp(coordinates), 1e-12)


def _with_unordered(axis: Axis, curve: Array) -> Array:
    """Add an independent value for each level, blank or code, around the curve's average."""
    factor = np.zeros((axis.size, curve.shape[1] + axis.size - axis.knots))
    factor[axis.knots :, curve.shape[1] :] = np.eye(axis.size - axis.knots)
    if axis.knots:
        mass = axis.mass[: axis.knots]
        factor[: axis.knots, : curve.shape[1]] = curve - mass @ curve / mass.sum()
    return factor
