"""A loss given to `compile`, beside boosted trees under the same loss."""

from argparse import Namespace

import keras
import numpy as np
from lightgbm import LGBMRegressor, early_stopping
from sklearn.metrics import mean_pinball_loss

import kxnn
from benchmarks.contestants import as_categories, ours
from benchmarks.printing import header, row
from benchmarks.tables import real_tasks

LEVEL = 0.9
TABLES = ["bike", "california", "diamonds", "concrete", "abalone", "medical_charges"]


def pinball(y, predicted):
    gap = y - predicted
    return keras.ops.mean(keras.ops.maximum(LEVEL * gap, (LEVEL - 1) * gap), axis=-1)


def own_loss(options: Namespace) -> None:
    header("The 90th percentile", "Table", "GAMINet", "Share below", "Seconds", "LightGBM")
    for task in real_tasks(TABLES, options.data):
        model = kxnn.GAMINet()
        model.compile(loss=pinball)
        seconds, own = ours(task, model).seconds, model.predict(task.test)
        train, test = as_categories(task)
        held = np.random.default_rng(0).random(len(train)) < 0.1
        trees = LGBMRegressor(objective="quantile", alpha=LEVEL, n_estimators=3000, verbose=-1)
        stopping = {"callbacks": [early_stopping(50, verbose=False)]}
        trees.fit(train[~held], task.y[~held], eval_X=train[held], eval_y=task.y[held], **stopping)
        losses = [
            mean_pinball_loss(task.y_test, p, alpha=LEVEL) for p in (own, trees.predict(test))
        ]
        figures = losses[0], np.mean(task.y_test <= own), seconds, losses[1]
        row(task.name, *(f"{each:.4g}" for each in figures))
