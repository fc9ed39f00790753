"""The Cayley step, in models of the user's own."""

import keras
import numpy as np
import pytest
from conftest import fit
from numpy.testing import assert_allclose

from kxnn.callbacks import CayleyStep
from kxnn.layers import Projection, SparseCombination, Subnetworks


def error(kernel):
    kernel = np.asarray(kernel, float)
    return np.abs(kernel.T @ kernel - np.eye(kernel.shape[1])).max()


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


@pytest.mark.parametrize(("features", "steps", "xla"), [(8, 30_000, True), (2000, 200, False)])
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
