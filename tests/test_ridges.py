"""xNN, ExNN, the projection layer and the Cayley step."""

import keras
import numpy as np
import pandas as pd
import pytest
from conftest import fit, fitted
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import kxnn
from kxnn.callbacks import CayleyStep
from kxnn.layers import Projection, SparseCombination, Subnetworks
from kxnn.maths.directions import thresholded

both_paths = pytest.mark.parametrize("init", ["newton", "random"])


def error(kernel):
    kernel = np.asarray(kernel, float)
    return np.abs(kernel.T @ kernel - np.eye(kernel.shape[1])).max()


@both_paths
def test_finds_the_true_directions(init):
    data = kxnn.datasets.exnn_simulation(seed=31)
    model = fit(kxnn.ExNN(init=init), data.frame, data.y)
    found = model.directions()
    assert found.columns.tolist() == model.terms().term.tolist()
    assert_allclose(found, data.directions[[3, 1, 0, 2]], atol=0.1)
    assert not found.loc["x8":].any().any()
    assert error(model.network.ridges.projection.kernel) < 1e-5
    assert np.mean((model.predict(data.frame) - data.truth(data.frame)) ** 2) < 0.015


@pytest.mark.parametrize("name", ["xnn", "exnn"])
@both_paths
def test_a_ridge_is_its_curve_along_its_direction(name, init, houses):
    model, houses = fitted(name, init), houses.dropna()
    raw = model.directions(raw=True)["ridge 1"]
    everyone = houses[raw.index]
    index = (everyone - everyone.mean()) @ raw
    curve, contribution = model.effect("ridge 1"), model.explain(houses)["ridge 1"]
    assert np.corrcoef(np.interp(index, curve["index"], curve.effect), contribution)[0, 1] > 0.995
    assert_allclose(np.linalg.norm(model.directions(), axis=0), 1, rtol=1e-5)
    assert (model.directions().max() >= -model.directions().min()).all()


def linear_model(features, units, **options):
    inputs = keras.Input((features,))
    projection = Projection(units, orthogonal=True, seed=0)
    model = keras.Model(inputs, projection(inputs))
    model.compile("adam", "mse", **options)
    return model, projection


def test_one_step_is_the_formula():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(50, 6)), rng.normal(size=(50, 3))
    model, projection = linear_model(6, 3)
    before = projection.kernel.numpy().astype(float)
    model.fit(x, y, batch_size=50, callbacks=[CayleyStep(0.7)], verbose=0)
    gradient = 2 * x.T @ (x @ before - y) / y.size
    skew = 0.35 * (gradient @ before.T - before @ gradient.T)
    expected = np.linalg.solve(np.eye(6) + skew, (np.eye(6) - skew) @ before)
    assert np.abs(expected - before).max() > 0.05
    assert_allclose(projection.kernel.numpy(), expected, atol=1e-5)


@pytest.mark.parametrize(("features", "steps", "xla"), [(8, 100_000, True), (2000, 200, False)])
def test_stays_orthonormal(features, steps, xla):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(steps, features)), rng.normal(size=(steps, 4))
    model, projection = linear_model(features, 4, jit_compile=xla, steps_per_execution=100)
    before = projection.kernel.numpy()
    model.fit(x, y, batch_size=1, callbacks=[CayleyStep(0.05)], verbose=0)
    assert np.abs(projection.kernel.numpy() - before).max() > 0.02
    assert error(projection.kernel) < 1e-5


def test_stays_orthonormal_without_the_callback():
    model, projection = linear_model(5, 3)
    x = np.random.default_rng(0).normal(size=(640, 5))
    model.fit(x, x[:, :3], callbacks=[CayleyStep()], verbose=0)
    model.fit(x, -x[:, :3], verbose=0)
    assert error(projection.kernel) < 1e-5


