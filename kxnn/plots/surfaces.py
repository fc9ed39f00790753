"""Heat maps: one for a pair, and a row of them for a triple."""

from collections.abc import Sequence

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from kxnn.explain.labels import slot_name, slot_names
from kxnn.plots.style import FONT, label, slot_ticks
from kxnn.terms.sides import Side
from kxnn.utils.types import Array

MOST_PANELS = 7
GAP = 0.015


def surface(
    ax: Axes, sides: Sequence[Side], values: Array, mass: Array, truth: Array | None, scale: str
) -> None:
    """A table over the first two sides, in a panel for each of some slots of any third."""
    limit = np.abs(values[mass > 0]).max(initial=0) or 1.0
    if len(sides) == 2:
        image = _heat_map(ax, sides, values, mass, truth, limit)
    else:
        slots, names = _panel_slots(sides[2]), sides[2].values()
        width = (1 + GAP) / len(slots)
        ax.set_axis_off()
        for place, slot in enumerate(slots):
            panel = ax.inset_axes((place * width, 0, width - GAP, 0.9))
            own = None if truth is None else truth[..., slot]
            image = _heat_map(panel, sides, values[..., slot], mass[..., slot], own, limit)
            room = 130 // len(slots)
            title = f"{label(sides[2].column.name, room // 2)} = "
            panel.set_title(title + label(slot_name(names[slot]), room // 2), fontsize=FONT)
            panel.tick_params(labelsize=FONT - 1, labelleft=not place)
            panel.set_xlabel(label(sides[0].column.name, room), fontsize=FONT)
            panel.set_ylabel("" if place else label(sides[1].column.name, 32), fontsize=FONT)
    bounds = (1.03, 0, 0.04, 1) if len(sides) == 2 else (1.008, 0, 0.01, 0.9)
    bar = ax.figure.colorbar(image, cax=ax.inset_axes(bounds))
    bar.ax.tick_params(labelsize=FONT - 1)
    bar.set_label(scale, fontsize=FONT - 1)


def _heat_map(
    ax: Axes, sides: Sequence[Side], values: Array, mass: Array, truth: Array | None, limit: float
) -> AxesImage:
    across, up = (side.values() for side in sides[:2])
    opacity = np.clip(0.1 + np.sqrt(mass.T / (mass.mean() + 1e-300) * 4), 0, 1)
    ax.set_facecolor("#E4E4E4")
    options = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    image = ax.imshow(values.T, "RdBu_r", vmin=-limit, vmax=limit, alpha=opacity, **options)  # type: ignore[arg-type]
    if truth is not None and min(values.shape) > 1:
        ax.contour(truth.T, 5, colors="black", linewidths=0.5)
    for axis, slots, most in [(ax.xaxis, across, 5), (ax.yaxis, up, 7)]:
        ticks = slot_ticks(slots, 2 * most if slots.dtype == object else most)
        axis.set_ticks(ticks, [label(each, 12) for each in slot_names(slots[ticks])])
    longest = max(len(each.get_text()) for each in ax.get_xticklabels())
    if across.dtype != float or longest > (5 if len(sides) == 2 else 3):
        pyplot.setp(ax.get_xticklabels(), rotation=35, ha="right", rotation_mode="anchor")
    return image


def _panel_slots(side: Side) -> Array:
    """All slots if they are few. Else knots from low to high, and the commonest other slots."""
    axis = side.axis
    if axis.size <= MOST_PANELS:
        return np.arange(axis.size)
    column = side.column
    count = axis.size - column.has_blank if column.has_steps and column.knots else axis.knots
    shares = np.cumsum(axis.mass[:count]) / axis.mass[:count].sum()
    knots = np.unique(np.searchsorted(shares, [0.05, 0.25, 0.5, 0.75, 0.95]))[:count]
    others = count + np.argsort(-axis.mass[count:], kind="stable")
    return np.append(knots, np.sort(others[: MOST_PANELS - len(knots)]))
