"""Each term's picture, and the sheet with all of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kxnn.data.column import Column
from kxnn.datasets import Simulation
from kxnn.explain import tables
from kxnn.explain.labels import slot_name, slot_names
from kxnn.plots.style import (
    BLUE,
    FONT,
    GREY,
    ORANGE,
    bars,
    label,
    prepared,
    short,
    shown_once,
    titled,
)
from kxnn.terms.fitted import Fitted
from kxnn.terms.sides import Side
from kxnn.terms.term import Term
from kxnn.utils.checks import check_choice
from kxnn.utils.types import Array

MOST_BARS = 16
SKEWED = 0.3
"""If nine tenths of the rows fill less than this share of the range, the axis goes by rank."""


def effects(
    model: Any,
    terms: Sequence[str] | None = None,
    columns: int = 4,
    output: str | None = None,
    truth: Simulation | None = None,
) -> Figure:
    """The whole model, or the named terms, on one sheet by importance.

    With a simulation as `truth`, the true function less the other terms is laid over each one.
    """
    fitted = model.fitted()
    named = fitted.named
    for name in terms or ():
        check_choice("term", name, named)
    named = {name: term for name, term in named.items() if terms is None or name in terms}
    # Ridges come first and take two panels each, so that none is parted from its direction.
    names = sorted(named, key=lambda name: named[name].direction() is None)
    count = max(len(names) + sum(term.direction() is not None for term in named.values()), 1)
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = shown_once(
        pyplot.figure(figsize=(3.6 * columns, 2.8 * rows + 0.3), layout="constrained")
    )
    cells = iter(figure.add_gridspec(rows, columns))
    painter = Painter(fitted, output, truth)
    for name in names:
        painter.draw(name, prepared(figure.add_subplot(next(cells))))
        if named[name].direction() is not None:
            _draw_direction(fitted, name, prepared(figure.add_subplot(next(cells))))
    subject = label(fitted.target.describe(painter.output), 20 * columns + 10)
    figure.suptitle(
        f"Effects on {subject}" if names else "The model has no terms", fontsize=FONT + 4
    )
    return figure


def effect(
    model: Any,
    term: str | Sequence[str],
    ax: Axes | None = None,
    output: str | None = None,
    truth: Simulation | None = None,
) -> Figure:
    """One term: a curve with its 95% band over the data's density, bars, or a heat map."""
    fitted = model.fitted()
    if (name := tables.find_term(fitted, term)) is None:
        raise ValueError(f"{term!r} was pruned: it has no effect to draw.")
    return Painter(fitted, output, truth).draw(name, prepared(ax))


def direction(model: Any, ridge: str, ax: Axes | None = None) -> Figure:
    """A ridge's weights on the standardised features."""
    return _draw_direction(model.fitted(), ridge, prepared(ax))


def _draw_direction(fitted: Fitted, ridge: str, ax: Axes) -> Figure:
    directions = tables.direction_table(fitted, raw=False)
    check_choice("ridge", ridge, directions.columns)
    weights = directions[ridge][directions[ridge] != 0].sort_values(key=abs, ascending=False)
    bars(ax, weights.index[:MOST_BARS], weights.to_numpy()[:MOST_BARS])
    ax.set(
        xlim=(-1, 1),
        xticks=[-1, -0.5, 0, 0.5, 1],
        ylim=(max(min(len(weights), MOST_BARS), 4) - 0.4, -0.6),
    )
    ax.axvline(0, color=GREY, linewidth=0.6)
    more = f" ({MOST_BARS} largest of {len(weights)})" * (len(weights) > MOST_BARS)
    return titled(ax, f"{label(ridge)}: direction", f"weight per standard deviation{more}")


