"""`max_terms`, `simplified` and `loss_by_terms`."""

import keras
import numpy as np
import pandas as pd
import pytest
from conftest import MODELS, fit, fitted, make_houses
from numpy.testing import assert_allclose, assert_array_equal

import kxnn
from kxnn.plots.style import png


def test_max_terms_keeps_the_best_few(name, houses, prices):
    model = fit(MODELS[name](max_terms=3), houses, prices)
    assert len(model.terms()) == 3
    assert model.evaluate(houses, prices) < 0.45 * prices.var()


def test_simplified_is_a_new_model_with_fewer_terms(model, houses, prices, tmp_path):
    before = model.predict(houses)
    small = model.simplified(houses, prices, max_terms=3, epochs=5)
    assert_array_equal(model.predict(houses), before)
    assert type(small) is type(model)
    assert model.max_terms is None
    assert len(small.terms()) == 3
    assert set(small.terms().features) <= set(model.terms().features)
    assert small.evaluate(houses, prices) < 0.55 * prices.var()
    assert_allclose(small.predict(houses).mean(), prices.mean(), rtol=1e-6)
    assert small.effect(small.terms().term[0]).eval("upper > lower").all()


def test_a_limit_that_is_not_reached_drops_nothing(houses, prices):
    model = fitted("gaminet")
    loose = fit(kxnn.GAMINet(max_terms=50), houses, prices)
    assert_allclose(loose.predict(houses), model.predict(houses), rtol=1e-6)
    dearer = model.simplified(houses, prices + 100, 50)
    assert np.mean(np.abs(dearer.predict(houses) - model.predict(houses) - 100)) < 1.5


def test_the_best_checkpoint_and_a_stopped_fit_keep_the_limit(houses, prices, tmp_path):
    best = keras.callbacks.ModelCheckpoint(str(tmp_path / "m.keras"), save_best_only=True)
    fit(kxnn.GAMINet(max_terms=2), houses, prices, callbacks=[best])
    assert len(keras.saving.load_model(tmp_path / "m.keras").terms()) == 2
    model = kxnn.GAMINet(max_terms=2)
    stop = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: setattr(model, "stop_training", True)
    )
    assert len(fit(model, houses, prices, callbacks=[stop]).terms()) == 2


def test_loss_by_terms_follows_a_loss_of_your_own(houses, prices):
    def pinball(y, mean):
        return keras.ops.maximum(0.9 * (y - mean), 0.1 * (mean - y))[:, 0]

    model, columns = kxnn.GAMNet(), houses[["area", "age"]]
    model.compile(loss=pinball)
    table = model.loss_by_terms(columns, prices, validation_data=(columns, prices))
    gaps = prices - np.quantile(prices, 0.9)
    assert table.terms.tolist() == [2, 1, 0]
    assert table.loss[2] == pytest.approx(np.maximum(0.9 * gaps, -0.1 * gaps).mean(), 0.03)


def test_of_two_near_copies_one_stays_and_takes_over():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(3000, 20))).add_prefix("x")
    x["copy"] = x.x0 + rng.normal(0, 0.05, len(x))
    y = 2 * (x.x0 + x["copy"]) + 0.3 * x.iloc[:, 1:20].sum(axis=1) + rng.normal(size=len(x))
    small = fit(kxnn.GAMNet(), x, y).simplified(x, y, 1)
    assert small.terms().term.tolist() in (["x0"], ["copy"])
    assert small.evaluate(x, y) < 1.1 * (1 + 19 * 0.3**2)


def test_forced_terms_and_constraints_survive(houses, prices):
    options = {"keep": ["noise"], "forced_pairs": [("area", "garden")]}
    model = fit(kxnn.GAMINet(**options, monotone={"area": "increasing"}), houses, prices)
    small = model.simplified(houses, prices, 3)
    assert set(small.terms().term) == {"noise", "area & garden", "area"}
    assert small.verify()
    with pytest.raises(ValueError, match="3 terms, more than max_terms=2"):
        model.simplified(houses, prices, 2)


def test_a_loaded_model_finds_its_exposure_weights_and_groups(houses, tmp_path):
    rng, signal = np.random.default_rng(0), make_houses()[1]
    table = houses.assign(
        years=rng.uniform(1, 9, 900), w=np.exp(signal / 2), site=houses.index // 3
    )
    table["claims"] = rng.poisson(table.years * np.exp(signal / 2))
    roles = {"exposure": "years", "sample_weight": "w", "groups": "site"}
    fit(kxnn.GAMINet(family="poisson"), table, "claims", **roles).save(tmp_path / "m.keras")
    small = keras.saving.load_model(tmp_path / "m.keras").simplified(table, "claims", 2)
    assert table.w @ small.predict(table) == pytest.approx(table.w @ table.claims, 1e-6)


def test_weights_that_were_values_are_asked_for_and_class_weights_remembered(houses, sold):
    weights = np.linspace(1, 2, len(sold))
    model = fit(kxnn.GAMNet(), houses, sold, sample_weight=weights, class_weight={"no": 9})
    with pytest.raises(ValueError, match="Pass sample_weight="):
        model.simplified(houses, sold, 2)
    small = model.simplified(houses, sold, 2, sample_weight=weights)
    whole = weights * np.where(sold == "no", 9, 1)
    assert whole @ small.predict(houses) == pytest.approx(whole @ (sold == "yes"), 1e-4)


def test_loss_by_terms_is_that_of_new_rows(kind, houses, prices):
    new, _, y = make_houses(seed=1)
    table = kind().loss_by_terms(houses, prices, validation_data=(new, y)).set_index("terms")
    assert table.index.is_monotonic_decreasing
    assert table.index[-1] == 0
    assert table.loss[0] == pytest.approx(np.mean((y - prices.mean()) ** 2), 1e-4)
    three = fit(kind(max_terms=3), houses, prices)
    assert table.loss[3] == pytest.approx(three.evaluate(new, y), 0.02)
    assert sum(map(len, table.dropped)) == table.index[0]


def test_loss_by_terms_holds_rows_out_by_itself_and_is_drawn(houses, prices):
    table = fitted("gaminet").loss_by_terms(houses, prices)
    assert table.loss.min() == pytest.approx(15**2, 0.3)
    assert table.excess.min() == 0
    figure = kxnn.plots.loss_by_terms(table)
    assert_allclose(figure.axes[0].lines[0].get_xydata(), table[["terms", "excess"]])
    png(figure, 30)


@pytest.mark.parametrize("bad", [0, -1, 2.5, "3"])
def test_a_bad_limit_is_refused(bad):
    with pytest.raises(ValueError, match="max_terms must be a whole number"):
        kxnn.GAMNet(max_terms=bad)
