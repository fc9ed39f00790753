"""A fitted model's terms, effects and contributions as DataFrames."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kxnn.alerts import PartialEffectWarning, warn
from kxnn.layers.terms import Term
from kxnn.maths.axes import Array
from kxnn.names import check_choice, unused
from kxnn.schema import Column
from kxnn.schema.column import BLANK, POOLED
from kxnn.scoring import Scorer
from kxnn.target import total_offset

Z_95 = 1.959964
INTERCEPT, OFFSET = "intercept", "offset"


def ranked_terms(scorer: Scorer) -> dict[str, Term]:
    """The kept terms by name, the most important first."""
    variances, columns = scorer.network.variances(), scorer.encoder.schema.names
    named: dict[str, Term] = {}
    taken = {*columns, INTERCEPT, OFFSET}
    for term in sorted(scorer.terms, key=lambda term: -variances[term]):
        name = " & ".join(columns[feature] for feature in term.features)
        if term.kind == "ridge":
            name = f"ridge {1 + sum(each.kind == 'ridge' for each in named.values())}"
        if term.kind != "main" or name in (INTERCEPT, OFFSET):
            name = unused(name, taken)
        named[name] = term
        taken.add(name)
    return named


def term_table(scorer: Scorer) -> pd.DataFrame:
    named, variances = ranked_terms(scorer), scorer.network.variances()
    columns, total = scorer.encoder.schema.names, sum(variances.values()) or 1.0
    rows = [
        (name, term.kind, tuple(columns[f] for f in term.features), variances[term] / total)
        for name, term in named.items()
    ]
    return pd.DataFrame(rows, columns=["term", "kind", "features", "importance"])


def term_order(scorer: Scorer) -> tuple[list[str], Array]:
    """The terms' names by importance, and their places in the scorer's contributions."""
    named, places = ranked_terms(scorer), {term: i for i, term in enumerate(scorer.terms)}
    return list(named), np.array([places[term] for term in named.values()], "int32")


def contribution_table(
    scorer: Scorer, frame: pd.DataFrame, shifts: Mapping[str, Array]
) -> pd.DataFrame:
    names, order = term_order(scorer)
    leading = [INTERCEPT, OFFSET][: 1 + bool(shifts)]
    table = np.empty((len(frame), scorer.target.outputs, len(leading) + len(names)))

    def keep(rows: slice, contributions: Array) -> None:
        table[rows, :, 0] = scorer.intercept
        table[rows, :, len(leading) :] = contributions.swapaxes(1, 2).take(order, axis=2)

    scorer.explain(frame, keep)
    if shifts:
        table[:, :, 1] = total_offset(shifts)
    index = frame.index
    if scorer.target.outputs > 1:
        rows = (
            index.to_flat_index().repeat(scorer.target.outputs),
            np.tile(scorer.target.output_names, len(frame)),
        )
        index = pd.MultiIndex.from_arrays(rows, names=[index.name, "output"])
    flat = table.reshape(len(index), table.shape[2])
    return pd.DataFrame(flat, index=index, columns=[*leading, *names], copy=False)


def find_term(scorer: Scorer, wanted: str | Sequence[str]) -> tuple[Term, bool]:
    """A term by its name or its columns, and whether it is kept."""
    named, schema = ranked_terms(scorer), scorer.encoder.schema
    if isinstance(wanted, str) or not isinstance(wanted, Sequence):
        check_choice("term", str(wanted), dict.fromkeys([*named, *schema.names]))
        if str(wanted) in named:
            return named[str(wanted)], True
        wanted = [wanted]
    features = tuple(sorted(schema.index(name, "effect") for name in wanted))
    for term in named.values():
        if term.features == features and term.kind in ("main", "pair"):
            return term, True
    if len(features) != 1:
        pairs = [name for name, term in named.items() if term.kind == "pair"]
        raise ValueError(f"The model has no term in {tuple(wanted)}. Its pairs are: {pairs}.")
    if others := _terms_with(named, features[0]):
        raise ValueError(
            f"{schema.names[features[0]]!r} has no effect of its own, but the model uses it in "
            f"{others}. Ask for those terms."
        )
    return Term("main", features[0], features), False


def _terms_with(named: Mapping[str, Term], feature: int) -> str:
    own = [name for name, t in named.items() if feature in t.features and t.kind != "main"]
    return ", ".join(map(repr, own))


def effect_table(scorer: Scorer, wanted: str | Sequence[str]) -> pd.DataFrame:
    term, is_kept = find_term(scorer, wanted)
    is_flat = term.kind == "main" and scorer.network.mains.skipped[term.slot]
    if is_flat and (ridges := _terms_with(ranked_terms(scorer), term.slot)):
        message = f"This is the effect of blanks and codes. The numbers act through {ridges}."
        warn(PartialEffectWarning, message)
    sides = grid_values(scorer, term)
    cells = np.indices([len(side) for side in sides.values()]).reshape(len(sides), -1)
    table = pd.DataFrame(
        {
            unused(name, ("effect", "lower", "upper", "output")): side.iloc[index].reset_index(
                drop=True
            )
            for (name, side), index in zip(sides.items(), cells, strict=True)
        }
    )
    values = errors = np.zeros((len(table), scorer.target.outputs))
    if is_kept:
        values, errors = term_values(scorer, term)
    reach = Z_95 * errors if errors.any() else np.full_like(errors, np.nan)
    parts = [
        table.assign(effect=effect, lower=effect - half, upper=effect + half)
        for effect, half in zip(values.T, reach.T, strict=True)
    ]
    if len(parts) == 1:
        return parts[0]
    labelled = zip(parts, scorer.target.output_names, strict=True)
    return pd.concat([part.assign(output=name) for part, name in labelled], ignore_index=True)


def term_values(scorer: Scorer, term: Term) -> tuple[Array, Array]:
    """A kept term's (cells, outputs) effect and standard error, on the slots of `grid_values`."""
    group = scorer.network.groups[term.kind]
    table = scorer.lookups[term.kind]["tables"][group.kept().index(term)]
    # The knots of a column without a curve share one slot.
    shared = int(scorer.network.mains.skipped[term.slot]) if term.kind == "main" else 0
    effect, error = (
        np.pad(each[group.cells(term)].reshape(-1, each.shape[-1]), [(shared, 0), (0, 0)], "edge")
        for each in (table, group.errors.numpy()[term.slot])
    )
    return effect * np.array(scorer.target.scale), error * np.array(scorer.target.scale)


