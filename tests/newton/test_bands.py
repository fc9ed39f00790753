"""The bands of `effect`."""

import numpy as np
import pandas as pd
from conftest import fit

import kxnn


def test_every_term_has_a_band(model):
    for term in model.terms().term:
        effect = model.effect(term)
        assert ((effect.lower < effect.effect) & (effect.effect < effect.upper)).all()


def simulate(seed, correlation=0.0, rows=600):
    rng = np.random.default_rng(seed)
    z = np.sqrt(correlation) * rng.normal(size=(rows, 1)) + np.sqrt(1 - correlation) * rng.normal(
        size=(rows, 2)
    )
    x = pd.DataFrame(z, columns=["a", "b"])
    return x, fit(kxnn.GAMNet(), x, np.sin(2 * x.a) + x.b + rng.normal(0, 0.5, rows))


def test_bands_cover_the_truth():
    covered = []
    for seed in range(15):
        x, model = simulate(seed)
        effect = model.effect("a")
        truth = np.sin(2 * effect.a) - np.sin(2 * x.a).mean()
        covered.append(truth.between(effect.lower, effect.upper).mean())
    assert 0.88 < np.mean(covered) < 0.995


def test_bands_widen_with_correlation_and_narrow_with_rows():
    def width(**options):
        effect = simulate(0, **options)[1].effect("b")
        return (effect.upper - effect.lower).median()

    assert width(correlation=0.95) > 1.5 * width() > 3 * width(rows=10_000)
