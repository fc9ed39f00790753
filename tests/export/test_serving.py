"""Exports outside Python's own loader, and against TF-Serving's protos."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from conftest import as_examples, fit, make_houses, serve
from numpy.testing import assert_allclose
from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2
from tensorflow_serving.apis import get_model_metadata_pb2, prediction_log_pb2

import kxnn
from kxnn.models import MODELS

pytestmark = pytest.mark.filterwarnings("ignore::kxnn.UnseenValuesWarning")
HERE = Path(__file__).parent.parent
ZOO = HERE.parent / "saved_models"


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """Each model for counts, and two for classes: the folder, a client's rows, and the answers."""
    frame, signal, prices = make_houses()
    frame.loc[:60, "age"] = -7
    frame["built on"] = pd.Timestamp("2020-01-01") - pd.to_timedelta(
        frame.pop("noise") + signal, "D"
    )
    frame["years"] = np.linspace(0.5, 2, len(frame))
    rows = frame[55:75].reset_index(drop=True)
    rows.loc[0, "district"], rows.loc[1, "district"], rows.loc[2, "area"] = "møøn", None, np.nan
    sent = rows.copy()
    sent["built_on"] = (sent.pop("built on") - pd.Timestamp(0)).dt.total_seconds()
    counts = {
        "y": np.random.default_rng(0).poisson(np.exp(signal / 2) * frame.years),
        "exposure": "years",
    }
    classes = {"y": pd.qcut(prices, 3, labels=list("abc"))}
    found = []
    for name, kind in MODELS.items():
        for family, data in [("poisson", counts), ("auto", classes)][
            : 1 + (name in ("gaminet", "exnn"))
        ]:
            model = fit(kind(family=family, special_values={"age": [-7]}), frame, **data)
            path = tmp_path_factory.mktemp(name)
            model.export(path)
            parts = model.explain(rows)[model.terms().term].to_numpy()
            parts = parts.reshape(len(rows), -1, parts.shape[1]).swapaxes(1, 2)
            found.append((path, sent, model.predict(rows), parts))
    return found


def signatures(path):
    saved = saved_model_pb2.SavedModel.FromString((path / "saved_model.pb").read_bytes())
    return saved.meta_graphs[0].signature_def


