"""Monotonicity and curvature hold for the whole model, on hostile data."""

import dataclasses

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from conftest import MODELS, fit, fitted, serve
from hypothesis import given, settings
from hypothesis import strategies as st

import kxnn
from kxnn.explain.verification import verify

both_paths = pytest.mark.parametrize("init", ["newton", "random"])
pytestmark = pytest.mark.filterwarnings(
    "ignore::kxnn.UnseenValuesWarning",
    "ignore::kxnn.OutOfRangeWarning",
    "ignore::kxnn.ConstraintWarning",
)
GRADES = pd.CategoricalDtype(["low", "mid", "high", "top"], ordered=True)
SHAPES = {
    "monotone": {"a": "increasing", "c": "decreasing", "d": "increasing", "grade": "increasing"},
    "curvature": {"d": "convex", "e": "concave"},
    "special_values": {"a": [-9]},
}


def hostile_rows(rows, seed, reach=1.0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.uniform(-reach, reach, (rows, 5)), columns=list("abcde"))
    x["grade"] = pd.Categorical.from_codes(rng.integers(0, 4, rows), dtype=GRADES)
    y = 0.5 * x.a + 3 * x.a * x.b + x.c + np.sin(4 * x.d) + 2 * x.d**2 * x.b + np.abs(x.e) + x.b
    y += x.grade.cat.codes % 2 * (1 + x.b) + 2 * x.a * x.e + rng.normal(0, 0.2, rows)
    x["b"] = x.b.mask(rng.random(rows) < 0.05)
    x["a"] = x.a.mask(rng.random(rows) < 0.05, -9).mask(rng.random(rows) < 0.05)
    return x, y.to_numpy()


def worst_violation(predict, rows):
    """Over random rows, which reach past the training range and hold unseen blanks."""
    x, rng = hostile_rows(rows, 7, reach=1.2)[0], np.random.default_rng(1)
    x["c"] = x.c.mask(rng.random(rows) < 0.05)
    low, high = np.sort(rng.uniform(-1.2, 1.2, (2, rows)), axis=0)
    worst = []
    for name, sign in [("a", 1), ("c", -1), ("d", 1)]:
        worst.append(sign * (predict(x.assign(**{name: low})) - predict(x.assign(**{name: high}))))
    for name, sign in [("d", 1), ("e", -1)]:
        left, middle, right = (
            predict(x.assign(**{name: 0.8 * at})) for at in (low, (low + high) / 2, high)
        )
        worst.append(sign * (middle - (left + right) / 2))
    worst.append(-np.diff([predict(x.assign(grade=grade)) for grade in GRADES.categories], axis=0))
    return max(each.max() for each in worst)


@pytest.mark.parametrize(
    ("name", "init"),
    [
        *((n, "newton") for n in ("gaminet", "gamnet", "nam", "hybridnet")),
        ("gaminet", "random"),
        ("nam", "random"),
    ],
)
def test_shapes_hold_after_loading_and_export(name, init, tmp_path):
    x, y = hostile_rows(2000, 0)
    fit(MODELS[name](init=init, **SHAPES), x, y, epochs=30).save(tmp_path / "m.keras")
    model = keras.saving.load_model(tmp_path / "m.keras")
    assert len(model.verify().checks) == 7
    assert worst_violation(model.predict, 20_000) < 1e-4
    assert model.evaluate(x, y) < 0.9 * y.var()
    assert model.effect("a").query("a > -9").effect.diff().min() > -1e-5
    model.export(tmp_path / "1")
    signature = tf.saved_model.load(tmp_path / "1").signatures["serving_default"]
    assert worst_violation(lambda rows: serve(signature, rows)["prediction"], 2000) < 1e-4


def test_the_data_are_hostile():
    assert worst_violation(fit(kxnn.GAMINet(), *hostile_rows(2000, 0)).predict, 2000) > 1


@pytest.fixture(scope="module")
def constrained():
    return fit(kxnn.GAMINet(**SHAPES), *hostile_rows(2000, 0))


@settings(max_examples=3, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 999))
def test_any_weights_keep_the_shapes(constrained, seed):
    weights, rng = constrained.get_weights(), np.random.default_rng(seed)
    for variable in constrained.trainable_weights:
        variable.assign_add(rng.normal(0, 0.3, variable.shape))
    try:
        size = np.ptp(constrained.predict(hostile_rows(500, 1)[0]))
        assert worst_violation(constrained.predict, 3000) < 1e-4 * size
        assert constrained.verify()
    finally:
        constrained.set_weights(weights)


def test_verify_fails_on_tables_that_break_a_shape(constrained):
    good = constrained.fitted()
    effects = {term: each.scaled(-1) for term, each in good.effects.items()}
    assert "FAILS: η is" in repr(verify(dataclasses.replace(good, effects=effects), {}))


