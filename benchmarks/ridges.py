"""xNN and ExNN: finding directions, and real tables."""

import warnings
from argparse import Namespace

import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from skpp import ProjectionPursuitRegressor

import kxnn
from benchmarks.contestants import Result, ebm, mean_of, ours, timed
from benchmarks.printing import header, ratios, row
from benchmarks.ridge_data import GENERATORS, finds_basis, finds_structure
from benchmarks.tables import SAMPLE, Task, real_tasks, simulated_task

COLUMNS = [
    "Model",
    "Seeds",
    "Right ridges",
    "A basis",
    "Zeros on x8+",
    "Mean MSE",
    "Median",
    "Mean time",
]


def over_seeds(generator: str, kind: type, init: str, seeds: int) -> list:
    simulate = GENERATORS[generator]
    results, right, bases, zeros = [], 0, 0, 0
    for seed in range(seeds):
        results.append(ours(simulated_task(generator, simulate, seed), kind(init=init)))
        found, true = results[-1].model.directions(), simulate(seed=seed).directions
        right += true is not None and finds_structure(found, true)
        bases += true is not None and finds_basis(found, true)
        zeros += not found.iloc[7:].any().any()
    losses, seconds = [each.loss for each in results], np.mean([each.seconds for each in results])
    counts = [
        *(["", ""] if true is None else [right, bases]),
        "" if generator == "dense rotated" else zeros,
    ]
    figures = [f"{np.mean(losses):.4f}", f"{np.median(losses):.4f}", f"{seconds:.1f} s"]
    return [f"{kind.__name__}, {init}", seeds, *counts, *figures]


def simulations(options: Namespace) -> None:
    header("ExNN simulation", *COLUMNS)
    for kind, init, seeds in [
        (kxnn.ExNN, "newton", 20),
        (kxnn.ExNN, "random", 20),
        (kxnn.XNN, "newton", 20),
        (kxnn.XNN, "random", 20),
    ]:
        row(*over_seeds("paper", kind, init, seeds))
    peers = [
        ebm(simulated_task(f"ridges{s}", GENERATORS["paper"], s), not options.refit)
        for s in range(2)
    ]
    loss, seconds = np.mean([(each.loss, each.seconds) for each in peers], axis=0)
    row("EBM", len(peers), "", "", "", f"{loss:.4f}", "", f"{seconds:.1f} s")

    header("Other generators", "Data", *COLUMNS)
    for generator in list(GENERATORS)[1:]:
        for kind in (kxnn.ExNN, kxnn.XNN):
            row(generator, *over_seeds(generator, kind, "newton", 5))


def on_numbers(task: Task, estimator) -> Result:
    """A scikit-learn peer, behind the usual imputing, scaling and one-hot encoding."""
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    encode = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    train, test = encode.fit_transform(task.train), encode.transform(task.test)
    center, scale = (0, 1) if task.has_classes else (task.y.mean(), task.y.std())
    with warnings.catch_warnings(action="ignore"):
        seconds = timed(estimator.fit, train, (task.y - center) / scale)
    return Result(task.loss(center + scale * mean_of(estimator, task, test)), seconds)


def real(options: Namespace) -> None:
    header("Ridges on real tables", "Table", "ExNN", "xNN", "GAM-Net", "MLP", "Projection pursuit")
    gains = []
    for task in real_tasks(SAMPLE, options.data):
        own = [ours(task, kind()) for kind in (kxnn.ExNN, kxnn.XNN, kxnn.GAMNet)]
        network = MLPClassifier if task.has_classes else MLPRegressor
        settings = {"hidden_layer_sizes": (64, 64), "early_stopping": True, "random_state": 0}
        mlp = on_numbers(task, network(**settings))
        # That package's classifier gives no probabilities.
        pursuit = (
            "" if task.has_classes else on_numbers(task, ProjectionPursuitRegressor(random_state=0))
        )
        row(task.name, *own, mlp, pursuit)
        gains.append(own[0].loss / own[2].loss)
    print()
    ratios("ExNN's loss over GAM-Net's", gains)
