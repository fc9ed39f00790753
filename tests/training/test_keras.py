"""Stock Keras tools at work on the zoo."""

import subprocess
import sys
from pathlib import Path

import keras
import keras_tuner
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from conftest import fit, fitted
from numpy.testing import assert_allclose

import kxnn

KILLED_FIT = """
import os, sys, keras, kxnn
from conftest import MODELS, fit, make_houses
frame, _, y = make_houses()
def kill(epoch, logs):
    if logs["phase"] == 1:
        os._exit(9)
backup = keras.callbacks.BackupAndRestore(sys.argv[1])
killer = keras.callbacks.LambdaCallback(on_epoch_end=kill)
fit(kxnn.GAMINet(init=sys.argv[2]), frame, y, epochs=90, callbacks=[backup, killer])
"""


def test_a_killed_fit_resumes_in_its_phase(houses, prices, tmp_path):
    init = "newton"  # A cluster's test kills one that backpropagates.
    done = subprocess.run(
        [sys.executable, "-c", KILLED_FIT, tmp_path, init],
        cwd=Path(__file__).parent.parent,
        capture_output=True,
    )
    assert done.returncode == 9
    backup = keras.callbacks.BackupAndRestore(str(tmp_path))
    model = fit(kxnn.GAMINet(init=init), houses, prices, epochs=90, callbacks=[backup])
    assert model.history.epoch[0] > 0
    assert model.history.history["phase"][0] == 1
    assert "area & garden" in model.terms().term.tolist()
    assert model.evaluate(houses, prices) < 1.2 * fitted("gaminet", init).evaluate(houses, prices)


def test_plateau_logger_and_best_checkpoint(houses, prices, tmp_path):
    model = kxnn.NAM(init="random")
    model.compile(keras.optimizers.Adam(0.03))
    callbacks = [
        keras.callbacks.ReduceLROnPlateau(patience=1, factor=0.5),
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.ModelCheckpoint(
            tmp_path / "best.weights.h5", save_best_only=True, save_weights_only=True
        ),
    ]
    fit(model, houses, prices, epochs=45, callbacks=callbacks, validation_data=(houses, prices))
    log = pd.read_csv(tmp_path / "log.csv")
    assert log.epoch.tolist() == model.history.epoch
    assert log.learning_rate.is_monotonic_decreasing
    assert log.learning_rate.iloc[-1] < 0.02
    model.load_weights(tmp_path / "best.weights.h5")
    assert model.evaluate(houses, prices) == pytest.approx(log.val_loss.min(), rel=1e-5)


def test_learning_rate_schedules(houses, prices):
    model = kxnn.ExNN(init="random")
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.ExponentialDecay(0.01, 50, 0.5)))
    fit(model, houses, prices, epochs=6)
    assert float(model.optimizer.learning_rate) == pytest.approx(
        0.01 * 0.5 ** (int(model.optimizer.iterations) / 50), 1e-4
    )


def test_keras_tuner(houses, prices, tmp_path):
    tuner = keras_tuner.GridSearch(
        lambda hp: kxnn.GAMINet(interactions=hp.Choice("interactions", [0, 3])),
        "val_loss",
        directory=tmp_path,
    )
    tuner.search(
        houses[:700], prices[:700], validation_data=(houses[700:], prices[700:]), verbose=0
    )
    assert tuner.get_best_hyperparameters()[0]["interactions"] == 3
    assert tuner.get_best_models()[0].evaluate(houses, prices) < 0.1 * prices.var()


def test_own_model_exports(tmp_path):
    inputs = keras.Input((3,))
    ridges = kxnn.layers.Subnetworks(monotone="increasing")(kxnn.layers.Projection(2, True)(inputs))
    own, x = (
        keras.Model(inputs, kxnn.layers.SparseCombination()(ridges)),
        np.eye(3, dtype="float32"),
    )
    own.compile("adam", "mse")
    own.fit(x, x[0], verbose=0)
    own.export(tmp_path, verbose=False)
    loaded = tf.saved_model.load(tmp_path)
    assert_allclose(loaded.serve(x), own(x), atol=1e-6)


def test_a_fitted_model_is_part_of_a_larger_one(kind, houses, prices, tmp_path):
    fitted(kind.__name__.lower()).save(tmp_path / "part.keras")
    part = keras.saving.load_model(tmp_path / "part.keras")
    part.trainable = False
    columns = {
        n: tf.constant(cells.tolist(), "string" if n == "district" else None)
        for n, cells in houses.astype({"garden": float}).items()
    }
    inputs = {n: keras.Input((), dtype=cells.dtype.name, name=n) for n, cells in columns.items()}
    whole = keras.Model(inputs, keras.layers.Dense(1, kernel_initializer="zeros")(part(inputs)))
    whole.compile(keras.optimizers.Adam(0.02), "mse")
    whole.fit(columns, 2 * prices, epochs=12, verbose=0)
    whole.save(tmp_path / "whole.keras")
    result = keras.saving.load_model(tmp_path / "whole.keras")(columns)
    assert_allclose(result[:, 0], 2 * part.predict(houses), rtol=0.03, atol=3)
