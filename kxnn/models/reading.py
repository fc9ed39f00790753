"""From the arguments of `fit` to encoded rows. Every check is here, and no model is touched."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import keras
import numpy as np
import pandas as pd

from kxnn.data import branch_cells
from kxnn.data.batches import Steps
from kxnn.data.cells import level_text
from kxnn.data.counts import Counts
from kxnn.data.features import feature_frame, measurements
from kxnn.data.frames import as_frame, is_stream, is_unnamed
from kxnn.data.inputs import Labelled, labelled
from kxnn.data.rare_rows import RareRows
from kxnn.data.rows import Rows, checksum, hold_out
from kxnn.data.schema import Schema
from kxnn.data.second_fit import check_same_target, warn_of_news
from kxnn.data.shards import Shards
from kxnn.data.streams import Stream
from kxnn.data.target import Target
from kxnn.data.units import Units, find_units, named_units, observation
from kxnn.explain.advice import warn_of_outliers
from kxnn.layers import FeatureEncoder
from kxnn.terms.guarantees import CURVATURE_KNOTS
from kxnn.training.job import Data
from kxnn.utils.checks import check_choice, check_size
from kxnn.utils.types import Array


@dataclass(frozen=True)
class Given:
    """The training rows, as the user gave them."""

    x: Any
    y: Any
    sample_weight: Any
    class_weight: Any
    exposure: Any
    offset: Any
    groups: Any
    rows_in_memory: int | None = None

    def batches(self, model: Any) -> Iterator[Labelled]:
        read = model.encoder.schema.frame if model.is_fitted else as_frame
        per_row = {"exposure": self.exposure, "offset": self.offset, "groups": self.groups}
        return labelled(self.x, self.y, self.sample_weight, read, None, **per_row)

    def weighting(self) -> dict[str, Any]:
        """The weights and groups that were given, for a file. Values per row become None."""
        per_row = {"sample_weight": self.sample_weight, "groups": self.groups}
        own = {n: v if isinstance(v, str) else None for n, v in per_row.items() if v is not None}
        weights = self.class_weight
        if isinstance(weights, Mapping):
            weights = {level_text(label): float(each) for label, each in weights.items()}
        return own | ({"class_weight": weights} if weights else {})


class Validation(NamedTuple):
    split: float | None
    data: Any
    steps: Steps


@dataclass(frozen=True)
class Reading:
    """How a model reads its table."""

    target: Target
    class_weight: Mapping[Any, float] | None
    unit: float
    """The weight that counts as 1."""
    has_outliers: bool
    encoder: FeatureEncoder

    def encode(self, data: Labelled, labels: Rows | None = None) -> Rows:
        labels = labels or data.labels(self.target, self.class_weight, self.unit)
        schema = self.encoder.schema
        cells = schema.branch_cells(data.frame) if schema.branches else None
        return replace(labels, positions=self.encoder.positions(data.frame), cells=cells)


def read_rows(
    model: Any, given: Given, judged: Validation, shards: Shards, rng: np.random.Generator
) -> tuple[Reading, Data]:
    check_size("rows_in_memory", given.rows_in_memory)
    split, batches = judged.split if judged.data is None else 0, given.batches(model)
    with closing(Stream()) as stream:
        draw = given.rows_in_memory, split, _rare_rows(model), rng
        data = stream.draw(batches, *draw) if is_stream(given.x) else next(batches)
        reading, rows = learn(model, given, data)
        del data, batches
        shards.deal(map(reading.encode, stream.others()), stream.left, len(rows), rng)

    held = hold_out(rows.y, split, rng, rows.units) if stream.held is None else stream.held
    validation = rows.take(held) if held.any() else None
    if judged.data is not None:
        own = _validation(model, given, judged, reading.encoder.schema, rng)
        validation = reading.encode(own, own.labels(reading.target))
    elif validation is not None and judged.steps:
        validation = validation.take(judged.steps.slices(len(validation))[0])
    model.workers.check_same(
        lambda: [checksum(rows), checksum(validation or rows), shards.checksum]
    )
    is_spare = judged.split is None and judged.data is None and not shards
    return reading, Data(rows, shards, held, validation, is_spare, stream.has_divided_groups)


def learn(model: Any, given: Given, data: Labelled) -> tuple[Reading, Rows]:
    """A first fit learns the target and the schema. A second checks that they still apply."""
    if is_second := model.is_fitted:
        check_same_target(model.target, model.encoder.schema, data)
    target = data.with_shifts(model.target if is_second else _learn_target(model, data))
    class_weight = given.class_weight
    if isinstance(class_weight, str):
        check_choice("class_weight", class_weight, ["balanced"])
        class_weight = target.balanced_weights(target.read(data.y, data.frame), data.weights)
    rows = data.labels(target, class_weight, unit := data.unit(target, class_weight))
    by_order = is_unnamed(given.x) and not is_stream(given.x)
    features = feature_frame(data, by_order, model.branches)
    y = target.class_numbers(rows.y) if target.classes else rows.y[:, 0]
    units = _units(model, data, features, y)
    counts = Counts.of(
        features, replace(rows, units=units), data.weights, target.family, model.keep
    )
    one = observation(data.all_weights(target, class_weight)) / unit
    units = replace(units, observation=one, are_levels=counts.are_levels(features))
    rows = replace(rows, units=units, weights=rows.weights * units.trimming(y))
    if is_second:
        warn_of_news(schema := model.encoder.schema, features)
    else:
        options = model.categorical, model.special_values, model.detail
        most_knots = dict.fromkeys(model.curvature, CURVATURE_KNOTS)
        weights = rows.weights.mean(axis=1)
        numeric = measurements(features, y)
        schema = Schema.learn(features, weights, *options, most_knots, numeric, counts)
        schema = schema.with_branches(data.frame[list(model.branches)])
        if model.workers.is_cluster:
            schema = Schema.from_config(model.workers.share(schema.get_config()))
            target = Target.from_config(model.workers.share(target.get_config()))
    has_outliers = warn_of_outliers(target, rows, data.frame.index)
    encoder = model.encoder if is_second else FeatureEncoder(schema)
    reading = Reading(target, class_weight, unit, has_outliers, encoder)
    return reading, reading.encode(data, rows)


def _units(model: Any, data: Labelled, features: pd.DataFrame, y: Array) -> Units:
    if data.groups is not None:
        return named_units(data.groups)
    scans = {name: branch_cells.digests(data.frame[name]) for name in model.branches}
    features = features.assign(**scans)
    texts = features.select_dtypes(exclude="number")
    return find_units(features, y, {*model.categorical, *set(model.keep).intersection(texts)})


def _learn_target(model: Any, data: Labelled) -> Target:
    family = None if isinstance(model.family, str) else model.family
    target = Target.learn(
        data.y, data.frame, data.weights / data.weights.max(), family, model.positive_class
    )
    if model.monotone or model.curvature:
        target.require_meaning("monotone or curvature", model.positive_class)
    return target


def _rare_rows(model: Any) -> RareRows:
    codes = model.special_values
    codes = [*chain(*codes.values())] if isinstance(codes, Mapping) else codes
    return RareRows(model.categorical, codes, model.branches)


def _validation(
    model: Any, given: Given, judged: Validation, schema: Schema, rng: np.random.Generator
) -> Labelled:
    """A stream is sampled, and has its target and weights in the columns that `fit` names."""
    if not is_stream(judged.data):
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(judged.data)
        return next(labelled(x, y, sample_weight, schema.frame, judged.steps))
    has_labels = isinstance(getattr(judged.data, "element_spec", None), tuple) or not isinstance(
        given.y, str
    )
    weight = (
        given.sample_weight if isinstance(given.sample_weight, str) and not has_labels else None
    )
    batches = labelled(
        judged.data, None if has_labels else given.y, weight, schema.frame, judged.steps
    )
    with closing(Stream()) as stream:
        return stream.draw(batches, given.rows_in_memory, 0, _rare_rows(model), rng)
