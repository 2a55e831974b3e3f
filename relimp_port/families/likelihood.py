"""A family's log-likelihood in the kernel's form, and the diagnosis of separation."""

from typing import NamedTuple, Self

import numpy as np
lazy from scipy.optimize import linprog

from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.kernels.glm_problem import GlmProblem

# Under separation, each Newton step still moves some row's linear predictor by about 1.
_SEPARATION_STEP_THRESHOLD = 0.1


class Likelihood(NamedTuple):
    """The mean log-likelihood of each member is that of `problem` plus `constants`."""

    problem: GlmProblem
    initial_intercepts: FloatArray  # (member, intercept)
    constants: FloatArray  # (member,)

    @classmethod
    def from_single_intercept(
        cls,
        design: FloatArray,
        response: FloatArray,
        offset: FloatArray,
        weights: FloatArray,
        initial_intercepts: FloatArray,
        constants: FloatArray,
        is_poisson: bool = False,
    ) -> Self:
        problem = GlmProblem(
            design=design,
            # Copies, because numba compiles again for a read-only or strided array.
            response=np.array(response, dtype=float),
            offset=np.array(offset),
            weights=np.ascontiguousarray(weights),
            segment_starts=np.array([0, len(response)]),
            intercept_indices=np.zeros((len(weights), 1), np.int64),
            gap_weights=np.zeros((len(weights), 0)),
            is_poisson=is_poisson,
        )
        return cls(problem, initial_intercepts[:, None], constants)


def _get_row_intercepts(problem: GlmProblem, members: slice) -> IntArray:
    return np.repeat(problem.intercept_indices[members], np.diff(problem.segment_starts), axis=1)


def detect_separation(problem: GlmProblem, last_steps: FloatArray) -> BoolArray:
    """Return whether each member's coefficients were still diverging when its fit ended."""
    intercept_count = problem.intercept_indices.shape[1]
    changes = last_steps[:, intercept_count:] @ problem.design
    changes += np.take_along_axis(last_steps, _get_row_intercepts(problem, slice(None)), axis=1)
    return np.any((np.abs(changes) > _SEPARATION_STEP_THRESHOLD) & (problem.weights > 0), axis=1)


def find_separating_columns(problem: GlmProblem) -> IntArray:
    """Return few columns along which member 0's likelihood never decreases; none if bounded.

    A linear programme finds the direction with the least absolute coefficients.
    """
    intercept_count = problem.intercept_indices.shape[1]
    intercepts = np.arange(intercept_count) == _get_row_intercepts(problem, slice(1)).T
    rows, is_used = np.hstack([intercepts, problem.design.T]), problem.weights[0] > 0
    must_not_decrease = is_used & (problem.response > 0)
    must_not_increase = is_used & ((problem.response < 1) | problem.is_poisson)
    signed_rows = np.unique(np.vstack([rows[must_not_decrease], -rows[must_not_increase]]), axis=0)
    constraints = np.hstack([signed_rows, -signed_rows])
    costs = np.tile(np.arange(rows.shape[1]) >= intercept_count, 2).astype(float)
    solution = linprog(
        costs, -constraints, np.zeros(len(constraints)), constraints.mean(axis=0)[None], [1.0]
    )
    if solution.x is None:
        return np.zeros(0, np.int64)
    magnitudes = solution.x.reshape(2, -1).sum(axis=0)[intercept_count:]
    return np.flatnonzero(magnitudes > 1e-7 * magnitudes.max())
