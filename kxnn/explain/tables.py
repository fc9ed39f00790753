"""A fitted model's terms, effects and contributions as DataFrames."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from kxnn.data.target import total_offset
from kxnn.terms.fitted import INTERCEPT, OFFSET, Fitted
from kxnn.terms.mains import Main
from kxnn.terms.sides import Side
from kxnn.terms.term import Effect, Term
from kxnn.utils.alerts import PartialEffectWarning, warn
from kxnn.utils.checks import check_choice, unused
from kxnn.utils.types import Array

Z_95 = 1.959964


def term_table(fitted: Fitted) -> pd.DataFrame:
    rows = [
        (name, t.kind, fitted.columns(t), fitted.importances[t]) for name, t in fitted.named.items()
    ]
    return pd.DataFrame(rows, columns=["term", "kind", "features", "importance"])


def feature_importance(fitted: Fitted) -> pd.Series:
    """Importance by column: half of a pair's each, and a ridge's by its squared weights."""
    shares = np.zeros(len(fitted.schema.names))
    for term, importance in fitted.importances.items():
        shares[list(term.features)] += importance * term.shares()
    return pd.Series(shares, fitted.schema.names)[shares > 0].sort_values(ascending=False)


def contribution_table(
    fitted: Fitted, frame: pd.DataFrame, shifts: Mapping[str, Array]
) -> pd.DataFrame:
    target, leading = fitted.target, [INTERCEPT, OFFSET][: 1 + bool(shifts)]
    table = np.empty((len(frame), target.outputs, len(leading) + len(fitted.named)))

    def keep(rows: slice, contributions: Array) -> None:
        table[rows, :, 0] = fitted.intercept
        table[rows, :, len(leading) :] = contributions.swapaxes(1, 2)

    fitted.scorer.explain(frame, keep)
    if shifts:
        table[:, :, 1] = total_offset(shifts)
    index = frame.index
    if target.outputs > 1:
        rows = (
            index.to_flat_index().repeat(target.outputs),
            np.tile(target.output_names, len(frame)),
        )
        index = pd.MultiIndex.from_arrays(rows, names=[index.name, "output"])
    flat = table.reshape(len(index), table.shape[2])
    return pd.DataFrame(flat, index=index, columns=[*leading, *fitted.named], copy=False)


def find_term(fitted: Fitted, wanted: str | Sequence[str]) -> str | None:
    """A term's name, from itself or from its columns. It is None for a column that was pruned."""
    named, schema = fitted.named, fitted.schema
    if isinstance(wanted, str) or not isinstance(wanted, Sequence):
        check_choice("term", str(wanted), dict.fromkeys([*named, *schema.names]))
        if str(wanted) in named:
            return str(wanted)
        wanted = [wanted]
    features = tuple(sorted(schema.index(name, "effect") for name in wanted))
    tables = {name: term.features for name, term in named.items() if term.direction() is None}
    if found := [name for name in tables if tables[name] == features]:
        return found[0]
    if len(features) != 1:
        pairs = [name for name in tables if len(tables[name]) > 1]
        raise ValueError(
            f"The model has no term in {tuple(wanted)}. Its interactions are: {pairs}."
        )
    if others := _terms_with(fitted, features[0]):
        raise ValueError(
            f"{schema.names[features[0]]!r} has no effect of its own, but the model uses it in "
            f"{others}. Ask for those terms."
        )
    return None


def _terms_with(fitted: Fitted, feature: int, besides: Term | None = None) -> str:
    return ", ".join(
        repr(n) for n, t in fitted.named.items() if feature in t.features and t != besides
    )


def effect_table(fitted: Fitted, wanted: str | Sequence[str]) -> pd.DataFrame:
    term, effect = _shown(fitted, wanted)
    cells = np.indices(term.shape).reshape(len(term.sides), -1)
    table = pd.DataFrame(
        {
            unused(side.column.name, ("effect", "lower", "upper", "output")): side.values()
            .iloc[own]
            .reset_index(drop=True)
            for side, own in zip(term.sides, cells, strict=True)
        }
    )
    values, errors = (each.reshape(len(table), -1) for each in (effect.values, effect.errors))
    reach = Z_95 * errors if errors.any() else np.full_like(errors, np.nan)
    parts = [
        table.assign(effect=own, lower=own - half, upper=own + half)
        for own, half in zip(values.T, reach.T, strict=True)
    ]
    if len(parts) == 1:
        return parts[0]
    labelled = zip(parts, fitted.target.output_names, strict=True)
    return pd.concat([part.assign(output=name) for part, name in labelled], ignore_index=True)


def _shown(fitted: Fitted, wanted: str | Sequence[str]) -> tuple[Term, Effect]:
    if (name := find_term(fitted, wanted)) is None:
        feature = fitted.schema.index(np.ravel(wanted)[0], "effect")
        side = Side.whole(fitted.schema.columns[feature], feature)
        zeros = np.zeros((side.axis.size, fitted.target.outputs))
        return Main(feature, (feature,), (side,)), Effect(zeros, zeros, side.axis.mass, zeros[0])
    term = fitted.named[name]
    shown, effect = fitted.shown(term)
    if shown.shape != term.shape and (others := _terms_with(fitted, term.features[0], term)):
        warn(
            PartialEffectWarning,
            f"This is the effect of blanks and codes. The numbers act through {others}.",
        )
    return shown, effect


def direction_table(fitted: Fitted, raw: bool) -> pd.DataFrame:
    """The numeric columns by the terms that have a direction."""
    numeric = {each.name: each for each in fitted.schema.columns if len(each.knots) > 1}
    directions = {
        n: weights for n, t in fitted.named.items() if (weights := t.direction()) is not None
    }
    table = pd.DataFrame(directions, index=list(numeric)).fillna(0.0)
    return (
        table.mul([each.slope for each in numeric.values()], axis=0)
        if raw and directions
        else table
    )
