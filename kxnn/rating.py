"""A model as look-up tables of bands and levels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from kxnn import explain
from kxnn.layers.terms import Term
from kxnn.maths.axes import Array, interpolation
from kxnn.maths.banding import band_starts
from kxnn.names import printable, unused
from kxnn.scoring import Scorer

BASE_POINTS, BASE_ODDS, DOUBLING_POINTS = 600, 50, 20
"""A scorecard gives 600 points at 50 to 1 against the positive class, and 20 more at 100 to 1."""


@dataclass(frozen=True, repr=False)
class RatingTables(Mapping[str, pd.DataFrame]):
    """A table for each term, by its name. η is `base` plus one `effect` from each.

    A number's band runs from `<column> from`, inclusive, to `<column> to`. A special code has the
    two equal. Under a log link `relativity` is exp(effect), and under a logit `points` add up to a
    scorecard. A value that no row lists adds 0, unless there is a line "(other)".
    """

    tables: dict[str, pd.DataFrame]
    base: pd.Series
    """The intercept, with its `relativity` or `points`."""
    gap: pd.DataFrame
    """By term, the root mean square and the largest gap to the network, on the scale of η."""
    indices: pd.DataFrame
    """For ridge models: a ridge's index is Σ weight × (value clipped to low and high - mean).

    A blank or a special code adds 0 to it.
    """

    pooled: pd.DataFrame
    """The columns in which any level with no line takes "(other)", and how many it pooled."""

    def __getitem__(self, term: str) -> pd.DataFrame:
        return self.tables[term]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tables)

    def __repr__(self) -> str:
        parts = {"base": self.base, **self.tables}.items()
        return printable("\n\n".join(f"{name}\n{part.to_string()}" for name, part in parts))

    def __len__(self) -> int:
        return len(self.tables)


@dataclass(frozen=True)
class _Side:
    """One axis of a term's table, cut into bands."""

    labels: pd.DataFrame
    """A row per line of the rating table."""
    band_of_line: Array
    band_of_slot: Array


def rating_tables(
    scorer: Scorer, frame: pd.DataFrame | None, bands: int, output: int
) -> RatingTables:
    positions = None if frame is None else scorer.encoder.positions(frame)
    if positions is not None and not len(positions):
        raise ValueError("The gap cannot be measured on a table with no rows.")
    tables, gaps, total = {}, {}, np.zeros(())
    for name, term in explain.ranked_terms(scorer).items():
        mass = explain.term_mass(scorer, term) + 1e-12
        values = explain.term_values(scorer, term)[0][:, output].reshape(mass.shape)
        sides = [_side(scorer, term, axis, values, mass, bands) for axis in range(mass.ndim)]
        cells = np.ix_(*(side.band_of_slot for side in sides))
        sums, weights = np.zeros((2, *(side.band_of_slot.max() + 1 for side in sides)))
        np.add.at(sums, cells, mass * values)
        np.add.at(weights, cells, mass)
        effects = sums / weights
        lines = np.indices([len(side.labels) for side in sides]).reshape(len(sides), -1)
        labels = [
            side.labels.iloc[own].reset_index(drop=True)
            for side, own in zip(sides, lines, strict=True)
        ]
        effect = effects[
            tuple(side.band_of_line[own] for side, own in zip(sides, lines, strict=True))
        ]
        tables[name] = pd.concat([*labels, pd.DataFrame(_scales(scorer, effect))], axis=1)
        if positions is None:
            gaps[name] = _sizes((effects[cells] - values).ravel(), mass.ravel())
        else:
            errors = _row_gaps(scorer, term, positions, sides, effects, output)
            gaps[name], total = _sizes(errors, np.ones(len(errors))), total + errors
    if total.ndim:
        gaps["(all terms)"] = _sizes(total, np.ones(len(total)))
    base = pd.Series(_scales(scorer, scorer.intercept[output]))
    if "points" in base:
        base["points"] += BASE_POINTS - DOUBLING_POINTS * np.log2(BASE_ODDS)
    gap = pd.DataFrame.from_dict(gaps, "index", columns=["rms", "largest"]).rename_axis("term")
    columns = [scorer.encoder.schema.columns[each] for each in scorer.used]
    counts = [(each.name, each.pooled) for each in columns if each.pooled]
    pooled = pd.DataFrame(counts, columns=["column", "count"])
    return RatingTables(tables, base, gap, _index_formulas(scorer), pooled)


