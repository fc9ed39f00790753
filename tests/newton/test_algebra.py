"""The Newton fit's shortcuts, against dense linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from kxnn.maths import kernels
from kxnn.maths.axes import Axis, interpolation, weighted_gram
from kxnn.newton.additive import AdditiveFit
from kxnn.newton.inequalities import project
from kxnn.newton.posterior import Posterior
from kxnn.newton.smoother import Smoother
from kxnn.newton.spectrum import Spectrum

pytestmark = pytest.mark.parametrize("seed", range(3))
ROWS, AXIS = 80, Axis.even(7)


def problem(seed):
    """Two correlated curves and their pair, a target, and weights that are 1 / its variance."""
    rng = np.random.default_rng(seed)
    first = rng.uniform(0, 6, ROWS)
    second = np.clip(first + rng.normal(0, 2, ROWS), 0, 6)
    weights = rng.uniform(2, 8, ROWS)
    y = np.sin(first) + second / 3 + (first - 3) * (second - 3) / 6 + rng.normal(0, weights**-0.5)
    sides = [[first], [second], [first, second]]
    return [interpolation(each, [7] * len(each)) for each in sides], y, weights


def solved(seed):
    """The fit, its dense design and Hessian, and the problem."""
    designs, y, weights = problem(seed)
    fit = AdditiveFit(ROWS, 0.0)
    for key, design in enumerate(designs):
        fit.smoothers[key] = Smoother(design, [AXIS] * (1 + key // 2), kernels.Prior())
    for _ in range(12):
        fit.choose_bases(weights * (y - fit.eta()), weights)
        fit.step(
            weights * (y - fit.eta()), weights, lambda eta: weights @ (y - eta) ** 2 / 2, fit.eta()
        )
    dense = np.column_stack(
        [np.ones(ROWS), *(s.design @ s.spectrum.basis for s in fit.smoothers.values())]
    )
    return fit, dense, dense.T @ (weights[:, None] * dense) + np.diag(fit.precision()), y, weights


def test_a_spectrum_diagonalises_the_prior_and_sums_the_evidence(seed):
    (design, *_), y, weights = problem(seed)
    factor = kernels.factors([AXIS], 80)[0]
    spectrum = Spectrum.of(factor, weighted_gram(design, weights))
    columns = design @ spectrum.basis
    assert_allclose(columns.T @ (weights[:, None] * columns), np.eye(6), atol=1e-9)
    assert_allclose(weights @ columns, 0, atol=1e-9)
    centred = design @ factor - weights @ (design @ factor) / weights.sum()
    prior = columns.T @ (weights[:, None] * centred)
    assert_allclose(np.triu(prior @ prior.T, 1), 0, atol=1e-8)

    noise, ratios = np.diag(1 / weights), spectrum.shrinkages / (1 - spectrum.shrinkages)
    odds = spectrum.log_weights + np.log1p(ratios).sum(axis=1) / 2
    fits = [
        stats.multivariate_normal(cov=noise + columns * each @ columns.T).logpdf(y)
        for each in ratios
    ]
    expected = special.logsumexp(fits + odds) - stats.multivariate_normal(cov=noise).logpdf(y)
    assert special.logsumexp(odds) == pytest.approx(0, abs=1e-5)
    assert spectrum.judge((weights * y) @ columns, np.inf, None)[0] == pytest.approx(
        expected, abs=1e-3
    )


def test_a_smoother_is_the_posterior_mean_of_its_prior(seed):
    (design, *_), y, weights = problem(seed)
    smoother, gradient = Smoother(design, [AXIS], kernels.Prior()), weights * y
    smoother.choose_basis(gradient, weights)
    smoother.update(gradient, weights)
    columns = design @ smoother.spectrum.basis
    covariance = columns / smoother.precision @ columns.T
    expected = covariance @ np.linalg.solve(covariance + np.diag(1 / weights), y)
    assert_allclose(design @ smoother.table, expected, atol=1e-6)
    assert_allclose(gradient, weights * (y - expected), atol=1e-5)


def test_steps_solve_all_terms_together(seed):
    fit, dense, hessian, y, weights = solved(seed)
    gap = fit.coefficients() - np.linalg.solve(hessian, dense.T @ (weights * y))
    assert gap @ hessian @ gap < 0.05  # In squared standard errors.


def test_the_posterior_is_the_inverse_hessian(seed):
    fit, _, hessian, _, weights = solved(seed)
    covariance, shares = np.linalg.inv(hessian), weights / weights.sum()
    found = Posterior(fit, weights).table_variances(shares)
    for (key, smoother), own in zip(
        fit.smoothers.items(), fit.split(np.arange(len(hessian))), strict=True
    ):
        basis = smoother.spectrum.basis - shares @ (smoother.design @ smoother.spectrum.basis)
        assert_allclose(
            found[key], np.diag(basis @ covariance[np.ix_(own, own)] @ basis.T), rtol=0.06
        )


def test_the_projection_is_the_nearest_point_that_keeps_the_inequalities(seed):
    fit, _, _, _, weights = solved(seed)
    posterior, start = Posterior(fit, weights), fit.coefficients()
    normals = np.zeros((len(start), 6))
    normals[fit.split(np.arange(len(start)))[0]] = np.diff(
        fit.smoothers[0].spectrum.basis, axis=0
    ).T
    found, nats = project(posterior, start, lambda at: normals[:, at @ normals < -1e-9])

    root = posterior.whiten(np.eye(len(start))).T
    rising = {"type": "ineq", "fun": lambda move: (start + root @ move) @ normals}
    best = optimize.minimize(
        lambda move: move @ move / 2,
        0 * start,
        jac=lambda move: move,
        constraints=rising,
        tol=1e-12,
    )
    assert nats == pytest.approx(best.fun, rel=1e-4)
    assert nats > 1
    assert_allclose(found, start + root @ best.x, atol=1e-3)
