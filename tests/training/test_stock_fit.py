"""One problem through stock `keras.Model.fit` and through ours, from the same weights."""

import functools

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from conftest import fit, fitted
from keras import callbacks, optimizers
from numpy.testing import assert_allclose, assert_array_equal

import kxnn

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(-1, 1, (250, 2)), columns=["a", "b"])
Y = (np.sin(3 * X.a) + X.b).to_numpy() + RNG.normal(0, 0.2, 250)
Y[1::2] = Y[::2]  # So that WEIGHTS leave the mean and the spread as they are.
Y = (Y - Y[:150].mean()) / Y[:150].std()
WEIGHTS = np.resize([0.5, 1.5], 150)


class Log(callbacks.Callback):
    """Every hook, with its number and the losses that it is given."""

    def __init__(self):
        super().__init__()
        self.events, self.losses = [], []
        for hook in (
            "train",
            "test",
            "predict",
            "epoch",
            "train_batch",
            "test_batch",
            "predict_batch",
        ):
            for end in ("begin", "end"):
                setattr(self, f"on_{hook}_{end}", functools.partial(self.note, f"{hook}_{end}"))
        self.async_safe = False

    def note(self, hook, *arguments, logs=None):
        *number, logs = (
            arguments
            if len(arguments) > ("batch" in hook or "epoch" in hook)
            else (*arguments, logs)
        )
        self.events.append((hook, *number))
        if hook.endswith("end") and "predict" not in hook:
            self.losses += [
                float(logs[key]) for key in ("loss", "val_loss", "val_mae") if key in logs
            ]


class Weights(callbacks.Callback):
    """The network at the start and the end of training, before any centring."""

    def on_train_begin(self, logs=None):
        self.first = self.model.network.get_weights()

    def on_train_end(self, logs=None):
        self.last = [each.numpy() for each in self.model.network.trainable_weights]


class Stock(keras.Model):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def call(self, positions):
        return keras.ops.sum(self.network(positions, []), axis=1)


class Plain(kxnn.GAMNet):
    """One phase, and no decisions."""

    def make_phases(self):
        return [kxnn.callbacks.Phase("fit", ["main"])]


def sgd(**options):
    return {"optimizer": optimizers.SGD(0.01, momentum=0.5, **options)}


CASES = {
    "plain": lambda: ({}, {}),
    "a short last batch": lambda: ({}, {"batch_size": 40}),
    "steps_per_epoch": lambda: ({}, {"steps_per_epoch": 3, "batch_size": 25}),
    "initial_epoch": lambda: ({}, {"initial_epoch": 2}),
    "sample_weight": lambda: ({}, {"sample_weight": WEIGHTS}),
    "validation_freq": lambda: ({}, {"validation_freq": 2}),
    "validation epochs": lambda: ({}, {"validation_freq": [1, 4]}),
    "validation_steps": lambda: ({}, {"validation_batch_size": 20, "validation_steps": 5}),
    "steps_per_execution": lambda: (
        {"steps_per_execution": 3},
        {"batch_size": 25, "validation_freq": 5},
    ),
    "eagerly": lambda: ({"run_eagerly": True}, {}),
    # Our gradients are relative to a constant model's loss, which clipping undoes.
    "loss": lambda: (sgd(global_clipnorm=0.05) | {"loss": keras.losses.Huber(0.3)}, {}),
    "moving average": lambda: (sgd(use_ema=True, ema_momentum=0.9), {}),
    "accumulation": lambda: (sgd(gradient_accumulation_steps=2), {}),
    "loss_scale_factor": lambda: (sgd(loss_scale_factor=128), {}),
    "loss scaling": lambda: (
        {"optimizer": optimizers.LossScaleOptimizer(optimizers.SGD(0.01))},
        {},
    ),
    "clipping": lambda: (sgd(global_clipnorm=0.1, weight_decay=0.1), {}),
    "scheduler": lambda: (
        {},
        {"callbacks": [callbacks.LearningRateScheduler(lambda e: 0.02 / (e + 1))]},
    ),
    "plateau": lambda: ({}, {"callbacks": [callbacks.ReduceLROnPlateau(patience=1, min_delta=9)]}),
    "swapped average": lambda: (sgd(use_ema=True), {"callbacks": [callbacks.SwapEMAWeights()]}),
}


def both_ways(case):
    ours, log, weights = Plain(init="random", hidden_units=(4,)), Log(), Weights()
    compiled, options = CASES[case]()
    ours.compile(**sgd() | {"metrics": ["mae"]} | compiled)
    shared = {"epochs": 4, "batch_size": 50, "shuffle": False, "verbose": 0}
    hearers = [*options.pop("callbacks", []), log, weights]
    ours.fit(
        X[:150], Y[:150], validation_data=(X[150:], Y[150:]), callbacks=hearers, **shared | options
    )
    yield log, weights

    stock, positions = Stock(ours.network), ours.encoder.positions(X)
    stock.network.set_weights(weights.first)
    compiled, options = CASES[case]()
    stock.compile(**sgd() | {"metrics": ["mae"], "loss": "mse", "jit_compile": False} | compiled)
    log, weights = Log(), Weights()
    hearers = [*options.pop("callbacks", []), log, weights]
    held = positions[150:], Y[150:]
    stock.fit(positions[:150], Y[:150], validation_data=held, callbacks=hearers, **shared | options)
    yield log, weights


