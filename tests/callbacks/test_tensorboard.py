"""TensorBoard, stock and our own."""

import keras
import pytest
from conftest import fit, fitted
from numpy.testing import assert_allclose
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import kxnn


def events(folder):
    accumulator = EventAccumulator(str(folder), tensor_size_guidance={"scalars": 0})
    accumulator.Reload()
    return {
        tag: [event.step for event in accumulator.Tensors(tag)]
        for tag in accumulator.Tags()["tensors"]
    }


def test_stock_tensorboard_gets_one_run(houses, prices, tmp_path):
    model = fit(
        kxnn.GAMINet(clarity=0.1),
        houses,
        prices,
        epochs=6,
        callbacks=[keras.callbacks.TensorBoard(tmp_path, histogram_freq=1)],
    )
    for part in ("train", "validation"):
        assert events(tmp_path / part)["epoch_loss"] == model.history.epoch
    assert sum(tag.endswith("histogram") for tag in events(tmp_path / "train")) == len(
        model.weights
    )


@pytest.mark.parametrize(
    ("kind", "tags"),
    [
        (kxnn.GAMINet, ["penalty/clarity", "importance/area"]),
        (kxnn.NAM, ["penalty/output", "penalty/weight_decay"]),
        (kxnn.ExNN, ["penalty/roughness", "penalty/l1_projection", "orthogonality_error"]),
    ],
)
def test_own_tensorboard(kind, tags, houses, prices, tmp_path):
    board = kxnn.callbacks.TensorBoard(tmp_path, panels=2)
    model = fit(kind(init="random"), houses, prices, epochs=12, callbacks=[board])
    found = events(tmp_path / "train")
    assert found["epoch_phase"] == found["epoch_terms"] == model.history.epoch
    assert set(tags) <= set(found)
    assert "_hparams_/session_start_info" in events(tmp_path)
    assert max(len(steps) for tag, steps in found.items() if tag.startswith("effects/")) > 2
    if kind is kxnn.NAM:  # Its dropout would show any random number that watching drew.
        unwatched = fit(kind(init="random"), houses, prices, epochs=12)
        assert_allclose(model.predict(houses), unwatched.predict(houses))


def test_newton_steps_have_points_and_terms_have_images(houses, prices, tmp_path):
    model = fit(kxnn.GAMINet(), houses, prices, callbacks=[kxnn.callbacks.TensorBoard(tmp_path)])
    found = events(tmp_path / "train")
    assert found["newton/loss"] == list(range(1, len(found["newton/loss"]) + 1))
    assert len(found["newton/loss"]) > 2 * len(model.history.epoch)
    assert {f"effects/{name}" for name in model.terms().term} <= set(found)
    assert len(found["effects/area"]) > 1
    assert_allclose(model.predict(houses), fitted("gaminet").predict(houses))
