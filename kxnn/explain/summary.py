"""How a model read its table, and what it kept."""

import pandas as pd

from kxnn.data.column import Column
from kxnn.data.schema import Schema
from kxnn.explain.formulas import formula
from kxnn.terms.fitted import Fitted

LEVELS_SHOWN = 5


def column_table(schema: Schema) -> pd.DataFrame:
    """A row per column: how it was read, its share of blanks, and its range or levels."""
    rows = [
        (
            each.name,
            _reading(each),
            each.axis.mass[-1] * each.has_blank + each.blank_share,
            _values(each),
        )
        for each in schema.columns
    ]
    return pd.DataFrame(rows, columns=["column", "read as", "blank", "values"])


def describe_terms(fitted: Fitted, model_name: str) -> str:
    target, terms = fitted.target, fitted.named
    what = target.describe() if target.outputs == 1 else ", ".join(target.output_names)
    lines = [f"{model_name} for {what}, {target.family.name}, with {len(terms)} terms"]
    for name, term in fitted.named.items():
        index = f", where index = {formula(term)}" if term.summands() else ""
        lines.append(f"{fitted.importances[term]:7.1%}  {name}{index}")
    return "\n".join(lines)


def describe_columns(schema: Schema) -> str:
    table = column_table(schema)
    table["blank"] = [f"{share:.1%}" if share else "" for share in table["blank"]]
    lines = [table.columns.tolist(), *table.to_numpy().tolist()]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _reading(column: Column) -> str:
    if column.is_constant:
        return "unused" if column.shape is None else "branch"
    return "ordered levels" if column.kind == "levels" and column.axis.knots else column.kind


def _values(column: Column) -> str:
    if column.shape is not None:
        return "text" if column.served_as_text else f"arrays of shape {column.shape}"
    if column.is_constant:
        return "one value, or an ID" if column.kind == "levels" else "one value"
    if column.kind == "levels":
        more = ", ..." * (len(column.levels) > LEVELS_SHOWN)
        pooled = f"; {column.pooled} rare ones pooled" * bool(column.pooled)
        return f"{len(column.levels)}: {', '.join(column.levels[:LEVELS_SHOWN])}{more}{pooled}"
    knots = column.slot_values()[: len(column.knots)]
    ends = [
        f"{end:.6g}" if column.kind == "number" else str(end) for end in (knots.min(), knots.max())
    ]
    codes = f"; codes {', '.join(f'{code:g}' for code in column.codes)}" * bool(column.codes)
    return " to ".join(ends) + codes
