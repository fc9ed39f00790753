"""Which columns become features, and how the target helps to read them."""

import keras
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import fit, fitted
from numpy.testing import assert_array_equal

import kxnn
from kxnn.sklearn import Classifier, Regressor

TARGETS = {
    "logarithm": lambda t: (t, np.log(t.price)),
    "values": lambda t: (t, t.price.to_numpy()),
    "float32": lambda t: (t, t.price.to_numpy("float32")),
    "list": lambda t: (t, t.price.tolist()),
    "threshold": lambda t: (t, t.price > 300),
    "bands": lambda t: (t, pd.qcut(t.price, 3, labels=["low", "mid", "high"])),
    "polars": lambda t: (pl.from_pandas(t), pl.from_pandas(t)["price"].log()),
    "renamed": lambda t: (t, t.price.rename("cost")),
    "stream": lambda t: ((part, part.price.to_numpy()) for part in (t[:400], t[400:])),
}


@pytest.mark.parametrize("form", TARGETS)
def test_a_column_with_the_target_s_name_or_values_is_left_out(form, houses, prices):
    data = TARGETS[form](houses.assign(price=np.abs(prices)))
    model = fit(kxnn.GAMNet(), *([data] if form == "stream" else data))
    assert "area" in model.terms().term.tolist()
    assert len(model.predict(houses)) == len(houses)


def test_an_array_keeps_its_width_and_ignores_the_target(houses, prices):
    array = houses.assign(price=prices).to_numpy()
    model = fit(kxnn.GAMNet(), array, prices)
    assert_array_equal(model.predict(array), model.predict(houses.assign(price=0).to_numpy()))


def test_estimators_leave_the_target_out(houses, prices, sold):
    table = houses.assign(price=np.abs(prices), sold=sold)
    regressor = Regressor("gamnet").fit(table.drop(columns="sold"), np.log(table.price))
    classifier = Classifier("gamnet").fit(table.drop(columns="price"), sold)
    for each in (regressor, classifier):
        assert not {"price", "sold"} & set(each.model_.terms().term)


def test_a_name_that_came_by_accident_is_pointed_out(houses, prices):
    with pytest.warns(kxnn.LeakageWarning, match="'area' has the target's name.*rename"):
        fit(kxnn.GAMNet(), houses, houses.area + prices)


def test_a_target_s_index_may_not_contradict_the_table_s(houses, prices):
    y = pd.Series(prices)
    for other in [y[100:700], y[100:700][::-1], y.sample(600, random_state=0)]:
        with pytest.raises(ValueError, match="another order"):
            fit(kxnn.GAMNet(), houses[:600], other)
    with pytest.raises(ValueError, match="column 'age'.*another order"):
        fit(kxnn.GAMNet(), {"area": houses.area, "age": houses.age[::-1]}, prices)
    # An array has no labels to contradict, and nor has an index that was reset.
    shuffled = houses.sample(frac=1, random_state=0)
    assert len(fit(kxnn.GAMNet(), shuffled.to_numpy(), y[shuffled.index]).terms()) > 3
    assert len(fit(kxnn.GAMNet(), houses[::2], y[::2].reset_index(drop=True)).terms()) > 3


def test_whole_numbers_in_text_are_a_curve_or_codes_as_the_target_says(houses, prices):
    as_text = houses.assign(area=(5 * houses.area).round().astype(int).astype(str))
    model = fit(kxnn.GAMNet(), as_text, prices)
    assert model.evaluate(as_text, prices) < 1.05 * fitted("gamnet").evaluate(houses, prices)
    assert model.effect("area").area.dtype == float
    arrow = as_text.assign(
        area=as_text.area.mask(as_text.index < 5, "").astype(pd.ArrowDtype(pa.string()))
    )
    assert fit(kxnn.GAMNet(), arrow, prices).effect("area").area.dtype == float
    with pytest.raises(ValueError, match="should hold a number.* m²"):
        fit(kxnn.GAMNet(), as_text.assign(area=as_text.area + " m²"), prices)

    rng = np.random.default_rng(0)
    codes = rng.integers(100, size=2000)
    table, y = {"postcode": (10_000 + 7 * codes).astype(str)}, rng.normal(size=100)[codes]
    model = fit(kxnn.GAMNet(), table, y + codes / 100 + rng.normal(0, 0.3, 2000))
    assert len(model.effect("postcode").postcode.str.len()) == 100


