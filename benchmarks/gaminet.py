"""GAMI-Net's two training paths, and the paper's simulation."""

from argparse import Namespace

import numpy as np

import kxnn
from benchmarks.contestants import ours
from benchmarks.printing import header, row
from benchmarks.tables import SAMPLE, Task, real_tasks, simulated_task

TRUE_TERMS = {"x1", "x2", "x3", "x4", "x5", "x6", "x3 & x4", "x5 & x6"}


def simulation(seed: int) -> Task:
    return simulated_task("simulation", kxnn.datasets.gaminet_simulation, seed)


def paths(options: Namespace) -> None:
    header("Training paths", "Table", "Newton steps", "Backpropagation", "Both")
    for task in [*real_tasks(SAMPLE, options.data), simulation(0)]:
        start = ours(task, kxnn.GAMINet())
        both = ours(task, kxnn.GAMINet(hidden_units=(32, 32)))
        row(task.name, start, ours(task, kxnn.GAMINet(init="random")), both)


def recovery(options: Namespace) -> None:
    header(
        "GAMI-Net simulation",
        "init",
        "Seeds",
        "Exact terms",
        "Both pairs",
        "Mean MSE",
        "Worst",
        "Mean time",
    )
    for init, seeds in [("newton", 10), ("random", 5)]:
        results = [ours(simulation(seed), kxnn.GAMINet(init=init)) for seed in range(seeds)]
        found = [set(result.model.terms().term) for result in results]
        exact = sum(terms == TRUE_TERMS for terms in found)
        both = sum({"x3 & x4", "x5 & x6"} <= terms for terms in found)
        losses, seconds = [r.loss for r in results], np.mean([r.seconds for r in results])
        row(
            init,
            seeds,
            exact,
            both,
            f"{np.mean(losses):.4f}",
            f"{max(losses):.4f}",
            f"{seconds:.1f} s",
        )

    header("A target of pure noise", "Rows", "Columns", "Seeds of 10 with no term")
    for rows, columns in [(500, 10), (2000, 20), (8000, 100)]:
        empty = 0
        for seed in range(10):
            rng, model = np.random.default_rng(seed), kxnn.GAMINet()
            model.fit(rng.uniform(size=(rows, columns)), rng.normal(size=rows), verbose=0)
            empty += model.terms().empty
        row(rows, columns, empty)
