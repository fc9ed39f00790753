"""The tables, targets and weights that users really bring."""

import json

import keras
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tensorflow as tf
from conftest import MODELS, as_examples, fit, fitted, serve
from numpy.testing import assert_allclose, assert_array_equal

import kxnn

SAME_TABLE = {
    "reordered": lambda x: x[x.columns[::-1]].assign(price=1.0),
    "dict": lambda x: x.to_dict("list"),
    "array": lambda x: x.to_numpy(),
    "arrow": lambda x: pa.Table.from_pandas(x),
    "polars": lambda x: pl.from_pandas(x),
    "object": lambda x: x.astype(object),
    "nullable": lambda x: x.convert_dtypes(),
    "arrow-backed": lambda x: x.convert_dtypes(dtype_backend="pyarrow"),
    "category": lambda x: x.astype({"district": "category", "age": "category"}),
    "numbers for booleans": lambda x: x.astype({"garden": float}),
    "text": lambda x: x.astype(str).where(x.notna()),
    "upper case": lambda x: x.assign(district=" " + x.district.str.upper()),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_same_values_same_scores(form, kind, houses):
    model = fitted(kind.__name__.lower())
    assert_array_equal(model.predict(SAME_TABLE[form](houses)), model.predict(houses))


@pytest.mark.parametrize(
    "form", ["dict", "array", "arrow", "polars", "object", "nullable", "arrow-backed"]
)
def test_same_values_same_fit(form, houses, prices):
    table = SAME_TABLE[form](houses)
    predicted = fit(kxnn.GAMNet(), table, prices).predict(table)
    # An array's columns have other names, so its terms are solved in another order.
    assert_allclose(predicted, fitted("gamnet").predict(houses), rtol=1e-4 * (form == "array"))


def test_a_row_is_scored_alone(name, houses):
    model = fitted(name)
    alone = [model.predict(houses.iloc[[row]])[0] for row in range(15)]
    assert_allclose(alone, model.predict(houses)[:15], rtol=1e-6)
    assert model.predict(houses.iloc[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x.rename(columns={"area": "Area"}), "lacks the column 'area'.*'Area'"),
        (lambda x: pd.concat([x, x.age], axis=1), "two columns named 'age'"),
        (lambda x: x.assign(area=np.inf), "'area' holds infinity"),
        (lambda x: x.assign(area="big"), "'area' should hold a number.*'big'"),
        (lambda x: x.assign(area=pd.Timestamp("2020")), "'area' should hold a number"),
        (lambda x: x.to_numpy()[:, 1:], "has 5 columns"),
    ],
)
def test_bad_columns_at_predict(spoil, message, houses):
    with pytest.raises(ValueError, match=message):
        fitted("gaminet").predict(spoil(houses))


@pytest.mark.parametrize("cell", ["12,5", "$40", "#DIV/0!"])
@pytest.mark.parametrize("form", [object, str])
@pytest.mark.parametrize("values", [3, 80])
def test_one_bad_cell_never_turns_numbers_into_levels(cell, form, values, houses, prices):
    houses["age"] = (houses.age % values).astype(form)
    houses.loc[7, "age"] = cell
    with pytest.raises(ValueError, match="'age' should hold a number, but row 7") as error:
        fit(kxnn.GAMNet(), houses, prices)
    assert cell in str(error.value)


def test_unseen_contributes_nothing_with_one_warning(name, houses):
    houses.loc[:1, "district"] = "moon"
    houses.loc[2, "district"] = None
    with pytest.warns(kxnn.UnseenValuesWarning, match="3 of 900 rows") as caught:
        parts = fitted(name).explain(houses)
    assert len(caught) == 1
    assert not parts.district[:3].any()


def test_blanks_have_their_own_effect(name):
    effect = fitted(name).effect("income")
    assert effect.effect[effect.income.isna()].item() < -50


def test_outside_the_range_is_the_end_value(name, houses):
    model = fitted(name)
    with pytest.warns(kxnn.OutOfRangeWarning):
        far = model.predict(houses.assign(area=1e300))
    assert_allclose(far, model.predict(houses.assign(area=houses.area.max())))


