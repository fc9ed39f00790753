"""A model as look-up tables of bands and levels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from kxnn.explain.labels import slot_name, slot_names
from kxnn.maths.axes import interpolation
from kxnn.maths.banding import band_starts
from kxnn.terms.fitted import Fitted
from kxnn.terms.sides import Side
from kxnn.terms.term import Term
from kxnn.utils.checks import printable, unused
from kxnn.utils.types import Array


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
    """A ridge's index is Σ weight × (value clipped to low and high - mean).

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
class _Bands:
    """One axis of a term's table, cut into bands."""

    labels: pd.DataFrame
    """A row per line of the rating table."""
    band_of_line: Array
    band_of_slot: Array


def rating_tables(
    fitted: Fitted, frame: pd.DataFrame | None, bands: int, output: int
) -> RatingTables:
    if names := [column.name for column in fitted.schema.branches]:
        raise ValueError(f"No table can hold the branch {names[0]!r}. Fit a model without it.")
    positions = None if frame is None else fitted.scorer.encoder.positions(frame)
    if positions is not None and not len(positions):
        raise ValueError("The gap cannot be measured on a table with no rows.")
    tables, gaps, total = {}, {}, np.zeros(())
    scales = fitted.target.family.table_scales
    for name, kept in fitted.named.items():
        term, whole = fitted.shown(kept)
        mass, values = whole.mass + 1e-12, whole.values[..., output]
        most = bands if len(term.sides) == 1 else (bands + 1) // 2
        sides = [_bands(side, axis, values, mass, most) for axis, side in enumerate(term.sides)]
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
        tables[name] = pd.concat(
            [*labels, pd.DataFrame({"effect": effect} | scales(effect))], axis=1
        )
        if positions is None:
            gaps[name] = _sizes((effects[cells] - values).ravel(), mass.ravel())
        else:
            errors = _row_gaps(term, values, positions, sides, effects)
            gaps[name], total = _sizes(errors, np.ones(len(errors))), total + errors
    if total.ndim:
        gaps["(all terms)"] = _sizes(total, np.ones(len(total)))
    base = pd.Series({"effect": fitted.intercept[output]} | scales(fitted.intercept[output], True))
    gap = pd.DataFrame.from_dict(gaps, "index", columns=["rms", "largest"]).rename_axis("term")
    columns = [fitted.schema.columns[each] for each in fitted.scorer.used]
    counts = [(each.name, each.pooled) for each in columns if each.pooled]
    pooled = pd.DataFrame(counts, columns=["column", "count"])
    return RatingTables(tables, base, gap, _index_formulas(fitted), pooled)


def _bands(side: Side, axis: int, values: Array, mass: Array, most: int) -> _Bands:
    column, slots = side.column, side.values()
    name = unused(column.name, ("effect", "points", "relativity"))
    if column.kind == "levels":
        # Every level gets a line, also where a pair lets rare ones share a slot.
        lines = pd.DataFrame({name: column.slot_values().map(slot_name)})
        return _Bands(lines, np.rint(side.slot_places()).astype(int), np.arange(len(slots)))

    apart = len(column.codes) + column.has_blank
    count = len(slots) - apart
    flat = (np.moveaxis(each, axis, 0).reshape(len(slots), -1)[:count] for each in (values, mass))
    starts = band_starts(next(flat), next(flat), most)
    above, below = (
        slots.iloc[each].reset_index(drop=True) for each in (starts[1:], starts[1:] - 1)
    )
    cuts = above if column.has_steps else below + (above - below) / 2
    ends = [-np.inf, np.inf] if slots.dtype == float else [pd.NaT, pd.NaT]
    low, high = [ends[0], *cuts][: len(starts)], [*cuts, ends[1]][: len(starts)]
    texts = ["", *slot_names(cuts), ""][: len(starts) + 1]
    names = [
        f"{a} to {b}" if a and b else f"from {a}" if a else f"below {b}" if b else "any"
        for a, b in pairwise(texts)
    ]
    labels = {
        name: [*names, *map(slot_name, slots[count:])],
        f"{name} from": [*low, *slots[count:]],
        f"{name} to": [*high, *slots[count:]],
    }
    of_slot = np.append(
        np.searchsorted(starts, np.arange(count), "right") - 1, len(starts) + np.arange(apart)
    )
    return _Bands(pd.DataFrame(labels), np.arange(len(starts) + apart), of_slot)


def _row_gaps(
    term: Term, values: Array, positions: Array, sides: list[_Bands], effects: Array
) -> Array:
    located = [side.locate(positions) for side in term.sides]
    # A band ends halfway between two knots, so a row takes its nearest knot's band.
    bands = [
        side.band_of_slot[np.floor(each + 0.5).astype(int)]
        for side, each in zip(sides, located, strict=True)
    ]
    exact = interpolation(located, term.shape) @ values.ravel()
    return effects[tuple(bands)] * (np.min(located, axis=0) >= 0) - exact


def _sizes(errors: Array, weights: Array) -> tuple[float, float]:
    return np.average(errors**2, weights=weights) ** 0.5, np.abs(errors[weights > 1e-9]).max()


def _index_formulas(fitted: Fitted) -> pd.DataFrame:
    rows = [
        (name, column.name, *numbers)
        for name, term in fitted.named.items()
        for column, *numbers in term.summands()
    ]
    return pd.DataFrame(rows, columns=["ridge", "feature", "weight", "mean", "low", "high"])
