"""Between InterpretML's bins and kxnn's axes.

Each axis of an EBM's table has the blank first, then the bins, then the unseen value. A feature
can have coarser bins in pairs and triples than on its own.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kxnn import families
from kxnn.data import cells as read
from kxnn.data.column import Column
from kxnn.data.rows import Rows, hold_out
from kxnn.data.schema import Schema
from kxnn.data.target import Target
from kxnn.layers._grids import moments
from kxnn.maths.axes import Axis
from kxnn.terms.term import Effect
from kxnn.utils.alerts import UnknownFamilyWarning, warn
from kxnn.utils.types import Array

OBJECTIVES = {
    "gaussian": "rmse",
    "binomial": "log_loss",
    "multinomial": "log_loss",
    "poisson": "poisson_deviance",
    "gamma": "gamma_deviance",
    "tweedie": "tweedie_deviance",
    "log_gaussian": "rmse_log",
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
            # InterpretML would store every rare level, so it gets their pool's name.
            values = np.array([*column.slot_values(), None], object)[
                np.nan_to_num(values, nan=-1).astype(int)
            ]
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
    bags, rng = None, np.random.default_rng(options["random_state"])
    if rows.units.stay_together and (size := booster.validation_size):
        share = size / len(y) if size >= 1 else size
        held = [hold_out(rows.y, share, rng, rows.units) for _ in range(booster.outer_bags)]
        bags = np.where(np.column_stack(held), -1, 1).astype("int8")
    return booster.fit(pd.DataFrame(columns), y, rows.weights[:, 0], bags, offset)


def read_target(booster: Any, family: Any) -> Target:
    classes = tuple(map(read.level_text, getattr(booster, "classes_", ())))
    by_link = {
        "identity": "gaussian",
        "logit": "binomial",
        "mlogit": "multinomial",
        "log": "poisson",
    }
    if booster.link_ not in by_link:
        raise ValueError(f"An EBM with the link {booster.link_!r} cannot be converted.")
    usual = families.get(by_link[booster.link_])
    family = families.get(family or (_log_family(booster) if booster.link_ == "log" else usual))
    if family.link_name != usual.link_name:
        raise ValueError(
            f"The family {family.name!r} does not have the EBM's {booster.link_} link."
        )
    are_numbers = read.holds_numbers(pd.Series(getattr(booster, "classes_", []), dtype=object))
    return Target("target", family, classes, has_text_labels=not are_numbers)


def _log_family(booster: Any) -> Any:
    objective, _, parameter = str(getattr(booster, "objective", "")).lower().partition(":")
    name = next((key for key, value in OBJECTIVES.items() if value == objective.strip()), None)
    if name is None:
        warn(
            UnknownFamilyWarning,
            "This EBM does not record its objective, as a merged one never does. Its predictions "
            "are exact, but its loss is taken as Poisson's. Pass family= to from_ebm.",
        )
    if name == "tweedie" and parameter.strip():
        return families.Tweedie(float(parameter.partition("=")[2]))
    return name or "poisson"


def read_schema(booster: Any, pools: Mapping[str, str] | None = None) -> Schema:
    """`pools` names, by column, a level that stands for all rare ones."""
    if any(len(features) > 3 for features in booster.term_features_):
        raise ValueError("An EBM with terms in four or more features cannot be converted.")
    if any(len(each) > 2 for each in booster.bins_):
        raise ValueError("An EBM whose triples have other bins than its pairs cannot be converted.")
    names, pools = map(str, booster.feature_names_in_), pools or {}
    return Schema(tuple(_column(booster, f, name, pools.get(name)) for f, name in enumerate(names)))


def read_term(booster: Any, index: int, schema: Schema) -> Effect:
    """A term's effect, on the axes of its features in sorted order."""
    features = booster.term_features_[index]
    scores, weights = booster.term_scores_[index], booster.bin_weights_[index]
    if any(
        np.abs(np.take(scores, -1, axis)).max() > 1e-9 * np.abs(scores).max()
        for axis in range(len(features))
    ):
        raise ValueError(f"The term {booster.term_names_[index]!r} scores unseen values, not 0.")
    bins = [_bins(booster, f, schema.columns[f], len(features) - 1) for f in features]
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
    deviation = np.ravel(moments(table[None], mass[None, ..., 0])[1])
    return Effect(table, errors, mass[..., 0], deviation)


def _bins(booster: Any, feature: int, column: Column, depth: int) -> Array:
    """The EBM's bin for each of the column's slots, in main effects (depth 0) or pairs."""
    all_bins = booster.bins_[feature]
    bins = all_bins[min(depth, len(all_bins) - 1)]
    if isinstance(bins, dict):
        by_text = {read.level_text(level): place for level, place in bins.items()}
        return np.array([*map(by_text.get, column.slot_values()[:-1]), 0])
    return np.append(1 + np.searchsorted(bins, column.knots, side="right"), 0)


def _column(booster: Any, feature: int, name: str, pool: str | None) -> Column:
    all_bins, is_text = booster.bins_[feature], booster.feature_types_in_[feature] != "continuous"
    # Slots that stand alone hold each step exactly.
    axis = Axis(np.zeros(0), np.zeros(0), np.ones(1), np.zeros(1))
    column = Column(
        name, "levels" if is_text else "number", axis, True, served_as_text=is_text, has_steps=True
    )
    if not all_bins:
        return column  # It is in no term, so it is constant.
    if isinstance(all_bins[0], dict):
        texts = [read.level_text(each) for each in sorted(all_bins[0], key=all_bins[0].get)]  # type: ignore[arg-type]
        if len(set(texts) - {""}) < len(texts):
            raise ValueError(f"Column {name!r} has levels that are empty or differ only in spaces.")
        is_text = not all(each in ("True", "False") or read.is_plain_number(each) for each in texts)
        levels = tuple(each for each in texts if each != pool)
        column = replace(column, levels=levels, pooled=int(pool in texts), served_as_text=is_text)
    else:
        cuts = np.unique(np.concatenate([[], *all_bins]))
        below = np.nextafter(cuts.min(initial=1e300), -np.inf)
        lowest, highest = booster.feature_bounds_[feature]
        knots = np.unique(
            [np.fmin(lowest, below), *cuts, np.fmax(highest, cuts.max(initial=lowest))]
        )
        column = replace(column, knots=tuple(knots[np.isfinite(knots)].tolist()))
    coarse = pd.factorize(_bins(booster, feature, column, 1))[0].astype(float)
    mass = np.ones(len(coarse))
    if (feature,) in booster.term_features_:
        bins = _bins(booster, feature, column, 0)
        weights = booster.bin_weights_[booster.term_features_.index((feature,))]
        mass = weights[bins] / np.bincount(bins)[bins]
    return replace(column, axis=replace(axis, mass=mass / mass.sum(), coarse=coarse))
