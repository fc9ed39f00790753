"""Insurance tables: heavy tails beside a ridge GLM, and freMTPL2's published split."""

import warnings
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_poisson_deviance, mean_tweedie_deviance
from sklearn.model_selection import GridSearchCV, train_test_split

import kxnn
from benchmarks.contestants import timed
from benchmarks.printing import header, row
from benchmarks.tables import packaged, stored

SPLITS = 10


def deviances(frame: pd.DataFrame, y: np.ndarray, family: str, power: float, seed: int) -> list:
    numbers = pd.get_dummies(frame).astype(float)
    train, test, glm_train, glm_test, y_train, y_test = train_test_split(
        frame, (numbers - numbers.mean()) / numbers.std(), y, test_size=0.2, random_state=seed
    )
    model = kxnn.GAMINet(family=family)
    model.fit(train, y_train, verbose=0)
    glm = TweedieRegressor(power=power, link="log", solver="newton-cholesky")
    glm = GridSearchCV(glm, {"alpha": np.logspace(-3, 2, 8)}).fit(glm_train, y_train)
    means = model.predict(test), glm.predict(glm_test), np.full(len(test), y_train.mean())
    return [mean_tweedie_deviance(y_test, mean, power=power) for mean in means]


def heavy_tails(folder: Path | None) -> None:
    header(f"Heavy tails, {SPLITS} splits", "Table", "Family", "GAMI-Net", "Ridge GLM", "Constant")
    tables = {"medical costs": (*packaged("Ecdat", "MedExp", "med"), "tweedie", 1.5)}
    if folder:
        tables["fremtpl2_sev"] = *stored("fremtpl2_sev", "ClaimAmount", folder=folder), "gamma", 2
    for name, table in tables.items():
        means = np.mean([deviances(*table, seed) for seed in range(SPLITS)], axis=0)
        row(name, table[2], *(f"{each:.4g}" for each in means))


def motor_claims(folder: Path) -> None:
    header("freMTPL2", "Constraint", "Deviance × 100", "Terms", "Time", "DrivAge's band")
    frame, y = stored("fremtpl2_published", "ClaimNb", folder=folder)
    tests = frame.pop("is_test").to_numpy(bool)
    for monotone in ({}, {"BonusMalus": "increasing"}):
        model = kxnn.GAMINet(family="poisson", monotone=monotone)
        seconds = timed(model.fit, frame[~tests], y[~tests], exposure="Exposure", verbose=0)
        deviance = 100 * mean_poisson_deviance(y[tests], model.predict(frame[tests]))
        band = model.effect("DrivAge").eval("upper - effect").median()
        figures = f"{deviance:.3f}", len(model.terms()), f"{seconds:.1f} s", f"±{band:.3f}"
        row(", ".join(monotone) or "none", *figures)


def insurance(options: Namespace) -> None:
    with warnings.catch_warnings(action="ignore"):
        heavy_tails(options.data)
    if options.data:
        motor_claims(options.data)
