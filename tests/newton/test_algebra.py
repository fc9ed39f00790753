"""The Newton fit's shortcuts, against dense linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from kxnn.maths import kernels
from kxnn.maths.axes import Axis, interpolation, weighted_gram
from kxnn.newton.additive import AdditiveFit
from kxnn.newton.heights import HEIGHT_ODDS, HEIGHTS
from kxnn.newton.inequalities import project
from kxnn.newton.noise import RowNoise
from kxnn.newton.smoother import Smoother
from kxnn.newton.spectrum import Spectrum
from kxnn.newton.working import Problem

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


def at(residuals, weights):
    return Problem(weights * residuals, weights, RowNoise(weights, False))


def solved(seed):
    """The fit, its dense design and Hessian, and the problem."""
    designs, y, weights = problem(seed)
    fit = AdditiveFit(ROWS, 0.0)
    for key, design in enumerate(designs):
        fit.smoothers[key] = Smoother(design, [AXIS] * (1 + key // 2), kernels.Prior())
    for _ in range(12):
        fit.choose_bases(at(y - fit.eta(), weights))
        fit.learn_priors(own := at(y - fit.eta(), weights))
        fit.step(own, lambda eta: weights @ (y - eta) ** 2 / 2, fit.eta())
    dense = np.column_stack(
        [np.ones(ROWS), *(s.design @ s.spectrum.basis for s in fit.smoothers.values())]
    )
    return (
        fit,
        dense,
        dense.T @ (weights[:, None] * dense) + np.diag(fit.posterior(weights).precision),
        y,
        weights,
    )


def test_a_spectrum_diagonalises_the_prior_and_sums_the_evidence(seed):
    (design, *_), y, weights = problem(seed)
    factor = kernels.curves(AXIS, kernels.Prior())[0].factor
    spectrum = Spectrum.of(factor, weighted_gram(design, weights))
    columns = design @ spectrum.basis
    assert_allclose(columns.T @ (weights[:, None] * columns), np.eye(6), atol=1e-9)
    assert_allclose(weights @ columns, 0, atol=1e-9)
    centred = design @ factor - weights @ (design @ factor) / weights.sum()
    prior = columns.T @ (weights[:, None] * centred)
    assert_allclose(np.triu(prior @ prior.T, 1), 0, atol=1e-8)

    noise, heights = np.diag(1 / weights), HEIGHTS[:14]
    fits = [
        [
            stats.multivariate_normal(cov=noise + columns * height * each @ columns.T).logpdf(y)
            for each in spectrum.shapes
        ]
        for height in heights
    ]
    expected = special.logsumexp(fits, b=np.outer(HEIGHT_ODDS[:14], spectrum.odds))
    expected -= stats.multivariate_normal(cov=noise).logpdf(y)
    found = spectrum.judge((weights * y) @ columns, 1.0, np.inf).evidence
    assert found == pytest.approx(expected, abs=0.01)


def test_a_term_is_judged_with_the_others_marginalised_out(seed):
    fit, dense, hessian, y, weights = solved(seed)
    covariance, heard = np.linalg.inv(hessian), {}
    mean = covariance @ dense.T @ (weights * y)
    fit.posterior(weights).sweep(mean, lambda each, *cavity: heard.update({each: cavity}))
    for smoother, own in zip(fit.smoothers.values(), fit.split(np.arange(len(mean))), strict=True):
        # A component's score and information, where all others are part of the noise.
        others = np.delete(np.arange(len(mean)), own[0])
        prior = 1 / np.maximum(fit.posterior(weights).precision[others], 1e-6)
        noise = np.diag(1 / weights) + dense[:, others] * prior @ dense[:, others].T
        expected = np.linalg.solve(noise, dense[:, own[0]]) @ np.column_stack([y, dense[:, own[0]]])
        assert_allclose([each[0] for each in heard[smoother]], expected, rtol=0.03)


def test_steps_solve_all_terms_together(seed):
    fit, dense, hessian, y, weights = solved(seed)
    gap = fit.coefficients() - np.linalg.solve(hessian, dense.T @ (weights * y))
    assert gap @ hessian @ gap < 0.05  # In squared standard errors.


def test_the_posterior_is_the_inverse_hessian(seed):
    fit, _, hessian, _, weights = solved(seed)
    covariance, shares = np.linalg.inv(hessian), weights / weights.sum()
    for each in fit.smoothers.values():
        each.verdict = each.verdict._replace(doubt=0)
    found = fit.posterior(weights).table_variances(shares, np.zeros((len(hessian), 0)))
    places = fit.split(np.arange(len(hessian)))
    for smoother, own, variances in zip(fit.smoothers.values(), places, found, strict=True):
        basis = smoother.spectrum.basis - shares @ (smoother.design @ smoother.spectrum.basis)
        assert_allclose(
            variances, np.diag(basis @ covariance[np.ix_(own, own)] @ basis.T), rtol=0.08
        )


def test_the_projection_is_the_nearest_point_that_keeps_the_inequalities(seed):
    fit, _, _, _, weights = solved(seed)
    posterior, start = fit.posterior(weights), fit.coefficients()
    normals = np.zeros((len(start), 6))
    normals[fit.split(np.arange(len(start)))[0]] = np.diff(
        fit.smoothers[0].spectrum.basis, axis=0
    ).T
    found, nats, *_ = project(posterior, start, lambda at: normals[:, at @ normals < -1e-9])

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
