"""`fit`: from raw rows to a training run."""

from abc import ABC
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Any

import keras
import numpy as np
import pandas as pd

from kxnn.advice import advise, warn_of_outliers
from kxnn.layers import FeatureEncoder
from kxnn.models.shapes import CURVATURE_KNOTS
from kxnn.models.state import ModelState
from kxnn.names import check_choice, check_size
from kxnn.schema import Schema, as_frame
from kxnn.schema.batches import Steps, is_known_to_end
from kxnn.schema.frames import is_stream, is_unnamed
from kxnn.schema.witnesses import Witnesses
from kxnn.target import Target
from kxnn.training.features import feature_frame, measurements
from kxnn.training.finish import best_constant
from kxnn.training.inputs import Labelled, labelled
from kxnn.training.loop import Loop
from kxnn.training.objective import Objective
from kxnn.training.rows import Rows, checksum, hold_out
from kxnn.training.run import Run
from kxnn.training.second_fit import check_same_target, warn_of_news
from kxnn.training.spool import Shards
from kxnn.training.streams import Stream


class Fitting(ModelState, ABC):
    """The training side of `AdditiveModel`."""

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        verbose: int | str = "auto",
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        validation_split: float | None = None,
        validation_data: Sequence[Any] | None = None,
        shuffle: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | Sequence[int] = 1,
        *,
        exposure: Any = None,
        offset: Any = None,
        rows_in_memory: int | None = None,
    ) -> keras.callbacks.History:
        """Train through the model's phases. A second call goes on tuning the present model.

        The arguments keep Keras's meaning. Each of `y`, `sample_weight`, `exposure` and `offset`
        is a value per row, one number, or the name of a column, which is then no feature.

        Args:
            x: A DataFrame, a dict of columns or an array, with raw values. Or a stream of them: a
                `tf.data.Dataset` or an iterator, whose items may be `(x, y)` or `(x, y, weights)`.
            epochs: Caps the total over the phases, each of which still runs.
            validation_split: The share of rows to hold out, shuffled, seeded and stratified. By
                default a tenth judges backpropagation, and the Newton start learns from it too.
            validation_data: `(x, y)` or `(x, y, sample_weight)`, or a stream.
            class_weight: A weight by label, or "balanced".
            exposure: Multiplies the mean, under a log link.
            offset: Is added to η.
            rows_in_memory: The size of a stream's sample, which sets the knots and chooses the
                terms. By default 500,000 rows, or 15 million cells if that is less.
        """
        sizes = {"batch_size": batch_size, "epochs": epochs, "steps_per_epoch": steps_per_epoch}
        for name, size in (sizes | {"rows_in_memory": rows_in_memory}).items():
            check_size(name, size)
        for each in np.atleast_1d(validation_freq):
            check_size("validation_freq", each)
        if steps_per_epoch and is_stream(x) and not is_known_to_end(x):
            raise ValueError(
                "fit reads a stream to its end, and repeats it by itself. Pass one that ends, and "
                "leave out steps_per_epoch unless it is a dataset of known length."
            )
        if not self.is_fitted and not self.trainable:
            raise ValueError("This model is frozen, but not fitted. Set trainable=False after fit.")
        team, split = self.team, validation_split if validation_data is None else 0
        rng = np.random.default_rng(team.share(np.random.SeedSequence(self.seed).entropy))
        batches = labelled(x, y, sample_weight, self._frame, exposure=exposure, offset=offset)
        judged = Steps(validation_batch_size or batch_size, validation_steps)

        with closing(Stream()) as stream, closing(Shards()) as shards:
            draw = rows_in_memory, split, self._witnesses(), rng
            data = stream.draw(batches, *draw) if is_stream(x) else next(batches)
            # The model is not touched until every check has passed.
            target, schema, class_weight = self._read(
                data, class_weight, is_unnamed(x) and not is_stream(x)
            )
            encoder, unit = FeatureEncoder(schema), data.unit(target, class_weight)
            rows = _encode(data, target, encoder, class_weight, unit)
            has_outliers = warn_of_outliers(target, rows, data.frame.index)
            del data, batches
            others = (
                _encode(each, target, encoder, class_weight, unit) for each in stream.others()
            )
            shards.deal(others, stream.left, len(rows), rng)

            held = hold_out(rows.y, split, rng) if stream.held is None else stream.held
            validation = rows.take(held) if held.any() else None
            if validation_data is not None:
                draw = rows_in_memory, 0, self._witnesses(), rng
                given = _validation(validation_data, y, sample_weight, schema, judged, draw)
                validation = _encode(given, target, encoder)
            elif validation is not None and judged:
                validation = validation.take(judged.slices(len(validation))[0])
            team.check_same(lambda: [checksum(rows), checksum(validation or rows), shards.checksum])

            before = self.target if self.is_fitted else None
            if before is None:
                intercept = best_constant(target.family, rows)
                self.build_for(schema, target)
                self.network.intercept.assign(intercept)
            self.prepare_optimizer()
            is_spare = validation_split is None and validation_data is None and not shards
            run = Run(self, Objective(self), team, rows, shards, held, validation, is_spare, rng)
            run.batch_size, run.steps_per_epoch, run.shuffle = batch_size, steps_per_epoch, shuffle
            run.validation_batch_size, run.validation_freq = judged.size, validation_freq
            callbacks = keras.tree.flatten(callbacks or [])
            loop = Loop(run, self.make_phases(), callbacks, epochs, verbose)
            history = loop.train(target, initial_epoch)
        if before is None:
            advise(self.scorer(), rows, run.flattened, has_outliers)
        return history

    def _frame(self, table: Any) -> pd.DataFrame:
        return self.encoder.schema.frame(table) if self.is_fitted else as_frame(table)

    def _witnesses(self) -> Witnesses:
        codes = self.special_values
        return Witnesses(
            self.categorical, [*chain(*codes.values())] if isinstance(codes, Mapping) else codes
        )

    def _read(
        self, data: Labelled, class_weight: Any, by_order: bool
    ) -> tuple[Target, Schema, Mapping[Any, float] | None]:
        """The first fit learns the target and the schema. A second checks that they still apply."""
        if self.is_fitted:
            check_same_target(self.target, self.encoder.schema, data)
        target = data.with_shifts(self.target if self.is_fitted else self._learn_target(data))
        if isinstance(class_weight, str):
            check_choice("class_weight", class_weight, ["balanced"])
            class_weight = target.balanced_weights(target.read(data.y, data.frame), data.weights)
        rows, features = data.labels(target, class_weight), feature_frame(data, by_order)
        if self.is_fitted:
            warn_of_news(self.encoder.schema, features)
            return target, self.encoder.schema, class_weight
        y = target.class_numbers(rows.y) if target.classes else rows.y[:, 0]
        options = self.categorical, self.special_values, self.detail
        most_knots = dict.fromkeys(self.curvature, CURVATURE_KNOTS)
        weights = rows.weights.mean(axis=1)
        schema = Schema.learn(features, weights, *options, most_knots, measurements(features, y))
        if self.team.is_cluster:
            schema = Schema.from_config(self.team.share(schema.get_config()))
            target = Target.from_config(self.team.share(target.get_config()))
        return target, schema, class_weight

    def _learn_target(self, data: Labelled) -> Target:
        family = None if isinstance(self.family, str) else self.family
        target = Target.learn(
            data.y, data.frame, data.weights / data.weights.max(), family, self.positive_class
        )
        if self.monotone or self.curvature:
            target.require_meaning("monotone or curvature", self.positive_class)
        return target


def _encode(
    data: Labelled,
    target: Target,
    encoder: FeatureEncoder,
    class_weight: Mapping[Any, float] | None = None,
    unit: float | None = None,
) -> Rows:
    rows = data.labels(target, class_weight, unit)
    return replace(rows, positions=encoder.positions(data.frame))


def _validation(
    given: Any, y: Any, sample_weight: Any, schema: Schema, steps: Steps, draw: tuple
) -> Labelled:
    """A stream is sampled, and has its target and weights in the columns that `fit` names."""
    if not is_stream(given):
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(given)
        return next(labelled(x, y, sample_weight, schema.frame, steps))
    items = getattr(given, "element_spec", None)
    has_labels = isinstance(items, tuple) or not isinstance(y, str)
    weight = sample_weight if isinstance(sample_weight, str) and not has_labels else None
    batches = labelled(given, None if has_labels else y, weight, schema.frame, steps)
    with closing(Stream()) as stream:
        return stream.draw(batches, *draw)
