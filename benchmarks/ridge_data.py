"""Simulations for ridge models, beyond the paper's own."""

import dataclasses
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.linalg import subspace_angles
from scipy.special import expit

from kxnn.datasets import Simulation, exnn_simulation


def rotated(seed: int) -> Simulation:
    """Four dense orthonormal directions among ten Gaussian features."""
    names = [f"x{index + 1}" for index in range(10)]
    directions = np.linalg.qr(np.random.default_rng(seed % 1000).normal(size=(10, 4)))[0]

    def truth(frame):
        a, b, c, d = (frame.to_numpy() @ directions).T
        return a + 0.7 * b**2 + 1.5 * np.sin(1.5 * c) + 2 * np.exp(-(d**2))

    rng = np.random.default_rng([seed, 1])
    frame = pd.DataFrame(rng.normal(size=(10_000, 10)), columns=names)
    y = truth(frame) + rng.normal(size=len(frame))
    return Simulation(frame, y, truth, pd.DataFrame(directions, index=names))


def wide(seed: int) -> Simulation:
    """The paper's function among 50 features."""
    data = exnn_simulation(seed=seed)
    noise = np.random.default_rng([seed, 1]).uniform(-1, 1, (len(data.y), 40))
    frame = data.frame.join(pd.DataFrame(noise, columns=[f"x{index}" for index in range(11, 51)]))
    directions = data.directions.reindex(frame.columns, fill_value=0)
    return dataclasses.replace(data, frame=frame, directions=directions)


def binary(seed: int) -> Simulation:
    """The paper's function as a logit. The truth is the probability."""
    data = exnn_simulation(seed=seed)

    def truth(frame):
        return expit(data.truth(frame) - 1.5)

    y = np.random.default_rng([seed, 1]).random(len(data.y)) < truth(data.frame)
    return dataclasses.replace(data, y=1.0 * y, truth=truth)


def no_ridges(seed: int) -> Simulation:
    """A function that is no sum of ridges."""
    data = exnn_simulation(seed=seed)

    def truth(frame):
        return 6 * frame.x1 * frame.x2 * frame.x3 + 3 * np.hypot(frame.x4, frame.x5)

    y = truth(data.frame) + np.random.default_rng([seed, 1]).normal(size=len(data.y))
    return Simulation(data.frame, y.to_numpy(), lambda frame: truth(frame).to_numpy())


GENERATORS: dict[str, Callable[..., Simulation]] = {
    "paper": exnn_simulation,
    "dense rotated": rotated,
    "50 features": wide,
    "1,000 rows": lambda seed: exnn_simulation(1000, seed),
    "binary": binary,
    "no sum of ridges": no_ridges,
}


def finds_basis(found: pd.DataFrame, true: pd.DataFrame) -> bool:
    """Whether as many ridges as true ones span the same space, to cosine 0.99 in every angle."""
    return found.shape == true.shape and bool(np.cos(subspace_angles(found, true)).min() > 0.99)


def finds_structure(found: pd.DataFrame, true: pd.DataFrame) -> bool:
    """Whether there are as many ridges as true ones, each within cosine 0.99 of its own."""
    return found.shape == true.shape and bool((np.abs(true.T @ found).max(axis=1) > 0.99).all())