def _scales(scorer: Scorer, effect: Any) -> dict[str, Any]:
    link = scorer.target.family.link_name
    if link == "logit":
        return {"effect": effect, "points": -effect * DOUBLING_POINTS / np.log(2)}
    return {"effect": effect} | ({"relativity": np.exp(effect)} if link == "log" else {})


def _side(scorer: Scorer, term: Term, axis: int, values: Array, mass: Array, bands: int) -> _Side:
    name, slots = list(explain.grid_values(scorer, term).items())[axis]
    name = unused(name, ("effect", "points", "relativity"))
    column = scorer.encoder.schema.columns[term.features[axis]]
    if slots.dtype == object:
        # Every level gets a line, also where a pair lets rare ones share a slot.
        fine = column.slot_values()
        own = (
            np.rint(column.axis.coarse).astype(int) if term.kind == "pair" else np.arange(len(fine))
        )
        return _Side(pd.DataFrame({name: fine.map(explain.slot_name)}), own, np.arange(len(slots)))

    apart = 0 if term.kind == "ridge" else len(column.codes) + column.has_blank
    count = len(slots) - apart
    flat = (np.moveaxis(each, axis, 0).reshape(len(slots), -1)[:count] for each in (values, mass))
    starts = band_starts(next(flat), next(flat), bands if term.kind != "pair" else (bands + 1) // 2)
    above, below = (
        slots.iloc[each].reset_index(drop=True) for each in (starts[1:], starts[1:] - 1)
    )
    cuts = above if column.has_steps else below + (above - below) / 2
    ends = [-np.inf, np.inf] if slots.dtype == float else [pd.NaT, pd.NaT]
    low, high = [ends[0], *cuts][: len(starts)], [*cuts, ends[1]][: len(starts)]
    texts = ["", *explain.slot_names(cuts), ""][: len(starts) + 1]
    names = [
        f"{a} to {b}" if a and b else f"from {a}" if a else f"below {b}" if b else "any"
        for a, b in pairwise(texts)
    ]
    labels = {
        name: [*names, *map(explain.slot_name, slots[count:])],
        f"{name} from": [*low, *slots[count:]],
        f"{name} to": [*high, *slots[count:]],
    }
    of_slot = np.append(
        np.searchsorted(starts, np.arange(count), "right") - 1, len(starts) + np.arange(apart)
    )
    return _Side(pd.DataFrame(labels), np.arange(len(starts) + apart), of_slot)


def _row_gaps(
    scorer: Scorer, term: Term, positions: Array, sides: list[_Side], effects: Array, output: int
) -> Array:
    group = scorer.network.groups[term.kind]
    located = [positions[:, term.slot]] if term.kind == "main" else group.locate(term, positions)
    # A band ends halfway between two knots, so a row takes its nearest knot's band.
    bands = [
        side.band_of_slot[np.floor(each + 0.5).astype(int)]
        for side, each in zip(sides, located, strict=True)
    ]
    table = explain.term_values(scorer, term)[0][:, output]
    exact = interpolation(located, [len(side.band_of_slot) for side in sides]) @ table
    return effects[tuple(bands)] * (np.min(located, axis=0) >= 0) - exact


def _sizes(errors: Array, weights: Array) -> tuple[float, float]:
    return np.average(errors**2, weights=weights) ** 0.5, np.abs(errors[weights > 1e-9]).max()


def _index_formulas(scorer: Scorer) -> pd.DataFrame:
    rows = []
    for ridge, weights in explain.direction_table(scorer, raw=True).items():
        for name, weight in weights[weights != 0].items():
            column = scorer.encoder.schema.columns[scorer.encoder.schema.names.index(name)]
            mean_and_ends = column.from_standard(np.append(0, column.axis.standard[[0, -1]]))
            rows.append((ridge, name, weight, *mean_and_ends))
    return pd.DataFrame(rows, columns=["ridge", "feature", "weight", "mean", "low", "high"])
