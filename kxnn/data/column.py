"""One column: how its cells map to the slots of its axis."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from kxnn.data import cells as read
from kxnn.data.cells import Kind
from kxnn.data.counts import Counts
from kxnn.data.knots import (
    commonest_slots,
    extended,
    knot_budget,
    knot_slots,
    place_knots,
    reach,
    tally,
)
from kxnn.data.rounding import single, unambiguous, with_roundings
from kxnn.maths.axes import UNSEEN, Axis, interpolation
from kxnn.utils.checks import unused
from kxnn.utils.types import Array

MAX_LEVELS, MAX_ORDERED = 100_000, 512
"""Levels with an effect of their own, beyond which rarer ones share one; and with an order."""
MANY_LEVELS, RARE = 32, 3
"""A column with more than MANY_LEVELS also pools the levels that have under RARE rows."""
POOLED, BLANK = "(other)", "(blank)"


@dataclass(frozen=True, eq=False)
class Column:
    """A column's slots are its knots or levels, its special codes or pool, and then blanks."""

    name: str
    kind: Kind
    axis: Axis
    has_blank: bool
    knots: tuple[float, ...] = ()
    codes: tuple[float, ...] = ()
    levels: tuple[str, ...] = ()
    pooled: int = 0
    """How many rare levels share a slot. They are not stored, so any other text takes it too."""
    served_as_text: bool = False
    has_steps: bool = False
    """Whether a value takes the slot of the knot at or below it, with no interpolation."""
    unseen_codes: tuple[float, ...] = ()
    """Special codes that no training row had."""
    date_order: str | None = None
    """For dates that were text, such as "dmy"."""
    listed: tuple[str, ...] = ()
    """The pooled levels, in a model from a file of format 1. There, no other text joins them."""
    shape: tuple[int, ...] | None = None
    """Of each cell, if a branch reads the column. To the tables it is then a constant."""
    blank_share: float = 0.0
    """Of such a column's training rows."""

    @property
    def cell_size(self) -> int:
        return int(np.prod(self.shape or ()))

    @property
    def is_constant(self) -> bool:
        return self.axis.size < 2

    @property
    def blank_slot(self) -> float:
        return self.axis.size - 1 if self.has_blank else UNSEEN

    @property
    def other_slot(self) -> float:
        """The slot of what is no known level."""
        return len(self.levels) if self.pooled and not self.listed else UNSEEN

    @cached_property
    def reach(self) -> tuple[float, float]:
        """The ends past which a number is far outside the training range."""
        mass = self.axis.mass[: len(self.knots)]
        return reach(np.array(self.knots), mass, is_time=self.kind == "date")

    @cached_property
    def slots_by_code(self) -> dict[float, float]:
        own = {code: float(len(self.knots) + place) for place, code in enumerate(self.codes)}
        exact = own | dict.fromkeys(self.unseen_codes, UNSEEN)
        # A large code, such as 99999999, becomes another whole number in float32.
        low, high = self.knots[0] if self.knots else 0, self.knots[-1] if self.knots else 0
        rounded = ((single(code), slot) for code, slot in exact.items())
        return unambiguous(p for p in rounded if not low <= p[0] <= high) | with_roundings(exact)

    @property
    def slope(self) -> float:
        """Standard deviations per raw unit."""
        return float(np.max(np.diff(self.axis.standard) / np.diff(self.knots)))

    def from_standard(self, standard: Array) -> Array:
        """Standard deviations from the mean, in raw units."""
        return np.interp(0, self.axis.standard, self.knots) + standard / self.slope

    @cached_property
    def slots_by_text(self) -> dict[str, int]:
        own = {level: slot for slot, level in enumerate(self.levels)}
        return own | dict.fromkeys(self.listed, len(self.levels))

    @cached_property
    def slots_by_lower_case(self) -> dict[str, int]:
        return unambiguous((text.lower(), slot) for text, slot in self.slots_by_text.items())

    @cached_property
    def slots_by_number(self) -> dict[float, int]:
        return with_roundings(unambiguous(self._numbered()))

    @cached_property
    def slots_by_single(self) -> dict[float, float]:
        """For float32. Where that cannot tell two levels apart, both are unseen."""
        rounded = [(single(number), float(slot)) for number, slot in self._numbered()]
        return {number: UNSEEN for number, _ in rounded} | unambiguous(rounded)

    def _numbered(self) -> list[tuple[float, int]]:
        numbered = ((read.level_number(text), slot) for text, slot in self.slots_by_text.items())
        return [pair for pair in numbered if not np.isnan(pair[0])]

    def read(self, cells: pd.Series) -> Array:
        """The cells as float64: numbers as they are, levels as their slots, blanks as NaN."""
        what = f"column {self.name!r}"
        if self.is_constant:
            return np.zeros(len(cells))
        if self.kind != "levels":
            return read.read_numbers(cells, self.kind, what, self.date_order)
        codes, values = read.distinct_values(cells, what)
        if read.is_single(cells):
            slots = [self.slots_by_single.get(single(each), self.other_slot) for each in values]
        else:
            slots = list(map(self._slot_of, values))
        return np.array([*slots, np.nan]).take(codes)

    def read_plain(self, cell: object) -> float | None:
        """`read` for one cell of plain text or a plain number, or None for any other."""
        if self.is_constant:
            return 0.0
        if self.kind == "levels":
            return self._slot_of(cell) if isinstance(cell, str) else None
        is_plain = self.kind == "number" and isinstance(cell, int | float) and abs(cell) != np.inf
        return cast(float, cell) if is_plain else None

    def _slot_of(self, value: Any) -> float:
        text = read.level_text(value)
        if not text:
            return np.nan
        slot = self.slots_by_text.get(text, self.slots_by_lower_case.get(text.lower()))
        if slot is None and self.slots_by_number:
            slot = self.slots_by_number.get(read.level_number(text))
        return self.other_slot if slot is None else slot

    def slot_values(self) -> pd.Series:
        """What each slot stands for, in raw units. The blank slot is a missing value."""
        blank = [np.nan] * self.has_blank
        if self.kind == "levels":
            pool = [unused(POOLED, self.levels)] * (self.axis.size - len(self.levels) - len(blank))
            return pd.Series([*self.levels, *pool, *blank], dtype=object)
        values = pd.Series([*self.knots, *self.codes, *blank], dtype=float)
        if self.kind == "date":
            return pd.to_datetime(values, unit="s")
        return pd.to_timedelta(values, unit="s") if self.kind == "duration" else values

    def get_config(self) -> dict[str, Any]:
        config = {field.name: getattr(self, field.name) for field in fields(self)}
        lists = {name: list(value) for name, value in config.items() if isinstance(value, tuple)}
        return config | lists | {"axis": self.axis.get_config()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Column":
        tuples = {name: tuple(value) for name, value in config.items() if isinstance(value, list)}
        arguments: dict[str, Any] = config | tuples | {"axis": Axis.of(config["axis"])}
        if "pooled" in tuples:  # Format 1 lists them, also in a user's own `FeatureEncoder`.
            arguments |= {"pooled": len(tuples["pooled"]), "listed": tuples["pooled"]}
        return cls(**arguments)

    @classmethod
    def learn(
        cls,
        name: str,
        cells: pd.Series,
        weights: Array,
        counts: Counts,
        kind: Kind,
        codes: Sequence[float],
        most_knots: int,
    ) -> "Column":
        """Find a column's slots."""
        if kind != "levels":
            return _learn_numbers(name, kind, cells, weights, counts, codes, most_knots)
        if codes:
            raise ValueError(
                f"special_values is for numeric columns, but {name!r} holds levels, which have an "
                "effect each already."
            )
        return _learn_levels(name, cells, weights, counts)


def _learn_numbers(
    name: str,
    kind: read.Kind,
    cells: pd.Series,
    weights: Array,
    counts: Counts,
    codes: Sequence[float],
    most_knots: int,
) -> Column:
    order = read.date_order(cells, f"column {name!r}") if kind == "date" else None
    values = read.read_numbers(cells, kind, f"column {name!r}", order)
    declared = {code: code for code in sorted(map(float, codes))}
    rounded = {single(code): code for code in declared} if read.is_single(cells) else {}
    for form, code in (rounded | with_roundings(declared)).items():
        values = np.where(values == form, code, values)
    codes = [code for code in declared if (values == code).any()]
    blank = np.isnan(values)
    plain = ~blank & ~np.isin(values, codes)
    most_in_pairs = knot_budget(counts.units)[1]
    distinct, totals = tally(values[plain], weights[plain])
    knots, ranks, standard = place_knots(distinct, totals, most_knots)
    mass = [weights[values == code].sum() for code in codes] + [weights[blank].sum()] * int(
        blank.any()
    )
    coarse = np.zeros(0)
    if len(knots):
        positions = np.interp(distinct, knots, np.arange(len(knots)))
        mass = [*(interpolation([positions], [len(knots)]).T @ totals), *mass]
        is_discrete = len(distinct) <= MANY_LEVELS
        coarse = knot_slots(knots, ranks, MANY_LEVELS if is_discrete else most_in_pairs)
    coarse = extended(coarse, len(mass))
    axis = Axis(ranks, standard, np.array(mass) / weights.sum(), coarse)
    column = Column(name, kind, axis, bool(blank.any()), tuple(knots.tolist()), tuple(codes))
    unseen = tuple(code for code in declared if code not in codes)
    return replace(column, unseen_codes=unseen, date_order=order)


def _learn_levels(name: str, cells: pd.Series, weights: Array, counts: Counts) -> Column:
    codes, texts = read.distinct_texts(cells, f"column {name!r}")
    filled = codes >= 0
    sizes = counts.by_level(name, codes, len(texts))
    totals = np.bincount(codes[filled], weights[filled], minlength=len(texts))
    order = _level_order(cells, texts)
    is_ordered = bool(getattr(cells.dtype, "ordered", False)) and len(texts) <= MAX_ORDERED
    is_ordered &= len(texts) <= MANY_LEVELS or sizes.mean() > 1.5  # An ID can have an order too.
    commonest = order[np.argsort(-totals[order], kind="stable")]
    if len(texts) > MANY_LEVELS and not is_ordered:
        commonest = commonest[sizes[commonest] >= RARE][:MAX_LEVELS]
    is_own = np.isin(order, commonest)
    own, rare = order[is_own], order[~is_own]
    has_blank = not filled.all()
    mass = [*totals[own], *[totals[rare].sum()] * bool(len(rare))]
    mass += [weights[~filled].sum()] * has_blank

    ranks = standard = np.zeros(0)
    most_in_pairs = max(knot_budget(counts.units)[1], MANY_LEVELS)
    if is_ordered and len(own):
        _, ranks, standard = place_knots(np.arange(len(own), dtype=float), totals[own], MAX_ORDERED)
        coarse = knot_slots(np.arange(len(own)), ranks, most_in_pairs)
    else:
        coarse = commonest_slots(totals[own], most_in_pairs)
    axis = Axis(ranks, standard, np.array(mass) / weights.sum(), extended(coarse, len(mass)))
    levels = tuple(texts[i] for i in own)
    # Float64 cannot tell all long numbers apart.
    as_text = not read.holds_numbers(cells) or len({*map(read.level_number, levels)}) < len(levels)
    column = Column(name, "levels", axis, has_blank, served_as_text=as_text)
    if column.is_constant:
        return column  # It has no effect, so an ID column's values stay out of the model.
    return replace(column, levels=levels, pooled=len(rare))


def _level_order(cells: pd.Series, texts: list[str]) -> Array:
    """The order of an ordered categorical; else the sorted order."""
    if getattr(cells.dtype, "ordered", False) and isinstance(cells.dtype, pd.CategoricalDtype):
        places = {read.level_text(level): i for i, level in enumerate(cells.dtype.categories)}
        return np.argsort([places[text] for text in texts])
    return read.sorted_order(texts)
