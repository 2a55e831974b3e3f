"""Minimize many functions of covariance factors at once, by Newton's method.

A factor Λ stands for the covariance ΛΛ'. It is unconstrained, so a zero variance or a correlation
of ±1 is an ordinary stationary point, and no bound is needed. Derivatives are finite differences
in coordinates that are recentred at every iteration: linear near zero and logarithmic far from it.
"""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from relimp_port.arrays import BoolArray, FloatArray, IntArray

type Factors = list[FloatArray]
# Maps factors and fit indices to the values and to estimates of their rounding errors.
type Objective = Callable[[Factors, IntArray], tuple[FloatArray, FloatArray]]

_MAX_ITERATIONS = 100
_MAX_HALVINGS = 12
_MAX_STEP = 1.0
_SADDLE_STEP = 0.25
# Newton's last step is still taken, which leaves an error of about its square.
_STEP_TOLERANCE = 5e-4
_DIFFERENCE_STEP_RANGE = 2e-4, 3e-2
# A fit whose line search fails has converged if the predicted decrease is below this.
_STALLED_DECREASE = 1e-6
# Beyond sinh(14) = 6e5 residual standard deviations, the residual is lost in rounding.
_MAX_LOG_SCALE = 14.0


def count_parameters(sizes: Sequence[int]) -> int:
    return sum(size * (size + 1) // 2 for size in sizes)


def count_stencil_points(parameter_count: int) -> int:
    return parameter_count * (parameter_count + 3) // 2


class _LocalCoordinates:
    """Lower-triangular perturbations of each factor, in the basis of its principal axes."""

    def __init__(self, factors: Factors, units: Factors) -> None:
        self._axes: Factors = []
        self.log_scales: list[FloatArray] = []
        for factor, unit in zip(factors, units, strict=True):
            if factor.shape[1] == 1:
                axes, scales = unit, np.abs(factor / unit)[:, 0]
            else:
                rotation, scales, _ = np.linalg.svd(np.linalg.solve(unit, factor))
                axes = unit @ rotation
            self._axes.append(axes)
            self.log_scales.append(np.arcsinh(scales))

    def build_factors(self, indices: IntArray, steps: FloatArray) -> Factors:
        """Return the factors of fit `indices[i]` after the step `steps[i]`."""
        factors: Factors = []
        start = 0
        for axes, all_log_scales in zip(self._axes, self.log_scales, strict=True):
            log_scales, size = all_log_scales[indices], all_log_scales.shape[1]
            diagonal = np.sinh(log_scales + steps[:, start : start + size])
            factor = diagonal[:, :, None] * np.eye(size)
            end = start + count_parameters([size])
            if size > 1:
                rows, columns = np.tril_indices(size, -1)
                factor[:, rows, columns] = (
                    np.cosh(log_scales[:, rows]) * steps[:, start + size : end]
                )
            factors.append(axes[indices] @ factor)
            start = end
        return factors


def _build_stencil(parameter_count: int) -> FloatArray:
    identity = np.eye(parameter_count)
    return np.array([*identity, *-identity, *(a + b for a, b in combinations(identity, 2))])


def _compute_newton_steps(
    differences: FloatArray, spacing: FloatArray, rounding_errors: FloatArray, parameter_count: int
) -> tuple[FloatArray, FloatArray]:
    """Return descent steps and their predicted decreases, from the stencil's `differences`."""
    forward, backward, mixed = np.split(differences, [parameter_count, 2 * parameter_count], axis=1)
    gradient = (forward - backward) / (2 * spacing[:, None])
    hessian = (forward + backward)[:, :, None] * np.eye(parameter_count)
    rows, columns = np.triu_indices(parameter_count, 1)
    hessian[:, columns, rows] = mixed - forward[:, rows] - forward[:, columns]
    curvatures, directions = np.linalg.eigh(hessian / spacing[:, None, None] ** 2)
    slopes = np.vecmat(gradient, directions)
    min_curvature = (rounding_errors / spacing**2)[:, None]
    lengths = np.abs(slopes) / np.maximum(np.abs(curvatures), min_curvature)
    # A zero variance always has a zero gradient, even where it is a maximum.
    is_concave = curvatures < -min_curvature
    lengths = np.clip(lengths, is_concave * _SADDLE_STEP, _MAX_STEP)
    decrease = np.vecdot(np.abs(slopes) - curvatures * lengths / 2, lengths)
    return np.matvec(directions, np.copysign(lengths, -slopes)), decrease


def minimize_factors(
    objective: Objective, start: Factors, compute_units: Callable[[Factors], Factors]
) -> tuple[Factors, FloatArray, BoolArray]:
    """Return the factors at a local minimum of each fit, the values, and which fits converged.

    `compute_units` gives each factor's size below which it has little effect on the objective.
    """
    factors = [factor.copy() for factor in start]
    parameter_count = count_parameters([factor.shape[1] for factor in factors])
    stencil = _build_stencil(parameter_count)
    pending: IntArray = np.arange(len(factors[0]))
    values, rounding_errors = objective(factors, pending)
    converged = np.zeros(len(pending), dtype=bool)
    pending = pending[np.isfinite(values)]
    for _ in range(_MAX_ITERATIONS):
        if not len(pending):
            break
        current = [factor[pending] for factor in factors]
        coordinates = _LocalCoordinates(current, compute_units(current))
        errors = rounding_errors[pending]
        # This balances the rounding and truncation errors of the gradient.
        spacing = np.clip(np.cbrt(errors / 16), *_DIFFERENCE_STEP_RANGE)
        repeated = np.repeat(np.arange(len(pending)), len(stencil))
        offsets = (spacing[:, None, None] * stencil).reshape(-1, parameter_count)
        neighbors, _ = objective(coordinates.build_factors(repeated, offsets), pending[repeated])
        differences = neighbors.reshape(len(pending), -1) - values[pending, None]
        is_valid = np.isfinite(differences).all(axis=1)
        is_valid &= np.hstack(coordinates.log_scales).max(axis=1) < _MAX_LOG_SCALE
        differences[~is_valid] = 0
        steps, decrease = _compute_newton_steps(differences, spacing, errors, parameter_count)
        is_final = (np.abs(steps).max(axis=1) < _STEP_TOLERANCE) | (decrease < errors)

        searching = np.flatnonzero(is_valid)
        for _ in range(_MAX_HALVINGS):
            if not len(searching):
                break
            fits = pending[searching]
            trial = coordinates.build_factors(searching, steps[searching])
            trial_values, trial_errors = objective(trial, fits)
            is_accepted = trial_values < values[fits] + is_final[searching] * errors[searching]
            accepted = fits[is_accepted]
            for factor, trial_factor in zip(factors, trial, strict=True):
                factor[accepted] = trial_factor[is_accepted]
            values[accepted] = trial_values[is_accepted]
            rounding_errors[accepted] = trial_errors[is_accepted]
            searching = searching[~is_accepted & ~is_final[searching]]
            steps[searching] /= 2

        is_final[searching] = decrease[searching] < _STALLED_DECREASE + 10 * errors[searching]
        converged[pending] = is_final & is_valid
        is_pending = is_valid & ~is_final
        is_pending[searching] = False
        pending = pending[is_pending]
    return factors, values, converged
