"""The zoo as scikit-learn estimators. They take raw DataFrames, with text and blanks."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, assert_all_finite, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from kxnn.data.features import copies_of
from kxnn.data.frames import as_frame, is_unnamed
from kxnn.models import MODELS
from kxnn.utils.checks import check_choice
from kxnn.utils.types import Array

__all__ = ["Classifier", "Regressor"]

ROUTED, GROUPS = {"exposure": True, "offset": True}, {"groups": True}
SHARED = (
    "categorical",
    "special_values",
    "monotone",
    "curvature",
    "keep",
    "smooth",
    "max_terms",
    "init",
)


class _Estimator(BaseEstimator):
    """The fitted kxnn model is `model_`, for `explain`, `effect`, `export` and the rest.

    Args:
        model: "gaminet", "hybridnet", "gamnet", "nam", "xnn" or "exnn".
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
        keep: Sequence[str] = (),
        smooth: Mapping[str, float] | None = None,
        max_terms: int | None = None,
        init: str = "newton",
        options: Mapping[str, Any] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.model, self.family, self.init, self.options = model, family, init, options
        self.categorical, self.special_values = categorical, special_values
        self.monotone, self.curvature, self.keep, self.smooth = monotone, curvature, keep, smooth
        self.max_terms = max_terms
        self.epochs, self.batch_size, self.random_state = epochs, batch_size, random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _fit(self, x: Any, y: Any, family: Any, **per_row: Any) -> Self:
        check_choice("model", self.model, MODELS)
        seed = self.random_state
        model = MODELS[self.model](
            family=family,
            seed=seed if isinstance(seed, int) else check_random_state(seed).randint(2**31),
            **{name: getattr(self, name) for name in SHARED} | dict(self.options or {}),
        )
        # A fit that is refused must leave this estimator's columns as they were.
        table = copy(self)._table(x, reset=True)
        model.fit(table, y, self.batch_size, self.epochs, verbose=0, **per_row)
        self.model_ = model
        self._table(x, reset=True)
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
    # With metadata routing on, a search or a pipeline passes these on without being asked.
    __metadata_request__fit = ROUTED | GROUPS
    __metadata_request__predict = __metadata_request__score = ROUTED

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        exposure: Any = None,
        offset: Any = None,
        groups: Any = None,
    ) -> Self:
        per_row = {"sample_weight": sample_weight, "exposure": exposure, "offset": offset}
        return self._fit(
            X, _like(y, _labels(y)), self.family or "gaussian", groups=groups, **per_row
        )

    def predict(self, X: Any, exposure: Any = None, offset: Any = None) -> Array:
        return self._means(X, exposure=exposure, offset=offset)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None, offset: Any = None
    ) -> float:
        """R² of the predicted means."""
        weights = X[sample_weight] if isinstance(sample_weight, str) else sample_weight
        return r2_score(y, self.predict(X, exposure, offset), sample_weight=weights)


class Classifier(ClassifierMixin, _Estimator):
    """Predicts one of two or more classes with any model of the zoo."""

    class_weight: Any
    __metadata_request__fit = GROUPS

    __doc__ += f"\n\n{_Estimator.__doc__}"

    def __init__(
        self,
        model: str = "gaminet",
        *,
        family: Any = None,
        categorical: Sequence[str] = (),
        special_values: Any = None,
        monotone: Mapping[str, str] | None = None,
        curvature: Mapping[str, str] | None = None,
        keep: Sequence[str] = (),
        smooth: Mapping[str, float] | None = None,
        max_terms: int | None = None,
        init: str = "newton",
        options: Mapping[str, Any] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        random_state: Any = 0,
        class_weight: Any = None,
    ) -> None:
        # scikit-learn reads the arguments from this signature, so it repeats the base's.
        given = dict(locals())
        for name in self._get_param_names():
            setattr(self, name, given[name])

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        given, y = y, _labels(y)
        check_classification_targets(y)
        classes, numbers = np.unique(y, return_inverse=True)
        if self.family is not None:
            raise ValueError("A Classifier's family follows from its classes. Leave family=None.")
        if not is_unnamed(X):  # The model sees the classes' numbers, which no such column holds.
            frame = as_frame(X)
            copies = copies_of(pd.Series(y), frame)
            X = frame.assign(**dict.fromkeys(copies, numbers)) if copies else X
        self._fit(
            X,
            _like(given, numbers),
            "multinomial" if len(classes) > 2 else "binomial",
            sample_weight=sample_weight,
            groups=groups,
            class_weight=self._class_weight(classes),
        )
        self.classes_ = classes
        return self

    def _class_weight(self, classes: Array) -> Any:
        if not isinstance(self.class_weight, Mapping):
            return self.class_weight
        for label in self.class_weight:
            check_choice("class in class_weight", label, classes.tolist())
        return {classes.tolist().index(label): w for label, w in self.class_weight.items()}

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


def _like(given: Any, values: Array) -> pd.Series:
    """The labels under the target's own name, by which the model knows its column."""
    names = getattr(given, "columns", [getattr(given, "name", None)])
    is_indexed = isinstance(given, pd.Series | pd.DataFrame)
    # Labels that no table has are matched by position.
    labels = given.index if is_indexed else np.full(len(values), np.nan)
    return pd.Series(values, labels, name=names[0] or None)
