"""Fitting and timing kxnn and its peers."""

import json
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import xgboost
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from sklearn.model_selection import train_test_split

import kxnn
from benchmarks.tables import Task

CACHE = Path(__file__).parent / ".cache"


@dataclass
class Result:
    loss: float
    seconds: float
    terms: int | None = None
    model: Any = None

    def __str__(self) -> str:
        terms = "" if self.terms is None else f", {self.terms} terms"
        return f"{self.loss:.4g}, {self.seconds:.1f} s{terms}"


def timed(function, *args, **kwargs) -> float:
    start = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start


def ours(task: Task, model: kxnn.AdditiveModel, **options) -> Result:
    seconds = timed(model.fit, task.train, task.y, verbose=0, **options)
    with warnings.catch_warnings(action="ignore", category=kxnn.UnseenValuesWarning):
        return Result(task.loss(model.predict(task.test)), seconds, len(model.terms()), model)


def for_ebm(frame: pd.DataFrame) -> pd.DataFrame:
    """EBM does not read pandas' string dtype."""
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude=["number", "bool"]), object))


def ebm(task: Task, cached: bool = False, **options) -> Result:
    """EBM on both cores. Its default, n_jobs=-2, would leave one of two idle."""
    path = CACHE / f"{task.name}{''.join(f'-{k}={v}' for k, v in options.items())}.json"
    if cached and path.exists():
        return Result(**json.loads(path.read_text()))
    kind = ExplainableBoostingClassifier if task.has_classes else ExplainableBoostingRegressor
    model = kind(n_jobs=-1, **options)
    with warnings.catch_warnings(action="ignore"):
        seconds = timed(model.fit, for_ebm(task.train), task.y)
        loss = task.loss(mean_of(model, task, for_ebm(task.test)))
    CACHE.mkdir(exist_ok=True)
    path.write_text(json.dumps({"loss": loss, "seconds": seconds, "terms": len(model.term_names_)}))
    return Result(loss, seconds, len(model.term_names_), model)


def as_categories(task: Task) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training and test rows, with the same categories for their text."""
    both = pd.concat([task.train, task.test])
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude=["number", "bool"]), "category"))
    return both.iloc[: len(task.train)], both.iloc[len(task.train) :]


def boosted_trees(task: Task, **options) -> Result:
    """XGBoost, the black-box reference, stopped early on a tenth of the training rows."""
    train, test = as_categories(task)
    fit, stop, y_fit, y_stop = train_test_split(train, task.y, test_size=0.1, random_state=0)
    kind = xgboost.XGBClassifier if task.has_classes else xgboost.XGBRegressor
    model = kind(
        n_estimators=3000,
        learning_rate=0.05,
        early_stopping_rounds=50,
        enable_categorical=True,
        **options,
    )
    seconds = timed(model.fit, fit, y_fit, eval_set=[(stop, y_stop)], verbose=False)
    return Result(task.loss(mean_of(model, task, test)), seconds)


def mean_of(estimator, task: Task, frame: pd.DataFrame):
    return estimator.predict_proba(frame)[:, 1] if task.has_classes else estimator.predict(frame)