class Painter:
    """Draws the terms of one output."""

    def __init__(self, fitted: Fitted, output: str | None, truth: Simulation | None) -> None:
        self.fitted, self.output = fitted, fitted.target.output_index(output)
        self.scale = label(fitted.target.scale_name(self.output), 36)
        self.positions = self.errors = None
        if truth is not None:
            self.positions = fitted.scorer.encoder.positions(truth.frame)
            eta = fitted.scorer.score("eta", fitted.schema.frame(truth.frame), {})[:, self.output]
            self.errors = fitted.target.family.link(np.asarray(truth.truth(truth.frame))) - eta

    def draw(self, name: str, ax: Axes) -> Figure:
        term = self.fitted.named[name]
        sides, effect = term.picture(self.fitted.effects[term])
        values = effect.values[..., self.output]
        reach = tables.Z_95 * effect.errors[..., self.output]
        column, slots, title = sides[0].column, sides[0].values(), label(name, 26)
        if len(sides) == 2:
            x, y = self._surface(ax, sides, values, effect.mass, self._truth(term))
            title = (
                " &\n".join(label(each, 26) for each in self.fitted.columns(term))
                if len(name) > 26
                else title
            )
        elif column.kind == "levels" or slots.tolist() == [0, 1]:
            x, y = self._levels(ax, column, values, reach, effect.mass), ""
        else:
            is_ranked = _curve(ax, column, values, reach, effect.mass, self._truth(term))
            x, y = label(column.name, 26) + " (spaced by rank)" * is_ranked, self.scale
        return titled(ax, f"{title}  {self.fitted.importances[term]:.1%}", x, y)

    def _truth(self, term: Term) -> Array | None:
        """The term's picture, plus the model's mean error near each cell."""
        if self.errors is None or self.positions is None:
            return None
        design, effect = term.design(self.positions), self.fitted.effects[term]
        errors = (design.T @ self.errors) / np.maximum(design.sum(axis=0), 1e-9)
        true = effect._replace(values=effect.values + errors.reshape(*term.shape, 1))
        return term.picture(true)[1].values[..., self.output]

    def _levels(self, ax: Axes, column: Column, values: Array, reach: Array, mass: Array) -> str:
        slots, is_ordered = column.slot_values(), column.axis.knots > 0
        # Of many levels, those that carry the most variance are shown.
        shown = np.sort(np.argsort(-mass * values**2, kind="stable")[:MOST_BARS])
        shown = shown if is_ordered else shown[np.argsort(-values[shown])]
        shares = [f"{share:.0%}" if share >= 0.005 else "<1%" for share in mass[shown]]
        names = [
            f"{short(slot_name(n), 16)} ({s})" for n, s in zip(slots[shown], shares, strict=True)
        ]
        bars(ax, names, values[shown], xerr=reach[shown], error_kw={"elinewidth": 0.8})
        ax.axvline(0, color=GREY, linewidth=0.6)
        return self.scale + f"\n{len(shown)} of {len(slots)} levels" * (len(shown) < len(slots))

    def _surface(
        self, ax: Axes, sides: Sequence[Side], values: Array, mass: Array, truth: Array | None
    ) -> tuple[str, str]:
        (across, up), values, mass = (side.values() for side in sides), values.T, mass.T
        limit = np.abs(values[mass > 0]).max(initial=0) or 1.0
        opacity = np.clip(0.1 + np.sqrt(mass * mass.size * 4), 0, 1)
        ax.set_facecolor("#E4E4E4")
        options = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
        image = ax.imshow(values, "RdBu_r", vmin=-limit, vmax=limit, alpha=opacity, **options)  # type: ignore[arg-type]
        if truth is not None and min(values.shape) > 1:
            ax.contour(truth.T, 5, colors="black", linewidths=0.5)
        for axis, slots, most in [(ax.xaxis, across, 5), (ax.yaxis, up, 7)]:
            ticks = _slot_ticks(slots, 2 * most if slots.dtype == object else most)
            axis.set_ticks(ticks, [label(each, 12) for each in slot_names(slots[ticks])])
        if across.dtype != float:
            pyplot.setp(ax.get_xticklabels(), rotation=35, ha="right", rotation_mode="anchor")
        bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
        bar.ax.tick_params(labelsize=FONT - 1)
        bar.set_label(self.scale, fontsize=FONT - 1)
        first, second = (label(side.column.name, 32) for side in sides)
        return first, second


