import functools

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from extensions.every_kind import EveryKind

import kxnn_launcher
from kxnn import cli, models

collect_ignore = ["extensions", "runtimes", "models/format_1"]
MODELS = models.MODELS | {"hybridnet": EveryKind}
"""The shared tests run on a HybridNet that is sure to have a triple and a ridge."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share slow fits run in one process."""
    for item in items:
        if {"model", "trained"} & {*getattr(item, "fixturenames", ())}:
            item.add_marker(pytest.mark.xdist_group("trained"))
        elif item.path.stem in ("test_cli", "test_distribute", "test_serving"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


def make_houses(rows=900, seed=0):
    """Numbers, text and blanks, with one true pair and one useless column."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "area": rng.uniform(30, 200, rows),
            "age": rng.integers(0, 80, rows),
            "district": rng.choice(["north", "south", "old town"], rows),
            "garden": rng.random(rows) < 0.4,
            "income": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(10, 0.5, rows)),
            "noise": rng.normal(size=rows),
        }
    )
    size = (frame.area - 115) / 50
    signal = (
        size
        + np.cos(frame.age / 15)
        + frame.district.map({"north": -0.5, "south": 0.0, "old town": 1.0})
        + size * frame.garden
        + np.log(frame.income / 22000).fillna(-1.5)
    ).to_numpy()
    return frame, signal, 300 + 50 * (signal + rng.normal(0, 0.3, rows))


@pytest.fixture
def houses():
    return make_houses()[0]


@pytest.fixture
def prices():
    return make_houses()[2]


@pytest.fixture
def sold():
    signal = make_houses()[1]
    return np.where(np.random.default_rng(1).logistic(size=len(signal)) < 2 * signal, "yes", "no")


def fit(model, *data, **options):
    model.fit(*data, verbose=0, **options)
    return model


def command(*words):
    """Run the command line in this process, and return its exit status."""
    return cli.run(kxnn_launcher.make_parser().parse_args(list(map(str, words))))


def fitted(name, init="newton"):
    """A shared model of the prices. Tests must leave it as it is."""
    return _fitted(name, init)


@functools.cache
def _fitted(name, init):
    frame, _, y = make_houses()
    return fit(MODELS[name](init=init), frame, y, epochs=90)


@pytest.fixture
def trained():
    """`fitted`, for tests that ask for it from random weights."""
    return fitted


@pytest.fixture(params=["gaminet", "exnn"])
def kind(request):
    """One model with pairs and one with ridges, for what all models do by the same code."""
    return MODELS[request.param]


@pytest.fixture(params=MODELS)
def name(request):
    return request.param


@pytest.fixture(params=["newton", "random"])
def model(request, name):
    return fitted(name, request.param)


def serve(function, frame, manifest=None):
    """Call a SavedModel signature on a frame, as a client would."""
    inputs = {}
    specs = function.structured_input_signature[1]
    for each in manifest or [{"column": n, "input": n, "dtype": s.dtype} for n, s in specs.items()]:
        alias, cells = each["input"], frame[each["column"]]
        if each["dtype"] == "string":
            inputs[alias] = tf.constant(cells.astype(object).fillna("").astype(str).tolist())
        else:
            inputs[alias] = tf.constant(cells.to_numpy(float))
    return {key: value.numpy() for key, value in function(**inputs).items()}


def as_examples(frame):
    """Each row as a serialized tf.Example."""
    examples = []
    for row in frame.to_dict("records"):
        example = tf.train.Example()
        for name, value in row.items():
            if isinstance(value, str):
                example.features.feature[name].bytes_list.value.append(value.encode())
            elif pd.notna(value):
                example.features.feature[name].float_list.value.append(value)
        examples.append(example.SerializeToString())
    return tf.constant(examples)
