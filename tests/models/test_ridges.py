"""xNN and ExNN."""

import numpy as np
import pandas as pd
import pytest
from conftest import fit
from numpy.testing import assert_allclose

import kxnn

both_paths = pytest.mark.parametrize("init", ["newton", "random"])


def error(kernel):
    kernel = np.asarray(kernel, float)
    return np.abs(kernel.T @ kernel - np.eye(kernel.shape[1])).max()


@both_paths
def test_finds_the_true_directions(init):
    data = kxnn.datasets.exnn_simulation(seed=34)
    model = fit(kxnn.ExNN(init=init), data.frame, data.y)
    found = model.directions()
    assert found.columns.tolist() == model.terms().term.tolist()
    assert_allclose(found, data.directions[[3, 1, 0, 2]], atol=0.1)
    assert not found.loc["x8":].any().any()
    assert error(model.network.groups["ridge"].projection.kernel) < 1e-5
    assert np.mean((model.predict(data.frame) - data.truth(data.frame)) ** 2) < 0.015


@pytest.mark.parametrize("name", ["xnn", "exnn"])
@both_paths
def test_a_ridge_is_its_curve_along_its_direction(name, init, houses, trained):
    model, houses = trained(name, init), houses.dropna()
    raw = model.directions(raw=True)["ridge 1"]
    everyone = houses[raw.index]
    index = (everyone - everyone.mean()) @ raw
    curve, contribution = model.effect("ridge 1"), model.explain(houses)["ridge 1"]
    assert np.corrcoef(np.interp(index, curve["index"], curve.effect), contribution)[0, 1] > 0.995
    assert_allclose(np.linalg.norm(model.directions(), axis=0), 1, rtol=1e-5)
    assert (model.directions().max() >= -model.directions().min()).all()


@both_paths
def test_monotone_ridges(init):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 3))
    y = np.sin(3 * x[:, 0]) + x[:, 0] - np.exp(x[:, 1] / 2) + rng.normal(0, 0.2, 1500)
    model = fit(kxnn.ExNN(monotone_ridges=True, init=init), x, y, epochs=100)
    for ridge in model.directions():
        rises = np.diff(model.effect(ridge).effect)
        assert min(rises.max(), -rises.min()) < 1e-5
    assert model.evaluate(x, y) < 0.25 * y.var()


def test_settings_by_hand():
    data = kxnn.datasets.exnn_simulation(2000)
    model = fit(kxnn.ExNN(n_ridges=2, sparsity=0), data.frame, data.y)
    assert model.directions().shape == (10, 2)
    assert model.directions().all().all()
    straight = fit(kxnn.ExNN(ridge_df=1), data.frame, data.y, epochs=1)
    assert straight.evaluate(data.frame, data.y) > 1.2


@pytest.mark.parametrize(
    ("kind", "init"), [(kxnn.XNN, "newton"), (kxnn.ExNN, "newton"), (kxnn.ExNN, "random")]
)
def test_awkward_columns(kind, init, houses, prices):
    levels = fit(kind(init=init), houses[["district"]], prices, epochs=10)
    assert levels.directions().empty
    twins = pd.DataFrame(
        {"a": houses.area, "b": houses.area, "c": 2 * houses.area + houses.age, "d": houses.age}
    )
    assert (
        fit(kind(init=init), twins, prices, epochs=30).evaluate(twins, prices) < 0.65 * prices.var()
    )


def test_more_ridges_than_columns(houses, prices):
    with pytest.raises(ValueError, match="cannot outnumber"):
        fit(kxnn.ExNN(n_ridges=9), houses, prices)
    assert np.isfinite(fit(kxnn.XNN(n_ridges=9), houses, prices).predict(houses)).all()
