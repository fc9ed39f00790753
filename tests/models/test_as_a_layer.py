"""A fitted model inside a larger one, and what makes it whole again afterwards."""

import keras
import numpy as np
import pytest
from conftest import fit, fitted
from numpy.testing import assert_allclose

import kxnn


def test_a_call_gives_the_columns_of_explain(name, houses):
    model = fitted(name)
    terms, parts = model(houses, output="terms"), model.explain(houses)
    assert list(terms) == list(parts)
    assert_allclose(np.hstack(list(terms.values())), parts, atol=1e-3)
    assert_allclose(model(houses, output="eta"), model.eta(houses), rtol=1e-5)


def test_renewing_after_outside_training(tmp_path):
    rng = np.random.default_rng(0)
    x, other = {name: rng.uniform(-1, 1, 2000) for name in "ab"}, rng.normal(size=2000)
    y = x["a"] + np.sin(3 * x["b"]) + rng.normal(0, 0.3, 2000)
    model = fit(kxnn.GAMNet(monotone={"a": "increasing"}), x, y)
    inputs = {name: keras.Input((), dtype="float64", name=name) for name in ("a", "b", "other")}
    terms = model({name: inputs[name] for name in x}, output="terms")
    outer = keras.Model(
        inputs, keras.layers.Add()([*terms.values(), keras.layers.Reshape((1,))(inputs["other"])])
    )
    outer.compile(keras.optimizers.Adam(0.02), "mse")
    outer.fit(x | {"other": other}, y := y + x["a"] + other, 200, epochs=15, verbose=0)
    assert model.effect("a").lower.isna().all()
    outer.save(tmp_path / "m.keras")
    batch = {name: values[:5] for name, values in (x | {"other": other}).items()}
    assert_allclose(keras.saving.load_model(tmp_path / "m.keras")(batch), outer(batch))

    rows = {name: values[x["a"] > -0.5] for name, values in (x | {"y": y, "o": other}).items()}
    before = model.predict(rows)
    model.renew(rows, "y", offset="o")
    assert_allclose(model.predict(rows), before, atol=1e-5)
    assert_allclose(model.explain(rows)[["a", "b"]].mean(), 0, atol=1e-5)
    curve = model.effect("a").query("a > -0.5")
    truth = 2 * (curve.a - rows["a"].mean())
    assert truth.between(curve.lower, curve.upper).mean() > 0.8
    assert (curve.upper - curve.lower).median() < 0.15
    assert model.verify()
    with pytest.raises(ValueError, match="Unknown argument"):
        model.renew(rows, "y", epochs=3)


def test_renewing_a_checkpoint(kind, houses, prices, tmp_path):
    saver = keras.callbacks.ModelCheckpoint(tmp_path / "m.keras")
    whole = fit(kind(), houses, prices, callbacks=[saver])
    model = keras.saving.load_model(tmp_path / "m.keras")
    before = model.predict(houses)
    model.renew(houses, prices)
    assert_allclose(model.predict(houses), before, rtol=1e-5)
    widths = [(curve := each.effect("district")).upper - curve.lower for each in (model, whole)]
    assert_allclose(*widths, rtol=0.3)
