"""How often the 95% bands hold the true curve, and what they cost."""

from argparse import Namespace
from unittest import mock

import numpy as np
import pandas as pd

import kxnn
from benchmarks.contestants import ours, timed
from benchmarks.printing import header, row
from benchmarks.tables import SAMPLE, real_tasks
from kxnn.training import finish

ROWS, GROUPS, SEEDS = 2000, 200, 50
CURVES = {"a": lambda x: np.sin(2 * x), "b": lambda x: 0.5 * x, "c": np.abs, "d": np.tanh}
CASES = "Independent", "Correlation 0.8", "Two classes", "Groups", "Binding constraint"


def coverage(kind: type, case: str, seed: int) -> float:
    rng, curves, options, groups = np.random.default_rng(seed), dict(CURVES), {}, None
    z, noise = rng.normal(size=(ROWS, 4)), rng.normal(size=ROWS)
    if case == "Correlation 0.8":
        z = 0.8**0.5 * rng.normal(size=(ROWS, 1)) + 0.2**0.5 * z
    if case == "Groups":  # They share two columns, and half of the noise.
        groups = np.arange(ROWS) % GROUPS
        z[:, :2], noise = z[groups, :2], (noise + rng.normal(size=GROUPS)[groups]) / 2**0.5
    if case == "Binding constraint":  # One curve is flat for half of the rows.
        curves["c"] = lambda x: np.maximum(x, 0)
        options = {"monotone": dict.fromkeys("bcd", "increasing")}
    x = pd.DataFrame(z, columns=list(curves))
    eta = sum(curve(x[name].to_numpy()) for name, curve in curves.items())
    y = eta + rng.logistic(size=ROWS) > 0.8 if case == "Two classes" else eta + noise
    model, covered = kind(**options), []
    model.fit(x, y, groups=groups, verbose=0)
    for name, curve in curves.items():
        effect = model.effect(name)
        truth = curve(effect[name]) - curve(x[name]).mean()
        covered.append(truth.between(effect.lower, effect.upper).mean())
    return np.mean(covered)


def bands(options: Namespace) -> None:
    header(f"Coverage of 95% bands, {SEEDS} simulations", "Model", *CASES)
    for kind in (kxnn.GAMNet, kxnn.GAMINet, kxnn.NAM):
        shares = [np.mean([coverage(kind, case, s) for s in range(SEEDS)]) for case in CASES]
        row(kind.__name__, *(f"{share:.1%}" for share in shares))

    header("What bands add to a GAMI-Net fit", "Table", "Added time")
    for task in real_tasks(SAMPLE, options.data):
        with (
            mock.patch.object(finish, "posteriors", wraps=finish.posteriors) as joint,
            mock.patch.object(finish, "standard_errors", wraps=finish.standard_errors) as spy,
        ):
            whole = ours(task, kxnn.GAMINet()).seconds
        part = timed(finish.posteriors, *joint.call_args.args)
        part += timed(finish.standard_errors, *spy.call_args.args)
        row(task.name, f"{part / (whole - part):.0%}")