def test_training_inside_a_larger_model_keeps_the_proof_and_withholds_the_bands(tmp_path):
    x = np.random.default_rng(0).uniform(size=(500, 2))
    y = np.sin(5 * x[:, 0]) + x[:, 0] + x[:, 1] + np.random.default_rng(1).normal(0, 0.1, 500)
    inner = fit(kxnn.GAMNet(monotone={"x1": "increasing"}), x, y)
    assert (inner.effect("x2").upper > inner.effect("x2").effect).all()
    outer = keras.Sequential([keras.Input((2,)), inner])
    outer.compile(keras.optimizers.Adam(0.05), "mse")
    outer.fit(x, -y, epochs=2, verbose=0)
    inner.save(tmp_path / "m.keras")
    for model in (inner, keras.saving.load_model(tmp_path / "m.keras")):
        assert model.verify()
        assert model.effect("x2").upper.isna().all()
    assert fit(inner, x, -y, epochs=2).effect("x2").upper.notna().all()


def test_verify_fails_on_directions_that_are_not_orthonormal():
    model = fitted("exnn")
    weights, kernel = model.get_weights(), model.network.groups["ridge"].projection.kernel
    assert model.verify()
    kernel.assign_add(np.full(kernel.shape, 1e-3))
    with pytest.raises(kxnn.VerificationError, match="orthonormal"):
        model.verify()
    model.set_weights(weights)


@both_paths
def test_a_bare_product_with_one_factor_increasing(init):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (2000, 2))
    model = kxnn.GAMINet(monotone={"x1": "increasing"}, heredity="none", init=init)
    fit(model, x, x[:, 0] * x[:, 1] + rng.normal(0, 0.1, 2000), epochs=45).verify()
    assert (model.predict(x + np.array([0.1, 0])) - model.predict(x)).min() > -1e-5


@pytest.mark.parametrize("binary", [False, True])
def test_a_true_constraint_costs_nothing_and_keeps_its_pair(binary):
    rng = np.random.default_rng(1)
    x = rng.uniform(size=(6000, 3))
    truth = 5 * np.maximum(x[:, 0] - 0.4, 0) * x[:, 1] + np.sin(5 * x[:, 2]) - 1
    y = truth + rng.logistic(size=6000) > 0 if binary else truth + rng.normal(0, 0.5, 6000)
    free, bound = (fit(kxnn.GAMINet(monotone=each), x, y) for each in (None, {"x1": "increasing"}))
    assert "x1 & x2" in bound.terms().term.tolist()
    assert np.var(bound.eta(x)[:, 0] - truth) < 1.15 * np.var(free.eta(x)[:, 0] - truth)


def test_layer_is_monotone_under_any_optimizer():
    x = np.random.default_rng(0).normal(size=(500, 2))
    own = keras.Sequential(
        [keras.Input((2,)), kxnn.layers.Subnetworks(monotone=["increasing", "decreasing"])]
    )
    own.compile(keras.optimizers.RMSprop(0.1), "mse")
    own.fit(x, x * [-1, 1], epochs=3, verbose=0)
    assert (np.diff(own(np.linspace([-9, -9], [9, 9], 999)), axis=0) * [1, -1]).min() > -1e-5


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (kxnn.ExNN, {"monotone": {"area": "increasing"}}, "monotone_ridges"),
        (kxnn.GAMNet, {"monotone": {"district": "increasing"}}, "needs an order"),
        (kxnn.GAMNet, {"monotone": {"aera": "increasing"}}, "Did you mean 'area'"),
        (kxnn.GAMNet, {"curvature": {"area": "convexe"}}, "Did you mean 'convex'"),
    ],
)
def test_refusals(kind, options, message, houses, prices):
    with pytest.raises(ValueError, match=message):
        fit(kind(**options), houses, prices)


def test_refusals_that_depend_on_the_target(houses, sold):
    with pytest.raises(ValueError, match="positive_class"):
        fit(kxnn.GAMNet(monotone={"area": "increasing"}), houses, sold)
    with pytest.raises(ValueError, match="several classes"):
        fit(kxnn.GAMNet(monotone={"area": "increasing"}), houses, "district")


def test_many_constraints_leave_no_rejected_term():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(3000, 16))).add_prefix("c")
    y = rng.logistic(size=3000) < x.c0 + x.c1 + x.c2 + np.maximum(x.c0, 0) * np.maximum(x.c1, 0)
    model = fit(kxnn.GAMINet(monotone=dict.fromkeys(x, "increasing")), x, y)
    assert model.verify()
    assert {*model.terms().features.sum()} == {"c0", "c1", "c2"}