@pytest.mark.parametrize("share", [0.25, 0.7])
def test_a_common_word_among_numbers_is_named(share, houses, prices):
    area = houses.area.round(1).astype(str).mask(houses.index < share * len(houses), "unknown")
    with pytest.raises(ValueError, match="'area' should hold a number.*'unknown'"):
        fit(kxnn.GAMNet(), houses.assign(area=area), prices)


@pytest.mark.parametrize(
    "refused",
    [
        {"validation_split": 20},
        {"validation_data": ({"area": [1.0]}, [1.0])},
        {"callbacks": [kxnn.callbacks.CayleyStep()]},
        {"callbacks": [keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: int("x"))]},
    ],
)
def test_a_refused_fit_changes_nothing(refused, houses, prices, sold):
    model, table = kxnn.GAMNet(), houses.assign(price=prices, sold=sold)
    with pytest.raises(ValueError):  # noqa: PT011
        fit(model, table, "price", **refused)
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(table)
    expected = fit(kxnn.GAMNet(), table, "sold").predict(table)
    assert_array_equal(fit(model, table, "sold").predict(table.drop(columns="sold")), expected)
    with pytest.raises(ValueError):  # noqa: PT011
        fit(model, table, "sold", offset=1.0, **refused)
    assert_array_equal(model.predict(table), expected)


def test_a_clone_of_a_fitted_model_is_unfitted(kind, houses, sold):
    clone = keras.models.clone_model(fitted(kind.__name__.lower()))
    for use in (clone.predict, clone, lambda _: clone.terms()):
        with pytest.raises(ValueError, match="not fitted"):
            use(houses)
    clone.set_weights(fitted(kind.__name__.lower()).get_weights())
    assert_array_equal(clone.predict(houses), fitted(kind.__name__.lower()).predict(houses))
    other, table = keras.models.clone_model(fitted(kind.__name__.lower())), houses[["area", "age"]]
    assert_array_equal(
        fit(other, table, sold).predict(table), fit(type(other)(), table, sold).predict(table)
    )


def test_a_second_fit_refuses_another_target(houses, prices):
    table = houses.assign(price=np.abs(prices))
    model = fit(kxnn.GAMNet(), table, "price")
    for y in ["area", pd.Series(prices, name="rent"), np.log(table.price), prices > 300]:
        with pytest.raises(ValueError, match="fitted to the target 'price'"):
            fit(model, table, y)


def test_a_second_fit_names_what_it_cannot_learn(houses, prices):
    model = fit(kxnn.GAMNet(), houses, prices)
    new = houses.assign(pool=houses.index % 2, area=100 * houses.area).replace("north", "harbour")
    with pytest.warns(kxnn.NotLearntWarning, match="'pool'.*in 'area'.*'harbour'.*'district'"):
        fit(model, new, prices, epochs=1)
    model = fit(kxnn.GAMNet(), houses, prices, callbacks=[kxnn.callbacks.Pruning(5)])
    with pytest.warns(kxnn.NotLearntWarning, match="'noise'.* pruned"):
        fit(model, houses, prices + 90 * houses.noise.to_numpy(), epochs=1)


def test_a_second_fit_that_is_undone_changes_no_digit(kind, houses, prices):
    model = fit(kind(), houses, prices)
    model.compile(keras.optimizers.Adam(0.5))
    fit(model, houses[:500], prices[:500], epochs=2)
    assert_array_equal(model.predict(houses), fitted(kind.__name__.lower()).predict(houses))
    assert model.effect("district").equals(fitted(kind.__name__.lower()).effect("district"))
