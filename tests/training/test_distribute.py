"""Two devices, and two worker processes on loopback, against one."""

import functools
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import keras
import pytest
import tensorflow as tf
from conftest import make_houses
from numpy.testing import assert_allclose
from runtimes import worker
from tensorflow.core.protobuf import saved_model_pb2

JOBS = [
    "gaminet-random",
    "nam-random",
    "exnn-random",
    "gaminet-newton-stream",
    "exnn-newton-compiled",
]
ON_A_CLUSTER = ["gaminet-newton-willful-files-compiled-scoped", "gamnet-newton-shuffled"]


def start(kind, folder, jobs, **environment):
    folder.mkdir(exist_ok=True)
    command = [sys.executable, worker.__file__, kind, folder, *jobs]
    with folder.with_suffix(".log").open("w") as log:
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, env=os.environ | environment
        )


def start_cluster(folder, jobs):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": i}} for i in range(2)]
    return [
        start("cluster", folder / str(index), jobs, TF_CONFIG=json.dumps(config))
        for index, config in enumerate(configs)
    ]


def results(processes):
    try:
        printed = [each.communicate(timeout=400)[0] for each in processes]
    finally:
        for each in processes:
            each.kill()
    for each in processes:
        assert each.returncode == 0, Path(each.args[3]).with_suffix(".log").read_text()[-3000:]
    return [json.loads(each.splitlines()[-1]) for each in printed]


@functools.cache
def alone(job):
    return json.loads(json.dumps(worker.run(job, tf.distribute.get_strategy(), None)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("workers")


@pytest.fixture(scope="module")
def cluster(folder):
    return results(start_cluster(folder, JOBS + ON_A_CLUSTER))


@pytest.fixture(scope="module")
def mirrored(folder):
    return results([start("mirrored", folder / "mirrored", JOBS)])


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("strategy", ["mirrored", "cluster"])
def test_replicas_fit_the_model_of_one(strategy, job, request):
    first, *others = (each[job] for each in request.getfixturevalue(strategy))
    assert all(each == first for each in others)
    assert first["terms"] == alone(job)["terms"]
    assert first["loss"] == pytest.approx(alone(job)["loss"], rel=0.01)
    # Later epochs amplify rounding. The first shows that every batch statistic is global.
    assert first["first_loss"] == pytest.approx(alone(job)["first_loss"], rel=1e-4)


def test_the_chief_decides_and_writes(cluster, folder):
    chief, other = (each["gaminet-newton-willful-files-compiled-scoped"] for each in cluster)
    assert chief["predictions"] == other["predictions"]
    assert other["terms"] == alone("gaminet-newton")["terms"]
    assert not list((folder / "1").iterdir())
    assert {"best.keras", "log.csv", "logs"} < {each.name for each in (folder / "0").iterdir()}
    loaded = keras.saving.load_model(folder / "0/model.keras")
    assert_allclose(loaded.predict(make_houses(960)[0][:50]), chief["predictions"])


def test_an_export_is_tied_to_no_device(cluster, folder):
    saved = saved_model_pb2.SavedModel.FromString(
        (folder / "0/serving/saved_model.pb").read_bytes()
    )
    functions = saved.meta_graphs[0].graph_def.library.function
    scoring = [f for f in functions if "traced_" not in f.signature.name]
    assert {node.device for each in scoring for node in each.node_def} == {""}


def test_workers_with_different_rows_are_refused(cluster):
    assert all("different rows" in each["gamnet-newton-shuffled"]["error"] for each in cluster)


def test_a_killed_worker_resumes_from_the_backup(tmp_path):
    chief, other = start_cluster(tmp_path, ["gaminet-random-files-killed"])
    try:
        other.communicate(timeout=300)
    finally:
        for each in (chief, other):
            each.kill()
            each.communicate()
    assert other.returncode == 9
    job = "gaminet-random-files-scoped"
    first, second = (each[job] for each in results(start_cluster(tmp_path, [job])))
    assert first == second
    assert first["first_epoch"] == 6
    assert "area & garden" in first["terms"]
    assert first["loss"] < 1.1 * alone("gaminet-random")["loss"]
