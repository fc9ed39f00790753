"""What a true constraint costs, and monotone peers on the credit table."""

from argparse import Namespace

import numpy as np
import pandas as pd
from scipy.special import expit

import kxnn
from benchmarks.contestants import boosted_trees, ebm, ours
from benchmarks.printing import header, row
from benchmarks.tables import Task, real_task

CREDIT = {"Amount": 1, "Debt": 1, "Expenses": 1, "Seniority": -1, "Income": -1, "Assets": -1}
TRUE_SHAPES = {
    "monotone": {"a": "increasing", "b": "decreasing", "c": "increasing"},
    "curvature": {"d": "convex"},
}


def shaped(seed: int, has_classes: bool) -> Task:
    def truth(x):
        return (
            4 * np.maximum(x.a - 0.4, 0) * x.e
            - np.tanh(8 * x.b - 4)
            + (x.c > 0.7)
            + 6 * (x.d - 0.4) ** 2
            - 1
        ).to_numpy()

    rng = np.random.default_rng(seed)
    train, test = (
        pd.DataFrame(rng.uniform(size=(5000, 8)), columns=list("abcdefgh")) for _ in range(2)
    )
    if has_classes:
        return Task(
            "binary",
            train,
            1.0 * (rng.random(5000) < expit(truth(train))),
            test,
            expit(truth(test)),
        )
    return Task("gaussian", train, truth(train) + rng.normal(size=5000), test, truth(test), True)


def shapes(options: Namespace) -> None:
    header(
        "True constraints, five seeds", "Model", "Target", "Free loss", "Constrained", "Time ratio"
    )
    for kind, init in [
        (kxnn.GAMINet, "newton"),
        (kxnn.GAMNet, "newton"),
        (kxnn.NAM, "newton"),
        (kxnn.GAMINet, "random"),
    ]:
        for has_classes in (False, True)[: 1 + (init == "newton")]:
            tasks = [shaped(seed, has_classes) for seed in range(5)]
            results = [
                [ours(task, kind(init=init, **each)) for each in ({}, TRUE_SHAPES)]
                for task in tasks
            ]
            (free, bound), seconds = np.mean(
                [[(r.loss, r.seconds) for r in each] for each in results], axis=0
            ).T
            row(
                f"{kind.__name__}, {init}",
                tasks[0].name,
                f"{free:.4f}",
                f"{bound:.4f}",
                f"{seconds[1] / seconds[0]:.2f}",
            )

    header("Credit, six monotone columns", "", "GAMI-Net", "EBM", "XGBoost")
    task = real_task("credit", None)
    signs = tuple(CREDIT.get(name, 0) for name in task.train)
    words = {name: "increasing" if sign > 0 else "decreasing" for name, sign in CREDIT.items()}
    row("free", ours(task, kxnn.GAMINet()), ebm(task, not options.refit), boosted_trees(task))
    peers = (
        ebm(task, not options.refit, monotone_constraints=signs),
        boosted_trees(task, monotone_constraints=signs),
    )
    row("monotone", ours(task, kxnn.GAMINet(monotone=words)), *peers)
