"""The public layers, alone and in a user's own model."""

import keras
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import kxnn
from kxnn.layers import FeatureEncoder, PairSubnetworks, SparseCombination, Subnetworks
from kxnn.layers import _grids as grids
from kxnn.maths.axes import interpolation

seeded = settings(max_examples=25, deadline=None, derandomize=True, database=None)


def reloaded(model, tmp_path):
    model.save(tmp_path / "own.keras")
    return keras.saving.load_model(tmp_path / "own.keras")


def test_subnetworks_learn_real_inputs_of_any_scale(tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    y = np.sin(3 * x[:, 0]) + x[:, 1] ** 2
    inputs = keras.Input((2,))
    curves = Subnetworks((16,), "tanh", smoothness=1e-9, seed=0)(inputs)
    own = keras.Model(inputs, SparseCombination(l1=1e-4)(curves))
    own.compile(keras.optimizers.Adam(0.01), "mse")
    x = x * [1000, 0.01] + [5000, 0]
    own.fit(x, y, epochs=30, batch_size=200, verbose=0, callbacks=[kxnn.callbacks.EarlyStopping()])
    assert np.mean((own(x)[:, 0] - y) ** 2) < 0.01
    assert_allclose(reloaded(own, tmp_path)(x), own(x))


def test_encoder_mains_and_pairs_compose(houses, prices, tmp_path):
    encoder = FeatureEncoder.from_table(houses)
    inputs = keras.Input((houses.shape[1],), dtype="float64")
    positions = encoder(inputs)
    mains = Subnetworks(axes=encoder.axes, seed=0)(positions)
    pairs = PairSubnetworks(encoder.axes, [(0, 3)], seed=0)(positions)
    own = keras.Model(inputs, SparseCombination()(keras.layers.Concatenate()([mains, pairs])))
    own.compile(keras.optimizers.Adam(0.01), "mse")
    x, y = encoder.read(houses), (prices - prices.mean()) / prices.std()
    assert own.fit(x, y, epochs=25, batch_size=100, verbose=0).history["loss"][-1] < 0.06
    assert_allclose(reloaded(own, tmp_path)(x), own(x))


def test_outputs_axis():
    x = np.zeros((5, 3), "float32")
    terms = Subnetworks(outputs=2)(x)
    assert terms.shape == (5, 3, 2)
    assert SparseCombination()(terms).shape == (5, 2)


def test_roughness_is_the_mean_squared_second_derivative():
    layer = Subnetworks(knots=101, smoothness=1.0)
    layer.build((None, 1))
    parabola = np.linspace(0, 1, 101, dtype="float32")[None, :, None] ** 2
    assert float(layer.penalty(parabola)) == pytest.approx(4, rel=0.03)


@seeded
@given(st.lists(st.integers(1, 6), min_size=1, max_size=2), st.integers(0, 99))
def test_the_layers_and_the_newton_start_interpolate_alike(sizes, seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(1, *sizes, 2)).astype("float32")
    positions = [
        np.append(rng.uniform(0, size - 1, 9), [-1, size - 1]).astype("float32") for size in sizes
    ]
    expected = interpolation(positions, sizes) @ table.reshape(-1, 2)
    assert_allclose(
        grids.interpolate(table, [p[:, None] for p in positions])[:, 0], expected, atol=1e-5
    )


@seeded
@given(st.integers(2, 400), st.sampled_from([1e-12, 1.0, 1e15]), st.integers(0, 99))
def test_encoder_interpolates_between_knots(rows, scale, seed):
    rng = np.random.default_rng(seed)
    encoder = FeatureEncoder.from_table({"x": scale * (1e6 + rng.lognormal(size=rows))})
    knots, values = encoder.schema.columns[0].knots, scale * (1e6 + rng.normal(1, 3, 50))
    expected = np.interp(values, knots, np.arange(len(knots)))
    assert_allclose(encoder.positions({"x": values})[:, 0], expected, atol=1e-5)


@seeded
@given(
    st.lists(
        st.sampled_from(["1", "1.0", "01", "true", "a", "A", " a", "É", "é", "", "2e0", "b"]),
        min_size=4,
    )
)
def test_text_is_read_alike_in_python_and_in_the_graph(texts):
    encoder = FeatureEncoder.from_table({"x": ["p", "q", *texts[::2]]}, categorical=["x"])
    expected = encoder.positions(pd.DataFrame({"x": texts}))
    assert_allclose(encoder({"x": np.array(texts)}), expected)
