"""Converted EBMs."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from conftest import fit, serve
from interpret.glassbox import (
    ExplainableBoostingClassifier,
    ExplainableBoostingRegressor,
    merge_ebms,
)
from numpy.testing import assert_allclose
from sklearn.metrics import mean_poisson_deviance, mean_squared_error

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


def test_three_way_terms(houses, prices, tmp_path):
    houses, triples = houses.astype({"district": object}), [(4, 2, 0), (1, 2, 3), (0, 1)]
    options = QUICK | {"interactions": triples, "max_interaction_bins": 8}
    booster = ExplainableBoostingRegressor(**options).fit(houses, prices)
    kxnn.from_ebm(booster).save(tmp_path / "m.keras")
    model = keras.saving.load_model(tmp_path / "m.keras")
    houses.loc[:1, "district"] = ["moon", None]
    assert_allclose(model.predict(houses), booster.predict(houses), rtol=1e-6)
    own = booster.eval_terms(houses)[:, booster.term_features_.index((4, 2, 0))]
    assert_allclose(model.explain(houses)["area & district & income"], own, atol=1e-4)
    assert model.terms().kind.tolist().count("triple") == 2
    kxnn.report(model, houses, prices, tmp_path / "report.html")
    options["interactions"] = [(0, 1, 2, 3)]
    with pytest.raises(ValueError, match="four or more"):
        kxnn.from_ebm(ExplainableBoostingRegressor(**options).fit(houses, prices))


def test_fewer_terms_keep_their_tables_and_the_total(houses, sold):
    whole = fit(kxnn.EBM(options=QUICK), houses, sold)
    for model in (
        whole.simplified(houses, sold, 2),
        fit(kxnn.EBM(options=QUICK, max_terms=2), houses, sold),
    ):
        first, _ = names = model.terms().term.tolist()
        assert names == whole.terms().term[:2].tolist()
        assert_allclose(
            model.effect(first).iloc[:, -3:], whole.effect(first).iloc[:, -3:], atol=1e-5
        )
        assert model.predict(houses).mean() == pytest.approx(np.mean(sold == "yes"), 1e-5)
    with pytest.raises(ValueError, match="area"):
        whole.simplified(houses.drop(columns="area"), sold, 2)


def test_needs_a_fitted_ebm():
    with pytest.raises(TypeError, match="fitted"):
        kxnn.from_ebm(ExplainableBoostingRegressor())


@pytest.mark.parametrize(
    "case", ["merged", "excluded", "rmse_log", "Poisson_Deviance", "monotonized"]
)
def test_ebms_as_users_have_them(case, houses, prices):
    houses, y = houses.astype({"district": object}), np.abs(prices) / 100
    options = QUICK | {"interactions": 0, "exclude": ["district"] * (case == "excluded")}
    booster = ExplainableBoostingRegressor(
        objective=case if "_" in case else "rmse", **options
    ).fit(houses, y)
    if case == "merged":
        booster = merge_ebms(
            [booster, ExplainableBoostingRegressor(**QUICK).fit(houses[:400], y[:400])]
        )
    if case == "monotonized":
        booster.monotonize("income", passthrough=0.5)
    model, expected = kxnn.from_ebm(booster), booster.predict(houses)
    assert_allclose(model.predict(houses), expected, rtol=1e-6)
    loss = mean_poisson_deviance if case == "Poisson_Deviance" else mean_squared_error
    assert model.evaluate(houses, y) == pytest.approx(loss(y, expected), 1e-5)


def test_a_merged_ebm_with_a_log_link_asks_for_its_family(houses, prices):
    houses, options = (
        houses[["area", "age"]],
        QUICK | {"interactions": 0, "objective": "gamma_deviance"},
    )
    merged = merge_ebms([ExplainableBoostingRegressor(**options).fit(houses, np.abs(prices))] * 2)
    with pytest.warns(kxnn.UnknownFamilyWarning, match="family="):
        assert_allclose(kxnn.from_ebm(merged).predict(houses), merged.predict(houses), rtol=1e-6)
    assert kxnn.from_ebm(merged, "gamma").target.family.name == "gamma"
