"""The zoo as scikit-learn estimators. They take raw DataFrames, with text and blanks."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, assert_all_finite, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from kxnn.maths.axes import Array
from kxnn.models import MODELS
from kxnn.names import check_choice
from kxnn.schema.frames import is_unnamed

__all__ = ["Classifier", "Regressor"]


class _Estimator(BaseEstimator):
    """The fitted kxnn model is `model_`, for `explain`, `effect`, `export` and the rest.

    Args:
        model: "gaminet", "gamnet", "nam", "xnn" or "exnn".
        family: The regressor's family; by default Gaussian.
        options: Any other arguments of that model, such as `{"interactions": 5}`.
        random_state: The model's seed.

    The other arguments are those of the model and of its `fit`. For a classifier, `monotone` and
    `curvature` refer to the last of `classes_`.
    """

    def __init__(
        self,
        model: str = "gaminet",
        *,
        family: Any = None,
        categorical: Sequence[str] = (),
        special_values: Mapping[str, Sequence[float]] | None = None,
        monotone: Mapping[str, str] | None = None,
        curvature: Mapping[str, str] | None = None,
        init: str = "newton",
        options: Mapping[str, Any] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.model, self.family, self.init, self.options = model, family, init, options
        self.categorical, self.special_values = categorical, special_values
        self.monotone, self.curvature = monotone, curvature
        self.epochs, self.batch_size, self.random_state = epochs, batch_size, random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _fit(self, x: Any, y: Array, family: Any, **per_row: Any) -> Self:
        check_choice("model", self.model, MODELS)
        seed = self.random_state
        shared = ("categorical", "special_values", "monotone", "curvature", "init")
        model = MODELS[self.model](
            family=family,
            seed=seed if isinstance(seed, int) else check_random_state(seed).randint(2**31),
            **{name: getattr(self, name) for name in shared} | dict(self.options or {}),
        )
        model.fit(self._table(x, reset=True), y, self.batch_size, self.epochs, verbose=0, **per_row)
        self.model_ = model
        return self

    def _means(self, x: Any, **shifts: Any) -> Array:
        check_is_fitted(self, "model_")
        return self.model_.predict(self._table(x, reset=False), **shifts)

    def _table(self, x: Any, reset: bool) -> Any:
        checks = {"dtype": None, "ensure_all_finite": False, "skip_check_array": not is_unnamed(x)}
        return validate_data(self, x, reset=reset, **checks)


class Regressor(RegressorMixin, _Estimator):
    """Predicts a number with any model of the zoo."""

    __doc__ += f"\n\n{_Estimator.__doc__}"

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None, offset: Any = None
    ) -> Self:
        per_row = {"sample_weight": sample_weight, "exposure": exposure, "offset": offset}
        return self._fit(X, _labels(y), self.family or "gaussian", **per_row)

    def predict(self, X: Any, exposure: Any = None, offset: Any = None) -> Array:
        return self._means(X, exposure=exposure, offset=offset)


class Classifier(ClassifierMixin, _Estimator):
    """Predicts one of two or more classes with any model of the zoo."""

    __doc__ += f"\n\n{_Estimator.__doc__}"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = _labels(y)
        check_classification_targets(y)
        classes, numbers = np.unique(y, return_inverse=True)
        if self.family is not None:
            raise ValueError("A Classifier's family follows from its classes. Leave family=None.")
        self._fit(
            X,
            numbers,
            "multinomial" if len(classes) > 2 else "binomial",
            sample_weight=sample_weight,
        )
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Array:
        means = self._means(X)
        # A class whose rows all had weight 0 is unknown to the model.
        probabilities = np.zeros((len(means), len(self.classes_)))
        known = np.array(self.model_.target.classes, int)
        probabilities[:, known] = np.column_stack([1 - means, means]) if means.ndim == 1 else means
        return probabilities

    def predict(self, X: Any) -> Array:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


def _labels(y: Any) -> Array:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = column_or_1d(y, warn=True)
    assert_all_finite(y, input_name="y")
    return y
