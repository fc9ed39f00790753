"""Phases, callbacks and `compile`."""

import keras
import numpy as np
import pytest
from conftest import fit, fitted, make_houses
from numpy.testing import assert_allclose

import kxnn
from kxnn.callbacks import EarlyStopping, InteractionScreening, PhaseCallback, Pruning

both_paths = pytest.mark.parametrize("init", ["newton", "random"])


class Recorder(PhaseCallback):
    def __init__(self):
        super().__init__()
        self.events, self.phases = [], []

    def on_train_begin(self, logs=None):
        self.events.append("begin")

    def on_epoch_end(self, epoch, logs=None):
        self.events.append(epoch)

    def on_train_end(self, logs=None):
        self.events.append("end")

    def on_phase_end(self, run):
        self.phases.append(run.phase.name)


@pytest.mark.parametrize(("init", "epochs"), [("newton", 1), ("newton", 7), ("random", 2)])
def test_callbacks_see_one_run_within_the_cap(init, epochs, houses, prices):
    recorder = Recorder()
    history = kxnn.GAMINet(init=init).fit(
        houses, prices, epochs=epochs, callbacks=[recorder], verbose=0
    )
    assert 0 < len(history.epoch) <= epochs
    assert recorder.events == ["begin", *range(len(history.epoch)), "end"]
    assert (
        list(dict.fromkeys(recorder.phases)) == ["mains", "pairs", "tune"][: 2 + (init == "random")]
    )
    assert {len(values) for values in history.history.values()} == {len(history.epoch)}


@both_paths
def test_replacing_pruning_changes_the_model(init, houses, prices):
    strict = Pruning(min_evidence=1e9) if init == "newton" else Pruning(tolerance=1e9)
    assert fit(kxnn.GAMINet(init=init), houses, prices, epochs=3, callbacks=[strict]).terms().empty


def test_replacing_screening_changes_the_model(houses, prices):
    init = "newton"
    model = fit(
        kxnn.GAMINet(init=init), houses, prices, epochs=30, callbacks=[InteractionScreening(0)]
    )
    assert set(model.terms().kind) == {"main"}
    assert "pair" in set(fitted("gaminet", init).terms().kind)


def test_replacing_early_stopping_changes_the_model(houses, prices):
    never = EarlyStopping(patience=99, restore_best_weights=False)
    model = fit(kxnn.GAMINet(), houses, prices, epochs=12, callbacks=[never])
    assert len(model.history.epoch) == 12
    assert np.abs(model.predict(houses) - fitted("gaminet").predict(houses)).max() > 0.1


def test_early_stopping_counts_the_starting_weights(houses, prices):
    model = kxnn.GAMINet()
    model.compile(keras.optimizers.Adam(0.5))
    fit(model, houses, prices, callbacks=[EarlyStopping(2)])
    losses = model.history.history["val_loss"]
    assert losses[-1] > 1.5 * min(losses)
    assert_allclose(model.predict(houses), fitted("gaminet").predict(houses), rtol=1e-5)


@both_paths
def test_every_checkpoint_is_the_model_of_its_epoch(init, houses, prices, tmp_path):
    frame, _, y = make_houses(seed=1)
    saver = keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras")
    model = fit(
        kxnn.GAMINet(init=init),
        houses,
        prices,
        epochs=6,
        callbacks=[saver],
        validation_data=(frame, y),
    )
    for epoch, loss in enumerate(model.history.history["val_loss"], start=1):
        loaded = keras.saving.load_model(tmp_path / f"{epoch}.keras")
        assert loaded.evaluate(frame, y) == pytest.approx(loss, rel=1e-5)


def test_compiled_optimizer_and_metrics_hold(houses, prices):
    model, optimizer = kxnn.GAMINet(), keras.optimizers.SGD(0.002)
    model.compile(optimizer, metrics=["mae", keras.metrics.RootMeanSquaredError(name="rmse")])
    logs = fit(model, houses, prices, epochs=6).history.history
    assert_allclose(np.square(logs["val_rmse"]), logs["val_loss"], rtol=1e-4)
    assert_allclose(np.square(logs["rmse"]), logs["loss"], rtol=1e-4)
    assert optimizer.iterations > 0
    assert float(optimizer.learning_rate) == pytest.approx(0.002)
    mae = model.evaluate(houses, prices, return_dict=True)["mae"]
    assert mae == pytest.approx(np.abs(model.predict(houses) - prices).mean(), rel=1e-4)


