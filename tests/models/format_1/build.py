"""Wrote this folder's files, with kxnn 0.2.0 (commit b740249). They are never written again."""

import json
import warnings
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier

import kxnn

HERE = Path(__file__).parent


def table(rows=400):
    """Made-up customers, with blanks, codes and rare levels."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"a": rng.integers(0, 30, rows) / 15 - 1, "b": rng.integers(0, 9, rows) - 4.0})
    x["shop"] = pd.Series([f"s{n}" for n in rng.zipf(1.4, rows)], dtype=object)
    x["years"] = rng.integers(1, 4, rows) * 1.0
    signal = np.sin(2 * x.a) + x.b / 4 + x.a * x.b / 3 + x.shop.isin(["s1", "s2"])
    x.loc[:19, "a"], x.loc[20:39, "b"] = np.nan, -9
    return x, signal.to_numpy() + rng.normal(0, 0.2, rows)


def models():
    x, y = table()
    small, random = {"hidden_units": (4,)}, {"init": "random", "special_values": {"b": [-9, -8]}}
    counts = np.random.default_rng(1).poisson(np.exp(y) * x.years)
    jobs = {
        "default": (kxnn.GAMINet(interactions=1), y, {}),
        "trained": (
            kxnn.GAMINet(interactions=1, monotone={"a": "increasing"}, **small, **random),
            y,
            {},
        ),
        "counts": (
            kxnn.GAMNet(family="negative_binomial", hidden_units=(), activation="tanh"),
            counts,
            {"exposure": "years"},
        ),
        "tasks": (
            kxnn.NAM(members=2, **small),
            pd.DataFrame({"p": y, "q": np.where(x.b > 0, -9 * y, np.nan)}),
            {},
        ),
        "nam": (kxnn.NAM(subnetworks=2, **small, **random), y > 0.5, {}),
        "exnn": (kxnn.ExNN(**small, **random), y, {}),
        "xnn": (kxnn.XNN(n_ridges=3, monotone_ridges=True, **small), y, {}),
    }
    for name, (model, target, options) in jobs.items():
        model.fit(x, target, epochs=60, verbose=0, **options)
        yield name, model
    booster = ExplainableBoostingClassifier(outer_bags=2, max_rounds=50, interactions=[(0, 1)])
    yield "ebm", kxnn.from_ebm(booster.fit(x, np.digitize(y, [0, 1])))


def answers(model):
    """Predictions, on a level that is new too, and each term's importance and bands."""
    x = table()[0][::8].reset_index(drop=True)
    x.loc[0, "shop"], x.loc[6, "b"] = "new", -8
    with warnings.catch_warnings(action="ignore"):
        found = {"predict": model.predict(x)}
        for term, importance in model.terms()[["term", "importance"]].to_numpy():
            bands = model.effect(term)[["effect", "lower", "upper"]].to_numpy()
            found[term] = np.append(importance, bands[:: 1 + len(bands) // 30])
    return {name: values.ravel().tolist() for name, values in found.items()}


if __name__ == "__main__":
    expected = {}
    for name, model in models():
        model.save(HERE / f"{name}.keras")
        expected[name] = answers(keras.saving.load_model(HERE / f"{name}.keras"))
    (HERE / "answers.json").write_text(json.dumps(expected) + "\n")
