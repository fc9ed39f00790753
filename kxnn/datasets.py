"""The simulations of the ExNN and GAMI-Net papers, with their true functions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kxnn.utils.types import Array

__all__ = ["Simulation", "exnn_simulation", "gaminet_simulation"]


@dataclass(frozen=True)
class Simulation:
    """Simulated rows, and the function that made them."""

    frame: pd.DataFrame
    """The features, named x1, x2, ..."""
    y: Array
    """The true function plus standard normal noise."""
    truth: Callable[[pd.DataFrame], Array]
    """The true function of any frame with these columns."""
    directions: pd.DataFrame | None = None
    """For a sum of ridge functions: features by ridges, with unit columns."""


def gaminet_simulation(rows: int = 8000, features: int = 100, seed: int = 0) -> Simulation:
    """Two main effects and two pairs among uniform features (Yang, Zhang and Sudjianto, 2020).

    y = 8(x₁ - ½)² + 0.1 exp(4 - 8x₂) + 3 sin(2πx₃x₄)
        + 5 exp(-2(2x₅ - 1)² - ½[15x₆ + 12(2x₅ - 1)² - 13]²) + ε
    """

    def truth(frame: pd.DataFrame) -> Array:
        x1, x2, x3, x4, x5, x6 = _first(frame, 6)
        bend = (2 * x5 - 1) ** 2
        banana = 5 * np.exp(-2 * bend - (15 * x6 + 12 * bend - 13) ** 2 / 2)
        return (
            8 * (x1 - 0.5) ** 2
            + 0.1 * np.exp(4 - 8 * x2)
            + 3 * np.sin(2 * np.pi * x3 * x4)
            + banana
        )

    if features < 6:
        raise ValueError(f"The function has six inputs: got features={features}.")
    rng = np.random.default_rng(seed)
    frame = _named(rng.uniform(size=(rows, features)))
    return Simulation(frame, truth(frame) + rng.normal(size=rows), truth)


def exnn_simulation(rows: int = 10_000, seed: int = 0) -> Simulation:
    """Four ridge functions of ten correlated features (Yang, Zhang and Sudjianto, 2020).

    y = 2x₁ + 0.2 exp(-4x₂) + 3(0.5x₃ + 0.5x₄)² + 2.5 sin(π(0.2x₅ + 0.3x₆ + 0.5x₇)) + ε
    """
    weights = np.zeros((10, 4))
    weights[np.arange(7), [0, 1, 2, 2, 3, 3, 3]] = [1, 1, 0.5, 0.5, 0.2, 0.3, 0.5]

    def truth(frame: pd.DataFrame) -> Array:
        a, b, c, d = weights.T @ _first(frame, 10)
        return 2 * a + 0.2 * np.exp(-4 * b) + 3 * c**2 + 2.5 * np.sin(np.pi * d)

    rng = np.random.default_rng(seed)
    frame = _named((rng.uniform(-1, 1, (rows, 10)) + rng.uniform(-1, 1, (rows, 1))) / 2)
    directions = pd.DataFrame(weights / np.linalg.norm(weights, axis=0), index=frame.columns)
    return Simulation(frame, truth(frame) + rng.normal(size=rows), truth, directions)


def _named(values: Array) -> pd.DataFrame:
    return pd.DataFrame(values, columns=[f"x{index + 1}" for index in range(values.shape[1])])


def _first(frame: pd.DataFrame, count: int) -> Array:
    return frame[[f"x{index + 1}" for index in range(count)]].to_numpy(float).T