def _curve(
    ax: Axes,
    column: Column,
    values: Array,
    reach: Array,
    mass: Array,
    truth: Array | None,
) -> bool:
    """Draw a curve with its codes and blank beside it, and say whether its axis goes by rank."""
    slots, knots, has_steps = column.slot_values(), np.array(column.knots), column.has_steps
    count = len(knots)
    bulk = (
        np.interp([0.05, 0.95], np.cumsum(mass[:count]) / mass[:count].sum(), knots)
        if count
        else knots
    )
    is_ranked = count > 2 and _is_cramped(bulk, knots, values[:count])
    x = np.arange(count, dtype=float) if is_ranked or count < 2 else knots
    step: Any = "post" if has_steps else None
    ax.axhline(0, color=GREY, linewidth=0.6)
    band = values[:count] - reach[:count], values[:count] + reach[:count]
    ax.fill_between(x, *band, color=BLUE, alpha=0.2, linewidth=0, step=step)
    style = {"drawstyle": "steps-post" if has_steps else "default", "marker": "o" * (count < 12)}
    ax.plot(x, values[:count], color=BLUE, markersize=3, label="fit", **style)  # type: ignore[arg-type]
    if truth is not None:
        ax.plot(x, truth[:count], "--", color="black", linewidth=0.9, label="truth")
        ax.legend(fontsize=FONT - 1, frameon=False)

    low, span = (x[0], np.ptp(x) or 1.0) if count else (0.0, 1.0)
    apart = low + span * (1 + 0.2 * np.arange(1, len(slots) - count + 1))
    ax.errorbar(apart, values[count:], reach[count:], fmt="D", color=ORANGE, markersize=4)
    if count > 1:
        edges = np.linspace(low, low + span, 41)
        halves = (
            np.append(x[0] - span / 80, (x[1:] + x[:-1]) / 2) if count > 12 else x - span * 1e-9
        )
        ends = np.append(halves[1:], x[-1]) if count > 12 else x + span * 1e-9
        covered = (
            np.clip((edges[1:, None] + span * 2e-9 - halves) / (ends - halves), 0, 1) @ mass[:count]
        )
        density = np.diff(covered, prepend=0)
        heights = 0.18 * density / density.max()
        ax.stairs(
            heights, edges, fill=True, color=GREY, alpha=0.3, transform=ax.get_xaxis_transform()
        )

    if is_ranked or count < 4 or slots.dtype != float:
        own = _slot_ticks(slots[:count], 5 if slots.dtype == float else 3)
        ticks, names = x[own], slot_names(slots.iloc[own])
    else:
        ticks = np.asarray(ticker.MaxNLocator(4 if len(apart) else 6).tick_values(low, low + span))
        ticks = ticks[(ticks >= low) & (ticks <= low + span)]
        names = [f"{tick:.10g}" for tick in ticks]
    ax.set_xticks([*ticks, *apart], [*names, *map(slot_name, slots[count:])])
    if len(apart) or max(map(len, names), default=0) > 5:
        pyplot.setp(ax.get_xticklabels(), rotation=35, ha="right", rotation_mode="anchor")
    ax.set_xlim(low - 0.04 * span, max([low + span, *apart]) + 0.06 * span)
    return is_ranked


def _is_cramped(bulk: Array, knots: Array, values: Array) -> bool:
    """Whether raw units would squeeze the curve's shape into a corner. A straight line has none."""
    width = np.ptp(bulk) / np.ptp(knots)
    height = np.ptp(values[np.searchsorted(knots, bulk[0]) : np.searchsorted(knots, bulk[1]) + 1])
    return bool(width < SKEWED and height >= 1.5 * width * np.ptp(values))


def _slot_ticks(slots: pd.Series, most: int) -> Array:
    return np.unique(np.linspace(0, len(slots) - 1, min(most, len(slots))).round().astype(int))