def test_special_codes_are_off_the_curve(kind, houses, prices):
    houses.loc[:99, "age"], houses.loc[100:199, "age"] = -7, -8
    prices = prices + 400 * (houses.age == -7).to_numpy() - 400 * (houses.age == -8).to_numpy()
    model = fit(kind(special_values={"age": [-7, -8, -9]}), houses, prices)
    effect = model.effect("age").set_index("age").effect
    assert effect[-7] - effect[-8] == pytest.approx(800, abs=40)
    assert min(model.encoder.schema.columns[1].knots) == 0
    assert -9 not in effect
    with pytest.warns(kxnn.UnseenValuesWarning, match="'age'"):
        assert not model.explain(houses.assign(age=-9)).age.any()


def test_constant_blank_and_id_columns_contribute_nothing(kind, houses, prices, tmp_path):
    useless = houses.assign(
        one=1.0, blank=np.nan, word="a", id=[f"secret{i}" for i in houses.index]
    )
    model = fit(kind(), useless, prices)
    changed = useless.assign(one=9.0, blank="text", word="b", id="new")
    assert_array_equal(model.predict(changed), model.predict(useless))
    assert "secret" not in json.dumps(model.get_build_config())


def test_rare_levels_are_pooled(houses, prices):
    codes = np.random.default_rng(0).zipf(1.3, len(houses)).astype(str)
    effect = fit(kxnn.GAMINet(), houses.assign(code=codes), prices).effect("code")
    assert len(effect) < 50
    assert effect.code.iloc[-1] == "(other)"


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1.0), (0, 1e-12)])
def test_units_change_nothing(shift, scale, kind, houses, prices):
    moved = houses.assign(age=(houses.age + shift) * scale)
    model = fit(kind(), moved, (prices + shift) * scale)
    assert_allclose(
        model.predict(moved) / scale - shift,
        fitted(kind.__name__.lower()).predict(houses),
        atol=0.05,
    )


def test_an_extreme_outlier_does_no_harm(kind, houses, prices):
    model = fit(kind(), houses.assign(area=houses.area.where(houses.index > 1, 1e15)), prices)
    assert model.evaluate(houses[2:], prices[2:]) < 1.25 * fitted(kind.__name__.lower()).evaluate(
        houses, prices
    )


def test_dates_and_time_spans(houses, prices):
    spans = pd.to_timedelta(houses.age, unit="D")
    for age in [spans, pd.Timestamp("2020-01-01") + spans]:
        model = fit(kxnn.GAMNet(), houses.assign(age=age), prices)
        assert_allclose(
            model.predict(houses.assign(age=age)), fitted("gamnet").predict(houses), rtol=1e-5
        )
        assert model.effect("age").age[0] == age.min()
    assert_array_equal(
        model.predict(houses.assign(age=age.astype(str))), model.predict(houses.assign(age=age))
    )


@pytest.mark.parametrize(
    "form",
    [
        "%d %b %Y",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y %I:%M %p",
        "%B %d, %Y",
        "%d-%b-%y",
        "%d%b%Y",
        "%A, %B %d, %Y",
        "%Y-%m-%d %H:%M:%S UTC",
        "%d.%m.%Y %H:%M",
    ],
)
def test_dates_that_read_one_way(form, houses, prices):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(houses.age, unit="D")
    written = houses.assign(age=days.dt.strftime(form))
    model = fit(kxnn.GAMNet(), written, prices)
    assert_array_equal(model.predict(written), model.predict(houses.assign(age=days)))
    assert_allclose(model.predict(written), fitted("gamnet").predict(houses), rtol=1e-5)
    early = (days.dt.day < 13).to_numpy()  # These rows alone would not settle the order.
    assert_array_equal(model.predict(written[early]), model.predict(written)[early])


def test_dates_that_read_two_ways(houses, prices):
    days = [f"{1 + age % 12}/{1 + age // 12}/2020" for age in houses.age]
    with pytest.raises(ValueError, match="two ways"):
        fit(kxnn.GAMNet(), houses.assign(age=days), prices)
    with pytest.raises(ValueError, match="row 1 has '2/14/2020'"):
        fit(
            kxnn.GAMNet(),
            houses.assign(age=["14/2/2020", "2/14/2020", "15/2/2020", *days[3:]]),
            prices,
        )