@pytest.mark.parametrize("case", CASES)
def test_training_is_that_of_stock_keras(case):
    (log, weights), (stock_log, stock_weights) = both_ways(case)
    assert log.events == stock_log.events
    assert_allclose(log.losses, stock_log.losses, rtol=2e-3)
    for own, stock in zip(weights.last, stock_weights.last, strict=True):
        assert_allclose(own, stock, atol=2e-4)


@pytest.mark.parametrize("options", [{}, {"batch_size": 100}, {"batch_size": 20, "steps": 3}])
def test_predict_and_evaluate_are_those_of_stock_keras(options):
    ours = fit(kxnn.GAMNet(), X[:150], Y[:150])
    stock, positions, logs = Stock(ours.network), ours.encoder.positions(X), (Log(), Log())
    stock.compile(loss="mse")
    results = [
        (
            model.predict(x, verbose=0, callbacks=[log], **options).ravel(),
            model.evaluate(x, Y, verbose=0, callbacks=[log], **options),
            model.predict(x, verbose=0, **options).ravel(),
            model.predict_on_batch(x).ravel(),
            model.test_on_batch(x, Y),
            np.ravel(model(x)),
        )
        for model, x, log in zip((ours, stock), (X, positions), logs, strict=True)
    ]
    assert logs[0].events == logs[1].events
    for own, expected in zip(*results, strict=True):
        assert_allclose(own, expected, atol=1e-5)


def test_steps_end_a_dataset_that_repeats():
    rows = tf.data.Dataset.from_tensor_slices((dict(X), Y)).batch(50).repeat()
    model = fit(kxnn.GAMNet(), X, Y, validation_data=rows, validation_steps=2)
    assert_allclose(model.predict(rows, steps=3), model.predict(X[:150]))
    assert model.evaluate(rows, steps=2) == pytest.approx(model.evaluate(X[:100], Y[:100]))


@pytest.mark.parametrize(
    ("policy", "name"),
    [("mixed_float16", "exnn"), *(("float64", n) for n in ("gaminet", "exnn", "nam"))],
)
def test_dtype_policies(policy, name, houses, prices, tmp_path):
    keras.config.set_dtype_policy(policy)
    try:
        shapes = {"monotone_ridges": True} if "xnn" in name else {"monotone": {"area": 1}}
        solved = fit(type(fitted(name))(**shapes), houses, prices)
        trained = type(solved)(init="random")
        trained.compile(run_eagerly=policy == "float64")
        fit(trained, houses, prices, epochs=6 if policy == "float64" else 30, batch_size=100).save(
            tmp_path / "m.keras"
        )
        if name == "gaminet":
            solved.export(tmp_path / "1", format="tf_saved_model")
    finally:
        keras.config.set_dtype_policy("float32")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    assert_array_equal(loaded.predict(houses), trained.predict(houses))
    assert loaded.network.intercept.dtype == keras.DTypePolicy(policy).variable_dtype
    assert solved.evaluate(houses, prices) < 0.35 * prices.var()
    assert trained.evaluate(houses, prices) < (0.6 if policy == "float64" else 0.35) * prices.var()


def test_frozen_weights_stay(houses, prices):
    model, other = (
        fit(kxnn.GAMINet(), houses, prices),
        prices + 30 * houses.garden.to_numpy() * np.sign(houses.area.to_numpy() - 115),
    )
    mains, pair = model.effect("area"), model.effect(("area", "garden"))
    model.trainable, before = False, model.predict(houses)
    assert_array_equal(fit(model, houses, other, epochs=2).predict(houses), before)
    model.trainable, model.network.mains.trainable = True, False
    fit(model, houses, other, epochs=20)
    assert model.effect("area").equals(mains)
    assert (model.effect(("area", "garden")).effect - pair.effect).abs().max() > 1
    with pytest.raises(ValueError, match="frozen"):
        fit(kxnn.GAMNet(trainable=False), houses, prices)


def test_each_metric_gets_the_labels_that_it_takes(houses, prices):
    def own_top_one(y, predicted):
        return keras.metrics.sparse_categorical_accuracy(y, predicted)

    metrics = ["categorical_accuracy", "sparse_categorical_accuracy", "accuracy", own_top_one]
    model, y = kxnn.GAMNet(family="multinomial"), np.digitize(prices, [250, 350])
    model.compile(metrics=[*metrics, keras.metrics.CategoricalAccuracy(name="not_sparse")])
    scores = fit(model, houses, y).evaluate(houses, y)
    assert_allclose(scores[1:], np.mean(model.predict(houses).argmax(1) == y))
    model = kxnn.GAMNet()
    model.compile(metrics=[keras.metrics.MeanAbsoluteError(name="sparse_mae")])
    error = fit(model, houses, prices / 100).evaluate(houses, prices / 100)[1]
    assert error == pytest.approx(np.abs(model.predict(houses) - prices / 100).mean(), 1e-4)


def test_each_weight_has_its_own_path(model):
    paths = [weight.path for weight in model.weights]
    assert len(set(paths)) == len(paths)
