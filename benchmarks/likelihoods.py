"""NAM, count and cost families, and the coverage of bands."""

import warnings
from argparse import Namespace
from unittest import mock

import numpy as np
import pandas as pd
import statsmodels.api as sm
from interpret.glassbox import ExplainableBoostingRegressor
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import train_test_split

import kxnn
from benchmarks.contestants import ebm, for_ebm, ours, timed
from benchmarks.printing import header, row
from benchmarks.tables import SAMPLE, Task, packaged, real_tasks
from kxnn.training import finish

AMOUNTS = {
    "doctor visits": (("AER", "NMES1988", "visits"), "poisson", 1),
    "hospital days": (("COUNT", "azpro", "los"), "poisson", 1),
    "consultations": (("AER", "DoctorVisits", "visits"), "poisson", 1),
    "boating trips": (("AER", "RecreationDemand", "trips"), "poisson", 1),
    "medical costs": (("Ecdat", "MedExp", "med"), "tweedie", 1.5),
}
CURVES = {
    "a": lambda x: np.sin(2 * x),
    "b": lambda x: 0.5 * x,
    "c": lambda x: np.abs(x),
    "d": np.tanh,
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
        row(task.name, *own, ebm(task, options.cached, interactions=0))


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


def coverage(model: kxnn.AdditiveModel, correlation: float, seed: int) -> float:
    rng = np.random.default_rng(seed)
    z = correlation**0.5 * rng.normal(size=(2000, 1)) + (1 - correlation) ** 0.5 * rng.normal(
        size=(2000, 4)
    )
    x = pd.DataFrame(z, columns=list(CURVES))
    model.fit(
        x, sum(curve(x[name]) for name, curve in CURVES.items()) + rng.normal(size=2000), verbose=0
    )
    covered = []
    for name, curve in CURVES.items():
        effect = model.effect(name)
        truth = curve(effect[name]) - curve(x[name]).mean()
        covered.append(truth.between(effect.lower, effect.upper).mean())
    return np.mean(covered)


def bands(options: Namespace) -> None:
    header("Coverage of 95% bands, 50 simulations", "Model", "Independent", "Correlation 0.8")
    for kind in (kxnn.GAMNet, kxnn.GAMINet, kxnn.NAM):
        shares = [np.mean([coverage(kind(), rho, seed) for seed in range(50)]) for rho in (0, 0.8)]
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
