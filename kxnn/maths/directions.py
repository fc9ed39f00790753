"""Steps for a (features, ridges) matrix W of unit, and perhaps orthogonal, directions."""

import numpy as np

from kxnn.utils.types import Array

NEGLIGIBLE = 1e-5


def constraints(directions: Array, orthogonal: bool) -> tuple[Array, Array]:
    """The errors in WᵀW = I, on its diagonal alone unless `orthogonal`, and their Jacobian."""
    features, ridges = directions.shape
    first, second = np.triu_indices(ridges) if orthogonal else (np.arange(ridges),) * 2
    jacobian = np.zeros((len(first), features, ridges))
    jacobian[np.arange(len(first)), :, first] += directions[:, second].T
    jacobian[np.arange(len(first)), :, second] += directions[:, first].T
    errors = (directions.T @ directions - np.eye(ridges))[first, second]
    return errors, jacobian.reshape(len(first), directions.size)


def retract(directions: Array, orthogonal: bool) -> Array:
    """The nearest matrix with unit, or orthonormal, columns."""
    if not orthogonal:
        return directions / np.linalg.norm(directions, axis=0)
    left, _, right = np.linalg.svd(directions, full_matrices=False)
    return left @ right


def thresholded(directions: Array, least: float, orthogonal: bool) -> Array:
    """Zero the weights below `least`, and restore the constraints without refilling a zero.

    Where no orthonormal matrix has that pattern of zeros, the threshold is lowered until one does.
    """
    sizes = np.abs(directions)
    floors = np.clip(least, NEGLIGIBLE, sizes.max(axis=0) / 2)
    result = directions * (sizes >= floors)
    used = result.any(axis=1)
    for _ in range(60):
        errors, jacobian = constraints(result[used], orthogonal)
        if np.abs(errors).max(initial=0) < 1e-12:
            return result
        jacobian *= result[used].ravel() != 0
        multipliers = np.linalg.solve(jacobian @ jacobian.T + 1e-14 * np.eye(len(errors)), errors)
        result[used] -= (multipliers @ jacobian).reshape(-1, directions.shape[1])
        result[np.abs(result) < floors] = 0
        if np.abs(result - directions).max() > 0.5 + least * len(directions) ** 0.5:
            break
    if least < NEGLIGIBLE:
        return retract(directions, orthogonal)
    return thresholded(directions, least / 3, orthogonal)


def completed(directions: Array, count: int, rng: np.random.Generator) -> Array:
    """`count` more unit columns, orthogonal to these and to each other."""
    candidates = np.column_stack([directions, rng.normal(size=(len(directions), count))])
    return np.linalg.qr(candidates)[0][:, directions.shape[1] :]


def gauss_newton(
    directions: Array, gradient: Array, information: Array, precision: Array, orthogonal: bool
) -> Array:
    """The step along the constraints, under a normal prior with each weight's `precision`."""
    _, jacobian = constraints(directions, orthogonal)
    # Damping bounds the step of a ridge whose direction the data hardly determine.
    hessian = information + np.diag(precision.ravel() + 10 + 1e-5 * np.diag(information))
    system = np.block([[hessian, jacobian.T], [jacobian, np.zeros((len(jacobian),) * 2)]])
    target = np.concatenate([(gradient - precision * directions).ravel(), np.zeros(len(jacobian))])
    step = np.linalg.solve(system, target)[: directions.size].reshape(directions.shape)
    return step / max(1, 2 * np.linalg.norm(step, axis=0).max())
