"""What every model promises, on both training paths."""

import json
import random
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from conftest import MODELS, fit, fitted, make_houses, serve
from numpy.testing import assert_allclose, assert_array_equal

import kxnn


def test_learns_the_signal(model):
    frame, signal, _ = make_houses(seed=5)
    truth = 300 + 50 * signal
    assert np.mean((model.predict(frame) - truth) ** 2) < 0.15 * truth.var()


def test_explanation_adds_up(model, houses):
    parts = model.explain(houses)
    assert parts.columns.tolist() == ["intercept", *model.terms().term]
    assert_allclose(parts.sum(axis=1), model.predict(houses), rtol=1e-12)


def test_terms_are_centred_and_ranked_by_variance(model, houses):
    parts, terms = model.explain(houses).drop(columns="intercept"), model.terms()
    assert_allclose(parts.mean(), 0, atol=1e-3)
    assert_allclose(terms.importance, parts.var() / parts.var().sum(), atol=1e-4)
    assert terms.importance.is_monotonic_decreasing


def test_fitted_total_is_the_observed_total(model, houses, prices):
    assert_allclose(model.predict(houses).mean(), prices.mean(), rtol=1e-6)


def test_evaluate_is_in_target_units(model, houses, prices):
    expected = np.mean((model.predict(houses) - prices) ** 2)
    assert model.evaluate(houses, prices) == pytest.approx(expected, rel=1e-5)


def test_effect_of_levels_is_their_contribution(model, houses):
    effect = model.effect("district").set_index("district").effect
    assert_allclose(model.explain(houses).district, effect[houses.district], atol=1e-4)


def test_saves_and_loads(model, houses, tmp_path):
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    assert type(loaded) is type(model)
    assert loaded.get_config() == model.get_config()
    assert loaded.explain(houses).equals(model.explain(houses))
    assert loaded.effect("district").equals(model.effect("district"))


def test_export_matches(model, houses, tmp_path):
    model.export(tmp_path / "1")
    signatures = tf.saved_model.load(tmp_path / "1").signatures
    houses.loc[0, "district"], houses.loc[1, "area"] = "moon", np.nan
    houses.loc[2, "district"] = " NORTH "
    with pytest.warns(kxnn.UnseenValuesWarning):
        parts = model.explain(houses)
    assert_allclose(serve(signatures["serving_default"], houses)["prediction"], parts.sum(axis=1))
    contributions = serve(signatures["explain"], houses)["contributions"]
    assert_allclose(contributions, parts.iloc[:, 1:], atol=1e-4)


def test_is_callable_on_tensors(model, houses):
    columns = {name: np.array(cells.tolist()) for name, cells in houses.items()}
    assert_allclose(model(columns)[:, 0], model.predict(houses), rtol=1e-5)


def test_every_trainable_layer_shapes_the_prediction(model, houses):
    before, weights = model.predict(houses), model.get_weights()
    for group in model.network.groups.values():
        if not any(axis.knots for term in group.kept() for axis in term.axes):
            continue  # Levels alone give hidden layers nothing to bend.
        assert (group.networks.hidden is None) == (model.init == "newton")
        for variable in (
            each for each in group.trainable_weights if each.name.startswith("kernel")
        ):
            variable.assign(variable * np.random.default_rng(0).uniform(0, 2, variable.shape))
            changed = model.predict(houses)
            model.set_weights(weights)
            assert np.abs(changed - before).max() > 0.01, variable.path
    assert_array_equal(model.predict(houses), before)


def test_classifies(name, houses, sold):
    model = fit(MODELS[name](), houses, sold)
    probability = model.predict(houses)
    assert np.mean((probability > 0.5) == (sold == "yes")) > 0.8
    assert_allclose(probability.mean(), np.mean(sold == "yes"), rtol=1e-5)
    assert_allclose(1 / (1 + np.exp(-model.explain(houses).sum(axis=1))), probability)


def test_same_seed_same_model_and_global_state_untouched(name, houses, prices):
    states = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
    again = fit(MODELS[name](), houses, prices, epochs=90)
    assert_array_equal(again.predict(houses), fitted(name).predict(houses))
    assert states == (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
    )


def test_offset_is_part_of_eta(name, houses, prices):
    offset = np.random.default_rng(0).normal(0, 500, len(prices))
    model = fit(MODELS[name](), houses, prices + offset, offset=offset)
    assert_allclose(model.explain(houses, offset=offset).offset, offset)
    assert np.std(model.predict(houses, offset=offset) - offset - prices) < 0.45 * prices.std()
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.predict(houses)


def test_unfitted_model_says_so(name, houses, tmp_path):
    model = MODELS[name]()
    for use in [model.predict, model.explain, model.effect, model, lambda _: model.terms()]:
        with pytest.raises(ValueError, match="not fitted"):
            use(houses)
    with pytest.raises(ValueError, match="not fitted"):
        model.save(tmp_path / "m.keras")


def test_clone_is_unfitted_with_the_same_settings(name):
    model = MODELS[name](special_values={"age": [-1]}, family=kxnn.families.Gaussian(), seed=3)
    assert keras.models.clone_model(model).get_config() == model.get_config()


def test_newer_file_is_refused(tmp_path):
    fitted("gamnet").save(tmp_path / "m.keras")
    with (
        zipfile.ZipFile(tmp_path / "m.keras") as old,
        zipfile.ZipFile(tmp_path / "n.keras", "w") as new,
    ):
        config = json.loads(old.read("config.json"))
        config["build_config"]["format"] += 1
        new.writestr("config.json", json.dumps(config))
        new.writestr("model.weights.h5", old.read("model.weights.h5"))
    with pytest.raises(ValueError, match="Upgrade kxnn"):
        keras.saving.load_model(tmp_path / "n.keras")


def test_loading_runs_no_code_from_the_file(tmp_path):
    fitted("gamnet").save(tmp_path / "m.keras")
    trap = keras.saving.serialize_keras_object(lambda x: x)
    for place in ["config", "target"]:
        with (
            zipfile.ZipFile(tmp_path / "m.keras") as old,
            zipfile.ZipFile(tmp_path / "n.keras", "w") as new,
        ):
            config = json.loads(old.read("config.json"))
            (config | config["build_config"])[place]["family"] = trap
            new.writestr("config.json", json.dumps(config))
            new.writestr("model.weights.h5", old.read("model.weights.h5"))
        with pytest.raises((ValueError, TypeError), match="lambda"):
            keras.saving.load_model(tmp_path / "n.keras")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    fitted("gamnet").save(tmp_path / "m.keras")
    before = (tmp_path / "m.keras").read_bytes()

    def fail(self, path, **_):
        path.write_bytes(b"half")
        raise OSError("disk full")

    monkeypatch.setattr(keras.Model, "save", fail)
    with pytest.raises(OSError, match="disk full"):
        fitted("gaminet").save(tmp_path / "m.keras")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]


def test_eager_graph_and_xla_scores_agree(name, houses, tmp_path):
    fitted(name).save(tmp_path / "m.keras")
    model = keras.saving.load_model(tmp_path / "m.keras")
    first, *_, last = (model.predict(houses) for _ in range(12))
    assert_allclose(last, first, atol=1e-4)
    rows = np.arange(700_001) % len(houses)
    assert_allclose(model.predict(houses.iloc[rows]), first[rows], atol=1e-3)
