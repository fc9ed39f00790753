"""The class that every model of the zoo extends: Keras's interface over a `Fitted` value."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import count, zip_longest
from pathlib import Path
from typing import Any, ClassVar, Self

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from kxnn import families
from kxnn.data.batches import Steps, batches
from kxnn.data.schema import Schema
from kxnn.data.target import Target
from kxnn.data.unseen import one_warning
from kxnn.explain import rating, reasons, summary, tables, verification
from kxnn.export.saved_model import export_saved_model
from kxnn.families import Family
from kxnn.layers import FeatureEncoder
from kxnn.models import calling, fitting, formats, simplifying
from kxnn.models.branch_copies import read_branches
from kxnn.models.reading import Given, Validation
from kxnn.terms.branches import BranchLayer
from kxnn.terms.fitted import Fitted
from kxnn.terms.group import Terms
from kxnn.terms.guarantees import make_guarantees, read_shapes
from kxnn.terms.judgement import overrule, read_smooth
from kxnn.terms.mains import MainEffects
from kxnn.terms.network import AdditiveNetwork
from kxnn.training.job import Record, Schedule
from kxnn.training.objective import Objective
from kxnn.training.phases import Phase
from kxnn.training.workers import Workers
from kxnn.utils.checks import check_choice, check_count, check_size, printable
from kxnn.utils.files import drafting, exists
from kxnn.utils.types import Array


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`."""


