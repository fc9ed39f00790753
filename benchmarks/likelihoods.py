"""NAM, and count and cost families."""

import warnings
from argparse import Namespace

import numpy as np
import pandas as pd
import statsmodels.api as sm
from interpret.glassbox import ExplainableBoostingRegressor
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import train_test_split

import kxnn
from benchmarks.contestants import ebm, for_ebm, ours
from benchmarks.printing import header, row
from benchmarks.tables import Task, packaged, real_tasks

AMOUNTS = {
    "doctor visits": (("AER", "NMES1988", "visits"), "poisson", 1),
    "hospital days": (("COUNT", "azpro", "los"), "poisson", 1),
    "consultations": (("AER", "DoctorVisits", "visits"), "poisson", 1),
    "boating trips": (("AER", "RecreationDemand", "trips"), "poisson", 1),
    "medical costs": (("Ecdat", "MedExp", "med"), "tweedie", 1.5),
}


def steps() -> Task:
    def truth(x):
        return (np.floor(6 * x.a) % 2 + 2 * (x.b > 0.37) - (x.c > 0.8)).to_numpy()

    rng = np.random.default_rng(0)
    train, test = (
        pd.DataFrame(rng.uniform(size=(10_000, 3)), columns=list("abc")) for _ in range(2)
    )
    return Task(
        "steps", train, truth(train) + rng.normal(0, 0.5, len(train)), test, truth(test), True
    )


def nam(options: Namespace) -> None:
    header("NAM", "Table", "NAM", "NAM, random", "GAM-Net", "EBM without pairs")
    for task in [*real_tasks(["california", "credit"], options.data), steps()]:
        own = [ours(task, model) for model in (kxnn.NAM(), kxnn.NAM(init="random"), kxnn.GAMNet())]
        row(task.name, *own, ebm(task, not options.refit, interactions=0))


def deviances(source: tuple, family: str, power: float, seed: int) -> list[float]:
    frame, y = packaged(*source)
    numbers = sm.add_constant(pd.get_dummies(frame, drop_first=True).astype(float))
    train, test, glm_train, glm_test, y_train, y_test = train_test_split(
        frame, numbers, y, test_size=0.2, random_state=seed
    )
    model = kxnn.GAMINet(family=family)
    model.fit(train, y_train, verbose=0)
    objective = "poisson_deviance" if power == 1 else f"tweedie_deviance:variance_power={power}"
    with warnings.catch_warnings(action="ignore"):
        glm = sm.GLM(y_train, glm_train, sm.families.Tweedie(var_power=power)).fit()
        peer = ExplainableBoostingRegressor(objective=objective, n_jobs=-1).fit(
            for_ebm(train), y_train
        )
    means = model.predict(test), glm.predict(glm_test), peer.predict(for_ebm(test))
    return [mean_tweedie_deviance(y_test, mean, power=power) for mean in means]


def amounts(options: Namespace) -> None:
    header(
        "Mean test deviance, three splits",
        "Table",
        "Family",
        "GAMI-Net",
        "GLM",
        "EBM",
        "Over EBM's",
    )
    for name, (source, family, power) in AMOUNTS.items():
        means = np.mean([deviances(source, family, power, seed) for seed in range(3)], axis=0)
        row(name, family, *(f"{each:.4g}" for each in means), f"{means[0] / means[2]:.3f}")
