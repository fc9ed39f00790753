"""What every model of the zoo can do."""

import os
from abc import ABC
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any

import keras
import numpy as np
import pandas as pd

from kxnn import explain, rating, reasons, summary, verification
from kxnn.export import export_saved_model
from kxnn.maths.axes import Array
from kxnn.models.fitting import Fitting
from kxnn.names import check_choice, check_count, printable
from kxnn.schema.batches import Steps, batches
from kxnn.training.inputs import scored
from kxnn.training.objective import Objective
from kxnn.unseen import one_warning


class AdditiveModel(Fitting, ABC):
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
        hidden_units: Widths of each subnetwork's hidden layers.
        activation: Their activation.
        init: "newton" starts from a penalised spline fit. "random" is the paper's algorithm, from
            random weights.
        seed: The same seed, data and machine give the same model.
    """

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
        score, shifts = (
            partial(self.scorer().score, "mean"),
            {"exposure": exposure, "offset": offset},
        )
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
        score = partial(self.scorer().score, "eta")
        return np.concatenate(self._each_batch(score, x, exposure=exposure, offset=offset))

    def predict_distribution(self, x: Any, *, exposure: Any = None, offset: Any = None) -> Any:
        """Each row's TensorFlow Probability distribution, for quantiles and likelihoods.

        The dispersion is fitted, for a row of average weight. Uncertainty in η is left out.
        A distribution of classes is over their places in `classes`, and has no quantiles.
        """
        eta = keras.ops.convert_to_tensor(self.eta(x, exposure=exposure, offset=offset))
        dispersion = self.network.dispersion.numpy() * np.square(self.target.scale)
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
        size, shifts = (
            Steps(batch_size, steps, bool(callbacks)),
            {"exposure": exposure, "offset": offset},
        )
        outcomes = scored(self.scorer(), x, y, sample_weight, size, **shifts)
        with one_warning():
            scores = Objective(self).scores_over(outcomes, self._hearers(callbacks))
        if verbose:
            print(*(f"{name} {value:.5g}" for name, value in scores.items()), sep="  ")
        if return_dict:
            return scores
        return list(scores.values()) if len(scores) > 1 else scores["loss"]

    def explain(self, x: Any, *, exposure: Any = None, offset: Any = None) -> pd.DataFrame:
        """The "intercept", any "offset", and a column per term. Each row sums to η.

        With several outputs there is a row for each row of `x` and each output.
        """
        table = partial(explain.contribution_table, self.scorer())
        tables = self._each_batch(table, x, exposure=exposure, offset=offset)
        return tables[0] if len(tables) == 1 else pd.concat(tables)

    def terms(self) -> pd.DataFrame:
        """A row per kept term, the most important first: term, kind, features and importance.

        Importance is the term's share of the summed variances of the terms over the training rows.
        """
        return explain.term_table(self.scorer())

    def effect(self, term: str | Sequence[str]) -> pd.DataFrame:
        """A term's table: a column per feature in raw units, and its `effect` on η.

        `lower` and `upper` are a pointwise 95% band. With several outputs, a column names each.

        Name a term as `terms` does, or a pair by its two columns. The effect is linear between
        neighbouring knots. Special codes follow the knots, and then a missing value for blanks.
        """
        return explain.effect_table(self.scorer(), term)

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
        both before any exposure or offset. A pair gives half to each of its features. Ridge
        models name a ridge with its features, and give its index as the value.

        Args:
            reference: A table of the reference group's rows. By default, the training rows.
            adverse: Whether a "higher" or a "lower" prediction is the adverse one.
            output: With several outputs, the class or task that is meant.
        """
        scorer, schema = self.scorer(), self.encoder.schema
        check_count("top", top, 1)
        check_choice("adverse", adverse, ("higher", "lower"))
        self.target.require_meaning("a reason code", self.positive_class)
        if output is None and self.target.outputs > 1:
            raise ValueError(f"Name the adverse output, one of {self.target.output_names}.")
        group = None if reference is None else schema.frame(reference)
        sign, index = 1 if adverse == "higher" else -1, self.target.output_index(output)
        return reasons.reason_table(scorer, schema.frame(x), top, group, sign, index)

    def rating_tables(
        self, x: Any = None, bands: int = 16, output: str | None = None
    ) -> rating.RatingTables:
        """Each term as a table of up to `bands` bands, half as many on each side of a pair.

        The gap to the network is measured on the rows of `x`, or else on the training rows' knots.
        """
        check_count("bands", bands, 1)
        return rating.rating_tables(self.scorer(), x, bands, self.target.output_index(output))

    def verify(self) -> verification.Verification:
        """Prove each constraint from the fitted tables, or raise a `VerificationError`."""
        result = verification.verify(self.scorer(), self.record.costs)
        if not result:
            raise verification.VerificationError(f"The model fails its checks.\n{result}")
        return result

    def summary(self, print_fn: Callable[[str], Any] | None = None, **keras_options: Any) -> None:
        """Print how each column was read, and the kept terms. Keras's options add its own table."""
        terms = summary.describe_terms(self.scorer(), type(self).__name__)
        text = f"{summary.describe_columns(self.encoder.schema)}\n\n{terms}"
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
        self.team.on_chief(export_saved_model, self.scorer(), filepath)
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


def _heard(
    hearers: keras.callbacks.CallbackList, numbers: Iterator[int], score: Callable, *batch: Any
) -> Array:
    hearers.on_predict_batch_begin(number := next(numbers))
    means = score(*batch)
    hearers.on_predict_batch_end(number, {"outputs": means})
    return means
