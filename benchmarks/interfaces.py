"""The time that each way of using a model takes."""

import gc
import resource
import subprocess
import sys
import tempfile
import warnings
from argparse import Namespace
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import kxnn
from benchmarks.contestants import ebm, for_ebm, mean_of, ours, timed
from benchmarks.printing import header, row
from benchmarks.tables import real_task, simulated_task


def fastest(function, *args, repeats: int = 3, **kwargs) -> float:
    return min(timed(function, *args, **kwargs) for _ in range(repeats))


def scoring(options: Namespace) -> None:
    header("Scoring, best of several calls", "Table", "Job", "kxnn", "EBM, 2 bags", "Speed-up")
    for task in (real_task(name, None) for name in ("telco", "computers")):
        model, peer = ours(task, kxnn.GAMINet()).model, ebm(task, outer_bags=2).model
        many = task.train.sample(1_000_000, replace=True, random_state=0)
        one, many_for_ebm, one_for_ebm = many[:1], for_ebm(many), for_ebm(many[:1])
        with tempfile.TemporaryDirectory() as folder:
            model.export(folder)
            served = tf.saved_model.load(folder).signatures["serving_default"]
        specs = served.structured_input_signature[1]
        inputs = {name: tf.constant(one[name].tolist(), spec.dtype) for name, spec in specs.items()}
        single = fastest(mean_of, peer, task, one_for_ebm, repeats=200)
        for job, own, theirs in [
            (
                "predict, 1M rows",
                fastest(model.predict, many),
                fastest(mean_of, peer, task, many_for_ebm),
            ),
            (
                "explain, 1M rows",
                fastest(model.explain, many),
                fastest(peer.eval_terms, many_for_ebm),
            ),
            ("predict, 1 row", fastest(model.predict, one, repeats=200), single),
            ("SavedModel, 1 row", fastest(served, **inputs, repeats=200), single),
        ]:
            row(
                task.name,
                job,
                f"{1000 * own:.4g} ms",
                f"{1000 * theirs:.4g} ms",
                f"{theirs / own:.2f}",
            )


def outputs(options: Namespace) -> None:
    task = real_task("bike" if options.data else "churn", options.data)
    model = ours(task, kxnn.GAMINet()).model
    header(f"Other jobs on {task.name}, {len(model.terms())} terms", "Job", "Time")
    many = task.train.sample(1_000_000, replace=True, random_state=0)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        folder = Path(scratch)
        task.train.assign(y=task.y).to_csv(folder / "t.csv", index=False)

        def command(*words):
            subprocess.run(
                [sys.executable, "-m", "kxnn_launcher", *words], capture_output=True, check=True
            )

        for job, function, *args in [
            ("report", kxnn.report, model, task.test, task.y_test, folder / "r.html"),
            ("reason codes, 1M rows", model.reason_codes, many),
            ("rating tables, gap on 1M rows", model.rating_tables, many),
            ("save", model.save, folder / "m.keras"),
            ("load", keras.saving.load_model, folder / "m.keras"),
            ("export", model.export, folder / "1"),
            ("scikit-learn fit", kxnn.sklearn.Regressor().fit, task.train, task.y),
            ("`kxnn --help`", command, "--help"),
            (
                "`kxnn fit`, with all its outputs",
                command,
                "fit",
                folder / "t.csv",
                "--target",
                "y",
                "--out",
                folder / "o",
            ),
            ("`kxnn predict`", command, "predict", folder / "o", folder / "t.csv"),
        ]:
            row(job, f"{timed(function, *args):.2f} s")
        print(f"\n- The report's size: {(folder / 'r.html').stat().st_size / 1e6:.1f} MB")

        long = simulated_task("long", kxnn.datasets.gaminet_simulation, 0)
        patient = kxnn.callbacks.EarlyStopping(150)
        plain, logged = (
            ours(long, kxnn.GAMINet(init="random"), callbacks=[patient, *board]).seconds
            for board in ([], [kxnn.callbacks.TensorBoard(folder / "logs")])
        )
        print(f"- TensorBoard adds {logged / plain - 1:.0%} to a fit of {plain:.0f} s")


def memory(options: Namespace) -> None:
    """Peak memory only rises, so this suite must run first in its process."""
    x, peaks = np.random.default_rng(0).normal(size=(500, 10)), []
    for seed in range(50):
        kxnn.sklearn.Regressor(random_state=seed).fit(
            x, x[:, 0] * (1 + x[:, 1]) + np.sin(9 * x[:, 2])
        ).predict(x)
        gc.collect()
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    print(
        f"\n- Peak memory after 10 and 50 scikit-learn fits: {peaks[9]:.0f} and {peaks[-1]:.0f} MB"
    )
