"""What a user should hear after a fit, since the model may not be what it seems."""

import numpy as np
import pandas as pd

from kxnn.data.rows import Rows
from kxnn.data.target import Target
from kxnn.explain.cancelling import MOST_ROWS, cancelling_terms
from kxnn.explain.tables import feature_importance
from kxnn.maths.association import ranks, share_by_bins, share_by_neighbours
from kxnn.terms.fitted import Fitted
from kxnn.utils import alerts

NEARLY_ALL, LEAST_ROWS = 0.98, 50
FEW_ROWS, FEW_EVENTS = 100, 20
CANCELLING = 8.0**2
"""Terms eight times as large as their sum. The report also names the milder cases of any table."""


def advise(fitted: Fitted, rows: Rows, outliers: bool) -> None:
    findings = {
        alerts.NoTermsWarning: None
        if any(fitted.importances.values())
        else _why_no_terms(fitted, rows, outliers),
        alerts.LeakageWarning: _leak(fitted, rows),
        alerts.CancellingTermsWarning: cancelling_terms(fitted, rows.positions, CANCELLING),
    }
    for kind, message in findings.items():
        if message:
            alerts.warn(kind, message)


def warn_of_unused_columns(fitted: Fitted, rows: Rows) -> None:
    """After a second fit: columns that the first one pruned, and that now explain what is left."""
    some, used = rows.take(slice(None, None, 1 + len(rows) // MOST_ROWS)), fitted.scorer.used
    eta = fitted.scorer.at_positions(some.positions[:, fitted.scorer.columns])[0]
    eta = (np.asarray(eta) - fitted.target.center) / fitted.target.scale + some.offset
    left = ranks((fitted.target.family.derivatives(some.y, eta)[0] * (some.weights > 0))[:, -1])
    unused = (each for each in enumerate(fitted.schema.names) if each[0] not in used)
    shares = {name: share_by_bins(some.positions[:, feature], left) for feature, name in unused}
    if names := [
        name for name, (share, chance) in shares.items() if share > 0.05 and chance < 1e-8
    ]:
        alerts.warn(
            alerts.NotLearntWarning,
            f"The columns {names[:20]} predict this target, but the first fit pruned them, and a "
            "second one adds no term. Fit a new model, as with keras.models.clone_model(model).",
        )


def warn_of_outliers(target: Target, rows: Rows, labels: pd.Index) -> bool:
    """Name the rows, at most one in fifty, that a wide gap parts from all others."""
    found = False
    for output in range(0 if target.family.has_classes else target.outputs):
        known = np.flatnonzero(np.broadcast_to(rows.weights, rows.y.shape)[:, output])
        y = target.in_target_units(rows.y)[known, output]
        gaps, count = np.abs(y - np.median(y)), min(max(len(y) // 50, 1), len(y) - 10)
        if count < 1:
            continue
        largest = np.argpartition(-gaps, count)[: count + 1]
        largest = largest[np.argsort(-gaps[largest], kind="stable")]
        sizes = gaps[largest]
        # A target that is nearly always one value has no spread to judge the others by.
        is_gap = (sizes[:-1] > target.family.outlier_gap * sizes[1:]) & (sizes[1:] > 0)
        if is_gap.any():
            found, more = True, int(np.flatnonzero(is_gap)[-1])
            others = f", and as far out in {more} more" if more else ""
            alerts.warn(
                alerts.OutlierWarning,
                f"The target {target.describe(output)!r} is {y[largest[0]]:.10g} in row "
                f"{labels[known[largest[0]]]}{others}. All others lie within {sizes[more + 1]:.3g} "
                f"of {np.median(y):.3g}, so this can decide the fit. If it is an error or a code "
                "for a blank, correct or drop it.",
            )
    return found


def _why_no_terms(fitted: Fitted, rows: Rows, outliers: bool) -> str:
    y, columns = rows.y[:, 0], fitted.schema.columns
    events = min(np.count_nonzero(y), np.count_nonzero(y != 1))
    causes = {
        "every column is constant, blank or an ID; see summary()": all(
            c.is_constant for c in columns
        ),
        "the target is the same in every row": not np.ptp(rows.y, axis=0).any(),
        "the target's outliers hide any effect": outliers,
        f"{len(rows)} rows are too few to show an effect": len(rows) < FEW_ROWS,
        f"{events} events are too few to show an effect": events < FEW_EVENTS,
        "the constraints run against the data": bool(fitted.guarantees),
        "no column predicts the target. Check that the target's rows match the table's": True,
    }
    cause = next(text for text, applies in causes.items() if applies)
    return f"No term survived, so every row gets one prediction. The likely cause: {cause}."


def _leak(fitted: Fitted, rows: Rows) -> str | None:
    """A column that explains nearly everything is suspect if it is the row order, or if other
    columns predict the target too, but with noise that it does not have."""
    schema = fitted.schema
    if len(rows) < LEAST_ROWS:
        return None
    chosen = np.random.default_rng(0).choice(len(rows), min(len(rows), MOST_ROWS), replace=False)
    some = rows.take(chosen)
    y = ranks(fitted.target.class_numbers(some.y) if fitted.target.classes else some.y[:, 0])
    branches = [column.name for column in schema.branches]
    for name in feature_importance(fitted).index.difference(branches, sort=False)[:3]:
        own = schema.names.index(name)
        x = some.positions[:, own]
        if (share := share_by_neighbours(x, y)) < NEARLY_ALL:
            continue
        others = (share_by_bins(each, y) for each in np.delete(some.positions, own, axis=1).T)
        is_overlap = any(s > 3 * (1 - share) and p < 1e-3 / len(schema.names) for s, p in others)
        if is_overlap or abs(np.corrcoef(ranks(x), chosen)[0, 1]) > NEARLY_ALL:
            return (
                f"The column {name!r} alone explains {share:.1%} of the target. If it is a row "
                "number, an ID, or known only after the outcome, drop it and fit again."
            )
    return None