def check_runtime(exports, *command):
    jobs = []
    for path, sent, _, _ in exports:
        signature = signatures(path)["explain"]
        feeds = {
            info.name: (
                sent[name].fillna("") if info.dtype == tf.string else sent[name].astype(float)
            ).tolist()
            for name, info in signature.inputs.items()
        }
        fetches = [signature.outputs[name].name for name in ("prediction", "contributions")]
        jobs.append({"path": str(path), "feeds": feeds, "fetches": fetches})
    done = subprocess.run(
        [sys.executable, *command], input=json.dumps(jobs), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    for answers, (_, _, *expected) in zip(json.loads(done.stdout), exports, strict=True):
        for answer, wanted in zip(answers, expected, strict=True):
            assert_allclose(answer, wanted.ravel(), rtol=1e-5, atol=1e-5)


def test_v1_loader(exports):
    check_runtime(exports, HERE / "runtimes/v1_loader.py")


@pytest.mark.skipif("LIBTENSORFLOW" not in os.environ, reason="run by `make test-c-api`")
def test_c_api(exports):
    check_runtime(exports, HERE / "runtimes/c_api.py", os.environ["LIBTENSORFLOW"])


def test_text_and_examples(exports):
    for path, sent, prediction, _ in exports[:2]:
        loaded = tf.saved_model.load(path).signatures
        assert_allclose(serve(loaded["from_text"], sent)["prediction"], prediction, rtol=1e-6)
        assert_allclose(
            loaded["from_examples"](as_examples(sent))["prediction"], prediction, rtol=2e-3
        )


@pytest.mark.parametrize(
    ("signature", "column", "value"),
    [("explain", "area", np.inf), ("serving_default", "years", 0.0), ("from_text", "area", "big")],
)
def test_a_bad_value_voids_its_row_alone(signature, column, value, exports):
    path, sent, prediction, _ = exports[0]
    spoilt = sent.astype({column: object})
    spoilt.loc[5, column] = value
    served = serve(tf.saved_model.load(path).signatures[signature], spoilt)
    assert_allclose(served["prediction"], np.where(sent.index == 5, np.nan, prediction), rtol=1e-6)
    assert served["unseen"][5] == 1


def test_each_row_s_strange_values_are_counted(exports):
    for path, sent, _, _ in [exports[0], exports[-2]]:
        odd = sent.assign(age=sent.age.mask(sent.index.isin([0, 9]), 20_000))
        signatures = tf.saved_model.load(path).signatures
        counts = [
            serve(signatures[name], odd)["unseen"]
            for name in ("serving_default", "explain", "from_text")
        ]
        counts.append(signatures["from_examples"](as_examples(odd))["unseen"])
        assert_allclose(counts, [np.bincount([0, 0, 1, 2, 9], minlength=len(sent))] * 4)


@pytest.mark.parametrize("column", ["years", "area", "district"])
def test_inputs_of_different_lengths_are_refused(column, exports):
    path, sent, _, _ = exports[0]
    signature = tf.saved_model.load(path).signatures["serving_default"]
    inputs = {
        n: tf.constant(c.to_numpy(object if n == "district" else float))
        for n, c in sent[3:6].items()
    }
    with pytest.raises(tf.errors.InvalidArgumentError, match="lengths differ"):
        signature(**inputs | {column: inputs[column][:1]})


def test_signatures_and_warmup_suit_tf_serving(exports):
    areas = make_houses()[0].area
    for path, sent, _, _ in exports[:2]:
        served = get_model_metadata_pb2.SignatureDefMap(signature_def=dict(signatures(path)))
        for name in ("serving_default", "explain", "from_text", "from_examples"):
            signature: meta_graph_pb2.SignatureDef = served.signature_def[name]
            assert signature.method_name == tf.saved_model.PREDICT_METHOD_NAME
            tensors = [*signature.inputs.values(), *signature.outputs.values()]
            assert all(each.tensor_shape.dim[0].size == -1 for each in tensors)
        assert set(served.signature_def["explain"].inputs) == set(sent.columns)
        loaded = tf.saved_model.load(path).signatures
        records = list(tf.data.TFRecordDataset(path / "assets.extra/tf_serving_warmup_requests"))
        assert len(records) == 2
        for record in records:
            request = prediction_log_pb2.PredictionLog.FromString(
                record.numpy()
            ).predict_log.request
            inputs = {name: tf.make_ndarray(each) for name, each in request.inputs.items()}
            assert not areas.isin(inputs["area"]).any()
            assert np.isfinite(
                loaded[request.model_spec.signature_name](**inputs)["prediction"]
            ).all()


@pytest.fixture(params=MODELS)
def name(request):
    return request.param


def sample(name):
    return [
        json.loads((ZOO / name / each).read_text()) for each in ("request.json", "response.json")
    ]


def test_the_saved_zoo_still_loads_and_answers(name):
    request, response = sample(name)
    rows = pd.DataFrame(request["instances"])
    model = keras.saving.load_model(ZOO / name / "model.keras")
    expected = pd.DataFrame(response["predictions"])
    assert_allclose(model.predict(rows), expected.prediction, rtol=1e-5)
    assert model.verify()
    assert model.effect(model.terms().term[0]).upper.notna().all()
    signature = tf.saved_model.load(ZOO / name / "1").signatures[request["signature_name"]]
    assert_allclose(pd.DataFrame(serve(signature, rows))[expected.columns], expected, rtol=1e-5)


def test_models_config_serves_them_all():
    from google.protobuf import text_format
    from tensorflow_serving.config import model_server_config_pb2

    config = text_format.Parse(
        (ZOO / "models.config").read_text(), model_server_config_pb2.ModelServerConfig()
    )
    assert {each.name: each.base_path for each in config.model_config_list.config} == {
        name: f"/models/{name}" for name in MODELS
    }
    assert sum(each.stat().st_size for each in ZOO.rglob("*") if each.is_file()) < 5e6


@pytest.mark.skipif(
    "KXNN_SERVING_URL" not in os.environ, reason="needs a server with saved_models/"
)
def test_a_real_server(name):
    request, response = sample(name)
    url = f"{os.environ['KXNN_SERVING_URL']}/v1/models/{name}:predict"
    with urllib.request.urlopen(url, json.dumps(request).encode(), timeout=30) as answer:
        served, expected = (
            pd.DataFrame(each["predictions"]) for each in (json.load(answer), response)
        )
    assert_allclose(served[expected.columns], expected, rtol=1e-5)


def test_export_spares_other_folders(exports, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(FileExistsError):
        fit(kxnn.GAMNet(), np.eye(3), [1, 2, 3]).export(tmp_path)
    assert (tmp_path / "thesis.txt").exists()
