"""Files that earlier releases wrote."""

import json
import runpy
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from conftest import fit, serve
from numpy.testing import assert_allclose

FOLDER = Path(__file__).parent / "format_1"
BUILD = runpy.run_path(FOLDER / "build.py")
ANSWERS = json.loads((FOLDER / "answers.json").read_text())


@pytest.mark.parametrize("name", ANSWERS)
def test_format_1_opens_whole_and_saves_as_format_2(name, tmp_path):
    old = keras.saving.load_model(FOLDER / f"{name}.keras")
    old.save(tmp_path / "m.keras")
    for model in (old, keras.saving.load_model(tmp_path / "m.keras")):
        found = BUILD["answers"](model)
        assert list(found) == list(ANSWERS[name])
        for key, expected in ANSWERS[name].items():
            assert_allclose(found[key], expected, rtol=1e-5, atol=1e-5)
        assert model.verify()
        assert len(model.rating_tables()) == len(found) - 1


@pytest.mark.filterwarnings("ignore::kxnn.UnseenValuesWarning", "ignore::kxnn.NotLearntWarning")
def test_a_model_of_format_1_serves_and_trains_on(tmp_path):
    model, (x, y) = keras.saving.load_model(FOLDER / "trained.keras"), BUILD["table"]()
    model.export(tmp_path)
    new = x.assign(shop=np.where(x.index % 2, x.shop, "new"))
    served = serve(tf.saved_model.load(tmp_path).signatures["serving_default"], new)
    assert_allclose(served["prediction"], model.predict(new), atol=1e-5)
    before = model.evaluate(x, y + 1)
    assert fit(model, x, y + 1, epochs=2).evaluate(x, y + 1) < before / 2