@pytest.mark.parametrize("trained_as", ["float64", "float32"])
def test_codes_and_levels_survive_rounding(trained_as, tmp_path):
    rng = np.random.default_rng(0)
    choices = {
        "v": [-999.9, 99999999.0, *np.linspace(0, 9, 8)],
        "dose": [0.1, 0.2, 0.1 + 0.2],
        "day": [20240101.0, 20240201.0],
    }
    codes = {name: rng.integers(len(values), size=600) for name, values in choices.items()}
    x = pd.DataFrame({name: np.array(choices[name])[own] for name, own in codes.items()})
    y = sum(np.sin(3.0 * each + 1) for each in codes.values()) + rng.normal(0, 0.1, 600)
    model = kxnn.GAMNet(special_values={"v": choices["v"][:2]}, categorical=["dose", "day"])
    fit(model, x.astype({"v": trained_as, "dose": trained_as}), y).export(tmp_path)
    expected, signatures = (
        model.predict(x.astype({"dose": trained_as})),
        tf.saved_model.load(tmp_path).signatures,
    )
    assert np.std(expected - y) < 0.11
    assert_allclose(model.predict(x.astype("float32")), expected, atol=1e-5)
    assert_allclose(signatures["from_examples"](as_examples(x))["prediction"], expected, atol=1e-5)
    if trained_as == "float64":
        misread = x.assign(dose=x.dose.mask(x.dose > 0.25, np.nextafter(x.dose, 1)))
        assert_allclose(serve(signatures["serving_default"], misread)["prediction"], expected)


def test_levels_that_float32_cannot_tell_apart_are_unseen_there():
    days = np.resize([20240103, 20240104], 200)
    model = fit(
        kxnn.GAMNet(categorical=["day"]),
        {"day": days, "x": np.arange(200) % 3},
        days % 2 + np.arange(200) % 3,
    )
    with pytest.warns(kxnn.UnseenValuesWarning, match="200 of 200"):
        model.predict({"day": days.astype("float32"), "x": days * 0})


def test_calling_a_model_on_a_raw_table_is_predict(name, houses):
    model, turned = fitted(name), houses[houses.columns[::-1]]
    for table in (turned, turned.to_dict("list"), houses.to_numpy()):
        assert_allclose(model(table)[:, 0], model.predict(houses), rtol=1e-5)
        assert_array_equal(model.predict_on_batch(table), model.predict(houses))


@pytest.mark.parametrize(
    "names",
    [
        ["a b", "a_b", "<b>$ü/", "intercept", "", "self"],
        ["Class", "from", "Age", "age", "a-b", "a.b"],
    ],
)
def test_any_text_survives(names, kind, houses, prices, tmp_path):
    houses = houses.assign(district=houses.district.replace("north", '="é", <i>')).set_axis(
        names, axis=1
    )
    fit(kind(), houses, prices).save(tmp_path / "m.keras")
    model = keras.saving.load_model(tmp_path / "m.keras")
    assert model.explain(houses).columns.is_unique
    model.export(tmp_path / "1")
    manifest = json.loads((tmp_path / "1/assets.extra/kxnn.json").read_text())
    served = serve(
        tf.saved_model.load(tmp_path / "1").signatures["serving_default"],
        houses,
        manifest["inputs"],
    )
    assert_allclose(served["prediction"], model.predict(houses))


def test_labels_of_any_kind_give_one_model(houses, sold):
    yes = sold == "yes"
    expected = fit(kxnn.GAMNet(), houses, sold).predict(houses)
    for family, y in [
        ("auto", yes),
        ("auto", yes * 1.0),
        ("binomial", yes + 1),
        ("binomial", 2 * yes - 1),
    ]:
        assert_array_equal(fit(kxnn.GAMNet(family=family), houses, y).predict(houses), expected)
    flipped = fit(kxnn.GAMNet(positive_class="no"), houses, sold)
    assert_allclose(flipped.predict(houses), 1 - expected, atol=1e-3)


def test_the_target_is_never_a_feature(houses, prices):
    table = houses.assign(price=prices)
    for y in ["price", table.price]:
        assert_array_equal(
            fit(kxnn.GAMNet(), table, y).predict(houses), fitted("gamnet").predict(houses)
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda y: {"y": np.full(len(y), "a")}, "only one class"),
        (lambda y: {"y": np.append(y[1:], np.nan)}, "may not be blank: row 899"),
        (lambda y: {"y": np.append(y[1:], np.inf)}, "infinity"),
        (lambda y: {"y": y[1:]}, "900 rows, but the target has 899"),
        (lambda y: {"y": pd.Series(y)[::-1]}, "another order"),
        (lambda y: {"y": y, "sample_weight": -y}, "negative"),
        (lambda y: {"y": y, "sample_weight": y * np.nan}, "blank"),
        (lambda y: {"y": y, "sample_weight": y * 0}, "zero"),
        (lambda y: {"y": y, "exposure": y}, "log link"),
        (lambda y: {"y": y, "class_weight": {0: 2}}, "classes"),
    ],
)
def test_bad_targets_and_weights(options, message, houses, prices):
    model = kxnn.GAMINet()
    with pytest.raises(ValueError, match=message):
        fit(model, houses, **options(prices))
    assert not model.built


