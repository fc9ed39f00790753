"""The accuracy suite's peers. Each fit has one core, and its result is cached."""

import json
import multiprocessing
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from imodels import GPGamRegressor
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from threadpoolctl import threadpool_limits

from benchmarks.contestants import Result, as_categories, for_ebm, mean_of
from benchmarks.tables import Task

CACHE = Path(__file__).with_name("peers.json")
"""What `result` has measured. It is in the repository, since EBM takes hours."""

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


def key(peer: Peer, task: Task) -> str:
    return f"{peer.__name__} {task.name} {task.seed}"


def measure(peer: Peer, task: Task) -> dict:
    """A peer's result, in CPU seconds."""
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        start = time.process_time()
        predict, terms = peer(task)
        seconds = time.process_time() - start
        return {"loss": float(task.loss(predict())), "seconds": round(seconds, 2), "terms": terms}


def result(peer: Peer, task: Task, refit: bool, limit: float | None = None) -> Result | None:
    """From the cache, or else from a new fit. It is None if that ran past `limit` seconds."""
    cache = json.loads(CACHE.read_text()) if CACHE.exists() else {}
    if refit or key(peer, task) not in cache:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            try:
                cache[key(peer, task)] = pool.apply_async(measure, (peer, task)).get(limit)
            except multiprocessing.TimeoutError:
                cache[key(peer, task)] = None
        lines = (f"{json.dumps(name)}: {json.dumps(cache[name])}" for name in sorted(cache))
        CACHE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return (found := cache[key(peer, task)]) and Result(**found)
