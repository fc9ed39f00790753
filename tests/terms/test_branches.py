"""A user's network on a column of images or text, as one more term."""

import json

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from conftest import fit
from keras import layers
from numpy.testing import assert_allclose, assert_array_equal

import kxnn

pytestmark = pytest.mark.xdist_group("branches")
WORDS = ["calm", "tired", "pain", "fever", "cough", "well"]


def patients(rows=1200, seed=0):
    """The scan shows a severity that rises with age. Age's own effect is a sine."""
    rng = np.random.default_rng(seed)
    age, words = rng.uniform(-1, 1, rows), rng.choice(WORDS, (rows, 2))
    severity = age + rng.normal(0, 0.6, rows)
    scans = severity[:, None, None] * np.eye(4) + rng.normal(0, 0.1, (rows, 4, 4))
    frame = pd.DataFrame({"age": age, "scan": list(scans), "dose": rng.uniform(size=rows)})
    frame["notes"] = np.where(rng.random(rows) < 0.1, None, list(map(" ".join, words)))
    frame["stand-in"] = severity + rng.normal(0, 0.5, rows)
    said = frame.notes.str.contains("fever").where(frame.notes.notna(), -1).astype(float)
    signal = np.sin(3 * age) + frame.dose + 1.5 * severity + said
    return frame, (100 + 10 * (signal + rng.normal(0, 0.3, rows))).to_numpy()


def networks():
    keras.utils.set_random_seed(0)
    words = layers.TextVectorization(output_mode="multi_hot")
    words.adapt(WORDS)
    hidden = [layers.Flatten(), layers.Dropout(0.01), layers.Dense(8, "relu"), layers.Dense(1)]
    return {
        "scan": keras.Sequential([keras.Input((4, 4)), *hidden]),
        "notes": keras.Sequential([keras.Input((), dtype="string"), words, layers.Dense(4)]),
    }


@pytest.fixture(scope="module")
def given():
    return networks()


@pytest.fixture(scope="module")
def adjusted(given):
    model = kxnn.GAMINet(branches=given, monotone={"dose": "increasing"})
    return fit(model, *patients(), epochs=40)


@pytest.fixture
def new():
    frame = patients(40, 1)[0]
    frame.loc[3, "scan"] = None
    return frame


def test_a_confounded_curve_is_recovered(adjusted):
    plain = fit(kxnn.GAMINet(), patients()[0].drop(columns=["scan", "notes"]), patients()[1])
    errors = [
        np.std((curve := each.effect("age")).effect - 10 * np.sin(3 * curve.age))
        for each in (adjusted, plain)
    ]
    assert errors[0] < 0.7 < 2 < errors[1]
    shares = adjusted.terms().set_index("term").importance
    assert shares.get("stand-in", 0) < 0.002 < 0.1 < plain.terms().importance[:2].min()
    assert adjusted.verify()


def test_a_branch_is_a_centred_term_with_an_importance(adjusted):
    frame, terms = patients()[0], adjusted.terms().set_index("term")
    parts = adjusted.explain(frame)
    assert terms.kind[["scan", "notes"]].tolist() == ["branch"] * 2
    assert_allclose(parts.sum(axis=1), adjusted.predict(frame), rtol=1e-6)
    assert_allclose(parts[terms.index].mean(), 0, atol=1e-3)
    variances = parts[terms.index].var()
    assert_allclose(terms.importance, variances / variances.sum(), atol=1e-4)
    assert parts.notes[frame.notes.isna()].mean() < -8
    assert_allclose(adjusted.effect("scan").effect[50], parts.scan.median(), atol=0.1)


def test_the_given_networks_are_left_alone(adjusted, given):
    for before, after in zip(networks()["scan"].weights, given["scan"].weights, strict=True):
        assert_array_equal(before, after)
    assert np.any(adjusted.branches["scan"].get_weights()[0] != given["scan"].get_weights()[0])


def test_it_saves_reloads_and_serves(adjusted, new, tmp_path):
    adjusted.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    pd.testing.assert_frame_equal(loaded.explain(new), adjusted.explain(new))
    pd.testing.assert_frame_equal(loaded.effect("age"), adjusted.effect("age"))
    loaded.export(tmp_path / "served")
    scans = np.array([np.full((4, 4), np.nan) if s is None else s for s in new.scan], "float32")
    scans[5, 0, 0] = np.inf
    inputs = {name: tf.constant(new[name]) for name in ("age", "dose", "stand-in")}
    inputs |= {"scan": tf.constant(scans), "notes": tf.constant(new.notes.fillna("").tolist())}
    served = tf.saved_model.load(tmp_path / "served").signatures["serving_default"](**inputs)
    expected = np.where(new.index == 5, np.nan, adjusted.predict(new))
    assert_allclose(served["prediction"], expected, rtol=1e-5)
    manifest = json.loads((tmp_path / "served/assets.extra/kxnn.json").read_text())
    assert manifest["inputs"][1]["shape"] == [4, 4]
    assert_allclose(np.delete(adjusted(inputs)[:, 0], 5), np.delete(expected, 5), rtol=1e-5)


