"""`groups`, and the units that a table reveals, through every interface."""

import re
import sys

import keras
import numpy as np
import pandas as pd
import pytest
import sklearn
from conftest import command, fit
from newton.test_evidence import monthly
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, cross_validate

import kxnn
from kxnn.data.rows import hold_out
from kxnn.data.units import find_units
from kxnn.sklearn import Classifier, Regressor


def patients(seed=0):
    """Forty patients, whose own levels no column explains. A dose varies within each."""
    rng, owners = np.random.default_rng(seed), np.repeat(np.arange(40), 25)
    age, level = rng.normal(size=(2, 40))[:, owners]
    frame = pd.DataFrame({"age": age, "dose": rng.normal(size=1000), "patient": owners})
    return frame.assign(y=frame.dose + age + level + rng.normal(0, 0.3, 1000))


def width(model, name):
    effect = model.effect(name)
    return (effect.upper - effect.lower).median()


def test_groups_are_no_feature_and_widen_the_bands_of_what_they_share():
    table = patients()
    model = fit(kxnn.GAMNet(), table, "y", groups="patient")
    assert model.encoder.schema.names == ["age", "dose"]
    assert np.std(model.predict(table) - table.age - table.dose) < 0.35
    assert width(model, "age") > 0.5 > 2 * width(model, "dose")
    same = fit(
        kxnn.GAMNet(), table[["age", "dose"]], table.y, groups="p" + table.patient.astype(str)
    )
    assert_allclose(same.predict(table), model.predict(table), atol=1e-6)


@pytest.mark.parametrize("rows_in_memory", [None, 400])
def test_a_stream_keeps_its_groups(rows_in_memory):
    table = patients().sample(frac=1, random_state=0)
    stream = (table[first : first + 100] for first in range(0, 1000, 100))
    model = fit(kxnn.GAMNet(), stream, "y", groups="patient", rows_in_memory=rows_in_memory)
    assert width(model, "age") > 0.35


@pytest.mark.parametrize("drift", [0.0, 0.05])
def test_validation_rows_share_no_customer_with_training_rows(drift):
    frame, y, owners = monthly(drift)
    held = hold_out(1.0 * y[:, None], 0.2, np.random.default_rng(0), find_units(frame, 1.0 * y))
    assert held.mean() == pytest.approx(0.2, abs=0.01)
    assert not set(owners[held]) & set(owners[~held])


@pytest.mark.parametrize("columns", [["code"], ["a", "b"]])
def test_rows_that_agree_by_chance_are_split_as_rows(columns):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, [300, 15, 15], (6000, 3)), columns=["code", "a", "b"])
    assert not find_units(frame.astype({"code": str})[columns], rng.normal(size=6000)).stay_together


def test_a_repeated_id_is_not_stored():
    frame, y, owners = monthly()
    model = fit(kxnn.GAMNet(), frame.assign(email=[f"secret{each}" for each in owners]), y)
    assert "secret" not in str(model.get_build_config())


@pytest.mark.parametrize(
    "words", [[], ["--groups", "id"], ["--groups", "id", "--rows-in-memory", 3000]]
)
def test_the_command_line_scores_new_customers(words, tmp_path, capsys, monkeypatch):
    frame, y, owners = monthly(0.05)
    frame.assign(y=1 * y, id=owners).to_csv(tmp_path / "t.csv", index=False)
    tested = []
    monkeypatch.setattr(
        sys.modules["kxnn.cli.fit"],
        "write_outputs",
        lambda m, _, rows, *a, **k: tested.append(rows),
    )
    assert command("fit", tmp_path / "t.csv", "--target", "y", "--out", tmp_path / "m", *words) == 0
    assert 0.45 < float(re.search(r"log loss ([\d.]+)", capsys.readouterr().out)[1]) < 0.62
    assert tested[0].id.nunique() == pytest.approx(100, abs=2)


@pytest.mark.filterwarnings("ignore::kxnn.OutOfRangeWarning")
def test_scikit_learn_routes_groups():
    table = patients()
    x, plain = table[["age", "dose"]], Regressor("gamnet")
    with sklearn.config_context(enable_metadata_routing=True):
        options = {"cv": GroupKFold(2), "params": {"groups": table.patient}}
        found = cross_validate(plain, x, table.y, return_estimator=True, **options)["estimator"][0]
    assert width(found.model_, "age") > 0.5
    classes = Classifier("gamnet").fit(table.drop(columns="y"), table.y > 0, groups="patient")
    assert classes.predict(table.drop(columns="y")).mean() == pytest.approx(0.5, abs=0.2)


def test_an_ebm_stops_early_on_other_groups():
    table, options = patients(), {"outer_bags": 2, "interactions": 0, "n_jobs": 1}
    model = fit(kxnn.EBM(options=options), table, "y", groups="patient")
    assert model.evaluate(table, "y") > 0.2  # It would get 0.09 by memorising each patient.


@pytest.mark.parametrize(
    ("groups", "message"),
    [("patinet", "Did you mean 'patient'"), ([1, 2], "groups has 2"), (1, "same in every row")],
)
def test_refusals(groups, message):
    with pytest.raises(ValueError, match=message):
        fit(kxnn.GAMNet(), patients(), "y", groups=groups)


def test_a_blank_group_stands_alone_and_serving_needs_none(tmp_path):
    table = patients()
    table["patient"] = table.patient.where(table.patient > 5)
    fit(kxnn.GAMNet(), table, "y", groups="patient").save(tmp_path / "m.keras")
    assert keras.saving.load_model(tmp_path / "m.keras").predict(table[["age", "dose"]]).std() > 1