def test_custom_loss_is_what_gets_minimised(houses, prices):
    def upper_decile(y, predicted):
        return keras.ops.mean(keras.ops.maximum(0.9 * (y - predicted), 0.1 * (predicted - y)), -1)

    model = kxnn.GAMINet()
    model.compile(loss=upper_decile)
    assert 0.8 < np.mean(prices < fit(model, houses, prices).predict(houses)) < 0.97


def test_stock_early_stopping_does_not_skip_the_pairs(houses, prices):
    stock = keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)
    model = fit(kxnn.GAMINet(init="random"), houses, prices, callbacks=[stock])
    assert set(model.history.history["phase"]) == {0, 1, 2}


def test_stop_training_ends_the_fit(houses, prices):
    model = kxnn.GAMINet()
    stop = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: setattr(model, "stop_training", True)
    )
    assert fit(model, houses, prices, callbacks=[stop]).history.epoch == [0]


def test_batch_callbacks_hear_every_batch(houses, prices):
    batches = []
    listener = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: batches.append(batch)
    )
    fit(
        kxnn.GAMNet(),
        houses,
        prices,
        epochs=2,
        batch_size=100,
        validation_split=0,
        callbacks=[listener],
    )
    assert batches == list(range(9))


def test_second_fit_continues(houses, prices):
    model = fit(kxnn.GAMNet(init="random"), houses, prices, epochs=2)
    before, terms = model.evaluate(houses, prices), set(model.terms().term)
    fit(model, houses, prices, epochs=15)
    assert set(model.history.history["phase"]) == {1}
    assert model.evaluate(houses, prices) < 0.9 * before
    assert terms <= set(model.terms().term)


def test_named_validation_rows_are_never_learned_from(houses, prices):
    class Rows(PhaseCallback):
        def on_phase_end(self, run):
            self.count = max(getattr(self, "count", 0), len(run.rows()))

    rows = Rows()
    fit(kxnn.GAMINet(), houses, prices, validation_split=0.25, callbacks=[rows])
    assert rows.count == 0.75 * len(houses)


def test_a_loss_that_is_not_finite_fails(houses, prices):
    model = kxnn.GAMNet(init="random")
    model.compile(keras.optimizers.SGD(1e12))
    with pytest.raises(FloatingPointError, match="learning rate"):
        fit(model, houses, prices)


def test_progress(houses, prices, capfd):
    fit(kxnn.GAMINet(), houses, prices)
    assert capfd.readouterr().out == ""
    kxnn.GAMINet().fit(houses, prices)
    lines = capfd.readouterr().out.splitlines()
    assert "mains" in lines[0]
    assert all(word in lines[-1] for word in ["pairs", "val_loss", "terms kept"])


@pytest.mark.parametrize("hook", ["on_epoch_begin", "on_epoch_end"])
def test_ctrl_c_leaves_a_usable_model_or_says_unfitted(hook, kind, houses, prices):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = kind()
    with pytest.raises(KeyboardInterrupt):
        fit(model, houses, prices, callbacks=[keras.callbacks.LambdaCallback(**{hook: interrupt})])
    if hook == "on_epoch_begin":
        with pytest.raises(ValueError, match="not fitted"):
            model.predict(houses)
    else:
        assert model.evaluate(houses, prices) < 0.2 * prices.var()
    assert fit(model, houses, prices).evaluate(houses, prices) < 1.1 * fitted(
        kind.__name__.lower()
    ).evaluate(houses, prices)


def test_second_fit_learns_changed_data(kind, houses, prices):
    model, changed = (
        fit(kind(), houses, prices),
        prices + 0.7 * (houses.area.to_numpy() - 115),
    )
    before = model.evaluate(houses, changed)
    assert fit(model, houses, changed, epochs=40).evaluate(houses, changed) < 0.85 * before


@pytest.mark.filterwarnings("ignore::kxnn.NotLearntWarning")
def test_second_fit_on_fewer_rows_keeps_the_ridges_whole(houses, prices):
    model, large = fit(kxnn.ExNN(), houses, prices), (houses.area > 150).to_numpy()
    fit(model, houses[large], prices[large], epochs=1)
    assert model.evaluate(houses, prices) < 1.5 * fitted("exnn").evaluate(houses, prices)


def test_second_fit_sets_the_exposure_column(houses, prices):
    table, counts = houses.assign(years=1.0, months=12.0), np.abs(prices) // 50
    model = fit(kxnn.GAMNet(family="poisson"), table, counts, exposure="years")
    assert fit(model, table.drop(columns="years"), counts, exposure="months", epochs=1).predict(
        table
    ).mean() == pytest.approx(counts.mean(), 1e-4)


