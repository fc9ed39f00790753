"""GAMI-Net's two training paths, and the paper's simulation."""

from argparse import Namespace

import numpy as np

import kxnn
from benchmarks.contestants import ours
from benchmarks.printing import header, row
from benchmarks.suite import each_table, summarise
from benchmarks.tables import Task, simulated_task

INITS = "newton", "random"
TRUE_TERMS = {"x1", "x2", "x3", "x4", "x5", "x6", "x3 & x4", "x5 & x6"}


def simulation(seed: int) -> Task:
    return simulated_task("simulation", kxnn.datasets.gaminet_simulation, seed)


def _trends(task: Task, model: kxnn.AdditiveModel) -> dict[str, str]:
    """The three numeric columns whose curves have the clearest trends, with their directions."""
    parts, numbers = model.explain(task.train), task.train.select_dtypes("number")
    trends = parts.corrwith(numbers, method="spearman").dropna()
    sizes = (trends * parts.std())[trends.index[trends.abs() > 0.8]]
    largest = sizes.abs().nlargest(3).index
    return {name: "increasing" if sizes[name] > 0 else "decreasing" for name in largest}


def _against_newton(title: str, options: Namespace, is_monotone: bool) -> None:
    def compare(tasks: list[Task], refit: bool) -> dict[str, float]:
        task = tasks[0]
        monotone = _trends(task, ours(task, kxnn.GAMNet()).model) if is_monotone else {}
        start, own = (ours(task, kxnn.GAMINet(init=i, monotone=monotone)) for i in INITS)
        return {"Seconds": own.seconds, "Loss over the Newton start's": own.loss / start.loss}

    summarise(title, each_table(title, compare, options))


def from_random(options: Namespace) -> None:
    _against_newton("From random weights", options, is_monotone=False)


def from_random_monotone(options: Namespace) -> None:
    _against_newton("From random weights, monotone", options, is_monotone=True)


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
    for init, seeds in [("newton", 10), ("random", 10)]:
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
