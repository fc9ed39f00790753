"""`keep` and `smooth`."""

import keras
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import MODELS, command, fit
from numpy.testing import assert_allclose

import kxnn


def trial():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"drug": rng.choice([*"abc"], 600), "age": rng.uniform(20, 80, 600)})
    table = table.assign(dose=rng.normal(size=600), site=1)
    return table.assign(y=np.sin(table.age / 4) + 0.02 * table.dose + rng.normal(0, 0.5, 600))


def test_kept_levels_and_straight_lines_are_those_of_a_glm(name):
    table = trial()
    model = fit(MODELS[name](keep="drug", smooth={"age": 1, "dose": 1}), table, "y")
    glm = smf.ols("y ~ drug + age + dose", table).fit()
    mains = model.explain(table)[["intercept", "drug", "age", "dose"]].sum(axis=1)
    assert_allclose(mains, glm.predict(table), atol=0.02)
    dose = model.effect("dose")
    error = ((dose.upper - dose.effect) / (dose.dose - table.dose.mean())).abs().median() / 1.96
    assert error == pytest.approx(glm.bse.dose, rel=0.2)


@pytest.mark.parametrize("init", ["newton", "random"])
def test_a_kept_column_is_never_pruned(kind, init, tmp_path):
    model = fit(kind(keep=["drug", "dose"], init=init), trial(), "y", epochs=6)
    model.save(tmp_path / "m.keras")
    assert {"drug", "dose"} <= {*keras.saving.load_model(tmp_path / "m.keras").terms().term}


def test_a_kept_curve_still_bends_and_degrees_of_freedom_set_how_much():
    def error(**options):
        effect = fit(kxnn.GAMNet(**options), trial(), "y").effect("age")
        return np.std(effect.effect - np.sin(effect.age / 4))

    assert error(smooth={"age": 2}) > 1.5 * error(smooth={"age": 6}) > 2 * error(keep=["age"])
    assert error(smooth={"age": 12}) < 0.1


def test_the_command_line_takes_both(tmp_path):
    trial().to_csv(tmp_path / "t.csv", index=False)
    words = ["--target", "y", "--out", tmp_path / "m", "--keep", "drug", "--smooth", "age=4"]
    assert command("fit", tmp_path / "t.csv", *words) == 0
    model = keras.saving.load_model(tmp_path / "m/model.keras")
    assert (list(model.keep), dict(model.smooth)) == (["drug"], {"age": 4})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["drgu"]}, "Did you mean 'drug'"),
        ({"keep": ["site"]}, "constant"),
        ({"smooth": {"drug": 2}}, "ordered"),
        ({"smooth": {"age": 0.5}}, "from 1"),
        ({"smooth": {"age": "five"}}, "from 1"),
        ({"smooth": {"age": 3}, "init": "random"}, "Newton"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        fit(kxnn.GAMNet(**options), trial(), "y")
