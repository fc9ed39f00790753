"""Backpropagation follows Newton steps exactly when an argument needs it, and says what it did."""

import keras
import numpy as np
import pytest
from conftest import MODELS, fit, fitted
from numpy.testing import assert_allclose

import kxnn


def summary(model):
    lines = []
    model.summary(lines.append)
    return lines[0]


def test_a_default_fit_takes_no_step_and_saves_no_optimizer(name):
    model = fitted(name)
    assert not model.optimizer.built
    assert "tune" not in [phase for phase, _, _ in model.record.epochs]
    assert "Backpropagation" not in summary(model)


ASKING = {
    "hidden_units": ("gamnet", {"hidden_units": (8,)}, {}, {}),
    "activation": ("gamnet", {"activation": "tanh"}, {}, {}),
    "clarity": ("gaminet", {"clarity": 1.0}, {}, {}),
    "l1_projection": ("exnn", {"l1_projection": 0.01}, {}, {}),
    "smoothness": ("exnn", {"smoothness": 1e-6}, {}, {}),
    "members, dropout": ("nam", {"members": 2, "dropout": 0.1}, {}, {}),
    "the optimizer": ("gamnet", {}, {"optimizer": "sgd"}, {}),
    "the loss": ("gamnet", {}, {"loss": "mse"}, {}),
    "batch_size": ("gamnet", {}, {}, {"batch_size": 500}),
    "ReduceLROnPlateau": ("gamnet", {}, {}, {"callbacks": [keras.callbacks.ReduceLROnPlateau()]}),
}


@pytest.mark.parametrize("reason", ASKING)
def test_an_argument_that_needs_it_makes_it_run(reason, houses, prices, capsys, tmp_path):
    name, options, compiled, given = ASKING[reason]
    model = MODELS[name](**options)
    model.compile(**compiled, run_eagerly=True)
    model.fit(houses, prices, epochs=6, **given)
    model.save(tmp_path / "m.keras")
    assert int(model.optimizer.iterations) > 0
    for text in (capsys.readouterr().out, summary(keras.saving.load_model(tmp_path / "m.keras"))):
        assert reason in text.partition("Backpropagation ran for")[2]
    if "undone" in summary(model):
        assert_allclose(model.predict(houses), fitted(name).predict(houses), rtol=1e-5)


def test_the_stated_gain_is_that_of_the_validation_loss(houses, prices):
    model = kxnn.GAMNet(hidden_units=(8,), smooth={"age": 1})  # Tuning bends the straight line.
    model.compile(keras.optimizers.Adam(0.02))
    losses = fit(model, houses, prices, epochs=15, batch_size=64).history.history["val_loss"]
    assert f"lowered the validation loss by {1 - min(losses) / losses[0]:.1%}"[:-2] in summary(
        model
    )
    assert np.abs(model.network.mains.networks.hidden.kernels[-1].numpy()).max() > 0


@pytest.mark.parametrize(
    ("model", "callbacks", "message"),
    [
        (lambda: kxnn.ExNN(init="random", sparsity=3), [], "for Newton steps"),
        (lambda: kxnn.GAMNet(hidden_units=(), activation="tanh"), [], "concerns hidden layers"),
        (lambda: kxnn.GAMNet(init="random"), [kxnn.callbacks.Pruning(5)], "Only Newton steps"),
        (kxnn.GAMNet, [kxnn.callbacks.InteractionScreening()], "no pairs"),
        (kxnn.ExNN, [kxnn.callbacks.CayleyStep()], "init='random'"),
        (lambda: kxnn.EBM(hidden_units=(4,)), None, "boosted"),
    ],
)
def test_an_argument_that_nothing_can_honour_is_refused(model, callbacks, message, houses, prices):
    with pytest.raises(ValueError, match=message):
        fit(model(), houses, prices, **({} if callbacks is None else {"callbacks": callbacks}))


def test_callbacks_keep_nothing_of_a_fit(houses, prices):
    callbacks = [
        kxnn.callbacks.Pruning(),
        kxnn.callbacks.InteractionScreening(),
        kxnn.callbacks.EarlyStopping(),
    ]
    before = [dict(vars(each)) for each in callbacks]
    fit(kxnn.GAMINet(), houses, prices, callbacks=callbacks)
    for callback, own in zip(callbacks, before, strict=True):
        assert {k: v for k, v in vars(callback).items() if own.get(k) != v}.keys() == {
            "_model",
            "params",
        }