def test_no_rows(houses, prices):
    with pytest.raises(ValueError, match="no rows"):
        fit(kxnn.GAMINet(), houses[:0], prices[:0])


def test_unit_of_weights_and_rows_of_weight_zero_change_nothing(kind, houses, sold):
    weights = np.random.default_rng(0).integers(1, 5, len(sold)).astype(float)
    expected = fit(kind(), houses, sold, sample_weight=weights).predict(houses)
    assert_allclose(
        np.average(expected, weights=weights), np.average(sold == "yes", weights=weights), 1e-5
    )
    junk = houses[:50].assign(area=1e6, district="moon")
    more = pd.concat([junk, houses]), np.append(sold[50:100], sold)
    model = fit(kind(), *more, sample_weight=np.append(np.zeros(50), weights * 1e6))
    assert_allclose(model.predict(houses), expected, atol=1e-5)


def test_thirty_sorted_rows_with_a_rare_class(name):
    x, y = pd.DataFrame({"x": np.arange(30.0), "z": np.arange(30) % 4}), np.arange(30) >= 27
    probability = fit(MODELS[name](), x, y).predict(x)
    assert probability.mean() == pytest.approx(0.1, rel=1e-4)
    assert probability[-1] >= probability[0]


def test_separable_classes_stay_finite(kind, houses):
    model = fit(kind(), houses, houses.area.to_numpy() > 100)
    assert np.abs(model.eta(houses)).max() < 200
    assert np.mean((model.predict(houses) > 0.5) == (houses.area > 100)) > 0.98


def test_rare_events_stay_calibrated(kind, houses):
    y = np.random.default_rng(0).random(len(houses)) < 0.02 * houses.area / 115
    assert fit(kind(), houses, y, epochs=2).predict(houses).mean() == pytest.approx(y.mean(), 1e-4)


def test_constant_and_noiseless_targets(kind, houses):
    assert_allclose(fit(kind(), houses, np.full(len(houses), 7.0)).predict(houses), 7)
    y = 2.0 * houses.age.to_numpy()
    assert_allclose(fit(kind(), houses, y).predict(houses), y, atol=0.5)


def test_summary_shows_how_columns_were_read(name, capsys):
    fitted(name).summary()
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    assert "3: north, old town, south" in lines["district"]
    assert "number" in lines["income"]
    assert "%" in lines["income"]
    assert any(fitted(name).terms().term[0] in line for line in list(lines.values())[7:])


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="10,000 columns"):
        fit(kxnn.GAMINet(), np.zeros((3, 10_001)), [1, 2, 3])


def test_a_hundred_thousand_levels():
    rng = np.random.default_rng(0)
    ids = rng.integers(0, 100_000, 150_000)
    y = ids % 7 + rng.normal(size=len(ids))
    model = fit(kxnn.GAMNet(categorical=["id"]), {"id": ids, "x": rng.normal(size=len(ids))}, y)
    assert len(model.effect("id")) == np.sum(np.bincount(ids) >= 3) + 1


@pytest.mark.parametrize("rows", [2, 10])
def test_a_few_rows_of_noise(rows, name):
    x = np.random.default_rng(0).normal(size=(rows, 3))
    for y in (np.cos(99 * x[:, 0]), np.full(rows, 2.0)):
        assert fit(MODELS[name](), x, y).predict(x).mean() == pytest.approx(y.mean(), abs=1e-5)


@pytest.mark.parametrize("odd", ["31/02/24", "today"])
def test_one_bad_date_never_changes_how_the_others_are_read(odd):
    days = [f"{day:02}/01/24" for day in range(1, 29)]
    with pytest.raises(ValueError, match="two ways|today"):
        fit(kxnn.GAMNet(), {"day": [*days, odd]}, np.arange(29.0) % 5)


def test_a_constant_column_of_text_has_an_effect_of_zero(houses, prices):
    assert fit(kxnn.GAMNet(), houses.assign(site="a"), prices).effect("site").effect.tolist() == [0]
