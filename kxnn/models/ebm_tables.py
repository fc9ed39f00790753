"""Between InterpretML's bins and kxnn's axes.

Each axis of an EBM's table has the blank first, then the bins, then the unseen value. A feature
can have coarser bins in pairs than on its own.
"""

from typing import Any

import numpy as np
import pandas as pd

from kxnn import families
from kxnn.maths.axes import Array, Axis
from kxnn.schema import Column, Schema
from kxnn.schema import cells as read
from kxnn.target import Target
from kxnn.training.rows import Rows

OBJECTIVES = {
    "gaussian": "rmse",
    "binomial": "log_loss",
    "multinomial": "log_loss",
    "poisson": "poisson_deviance",
    "gamma": "gamma_deviance",
    "tweedie": "tweedie_deviance",
}


def boost(
    frame: pd.DataFrame, schema: Schema, target: Target, rows: Rows, options: dict[str, Any]
) -> Any:
    """Fit InterpretML's EBM to the columns as the schema reads them."""
    try:
        from interpret import glassbox
    except ImportError as error:
        raise ImportError(
            'Fitting an EBM needs interpret-core: install the extra "ebm".'
        ) from error
    family = target.family
    if family.name not in OBJECTIVES or target.tasks or family.has_classes != bool(target.classes):
        raise ValueError(f"InterpretML cannot fit this {family.name} target. Use GAMINet or NAM.")
    objective = OBJECTIVES[family.name]
    if isinstance(family, families.Tweedie):
        objective += f":variance_power={family.power}"
    columns, types = {}, []
    for column in schema.columns:
        values = column.read(frame[column.name])
        is_levels = column.kind == "levels" and not column.is_constant
        if is_levels:
            codes, texts = read.distinct_texts(frame[column.name], column.name)
            values = np.array([*texts, None], object)[codes]
        columns[column.name] = pd.Series(values, dtype=values.dtype)
        types.append("nominal" if is_levels else "continuous")
    kind = (
        glassbox.ExplainableBoostingClassifier
        if target.classes
        else glassbox.ExplainableBoostingRegressor
    )
    booster = kind(feature_types=types, objective=objective, **{"n_jobs": -1} | options)
    y = target.class_numbers(rows.y) if target.classes else target.in_target_units(rows.y)[:, 0]
    offset = target.squeeze(rows.offset * target.scale) if target.shifts else None
    return booster.fit(
        pd.DataFrame(columns), y, sample_weight=rows.weights[:, 0], init_score=offset
    )


def read_target(booster: Any) -> Target:
    objective, _, parameter = str(booster.objective).partition(":")
    classes = tuple(map(read.level_text, getattr(booster, "classes_", ())))
    by_link = {"identity": "gaussian", "logit": "binomial", "mlogit": "multinomial", "log": "gamma"}
    if booster.link_ not in by_link:
        raise ValueError(f"An EBM with the link {booster.link_!r} cannot be converted.")
    name = by_link[booster.link_]
    if name == "gamma":
        name = next((key for key, value in OBJECTIVES.items() if value == objective), name)
    family = families.get(name)
    if name == "tweedie" and parameter:
        family = families.Tweedie(float(parameter.partition("=")[2]))
    return Target("target", family, classes)


def read_schema(booster: Any) -> Schema:
    if any(len(features) > 2 for features in booster.term_features_):
        raise ValueError("An EBM with terms in three or more features cannot be converted.")
    return Schema(tuple(_column(booster, feature) for feature in range(len(booster.bins_))))


def read_term(booster: Any, index: int, schema: Schema) -> tuple[Array, Array, Array]:
    """A term's table, mass and standard errors, on the axes of its features in sorted order."""
    features = booster.term_features_[index]
    scores, weights = booster.term_scores_[index], booster.bin_weights_[index]
    if any(np.take(scores, -1, axis).any() for axis in range(len(features))):
        raise ValueError(f"The term {booster.term_names_[index]!r} scores unseen values, not 0.")
    bins = [_bins(booster, f, schema.columns[f].knots, len(features) - 1) for f in features]
    cells = np.ix_(*(pd.unique(each) if features[1:] else each for each in bins))
    deviations = (getattr(booster, "standard_deviations_", None) or [None] * (index + 1))[index]
    errors = np.zeros_like(scores) if deviations is None else deviations
    # Slots that share a bin share its weight.
    mass = weights[cells] / (1 if features[1:] else np.bincount(bins[0])[bins[0]])
    order = (*np.argsort(features), len(features))
    table, mass, errors = (
        part.reshape(*mass.shape, -1).transpose(order)
        for part in (scores[cells], mass / mass.sum(), errors[cells])
    )
    return table, mass[..., 0], errors


def _levels(booster: Any, feature: int) -> list[str]:
    bins = booster.bins_[feature]
    return sorted(bins[0], key=bins[0].__getitem__) if bins and isinstance(bins[0], dict) else []


def _bins(booster: Any, feature: int, knots: tuple[float, ...], depth: int) -> Array:
    """The EBM's bin for each of the column's slots, in main effects (depth 0) or pairs."""
    all_bins = booster.bins_[feature] or [[]]
    bins = all_bins[min(depth, len(all_bins) - 1)]
    if isinstance(bins, dict):
        return np.array([*(bins[level] for level in _levels(booster, feature)), 0])
    return np.append(1 + np.searchsorted(bins, knots, side="right"), 0)


def _column(booster: Any, feature: int) -> Column:
    name, levels = str(booster.feature_names_in_[feature]), _levels(booster, feature)
    knots: tuple[float, ...] = ()
    if not (booster.bins_[feature] and isinstance(booster.bins_[feature][0], dict)):
        cuts = np.unique(np.concatenate([[], *booster.bins_[feature]]))
        lowest = np.fmin(
            booster.feature_bounds_[feature][0], np.nextafter(cuts.min(initial=1e300), -np.inf)
        )
        knots = (float(lowest), *cuts.tolist())
    texts = tuple(map(read.level_text, levels))
    if len(set(texts) - {""}) < len(texts):
        raise ValueError(f"Column {name!r} has levels that are empty or differ only in spaces.")
    coarse = pd.factorize(_bins(booster, feature, knots, 1))[0].astype(float)
    mass = np.ones(len(coarse))
    if (feature,) in booster.term_features_:
        bins = _bins(booster, feature, knots, 0)
        mass = (
            booster.bin_weights_[booster.term_features_.index((feature,))][bins]
            / np.bincount(bins)[bins]
        )
    # Slots that stand alone hold each step exactly.
    axis = Axis(np.zeros(0), np.zeros(0), mass / mass.sum(), coarse)
    is_text = not all(text in ("True", "False") or read.is_plain_number(text) for text in texts)
    kind: read.Kind = "number" if knots else "levels"
    return Column(
        name, kind, axis, True, knots, levels=texts, served_as_text=is_text, has_steps=True
    )
