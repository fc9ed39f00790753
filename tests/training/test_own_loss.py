"""A loss given to `compile` reaches the optimum that a direct solver finds."""

import keras
import numpy as np
import pandas as pd
import pytest
from conftest import fit
from scipy import optimize, special
from sklearn.linear_model import QuantileRegressor

import kxnn


def pinball(y, predicted, level=0.9):
    return keras.ops.mean(
        keras.ops.maximum(level * (y - predicted), (level - 1) * (y - predicted)), -1
    )


def table(seed, rows=3000):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.uniform(size=(rows, 3)), columns=["mean", "spread", "noise"]), rng


def test_pinball_finds_a_column_that_moves_only_the_spread(kind):
    def draw(seed):
        x, rng = table(seed)
        return x, (50 + 300 * x["mean"] + (1 + 20 * x.spread) * rng.normal(size=len(x))).to_numpy()

    model, (x, y) = kind(), draw(1)
    model.compile(loss=pinball)
    fit(model, *draw(0))
    direct = QuantileRegressor(quantile=0.9, alpha=0).fit(*draw(0))
    ours, best = (np.mean(pinball(y, each.predict(x))) for each in (model, direct))
    assert ours < 1.015 * best
    assert np.mean(y <= model.predict(x)) == pytest.approx(0.9, abs=0.02)


def test_huber_ignores_gross_errors():
    x, rng = table(0)
    design = np.column_stack([np.ones(len(x)), np.sin(6 * x["mean"]), x.spread])
    y = design @ [10, 2, 1] + rng.normal(0, 0.5, len(x)) + 500 * (rng.random(len(x)) < 0.05)
    direct = design @ optimize.least_squares(lambda b: design @ b - y, np.zeros(3), loss="huber").x
    model = kxnn.GAMNet()
    model.compile(loss=keras.losses.Huber(1.0))
    ours = fit(model, x, y).predict(x)
    assert np.std(ours - direct) < 0.06
    assert abs(np.mean(ours - direct)) < 0.03
    assert special.huber(1, y - ours).mean() < special.huber(1, y - direct).mean() + 0.002
    curve = model.effect("mean")
    assert (curve.upper - curve.lower).median() < 0.25


def test_a_loss_without_a_gradient_is_named():
    x, rng = table(0, 200)
    model = kxnn.GAMNet()
    model.compile(loss=lambda y, predicted: keras.ops.cast(y != predicted, "float32")[:, 0])
    with pytest.raises(FloatingPointError, match="no finite gradient"):
        fit(model, x, rng.normal(size=200))


def test_a_loss_that_gives_one_number_honours_weights():
    x, rng = table(0, 400)
    y, is_bad = x["mean"].to_numpy() + rng.normal(0, 0.1, 400), np.arange(400) % 3 > 0
    model = kxnn.GAMNet()
    model.compile(loss=lambda y, predicted: keras.ops.mean(abs(y - predicted)))
    fit(model, x, y + 5 * is_bad, sample_weight=np.where(is_bad, 1e-3, 1))
    assert np.abs(model.predict(x) - x["mean"]).mean() < 0.05
    model.compile(loss=lambda y, predicted: keras.ops.mean((y - predicted) ** 2) ** 0.5)
    with pytest.raises(ValueError, match="no mean over rows"):
        fit(model, x, y)
