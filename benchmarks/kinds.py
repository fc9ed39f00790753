"""Whether HybridNet finds the true terms, and keeps to curves where curves are all there is."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import kxnn
from benchmarks.contestants import ours
from benchmarks.printing import header, row
from benchmarks.tables import simulated_task
from kxnn.datasets import Simulation, exnn_simulation, gaminet_simulation


def simulation(
    truth: Callable, columns: int, rows: int, seed: int, shared: float = 0.0
) -> Simulation:
    """Columns from -1 to 1, of which a `shared` part is common to all, and noise N(0, 1)."""
    rng = np.random.default_rng(seed)
    values = (1 - shared) * rng.uniform(-1, 1, (rows, columns)) + shared * rng.uniform(
        -1, 1, (rows, 1)
    )
    frame = pd.DataFrame(values, columns=[f"x{each + 1}" for each in range(columns)])
    return Simulation(frame, truth(frame) + rng.normal(size=rows), truth)


def four_kinds(x: pd.DataFrame) -> np.ndarray:
    index = 0.6 * x.x8 - 0.5 * x.x9 + 0.5 * x.x10 + 0.4 * x.x11
    curves = np.sin(3 * x.x1) + 1.5 * x.x2**2
    return np.array(curves + 2 * x.x3 * x.x4 + 3 * x.x5 * x.x6 * x.x7 + np.sin(3 * index))


def six_curves(x: pd.DataFrame) -> np.ndarray:
    bent = np.sin(3 * x.x1) + 1.5 * x.x2**2 + np.exp(x.x3) + np.abs(x.x4)
    return np.array(bent + x.x5 + (x.x6 > 0.3))


def fading_lines(x: pd.DataFrame) -> np.ndarray:
    """A straight sum is a ridge too, but curves are the simpler kind."""
    return x.to_numpy() @ 0.75 ** np.arange(x.shape[1])


TRUTHS = {
    "GAMI-Net's": (
        gaminet_simulation,
        [{"x1", "x2", "x3", "x4", "x5", "x6", "x3 & x4", "x5 & x6"}],
    ),
    # A ridge in two columns is also two curves and a pair.
    "ExNN's": (
        exnn_simulation,
        [{"x1", "x2", "x5 + x6 + x7", *own} for own in (["x3 + x4"], ["x3", "x4", "x3 & x4"])],
    ),
    "Four kinds among 25 noise columns": (
        partial(simulation, four_kinds, 36, 8000),
        [{"x1", "x2", "x3 & x4", "x5 & x6 & x7", "x8 + x9 + x10 + x11"}],
    ),
}
ADDITIVE = {
    "Six curves among 25 noise columns": partial(simulation, six_curves, 31, 5000),
    "Six curves, correlated": partial(simulation, six_curves, 6, 2000, shared=0.5),
    "Fifteen fading lines, correlated": partial(simulation, fading_lines, 15, 3000, shared=0.4),
}


def found(name: str, simulate: Callable, seed: int) -> tuple[pd.DataFrame, float]:
    model = kxnn.HybridNet()
    loss = ours(simulated_task(name, simulate, seed), model).loss
    return model.terms(), loss


def names(terms: pd.DataFrame) -> set[str]:
    signs = np.where(terms.kind == "ridge", " + ", " & ")
    return set(map(str.join, signs, terms.features))


def kinds(options: Namespace) -> None:
    header("HybridNet on simulations", "Truth", "Seeds with exactly the true terms", "MSE")
    for name, (simulate, forms) in TRUTHS.items():
        terms, losses = zip(*(found(name, simulate, seed) for seed in range(10)), strict=True)
        row(name, f"{sum(names(each) in forms for each in terms)} of 10", f"{np.mean(losses):.4f}")
    header("HybridNet on additive truths", "Truth", "Seeds with no triple or ridge", "With no pair")
    for name, simulate in ADDITIVE.items():
        kept = [set(found(name, simulate, seed)[0].kind) for seed in range(20)]
        counts = (sum(each <= allowed for each in kept) for allowed in ({"main", "pair"}, {"main"}))
        row(name, *(f"{count} of 20" for count in counts))
