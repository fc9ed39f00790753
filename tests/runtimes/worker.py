"""Fits models under a strategy, as a user's script would, and prints what came of them.

Arguments: "mirrored" or "cluster", a folder for this worker's files, and the jobs.
"""

import contextlib
import json
import os
import sys
from pathlib import Path

import keras
import tensorflow as tf

sys.path.insert(0, str(Path(__file__).parent.parent))
from conftest import fit, make_houses

import kxnn
from kxnn.models import MODELS


def outcome(model, frame, y):
    return {
        "terms": sorted(model.terms().term),
        "loss": model.evaluate(frame, y, return_dict=True)["loss"],
        "predictions": model.predict(frame[:50]).tolist(),
        "first_loss": model.history.history["loss"][0],
        "first_epoch": model.history.epoch[0],
    }


def run(job, strategy, folder):
    frame, _, y = make_houses(960)
    name, init, *extras = job.split("-")
    with strategy.scope():
        model = MODELS[name](init=init)
        if "compiled" in extras:
            model.compile(keras.optimizers.Adam(0.02), metrics=[keras.metrics.MeanAbsoluteError()])
    data, options = (frame, y), {"epochs": 12, "batch_size": 96, "callbacks": []}
    if name.endswith("xnn") and init == "random":
        options["epochs"] = 4  # Moving directions amplify rounding, on one machine too.
    if "stream" in extras:
        columns = {name: cells.to_numpy() for name, cells in frame.items()}
        data = (tf.data.Dataset.from_tensor_slices((columns, y)),)
        options["rows_in_memory"] = 500
    if "files" in extras:
        options["callbacks"] += [
            keras.callbacks.ModelCheckpoint(folder / "best.keras"),
            keras.callbacks.CSVLogger(folder / "log.csv"),
            keras.callbacks.BackupAndRestore(str(folder / "backup")),
            keras.callbacks.TensorBoard(folder / "logs"),
        ]
    if "willful" in extras and not model.workers.is_chief:
        options["callbacks"] += [kxnn.callbacks.Pruning(min_evidence=1e9)]
    if "shuffled" in extras and not model.workers.is_chief:
        data = frame[::-1], y[::-1]
    if "killed" in extras and not model.workers.is_chief:
        kill = keras.callbacks.LambdaCallback(on_epoch_begin=lambda e, _: e == 6 and os._exit(9))
        options["callbacks"].append(kill)
    with strategy.scope() if "scoped" in extras else contextlib.nullcontext():
        try:
            fit(model, *data, **options)
        except ValueError as error:
            return {"error": str(error)}
        if "files" in extras:
            model.save(folder / "model.keras")
            model.export(folder / "serving")
    return outcome(model, frame, y)


if __name__ == "__main__":
    if sys.argv[1] == "mirrored":
        (cpu,) = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(
            cpu, [tf.config.LogicalDeviceConfiguration()] * 2
        )
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    else:
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    assert strategy.num_replicas_in_sync == 2
    print(json.dumps({job: run(job, strategy, Path(sys.argv[2])) for job in sys.argv[3:]}))