class AdditiveModel(keras.Model, ABC):
    """η = intercept + offset + Σ terms, fitted to a raw table. The mean is the inverse link of η.

    A subclass names its terms in `make_terms` and its phases in `make_phases`.

    Args:
        family: A family's name, a `kxnn.families` object, or "auto": classes for a text, boolean
            or exactly-0/1 target, and Gaussian for any other number.
        positive_class: The class whose probability `predict` gives; by default the last in sorted
            order.
        categorical: Numeric columns to treat as levels. Text, boolean and `category` columns are
            levels already.
        special_values: By column, codes that get an effect each, off the curve. A plain list is
            for all numeric columns.
        monotone: By column, "increasing" or "decreasing". It holds for η as a whole, on the whole
            line, whatever the other columns hold. Blanks and special codes are exempt.
        curvature: By column, "convex" or "concave", likewise, within the training range.
        keep: Columns whose main effects are never pruned. Their levels and straight trends are
            not shrunk, as in a GLM.
        smooth: By column, the degrees of freedom of its curve, from 1 (a straight line) to 15.
            Such a curve is kept too.
        max_terms: The most terms. Those that are worth least go, and the others are fitted again.
        branches: By column of text or arrays, a Keras model that reads it. A copy is trained
            with the table's terms, as one more term; `model.branches` holds the copies.
        hidden_units: Widths of each subnetwork's hidden layers. By default it has none after
            Newton steps, and the paper's from random weights.
        activation: Their activation.
        init: "newton" solves the networks by penalised Newton steps. Backpropagation follows only
            if an argument needs it, as `hidden_units` does. "random" is the paper's algorithm.
        seed: The same seed, data and machine give the same model.
    """

    built: bool
    _is_unchanged: Callable[[], bool]
    encoder: FeatureEncoder
    network: AdditiveNetwork
    optimizer: keras.Optimizer
    detail: ClassVar[int] = 1
    """Multiplies the number of knots of a main effect."""
    network_defaults: ClassVar[dict[str, Any]] = {"hidden_units": (32, 32), "activation": "relu"}
    """The arguments that concern hidden layers, each with its value where it is None."""
    penalty_defaults: ClassVar[dict[str, Any]] = {}
    """The same for the other arguments that only backpropagation can honour."""

    def __init__(
        self,
        *,
        family: str | Family = "auto",
        positive_class: Any = None,
        categorical: Sequence[str] = (),
        special_values: Mapping[str, Sequence[float]] | Sequence[float] | None = None,
        monotone: Mapping[str, str] | None = None,
        curvature: Mapping[str, str] | None = None,
        keep: Sequence[str] = (),
        smooth: Mapping[str, float] | None = None,
        max_terms: int | None = None,
        branches: Mapping[str, keras.Layer] | None = None,
        hidden_units: Sequence[int] | None = None,
        activation: Any = None,
        init: str = "newton",
        seed: int | None = 0,
        **kwargs: Any,
    ) -> None:
        for name in kwargs.keys() - {"name", "trainable", "dtype"}:
            check_choice("argument", name, self.argument_names())
        super().__init__(**kwargs, autocast=False)
        self._convert_input_args, self._allow_non_tensor_positional_args = False, True
        check_choice("init", init, ("newton", "random"))
        check_count("seed", 0 if seed is None else seed)
        self.family = "auto" if family == "auto" else families.get(family)
        self.positive_class = np.asarray(positive_class).item()
        self.categorical, self.keep = _names(categorical), _names(keep)
        self.smooth = read_smooth(smooth, init)
        check_size("max_terms", max_terms)
        self.max_terms = max_terms and int(max_terms)
        self.special_values: Any = (
            {str(name): _codes(codes) for name, codes in (special_values or {}).items()}
            if isinstance(special_values, Mapping | None)
            else _codes(special_values)
        )
        self.monotone = read_shapes("monotone", monotone)
        self.curvature = read_shapes("curvature", curvature)
        self.branches = read_branches(branches)
        for name in self.branches.keys() & {
            *self.categorical,
            *self.keep,
            *self.smooth,
            *self.monotone,
            *self.curvature,
        }:
            raise ValueError(f"A branch reads {name!r}, so it has no levels and no curve.")
        self.hidden_units = (
            None if hidden_units is None else tuple(keras.tree.flatten(hidden_units))
        )
        self.activation = None if activation is None else keras.activations.get(activation)
        self.init, self.seed = init, None if seed is None else int(seed)
        self.owns_optimizer, self.jit_choice = True, "auto"
        self._cache: Any = None
        self.record = Record()

    @abstractmethod
    def make_terms(self, schema: Schema, **network: Any) -> list[Terms]:
        """The model's groups of terms. `network` holds the subnetworks' shared arguments."""

    @abstractmethod
    def make_phases(self) -> list[Phase]:
        """The model's training phases. The last one tunes by backpropagation.

        After Newton steps `fit` leaves it out unless an argument needs it. A second `fit` runs it.
        """

    def setting(self, name: str) -> Any:
        """One of the arguments for backpropagation, or its default."""
        given = getattr(self, name)
        return (self.network_defaults | self.penalty_defaults)[name] if given is None else given

    def given(self, names: Iterable[str]) -> list[str]:
        """Those of these arguments that ask for something."""
        return [name for name in names if getattr(self, name) not in (None, ())]

    @classmethod
    def argument_names(cls) -> list[str]:
        """The constructor's arguments. Each is kept in an attribute of the same name."""
        inits = [base.__init__ for base in cls.__mro__ if issubclass(base, AdditiveModel)]
        return list(dict.fromkeys(name for init in inits for name in init.__kwdefaults__ or ()))

    def build(self, input_shape: Any = None) -> None:
        self.check_fitted()

    def build_for(self, schema: Schema, target: Target, widths: Sequence[int] = ()) -> None:
        """Create the layers. Their sizes follow from the data, so `fit` or loading does this."""
        asked = self.given(self.network_defaults)
        hidden = self.setting("hidden_units") if asked or self.init == "random" else ()
        if asked and not hidden:
            raise ValueError(f"{asked[0]} concerns hidden layers, but hidden_units is empty.")
        network = {
            "hidden_units": hidden,
            "activation": self.setting("activation"),
            "seed": self.seed,
        }
        with self.distribute_strategy.scope():
            groups = self.make_terms(schema, outputs=target.outputs, dtype=self.dtype, **network)
            overrule(
                next(g for g in groups if isinstance(g, MainEffects)),
                schema,
                self.keep,
                self.smooth,
            )
            unbound = {feature for group in groups for feature in group.unbound}
            guarantees = make_guarantees(self.monotone, self.curvature, schema, target, unbound)
            for group in groups if hidden else ():
                group.start_from(self.init)
            branches = [
                BranchLayer(
                    c,
                    schema.names.index(c.name),
                    self.branches[c.name],
                    target.outputs,
                    self.seed,
                    width,
                )
                for c, width in zip_longest(schema.branches, widths)
            ]
            if self.built:  # By cloning, or by a fit that failed.
                del self.encoder, self.network
            self.target, self.encoder = target, FeatureEncoder(schema, name="encoder")
            self.network = AdditiveNetwork(groups, target.outputs, guarantees, branches)
        self.built, self._cache = True, None

    @property
    def is_fitted(self) -> bool:
        """It is told by the weights, since a clone has the layers of a fitted model too."""
        with tf.init_scope():
            return self.built and bool(self.network.progress.numpy()[0] >= 0)

    def check_fitted(self) -> None:
        if not self.is_fitted:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def fitted(self) -> Fitted:
        """The present weights as a plain value. An optimizer can change them unseen."""
        if self._cache is None or self._cache.target is not self.target or not self._is_unchanged():
            self.check_fitted()
            self._cache = self.network.fitted(self.encoder.schema, self.target)
            self._is_unchanged = self.network.watch()
        return self._cache

    # Training and scoring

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
        groups: Any = None,
        rows_in_memory: int | None = None,
    ) -> keras.callbacks.History:
        """Train through the model's phases. A second call goes on tuning the present model.

        The arguments keep Keras's meaning. Each of `y`, `sample_weight`, `exposure`, `offset` and
        `groups` is a value per row, or the name of a column, which is then no feature.

        Args:
            x: A DataFrame, a dict of columns or an array, with raw values. Or a stream of them: a
                `tf.data.Dataset` or an iterator, whose items may be `(x, y)` or `(x, y, weights)`.
            epochs: Caps the total over the phases, each of which still runs.
            validation_split: The share of rows to hold out, shuffled, seeded and stratified. By
                default it is a tenth, from which Newton steps learn too.
            validation_data: `(x, y)` or `(x, y, sample_weight)`, or a stream.
            class_weight: A weight by label, or "balanced".
            exposure: Multiplies the mean, under a log link.
            offset: Is added to η.
            groups: Each row's customer, patient or site. The evidence and the bands then count
                groups and not rows, and a group is never divided for validation.
            rows_in_memory: The size of a stream's sample, which sets the knots and chooses the
                terms. By default 500,000 rows, or 15 million cells if that is less.
        """
        schedule = Schedule(
            batch_size,
            epochs,
            verbose,
            shuffle,
            initial_epoch,
            steps_per_epoch,
            validation_batch_size,
            validation_freq,
        )
        judged = Validation(
            validation_split,
            validation_data,
            Steps(validation_batch_size or batch_size, validation_steps),
        )
        given = Given(x, y, sample_weight, class_weight, exposure, offset, groups, rows_in_memory)
        return fitting.fit(self, given, judged, schedule, keras.tree.flatten(callbacks or []))

    def simplified(self, x: Any, y: Any, max_terms: int, **options: Any) -> Self:
        """A new model with up to `max_terms` of this one's terms, fitted again to these rows.

        `options` are those of `fit`. The exposure, offset, weights and groups are found as they
        were for this model, if it was given their columns' names.
        """
        return simplifying.simplified(self, x, y, max_terms, options)

    def renew(self, x: Any, y: Any, **options: Any) -> None:
        """Centre the terms on these rows, and renew their importances and bands.

        It is for a checkpoint, or a model that was trained inside a larger one. No row of `x`
        gets another prediction. Give what the rest of a larger model adds to η as `offset`.
        `sample_weight`, `class_weight`, `exposure` and `groups` are found as in `simplified`.
        """
        own = dict.fromkeys(["sample_weight", "class_weight", "exposure", "offset", "groups"])
        for name in options:
            check_choice("argument", name, own)
        fitting.renew(self, Given(x, y, **own | simplifying.as_fitted(self, options)))

    def loss_by_terms(self, x: Any, y: Any, **options: Any) -> pd.DataFrame:
        """What fewer terms cost: a row for each number of `terms`, from all down to none.

        A model like this one is fitted to four fifths of the rows, and then simplified step by
        step. `loss` is that of the other rows, `excess` its share above the lowest, and `dropped`
        names the terms that have just gone. `options` are as for `simplified`.
        """
        return simplifying.loss_by_terms(self, x, y, options)

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int | str = 0,
        steps: int | None = None,
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        *,
        exposure: Any = None,
        offset: Any = None,
    ) -> Array:
        """The mean in the target's units: (rows,), or (rows, outputs).

        For two classes it is the probability of the positive one. Columns match by name,
        and `x` may be a stream, as in `fit`.
        The other arguments are Keras's. Batches change no prediction.
        """
        score = partial(self.fitted().scorer.score, "mean")
        shifts = {"exposure": exposure, "offset": offset}
        hearers, size = self._hearers(callbacks), Steps(batch_size, steps, bool(callbacks))
        if hearers is not None:
            score = partial(_heard, hearers, count(), score)
            hearers.on_predict_begin()
        means = np.concatenate(self._each_batch(score, x, size, **shifts))
        if hearers is not None:
            hearers.on_predict_end()
        if verbose and verbose != "auto":
            print(f"Predicted {len(means):,} rows")
        return self.target.squeeze(means)

    def predict_on_batch(self, x: Any) -> Array:
        return self.predict(x)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        return self.evaluate(x, y, sample_weight=sample_weight, return_dict=return_dict)

    def train_on_batch(self, *args: Any, **options: Any) -> None:
        raise NotImplementedError(
            "A single step would leave the terms' centring and bands out of date. Call fit again, "
            "or train this model as a layer of your own."
        )

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order of `predict`'s columns. Of two, the positive one is last."""
        self.check_fitted()
        return self.target.labels

    def eta(self, x: Any, *, exposure: Any = None, offset: Any = None) -> Array:
        """The (rows, outputs) predictions on the scale of the link."""
        score = partial(self.fitted().scorer.score, "eta")
        return np.concatenate(self._each_batch(score, x, exposure=exposure, offset=offset))

    def predict_distribution(self, x: Any, *, exposure: Any = None, offset: Any = None) -> Any:
        """Each row's TensorFlow Probability distribution, for quantiles and likelihoods.

        The dispersion is fitted, for a row of average weight. Uncertainty in η is left out.
        A distribution of classes is over their places in `classes`, and has no quantiles.
        """
        eta = keras.ops.convert_to_tensor(self.eta(x, exposure=exposure, offset=offset))
        dispersion = self.fitted().dispersion
        return self.target.family.distribution(*map(self.target.squeeze, (eta, dispersion)))

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int | str = 0,
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        return_dict: bool = False,
        *,
        exposure: Any = None,
        offset: Any = None,
    ) -> float | list[float] | dict[str, float]:
        """The mean loss without penalties, then any compiled metrics, in the target's units."""
        size = Steps(batch_size, steps, bool(callbacks))
        shifts = {"exposure": exposure, "offset": offset}
        outcomes = self.fitted().scorer.outcomes(x, y, sample_weight, size, **shifts)
        with one_warning():
            scores = Objective(self).scores_over(outcomes, self._hearers(callbacks))
        if verbose:
            print(*(f"{name} {value:.5g}" for name, value in scores.items()), sep="  ")
        if return_dict:
            return scores
        return list(scores.values()) if len(scores) > 1 else scores["loss"]

    # Views

    def explain(self, x: Any, *, exposure: Any = None, offset: Any = None) -> pd.DataFrame:
        """The "intercept", any "offset", and a column per term. Each row sums to η.

        With several outputs there is a row for each row of `x` and each output.
        """
        table = partial(tables.contribution_table, self.fitted())
        parts = self._each_batch(table, x, exposure=exposure, offset=offset)
        return parts[0] if len(parts) == 1 else pd.concat(parts)

    def terms(self) -> pd.DataFrame:
        """A row per kept term, the most important first: term, kind, features and importance.

        Importance is the term's share of the summed variances of the terms over the training rows.
        """
        return tables.term_table(self.fitted())

    def effect(self, term: str | Sequence[str]) -> pd.DataFrame:
        """A term's table: a column per feature in raw units, and its `effect` on η.

        `lower` and `upper` are a pointwise 95% band. With several outputs, a column names each.

        Name a term as `terms` does, or a pair or a triple by its columns. The effect is linear
        between knots. Special codes follow the knots, and then a missing value for blanks.
        """
        return tables.effect_table(self.fitted(), term)

    def directions(self, raw: bool = False) -> pd.DataFrame:
        """Numeric features by kept ridges, the most important ridge first.

        Columns have length 1 on the standardised features, and their largest weight is positive.
        With `raw`, they are per raw unit of each feature instead.
        """
        return tables.direction_table(self.fitted(), raw)

    def reason_codes(
        self,
        x: Any,
        top: int = 4,
        *,
        reference: Any = None,
        adverse: str = "higher",
        output: str | None = None,
    ) -> pd.DataFrame:
        """For each row, the features that push η furthest the adverse way from a reference group.

        The columns are `reason_1`, `value_1`, `amount_1`, and so on; a reason is blank once none
        is adverse. The amounts and `rest` add up to `total`: the row's η less the group's mean η,
        both before any exposure or offset. A pair's or a triple's features share it
        equally. A ridge is named with its features, and has its index as the value.

        Args:
            reference: A table of the reference group's rows. By default, the training rows.
            adverse: Whether a "higher" or a "lower" prediction is the adverse one.
            output: With several outputs, the class or task that is meant.
        """
        fitted, schema = self.fitted(), self.encoder.schema
        check_count("top", top, 1)
        check_choice("adverse", adverse, ("higher", "lower"))
        self.target.require_meaning("a reason code", self.positive_class)
        if output is None and self.target.outputs > 1:
            raise ValueError(f"Name the adverse output, one of {self.target.output_names}.")
        group = None if reference is None else schema.frame(reference)
        sign, index = 1 if adverse == "higher" else -1, self.target.output_index(output)
        return reasons.reason_table(fitted, schema.frame(x), top, group, sign, index)

    def rating_tables(
        self, x: Any = None, bands: int = 16, output: str | None = None
    ) -> rating.RatingTables:
        """Each term as a table of up to `bands` bands, half as many on each side of a pair.

        The gap to the network is measured on the rows of `x`, or else on the training rows' knots.
        """
        check_count("bands", bands, 1)
        return rating.rating_tables(self.fitted(), x, bands, self.target.output_index(output))

    def verify(self) -> verification.Verification:
        """Prove each constraint from the fitted tables, or raise a `VerificationError`."""
        if not (result := self.checks()):
            raise verification.VerificationError(f"The model fails its checks.\n{result}")
        return result

    def checks(self) -> verification.Verification:
        """`verify`, with no error."""
        fitted = self.fitted()
        return verification.verify(fitted, {} if self.network.has_moved() else self.record.costs)

    def summary(self, print_fn: Callable[[str], Any] | None = None, **keras_options: Any) -> None:
        """Print how each column was read, the kept terms, and what any tuning gained.

        Keras's options add its own table of layers.
        """
        terms = summary.describe_terms(self.fitted(), type(self).__name__)
        parts = summary.describe_columns(self.encoder.schema), terms, self.record.tuning
        text = "\n\n".join(filter(None, parts))
        print_fn(text) if print_fn else print(printable(text))
        if keras_options:
            super().summary(print_fn=print_fn, **keras_options)

    def export(
        self, filepath: str | os.PathLike[str], format: str = "tf_saved_model", verbose: Any = None
    ) -> None:
        """Write a SavedModel for TF-Serving, which takes raw columns by name.

        It replaces the files of an earlier export, and no others.
        """
        check_choice("format", format, ["tf_saved_model"])
        self.workers.on_chief(export_saved_model, self.fitted(), filepath)
        if verbose:
            print(printable(f"Wrote a SavedModel to {filepath}"))

    def _hearers(self, callbacks: Any) -> keras.callbacks.CallbackList | None:
        return keras.callbacks.CallbackList(callbacks, model=self) if callbacks else None

    def _each_batch(
        self, function: Callable[..., Any], x: Any, steps: Steps | None = None, **given: Any
    ) -> list[Any]:
        """A function of each batch's frame and shifts."""
        with one_warning():
            parts = batches(x, self.encoder.schema.frame, steps, **given)
            return [function(frame, self.target.read_shifts(frame, **own)) for frame, own in parts]

    # Keras's plumbing

    def call(self, inputs: Any, output: str = "mean", training: bool = False) -> Any:
        """The model as a differentiable part of a larger one, in (rows, outputs) tensors.

        Args:
            inputs: A raw table, or a dict with a tensor per column and per exposure or offset.
            output: "mean", "eta", or "terms" for a dict with a tensor per column of `explain`.
        """
        return calling.call(self, inputs, output, training)

    def compute_output_spec(self, inputs: Any, output: str = "mean", training: bool = False) -> Any:
        return calling.output_spec(self, output)

    def compile(self, optimizer: Any = None, loss: Any = None, **options: Any) -> None:
        """Optional. All but metrics concerns backpropagation, and so makes it run.

        The default optimizer is Adam, with a rate that suits the phase and halves on a plateau.
        A loss and metrics get the target and the predicted mean, in the target's units.
        """
        if options.get("loss_weights") is not None:
            raise ValueError(
                "There is one loss, so loss_weights has no meaning. Use sample_weight."
            )
        self.owns_optimizer, self.jit_choice = optimizer is None, options.get("jit_compile", "auto")
        self.unweighted_metrics = len(keras.tree.flatten(options.get("metrics") or []))
        self.loss = self._compile_loss = self._compile_metrics = None
        # The training loop applies XLA itself, to the layers behind the encoder.
        options["jit_compile"] = False
        with self.distribute_strategy.scope():
            super().compile(optimizer or keras.optimizers.Adam(), loss, **options)

    def get_compile_config(self) -> dict[str, Any]:
        own = {"owns_optimizer": self.owns_optimizer, "jit_compile": self.jit_choice}
        if not self.compiled:
            return {}
        return super().get_compile_config() | own | {"has_trained": self.optimizer.built}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        options = keras.saving.deserialize_keras_object(config)
        owns_optimizer = options.pop("owns_optimizer")
        has_trained = options.pop("has_trained", True)
        self.compile(**options)
        self.owns_optimizer = owns_optimizer
        if self.built and has_trained:
            self.optimizer.build(self.trainable_variables)

    def get_config(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in self.argument_names()}
        settings["activation"] = self.activation and keras.activations.serialize(self.activation)
        plain = keras.saving.serialize_keras_object(settings)
        return plain | {
            "name": self.name,
            "trainable": self.trainable,
            "dtype": self.dtype_policy.name,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "AdditiveModel":
        return cls(**formats.settings(cls, keras.saving.deserialize_keras_object(config)))

    def get_build_config(self) -> dict[str, Any] | None:
        if not self.built:
            return None
        schema, target = self.encoder.schema.get_config(), self.target.get_config()
        return {
            "format": formats.VERSION,
            "schema": schema,
            "target": target,
            "record": asdict(self.record),
            "widths": [layer.head.shape[0] for layer in self.network.branches],
        }

    def build_from_config(self, config: dict[str, Any]) -> None:
        target = Target.from_config(config["target"])
        formats.check_readable(self, config["format"], target)
        self.build_for(Schema.from_config(config["schema"]), target, config.get("widths", ()))
        self.record = Record(**config["record"])

    def save(
        self, filepath: str | os.PathLike[str], overwrite: bool = True, **options: Any
    ) -> None:
        """Write a `.keras` file. A failure leaves an older file whole."""
        self.check_fitted()
        if Path(filepath).suffix != ".keras":
            raise ValueError(
                f"A model file ends in .keras: got {filepath}. For serving, use export."
            )
        write = super().save

        def replace() -> None:
            if not overwrite and exists(filepath):
                raise FileExistsError(f"{filepath} exists. Pass overwrite=True to replace it.")
            with drafting(filepath) as draft:
                write(draft, **options)

        self.workers.on_chief(replace)

    def save_weights(self, *args: Any, **options: Any) -> None:
        self.workers.on_chief(super().save_weights, *args, **options)

    def load_weights(self, *args: Any, **options: Any) -> None:
        self.workers.alone(super().load_weights, *args, **options)

    @property
    def workers(self) -> Workers:
        """The workers of the strategy in whose scope the model was made."""
        return Workers(self.distribute_strategy)


def _names(names: Any) -> tuple[str, ...]:
    return tuple(map(str, [names] if isinstance(names, str) else names))


def _codes(codes: Any) -> tuple[float, ...]:
    try:
        return tuple(
            float(str(each))
            for each in np.atleast_1d(list(codes) if isinstance(codes, set) else codes)
        )
    except ValueError as error:
        raise ValueError(
            f"special_values takes numbers, as {{'score': [-7, -8]}}: got {codes!r}. Replace a "
            "word in the table by a number or a blank."
        ) from error


def _heard(
    hearers: keras.callbacks.CallbackList, numbers: Iterator[int], score: Callable, *batch: Any
) -> Array:
    hearers.on_predict_batch_begin(number := next(numbers))
    means = score(*batch)
    hearers.on_predict_batch_end(number, {"outputs": means})
    return means
