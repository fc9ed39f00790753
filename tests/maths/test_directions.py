"""Sparse directions."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from kxnn.maths.directions import thresholded


def error(kernel):
    kernel = np.asarray(kernel, float)
    return np.abs(kernel.T @ kernel - np.eye(kernel.shape[1])).max()


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 8), st.integers(0, 4), st.floats(0, 0.5), st.integers(0, 999))
def test_thresholding_keeps_orthonormality(ridges, spare, least, seed):
    rng = np.random.default_rng(seed)
    near = np.eye(ridges + spare, ridges) + rng.normal(0, 0.15, (ridges + spare, ridges))
    assert error(thresholded(np.linalg.qr(near)[0], least, orthogonal=True)) < 1e-9
