"""Tables that arrive in batches, and may not fit in memory."""

import io
import itertools

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from conftest import MODELS, command, fit, fitted, make_houses
from numpy.testing import assert_allclose

import kxnn
from kxnn.data import batches


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_CELLS", 8000)


def columns(frame):
    return {name: cells.to_numpy() for name, cells in frame.items()}


def dataset(frame, *labels):
    items = (columns(frame), *labels) if labels else columns(frame)
    return tf.data.Dataset.from_tensor_slices(items)


def in_pieces(frame, size=1000):
    return (frame[first : first + size] for first in range(0, len(frame), size))


def error(model):
    """The mean squared distance from the true prices."""
    frame, signal, _ = make_houses(4000, seed=9)
    return np.mean((model.predict(frame) - 300 - 50 * signal) ** 2)


def test_a_short_dataset_gives_the_model_of_its_table(kind, houses, prices):
    model = fit(kind(), dataset(houses, prices).batch(32), epochs=90)
    assert_allclose(model.predict(houses), fitted(kind.__name__.lower()).predict(houses), rtol=1e-5)


def test_scoring_a_dataset(houses):
    frame, _, y = make_houses(2500, seed=1)
    model, weights = fit(kxnn.GAMINet(), houses, make_houses()[2]), np.arange(2500.0) // 1200
    model.compile(weighted_metrics=["mae"])
    assert_allclose(model.predict(dataset(frame)), model.predict(frame))
    pd.testing.assert_frame_equal(model.explain(dataset(frame).batch(7)), model.explain(frame))
    assert_allclose(
        model.evaluate(dataset(frame, y, weights)),
        model.evaluate(frame, y, sample_weight=weights),
        1e-5,
    )


def test_one_warning_counts_the_whole_stream():
    frame = make_houses(2500)[0]
    frame.loc[::500, "district"] = "harbour"
    with pytest.warns(kxnn.UnseenValuesWarning, match="5 of 2500 rows") as caught:
        fitted("gaminet").predict(in_pieces(frame))
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("kind", ["gaminet", "nam", "exnn"])
def test_sorted_rows_fit_as_well_as_shuffled_ones(kind):
    frame, _, y = make_houses(12_000)
    table = frame.assign(y=y)
    shuffled, ordered = (
        fit(MODELS[kind](), in_pieces(each), "y", rows_in_memory=3000)
        for each in (table, table.sort_values("y"))
    )
    assert error(ordered) < 1.05 * error(shuffled) + 1.5
    assert ordered.predict(frame).mean() == pytest.approx(y.mean(), 1e-6)
    assert_allclose(ordered.explain(frame).iloc[:, 1:].mean(), 0, atol=1e-3)


def test_backpropagation_shuffles_a_sorted_stream():
    frame, _, y = make_houses(12_000)
    table, options = frame.assign(y=y).sort_values("y"), {"epochs": 12, "batch_size": 200}
    model = fit(kxnn.GAMINet(init="random"), in_pieces(table), "y", rows_in_memory=1500, **options)
    assert int(model.optimizer.iterations) >= len(model.history.epoch) * 10_600 / 200
    assert error(model) < 0.1 * 15**2


@pytest.mark.parametrize("family", ["gaussian", "poisson", "multinomial"])
def test_rows_outside_the_sample_count(family):
    frame, signal, prices = make_houses(24_000)
    rng = np.random.default_rng(2)
    y = {
        "gaussian": prices,
        "poisson": rng.poisson(np.exp(signal / 2)),
        "multinomial": np.argmax(np.outer(signal, [-1, 0, 1]) + rng.gumbel(size=(24_000, 3)), 1),
    }[family]
    table = frame.assign(y=y)
    sample, streamed, whole = (
        fit(kxnn.GAMINet(family=family), rows, "y", rows_in_memory=3000)
        for rows in (table[:3000], in_pieces(table, 4000), table)
    )
    gaps = [
        np.mean((each.predict(frame) - whole.predict(frame)) ** 2) for each in (sample, streamed)
    ]
    assert gaps[1] < 0.4 * gaps[0]
    widths = [
        each.effect("area").eval("upper - lower").mean() for each in (whole, streamed, sample)
    ]
    assert 0.7 * widths[0] < widths[1] < 0.7 * widths[2]


