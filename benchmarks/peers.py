"""The accuracy suite's peers. Each fit has one core, and its result is cached."""

import json
import time
import warnings
from collections.abc import Callable

import lightgbm
import numpy as np
import pandas as pd
from imodels import GPGamRegressor
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from threadpoolctl import threadpool_limits

from benchmarks.contestants import CACHE, Result, as_categories, for_ebm, mean_of
from benchmarks.tables import Task

Peer = Callable[[Task], tuple[Callable[[], np.ndarray], int | None]]
"""Fits, and returns what predicts the test rows, and the number of terms."""


def ebm(task: Task) -> tuple:
    kind = ExplainableBoostingClassifier if task.has_classes else ExplainableBoostingRegressor
    model = kind(n_jobs=1).fit(for_ebm(task.train), task.y)
    return lambda: mean_of(model, task, for_ebm(task.test)), len(model.term_names_)


def trees(task: Task) -> tuple:
    """The mean of five LightGBM models, each stopped early on its own fifth of the rows."""
    train, test = (each.set_axis(range(each.shape[1]), axis=1) for each in as_categories(task))
    settings = {
        "objective": "binary" if task.has_classes else "regression",
        "learning_rate": 0.03,
        "feature_fraction": 0.8,
        "num_threads": 1,
        "verbosity": -1,
    }
    folds, models = np.random.default_rng(0).permutation(len(train)) % 5, []
    for held in (folds == fold for fold in range(5)):
        fit, stop = (lightgbm.Dataset(train[rows], task.y[rows]) for rows in (~held, held))
        stopping = lightgbm.early_stopping(100, verbose=False)
        models.append(lightgbm.train(settings, fit, 5000, [stop], callbacks=[stopping]))
    return lambda: np.mean([model.predict(test) for model in models], axis=0), None


def gp_gam(task: Task) -> tuple:
    train, test = (pd.get_dummies(each).to_numpy(float) for each in as_categories(task))
    model = GPGamRegressor().fit(train, task.y)
    return lambda: model.predict(test), None


def cached(peer: Peer, task: Task) -> Result | None:
    path = CACHE / peer.__name__ / f"{task.name}-{task.seed}.json"
    return Result(**json.loads(path.read_text())) if path.exists() else None


def run(peer: Peer, task: Task) -> None:
    """Fit a peer and cache its result, in CPU seconds."""
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        start = time.process_time()
        predict, terms = peer(task)
        seconds = time.process_time() - start
        result = {"loss": task.loss(predict()), "seconds": seconds, "terms": terms}
    (CACHE / peer.__name__).mkdir(parents=True, exist_ok=True)
    (CACHE / peer.__name__ / f"{task.name}-{task.seed}.json").write_text(json.dumps(result))