def test_own_model_trains_with_stock_fit(tmp_path):
    x = np.random.default_rng(0).normal(size=(2000, 10))
    y = np.tanh(x[:, 0] + x[:, 1]) + 0.5 * (x[:, 2] - x[:, 3])
    inputs = keras.Input((10,))
    projection = Projection(4, orthogonal=True, seed=0)
    ridges = Subnetworks(monotone="increasing", seed=0)(projection(inputs))
    own = keras.Model(inputs, SparseCombination(l1=1e-4)(ridges))
    own.compile("adam", "mse")
    assert own.fit(x, y, epochs=25, callbacks=[CayleyStep()], verbose=0).history["loss"][-1] < 0.05
    assert error(projection.kernel) < 1e-5
    own.save(tmp_path / "own.keras")
    assert_allclose(keras.saving.load_model(tmp_path / "own.keras")(x), own(x))


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 8), st.integers(0, 4), st.floats(0, 0.5), st.integers(0, 999))
def test_thresholding_keeps_orthonormality(ridges, spare, least, seed):
    rng = np.random.default_rng(seed)
    near = np.eye(ridges + spare, ridges) + rng.normal(0, 0.15, (ridges + spare, ridges))
    assert error(thresholded(np.linalg.qr(near)[0], least, orthogonal=True)) < 1e-9


@both_paths
def test_monotone_ridges(init):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 3))
    y = np.sin(3 * x[:, 0]) + x[:, 0] - np.exp(x[:, 1] / 2) + rng.normal(0, 0.2, 1500)
    model = fit(kxnn.ExNN(monotone_ridges=True, init=init), x, y, epochs=100)
    for ridge in model.directions():
        rises = np.diff(model.effect(ridge).effect)
        assert min(rises.max(), -rises.min()) < 1e-5
    assert model.evaluate(x, y) < 0.25 * y.var()


def test_settings_by_hand():
    data = kxnn.datasets.exnn_simulation(2000)
    model = fit(kxnn.ExNN(n_ridges=2, sparsity=0), data.frame, data.y)
    assert model.directions().shape == (10, 2)
    assert model.directions().all().all()
    straight = fit(kxnn.ExNN(ridge_df=1), data.frame, data.y, epochs=1)
    assert straight.evaluate(data.frame, data.y) > 1.2


@pytest.mark.parametrize("kind", [kxnn.XNN, kxnn.ExNN])
@both_paths
def test_awkward_columns(kind, init, houses, prices):
    levels = fit(kind(init=init), houses[["district"]], prices, epochs=10)
    assert levels.directions().empty
    twins = pd.DataFrame(
        {"a": houses.area, "b": houses.area, "c": 2 * houses.area + houses.age, "d": houses.age}
    )
    assert (
        fit(kind(init=init), twins, prices, epochs=30).evaluate(twins, prices) < 0.65 * prices.var()
    )


def test_more_ridges_than_columns(houses, prices):
    with pytest.raises(ValueError, match="cannot outnumber"):
        fit(kxnn.ExNN(n_ridges=9), houses, prices)
    assert np.isfinite(fit(kxnn.XNN(n_ridges=9), houses, prices).predict(houses)).all()


def test_surrogate(name):
    from sklearn.linear_model import LogisticRegression

    x = np.random.default_rng(0).normal(size=(1000, 3))
    box = LogisticRegression().fit(x, x[:, 0] + x[:, 1] > x[:, 2] ** 2)
    assert kxnn.surrogate(kxnn.models.MODELS[name](), box, x, verbose=0).fidelity > 0.98
    noise = kxnn.surrogate(
        kxnn.models.MODELS[name](), lambda x: np.sin(1e6 * x.sum(1)), x, verbose=0
    )
    assert noise.fidelity < 0.05


def test_the_step_is_the_same_under_loss_scaling_and_gone_after_ctrl_c():
    def interrupt(*_):
        raise KeyboardInterrupt

    def kernel_after(optimizer, *callbacks, interrupted=False):
        model, projection = linear_model(5, 3)
        model.compile(optimizer, "mse")
        if interrupted:
            start = projection.kernel.numpy()
            with pytest.raises(KeyboardInterrupt):
                fit(
                    model,
                    x,
                    x[:, :3],
                    callbacks=[
                        CayleyStep(),
                        keras.callbacks.LambdaCallback(on_epoch_end=interrupt),
                    ],
                )
            projection.kernel.assign(start)
        fit(model, x, x[:, :3], callbacks=list(callbacks))
        return projection.kernel.numpy()

    x, sgd = np.random.default_rng(0).normal(size=(32, 5)), keras.optimizers.SGD
    plain = kernel_after(sgd(), CayleyStep())
    for scaled in (keras.optimizers.LossScaleOptimizer(sgd()), sgd(loss_scale_factor=64)):
        assert_allclose(kernel_after(scaled, CayleyStep()), plain, atol=1e-5)
    assert_allclose(kernel_after(sgd(), interrupted=True), kernel_after(sgd()), atol=1e-6)
