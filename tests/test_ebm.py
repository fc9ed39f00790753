"""Converted EBMs."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from conftest import fit, serve
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from numpy.testing import assert_allclose

import kxnn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"outer_bags": 2, "max_rounds": 60, "n_jobs": 1, "interactions": [(3, 0), (1, 2), (0, 4)]}


@pytest.mark.parametrize("target", ["price", "count", "sold", "grade"])
def test_same_predictions_on_edges_blanks_and_unseen_levels(target, houses, prices, sold, tmp_path):
    houses = houses.astype({"district": object})
    if target in ("price", "count"):
        objective = "rmse" if target == "price" else "poisson_deviance"
        booster = ExplainableBoostingRegressor(objective=objective, **QUICK).fit(
            houses, prices if target == "price" else abs(prices) // 100
        )
        predict = booster.predict
    else:
        y = sold if target == "sold" else pd.qcut(prices, 3, labels=list("abc")).astype(str)
        booster = ExplainableBoostingClassifier(**QUICK).fit(houses, y)

        def predict(x):
            return booster.predict_proba(x)[:, 1 if target == "sold" else slice(None)]

    edges = np.concatenate(booster.bins_[0])
    houses["area"] = np.resize(np.ravel([edges, np.nextafter(edges, 0)], "F")[::-1], len(houses))
    houses.loc[:3, "area"] = [np.nan, -1e9, 1e9, 100]
    houses.loc[3:4, "district"] = ["moon", None]
    kxnn.from_ebm(booster).save(tmp_path / "m.keras")
    model = keras.saving.load_model(tmp_path / "m.keras")
    assert_allclose(model.predict(houses), predict(houses), rtol=1e-6, atol=1e-6)
    if target != "grade":
        assert_allclose(model.explain(houses).area, booster.eval_terms(houses)[:, 0], atol=1e-4)
    assert len(model.terms()) == len(booster.term_names_)
    assert len(model.effect(("area", "garden"))) > 100
    assert (model.effect("area").eval("upper - lower") > 0).any()
    model.export(tmp_path / "1")
    served = serve(tf.saved_model.load(tmp_path / "1").signatures["serving_default"], houses)
    assert_allclose(served["prediction"], predict(houses), rtol=1e-6, atol=1e-6)


def test_fits_through_interpret(houses, prices, sold):
    options = QUICK | {"max_rounds": 600}
    assert (
        fit(kxnn.EBM(options=options), houses, prices).evaluate(houses, prices)
        < 0.15 * prices.var()
    )
    refusals = fit(kxnn.EBM(options=options, positive_class="no"), houses, sold).predict(houses)
    assert np.mean((refusals > 0.5) == (sold == "no")) > 0.8
    years = np.linspace(1, 9, len(prices))
    counts = fit(
        kxnn.EBM(options=options, family="poisson"), houses, prices * years, exposure=years
    )
    assert np.std(counts.predict(houses, exposure=years) / years - prices) < 0.5 * prices.std()


def test_needs_a_fitted_ebm():
    with pytest.raises(TypeError, match="fitted"):
        kxnn.from_ebm(ExplainableBoostingRegressor())