def test_stock_early_stopping_undoes_no_decision(houses, prices):
    stock = keras.callbacks.EarlyStopping(patience=5, restore_best_weights=True)
    options = {"interactions": 0, "forced_pairs": [("age", "noise")]}
    plain, stopped = (
        fit(kxnn.GAMINet(**options), houses, prices, callbacks=each) for each in ([], [stock])
    )
    assert set(plain.terms().term) <= set(stopped.terms().term)


def test_a_refused_first_fit_leaves_no_model(houses, prices):
    model = kxnn.GAMNet()
    with pytest.raises(ValueError, match="validation_data"):
        fit(model, houses, prices, offset=prices, validation_data=(houses, prices))
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(houses)


@pytest.mark.parametrize("metric", ["accuracy", "sparse_categorical_accuracy"])
def test_metrics_for_several_classes(metric, houses):
    y = np.digitize(houses.area, [80, 150])
    model = kxnn.GAMNet(family="multinomial")
    model.compile(metrics=[metric])
    assert fit(model, houses, y).evaluate(houses, y)[1] == pytest.approx(
        np.mean(model.predict(houses).argmax(1) == y)
    )


def test_the_best_checkpoint_has_been_pruned(tmp_path):
    data = kxnn.datasets.gaminet_simulation(2000, features=12)
    for kind, init in [(kxnn.GAMINet, "newton"), (kxnn.GAMNet, "random")]:
        saver = keras.callbacks.ModelCheckpoint(tmp_path / "best.keras", save_best_only=True)
        model = fit(kind(init=init), data.frame, data.y, epochs=45, callbacks=[saver])
        assert set(keras.saving.load_model(tmp_path / "best.keras").terms().term) <= set(
            model.terms().term
        )


def test_stock_early_stopping_restores_the_best_epoch(houses, prices):
    frame, _, y = make_houses(seed=1)
    model, stock = (
        kxnn.GAMINet(),
        keras.callbacks.EarlyStopping(patience=3, restore_best_weights=True),
    )
    model.compile(keras.optimizers.Adam(0.1))
    losses = fit(
        model, houses, prices, validation_data=(frame, y), callbacks=[stock]
    ).history.history["val_loss"]
    assert model.evaluate(frame, y) == pytest.approx(min(losses), rel=0.01)
    assert losses[-3] > 1.1 * min(losses)


def test_plain_callbacks_give_the_default_model():
    data = kxnn.datasets.gaminet_simulation(1000, features=9)
    default, plain = (
        fit(kxnn.GAMINet(), data.frame, data.y, callbacks=each).predict(data.frame)
        for each in ([], [Pruning(), InteractionScreening()])
    )
    assert_allclose(plain, default)


@both_paths
def test_a_term_that_a_callback_drops_stays_dropped(init, houses, prices):
    class Drop(PhaseCallback):
        def on_phase_end(self, run):
            if run.phase.name == "mains":
                run.network.drop([term for term in run.network.kept() if term.features == (0,)])

    model = fit(kxnn.GAMINet(init=init), houses, prices, epochs=30, callbacks=[Drop()])
    assert "area" not in model.terms().term.tolist()
    assert "age" in model.terms().term.tolist()


@pytest.mark.parametrize("callback", [Pruning, InteractionScreening, kxnn.callbacks.CayleyStep])
def test_callbacks_say_why_they_do_not_suit_a_model(callback, tmp_path):
    own = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    own.compile("sgd", "mse")
    with pytest.raises((TypeError, ValueError), match=callback.__name__):
        fit(own, np.eye(2), np.ones(2), callbacks=[callback()])
    fit(own, np.eye(2), np.ones(2), callbacks=[kxnn.callbacks.TensorBoard(tmp_path)])
    assert list(tmp_path.glob("train/events*"))


def test_a_phase_with_no_epoch_of_its_own_still_trains(houses, prices):
    class First(PhaseCallback):
        def on_phase_end(self, run):
            self.undone = getattr(self, "undone", run.is_undone)

    first, model = First(), kxnn.GAMNet(init="random")
    model.compile(run_eagerly=True)
    fit(model, houses, prices, epochs=1, batch_size=200, callbacks=[first])
    assert not first.undone


def test_ctrl_c_in_a_second_fit_leaves_no_stale_bands(houses, prices):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = fit(kxnn.GAMNet(), houses, prices)
    with pytest.raises(KeyboardInterrupt):
        fit(
            model,
            houses,
            prices + 9,
            callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=interrupt)],
        )
    assert model.effect("area").lower.isna().all()
    assert fit(model, houses, prices + 9).effect("area").lower.notna().all()


def test_a_single_epoch_is_logged_where_there_are_no_pairs(houses, prices):
    history = kxnn.GAMINet(interactions=0).fit(houses, prices, epochs=1)
    assert len(history.history["val_loss"]) == 1
