"""What is particular to NAM."""

import keras
import numpy as np
import pandas as pd
import pytest
from conftest import fit
from numpy.testing import assert_allclose

import kxnn

both_paths = pytest.mark.parametrize("init", ["newton", "random"])


@both_paths
def test_follows_steps_that_gamnet_blurs(init):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(4000, 1))
    truth = np.floor(6 * x[:, 0]) % 2
    y = truth + rng.normal(0, 0.5, len(x))
    nam, gam = (
        np.mean((fit(kind(init=init), x, y).predict(x) - truth) ** 2)
        for kind in (kxnn.NAM, kxnn.GAMNet)
    )
    assert nam < 0.8 * gam


@both_paths
def test_tasks_with_blank_labels(init, tmp_path):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.uniform(-1, 1, (2000, 2)), columns=["a", "b"])
    truth = pd.DataFrame({"small": np.sin(3 * x.a) + x.b, "large": 500 - 100 * np.sin(3 * x.a)})
    y = (truth + rng.normal(0, [0.2, 20], truth.shape)).mask(rng.random(truth.shape) < [0.1, 0.7])
    model = kxnn.NAM(init=init)
    model.compile(metrics=["mae"])
    fit(model, x, y, epochs=80).save(tmp_path / "m.keras")
    predicted = keras.saving.load_model(tmp_path / "m.keras").predict(x)
    assert ((predicted - truth).std() < 0.15 * truth.std()).all()
    assert_allclose((predicted - y).mean() / y.std(), 0, atol=1e-4)
    assert model.explain(x).loc[0].index.tolist() == ["small", "large"]


def test_tasks_share_a_family(houses, prices, sold):
    with pytest.raises(ValueError, match="share one family"):
        fit(kxnn.NAM(), houses, pd.DataFrame({"price": prices, "sold": sold}))


def test_each_option_changes_training(houses, prices):
    def predictions(**option):
        model = kxnn.NAM(init="random", **option)
        model.compile(run_eagerly=True)
        return fit(model, houses, prices, epochs=1, batch_size=200).predict(houses)

    plain = predictions()
    options = {
        "unit": "relu",
        "members": 1,
        "subnetworks": 2,
        "dropout": 0.5,
        "feature_dropout": 0.3,
        "weight_decay": 1.0,
    }
    for name, value in options.items():
        assert np.abs(predictions(**{name: value}) - plain).max() > 0.01, name


def test_output_penalty_shrinks(houses, prices):
    model = fit(kxnn.NAM(init="random", output_penalty=30), houses, prices, epochs=30)
    assert model.predict(houses).std() < 0.4 * prices.std()


def test_probabilities_stay_calibrated():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(6000, 2))
    chance = 0.02 + 0.1 * x[:, 0]
    model = fit(kxnn.NAM(init="random"), x, rng.random(len(x)) < chance)
    assert np.abs(model.predict(x) - chance).mean() < 0.02