def test_constraints_weights_and_exposure_hold_on_a_stream():
    frame, signal, _ = make_houses(8000)
    years = np.linspace(0.2, 3, 8000)
    claims = np.random.default_rng(0).poisson(years * np.exp(signal / 2))
    table = frame.assign(claims=claims, years=years, w=np.arange(8000) // 1500)
    model = kxnn.GAMINet(family="poisson", monotone={"area": "increasing", "age": "decreasing"})
    roles = {"exposure": "years", "sample_weight": "w", "validation_data": in_pieces(table[-500:])}
    fit(model, in_pieces(table), "claims", rows_in_memory=2000, **roles)
    assert model.verify()
    assert table.w @ model.predict(table) == pytest.approx(table.w @ claims, rel=1e-3)


def test_the_schema_knows_what_only_one_row_holds():
    frame, _, y = make_houses(8000)
    table = frame.assign(y=np.where(y > 300, "dear", "cheap"), noise=frame.noise.clip(-3, 3))
    table.loc[7001, "district"], table.loc[7002, "area"] = "harbour", np.nan
    table.loc[7003, "noise"], table.loc[7004, "y"] = 40, "free"
    model = fit(kxnn.GAMNet(), in_pieces(table), "y", rows_in_memory=500)
    assert model.predict(table).shape == (8000, 3)
    area, _, district, *_, noise = model.encoder.schema.columns
    assert area.has_blank
    assert "harbour" in district.levels
    assert noise.knots[-1] == 40


class Memory(kxnn.callbacks.PhaseCallback):
    def on_phase_end(self, run):
        self.trained, self.held = len(run.rows()), len(run.losses())


@pytest.mark.filterwarnings("ignore::kxnn.LeakageWarning")
def test_the_sample_is_even_and_bounded_whatever_the_batches():
    table = pd.DataFrame({"time": np.arange(30_000.0), "id": [f"n{i}" for i in range(30_000)]})
    table["y"], memory = np.sin(table.time / 3000), Memory()
    options = {"rows_in_memory": 2000, "validation_split": 0.05, "callbacks": [memory]}
    model = fit(kxnn.GAMNet(), in_pieces(table, 50), "y", **options)
    assert memory.held == pytest.approx(1500, rel=0.1)
    assert memory.trained == pytest.approx(1900, rel=0.1)
    assert_allclose(np.quantile(model.effect("time").time, [0, 0.5, 1]), [0, 15e3, 29_999], 0.05)


def test_a_rare_event_is_not_lost_in_the_sample():
    frame, signal, _ = make_houses(60_000)
    table = frame.assign(y=np.random.default_rng(1).logistic(size=60_000) < signal - 6.3)
    streamed, whole = (
        fit(kxnn.GAMNet(), rows, "y", rows_in_memory=2000) for rows in (in_pieces(table), table)
    )
    assert {"area", "age", "district"} <= set(streamed.terms().term)
    assert streamed.evaluate(table, "y") < 1.01 * whole.evaluate(table, "y")
    assert streamed.predict(table).mean() == pytest.approx(table.y.mean(), 1e-3)
    widths = [each.effect("area").eval("upper - lower").mean() for each in (streamed, whole)]
    assert widths[0] == pytest.approx(widths[1], rel=0.4)


def test_levels_are_pooled_by_their_count_in_the_stream():
    rng = np.random.default_rng(0)
    shop = rng.integers(200, size=4000)
    table = pd.DataFrame({"shop": [f"s{i}" for i in shop], "y": rng.normal(size=200)[shop]})
    table["y"] += rng.normal(0, 0.3, 4000)
    model = fit(kxnn.GAMNet(), in_pieces(table), "y", rows_in_memory=300)
    assert not model.encoder.schema.columns[0].pooled
    assert model.evaluate(table, "y") < 1.3 * 0.3**2


def test_bad_streams(houses, prices):
    late = make_houses(3000)[0].assign(y=1.0 * np.arange(3000))
    late.loc[2990, "y"] = np.nan
    for message, *data in [
        ("never ends", dataset(houses, prices).repeat()),
        ("y must be the name", dataset(houses), prices),
        ("only one", iter([(late, late.y.to_numpy())]), "y"),
        (
            "ordered column",
            (late[:2].assign(c=pd.Categorical([c] * 2, ordered=True)) for c in "ab"),
            "y",
        ),
        ("no rows", iter([]), "y"),
        ("row 2990", dataset(late), "y"),
        ("others do not", iter([late[:50], late[50:99].drop(columns="age")]), "y"),
    ]:
        model = kxnn.GAMNet()
        with pytest.raises(ValueError, match=message):
            fit(model, *data, rows_in_memory=200)
        assert not model.built
    with pytest.raises(ValueError, match="one that ends"):
        fit(kxnn.GAMNet(), itertools.repeat(late), "y", steps_per_epoch=2)
    with pytest.raises(TypeError, match="Expected a table"):
        fitted("gamnet").reason_codes(dataset(houses))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_command_line_streams(suffix, tmp_path, capsys):
    frame, _, y = make_houses(9000)
    codes = frame.district.map({"north": "007", "south": "10", "old town": "120"})
    table, path = (
        frame.assign(district=codes, y=y).sort_values("district"),
        tmp_path / f"t.{suffix}",
    )
    if suffix == "csv":
        table.to_csv(path, index=False)
    else:
        table.to_parquet(path, row_group_size=300)
    assert command("fit", path, "--target", "y", "--out", tmp_path, "--rows-in-memory", 2000) == 0
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert model.encoder.schema.columns[2].levels == ("007", "10", "120")
    assert model.evaluate(table, "y") < 1.05 * 15**2
    capsys.readouterr()
    assert command("predict", tmp_path, path, "--explain") == 0
    result = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert_allclose(result.prediction, model.predict(table), rtol=1e-6)

    table.assign(area=table.area.mask(table.index == table.index[-1], np.inf)).to_csv(
        tmp_path / "u.csv", index=False
    )
    assert command("predict", tmp_path, tmp_path / "u.csv") == 1
    assert capsys.readouterr().out == ""


def test_keras_s_best_epoch_has_learnt_from_the_whole_stream():
    frame, _, y = make_houses(6000)
    stock = keras.callbacks.EarlyStopping(restore_best_weights=True)
    plain, stopped = (
        fit(kxnn.GAMNet(), in_pieces(frame.assign(y=y)), "y", rows_in_memory=1000, callbacks=each)
        for each in ([], [stock])
    )
    assert_allclose(stopped.predict(frame), plain.predict(frame))