def term_mass(scorer: Scorer, term: Term) -> Array:
    """The training rows' share at each cell of a term's table, with an axis per feature."""
    if term.kind == "main":
        return scorer.encoder.schema.columns[term.slot].axis.mass
    group = scorer.network.groups[term.kind]
    return group.networks.mass.numpy()[term.slot][group.cells(term)].astype(float)


def slot_name(value: Any) -> str:
    """A raw value, short enough for a label."""
    if pd.isna(value):
        return BLANK
    if isinstance(value, float):
        return f"{value:.0f}" if 1e3 <= abs(value) < 1e10 else f"{value:.4g}"
    return (
        str(value.round("s")).removesuffix(" 00:00:00")
        if isinstance(value, pd.Timestamp | pd.Timedelta)
        else str(value)
    )


def slot_names(values: Iterable[Any]) -> list[str]:
    """`slot_name` for each, with more digits for close numbers, and no time for distant dates."""
    values = list(values)
    dates = sorted(each for each in values if isinstance(each, pd.Timestamp))
    if len(dates) > 1 and np.diff(dates).min() > pd.Timedelta(days=7):
        values = [each.floor("D") if each in dates else each for each in values]
    numbers = np.unique([each for each in values if isinstance(each, float) and np.isfinite(each)])
    if len(numbers) < 2:
        return list(map(slot_name, values))
    digits = int(np.ceil(np.log10(np.abs(numbers).max() / np.diff(numbers).min()))) + 1
    return [
        f"{each:.{digits}g}" if digits > 4 and each in numbers.tolist() else slot_name(each)
        for each in values
    ]


def feature_importance(scorer: Scorer) -> pd.Series:
    """Importance by column: half of a pair's each, and a ridge's by its squared weights."""
    directions, shares = (
        direction_table(scorer, raw=False),
        pd.Series(0.0, scorer.encoder.schema.names),
    )
    for term, kind, features, importance in term_table(scorer).itertuples(index=False):
        split = directions[term][list(features)] ** 2 if kind == "ridge" else 1 / len(features)
        shares[list(features)] += importance * split
    return shares[shares > 0].sort_values(ascending=False)


def grid_values(scorer: Scorer, term: Term) -> dict[str, pd.Series]:
    """For each axis of a term's table, its name and what its slots stand for."""
    if term.kind == "ridge" and scorer.network.ridges is not None:
        return {"index": pd.Series(scorer.network.ridges.knots(term.slot))}
    columns = [scorer.encoder.schema.columns[feature] for feature in term.features]
    return {c.name: _coarse_values(c) if term.kind == "pair" else c.slot_values() for c in columns}


def direction_table(scorer: Scorer, raw: bool) -> pd.DataFrame:
    ridges = scorer.network.ridges
    if ridges is None:
        return pd.DataFrame()
    columns = [scorer.encoder.schema.columns[index] for index in ridges.columns]
    slots = {name: term.slot for name, term in ranked_terms(scorer).items() if term.kind == "ridge"}
    directions = ridges.directions()[:, list(slots.values())]
    if raw:
        directions *= [[column.slope] for column in columns]
    return pd.DataFrame(directions, index=[column.name for column in columns], columns=list(slots))


def _coarse_values(column: Column) -> pd.Series:
    """What each slot of a column's pair axis stands for."""
    coarse, values = column.axis.coarse, column.slot_values()
    exact = np.flatnonzero(coarse == np.floor(coarse))
    _, first, sharing = np.unique(coarse[exact], return_index=True, return_counts=True)
    values = values.iloc[exact[first]].reset_index(drop=True)
    return values.mask(sharing > 1, POOLED + " common") if column.kind == "levels" else values