def test_views_show_a_branch_or_refuse_it_by_name(adjusted, new, tmp_path):
    kxnn.report(adjusted, new, patients(40, 1)[1], tmp_path / "r.html", example_rows=1)
    assert "arrays of shape (4, 4)" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert {"scan", "notes"} <= set(adjusted.reason_codes(new).reason_1)
    with pytest.raises(ValueError, match="branch 'scan'"):
        adjusted.rating_tables()


def test_a_simpler_copy_keeps_the_branches(adjusted, new):
    before = adjusted.predict(new)
    simple = adjusted.simplified(*patients(), max_terms=3)
    assert set(simple.terms().term) == {"scan", "notes", "age"}
    assert_array_equal(adjusted.predict(new), before)


def test_a_branch_that_can_only_memorise_is_stopped():
    frame, y = patients(600)
    frame["scan"] = list(np.random.default_rng(0).normal(size=(600, 4, 4)))
    model = kxnn.GAMNet(branches={"scan": networks()["scan"]})
    fit(model, frame.drop(columns="notes"), y, validation_split=0.3)
    assert model.terms().set_index("term").importance["scan"] < 0.005
    assert len(model.history.epoch) < 60


@pytest.mark.parametrize("model", [kxnn.ExNN, lambda **b: kxnn.GAMNet(init="random", **b)])
def test_classes_from_a_dataset(model):
    frame, y = patients()
    columns = {"age": frame.age, "dose": frame.dose, "scan": np.stack(frame.scan)}
    classes = np.array(["low", "middle", "high"])[np.digitize(y, [95, 115])]
    stream = tf.data.Dataset.from_tensor_slices((columns, classes))
    model = fit(model(branches={"scan": networks()["scan"]}), stream, epochs=16, rows_in_memory=700)
    assert np.mean(np.array(model.classes)[model.predict(columns).argmax(axis=1)] == classes) > 0.7
    assert model.terms().set_index("term").importance["scan"] > 0.1


@pytest.mark.parametrize(
    ("cell", "message"),
    [(np.ones((5, 4)), "shape"), (np.diag([1, 1, 1, np.nan]), "some NaN"), ("a.png", "numbers")],
)
def test_a_bad_cell_is_named(adjusted, new, cell, message):
    new.at[7, "scan"] = cell
    with pytest.raises(ValueError, match=f"Row 7 of the column 'scan'.*{message}"):
        adjusted.predict(new)


def test_a_network_that_cannot_read_its_column_is_named(given, new):
    with pytest.raises(ValueError, match="branch for 'notes' cannot read"):
        fit(kxnn.GAMNet(branches=dict.fromkeys(given, given["scan"])), new, new.age * 2 + new.dose)
    with pytest.raises(ValueError, match="Did you mean 'scan'"):
        fit(kxnn.GAMNet(branches={"scans": given["scan"]}), new, "age")


@keras.saving.register_keras_serializable("tests")
class Reader(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.words = layers.Embedding(8, 4, mask_zero=True)
        self.mean, self.last = layers.GlobalAveragePooling1D(), layers.Dense(1)

    def call(self, tokens):
        return self.last(self.mean(self.words(tokens)))


def test_a_subclassed_network_with_rows_that_it_cannot_read(tmp_path):
    rng = np.random.default_rng(0)
    tokens = rng.integers(1, 8, (600, 3)) * (rng.random((600, 1)) > 0.1)
    x, y = {"tokens": tokens}, np.mean(tokens == 1, axis=1) + rng.normal(0, 0.05, 600)
    model = fit(kxnn.GAMNet(branches={"tokens": Reader()}), x, y, epochs=30)
    assert np.std(model.predict(x) - y) < 0.07
    for _ in range(2):
        expected = model.predict(x)
        model.save(tmp_path / "m.keras")
        model = keras.saving.load_model(tmp_path / "m.keras")
        assert_allclose(model.predict(x), expected)
    assert_allclose(model.simplified(x, y, 1).predict(x), expected, atol=1e-4)
