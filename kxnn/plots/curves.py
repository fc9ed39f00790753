"""Each term's picture, and the sheet with all of them."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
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
    slot_ticks,
    titled,
)
from kxnn.plots.surfaces import surface
from kxnn.terms.fitted import Fitted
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
    # A ridge's direction stands beside its curve, and a triple takes a whole row.
    widths = [
        columns if len(term.sides) > 2 else 1 + (term.direction() is not None)
        for term in named.values()
    ]
    columns = min(columns, max(sum(widths), 1))
    starts, rows = _packed(widths, columns)
    figure = shown_once(
        pyplot.figure(figsize=(3.6 * columns, 2.8 * rows + 0.3), layout="constrained")
    )
    cells, painter = figure.add_gridspec(rows, columns), Painter(fitted, output, truth)
    for (name, term), start, width in zip(named.items(), starts, widths, strict=True):
        if term.direction() is not None:
            _draw_direction(fitted, name, prepared(figure.add_subplot(cells[start + 1])))
            width = 1
        painter.draw(name, prepared(figure.add_subplot(cells[start : start + width])))
    subject = label(fitted.target.describe(painter.output), 20 * columns + 10)
    figure.suptitle(
        f"Effects on {subject}" if named else "The model has no terms", fontsize=FONT + 4
    )
    return figure


def _packed(widths: Sequence[int], columns: int) -> tuple[list[int], int]:
    """The first free cell for each run of cells that a row can hold, and the number of rows."""
    taken: set[int] = set()
    starts = []
    for width in widths:
        fitting = (at for at in count() if at % columns + min(width, columns) <= columns)
        starts.append(next(at for at in fitting if taken.isdisjoint(range(at, at + width))))
        taken.update(range(starts[-1], starts[-1] + width))
    return starts, max(taken, default=0) // columns + 1


def effect(
    model: Any,
    term: str | Sequence[str],
    ax: Axes | None = None,
    output: str | None = None,
    truth: Simulation | None = None,
) -> Figure:
    """One term: a curve with its 95% band over the data's density, bars, or heat maps."""
    fitted = model.fitted()
    if (name := tables.find_term(fitted, term)) is None:
        raise ValueError(f"{term!r} was pruned: it has no effect to draw.")
    ax = prepared(ax, (13, 3.6)) if len(fitted.named[name].sides) > 2 else prepared(ax)
    return Painter(fitted, output, truth).draw(name, ax)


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
        if len(sides) > 1:
            surface(ax, sides, values, effect.mass, self._truth(term), self.scale)
            x, y = (label(side.column.name, 32) for side in sides[:2])
            joint = " &\n" if len(sides) == 2 else " & "
            if len(name) > 26:
                title = joint.join(label(each, 26) for each in self.fitted.columns(term))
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
        own = slot_ticks(slots[:count], 5 if slots.dtype == float else 3)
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
