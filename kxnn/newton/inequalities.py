"""The best coefficients under linear inequalities, in the posterior's metric."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from kxnn.newton.posterior import Posterior
from kxnn.utils.types import Array

MOST_ROUNDS = 60


class Projection(NamedTuple):
    point: Array
    nats: float
    """What the move to it loses."""
    binding: Array
    """The (coefficients, count) normals of the constraints that it touches."""
    force: Array
    """The score that would move the free solution there."""


def project(
    posterior: Posterior,
    start: Array,
    violated: Callable[[Array], Array],
    rounds: int = MOST_ROUNDS,
    likely: Array | None = None,
) -> Projection:
    """The coefficients c nearest to `start` that break no constraint aᵀc ≥ 0.

    There can be too many constraints to list, so `violated` gives the (coefficients, count)
    columns a of the worst ones at a point. They are added to the `likely` ones until none is left,
    or for so many `rounds`.
    """
    point, normals, multipliers = start, np.zeros((len(start), 0)), np.zeros(0)
    whitened, gram = normals, np.zeros((0, 0))
    for turn in range(rounds):
        is_warm = not turn and likely is not None and likely.size
        cuts = np.asarray(likely) if is_warm else violated(point)
        if not cuts.size:
            break
        new = posterior.whiten(cuts)
        lengths = np.linalg.norm(new, axis=0) + 1e-300
        normals, new = np.column_stack([normals, cuts / lengths]), new / lengths
        shared = whitened.T @ new
        gram = np.block([[gram, shared], [shared.T, new.T @ new]])
        # The dual, min ½ λᵀ(AᵀA)λ + λᵀAᵀc over λ ≥ 0, as non-negative least squares.
        factor = np.linalg.cholesky(gram + 1e-9 * np.eye(len(gram)))
        target = -solve_triangular(factor, start @ normals, lower=True)
        multipliers = nnls(factor.T, target, maxiter=50 * len(gram))[0]
        binds = multipliers > 0
        normals, whitened = normals[:, binds], np.column_stack([whitened, new])[:, binds]
        gram, multipliers = gram[np.ix_(binds, binds)], multipliers[binds]
        point = start + posterior.whiten(whitened @ multipliers, transposed=True)
    nats = float(multipliers @ gram @ multipliers) / 2
    return Projection(point, nats, normals, normals @ multipliers)
