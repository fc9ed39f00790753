"""Surrogates."""

import numpy as np

import kxnn


def test_surrogate(kind):
    from sklearn.linear_model import LogisticRegression

    x = np.random.default_rng(0).normal(size=(1000, 3))
    box = LogisticRegression().fit(x, x[:, 0] + x[:, 1] > x[:, 2] ** 2)
    assert kxnn.surrogate(kind(), box, x, verbose=0).fidelity > 0.98
    noise = kxnn.surrogate(kind(), lambda x: np.sin(1e6 * x.sum(1)), x, verbose=0)
    assert noise.fidelity < 0.05
