"""The best coefficients under linear inequalities, in the posterior's metric."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls

from kxnn.newton.posterior import Posterior
from kxnn.utils.types import Array

MOST_ROUNDS = 40


def project(
    posterior: Posterior,
    start: Array,
    violated: Callable[[Array], Array],
    rounds: int = MOST_ROUNDS,
) -> tuple[Array, float]:
    """The coefficients c nearest to `start` that break no constraint aᵀc ≥ 0, and the nats lost.

    There can be too many constraints to list, so `violated` gives the (coefficients, count)
    columns a of the worst ones at a point. They are added until none is left,
    or for so many `rounds`.
    """
    current, active = start, np.zeros((len(start), 0))
    margins, move = np.zeros(0), np.zeros((len(start), 1))
    for _ in range(rounds):
        cuts = violated(current)
        if not cuts.shape[1]:
            break
        whitened = posterior.whiten(cuts)
        lengths = np.linalg.norm(whitened, axis=0) + 1e-300
        active = np.column_stack([active, whitened / lengths])
        margins = np.concatenate([margins, start @ cuts / lengths])
        # The dual, min ½ λᵀ(AᵀA)λ + marginsᵀλ over λ ≥ 0, as non-negative least squares.
        factor = np.linalg.cholesky(active.T @ active + 1e-9 * np.eye(len(margins)))
        multipliers = nnls(factor.T, -np.linalg.solve(factor, margins), maxiter=50 * len(margins))[
            0
        ]
        move = active @ multipliers[:, None]
        current = start + posterior.whiten(move, transposed=True)[:, 0]
        active, margins = active[:, multipliers > 0], margins[multipliers > 0]
    return current, float(np.sum(move**2) / 2)
