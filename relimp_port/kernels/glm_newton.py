"""Newton's method for a sequence of subsets of a generalised linear model.

Each subset starts from its parent: the nearest earlier subset, on the path from the root,
that it contains. The parent's gradient and the previous Cholesky factor, extended by the
new columns, give a first step without evaluating the likelihood. The Hessian is computed
again only when that costs less than the iterations that it saves.
"""

import math
from typing import NamedTuple

from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.kernels.compiler import compile_kernel, inline_kernel
from relimp_port.kernels.glm_problem import GlmProblem
from relimp_port.kernels.glm_rows import (
    Workspace,
    compute_hessian_rows,
    evaluate_candidate,
    extend_gradient,
    has_curvature_dropped,
    pack_rows,
)

MAX_EVALUATIONS = 500
# Gives dependent columns a factor. It changes the steps, but not their limit.
_RELATIVE_RIDGE, _ABSOLUTE_RIDGE = 1e-13, 1e-30
_ROUNDING_ERROR = 1e-13
_SLOW_CONTRACTION = 0.1
_MAX_HIDDEN_DECREMENT = 20  # In tolerances: the bound on the decrement with the exact Hessian.
# A Hessian costs about one more evaluation for each of this many parameters.
_PARAMETERS_PER_EVALUATION = 16


class SubsetTree(NamedTuple):
    """The state of each subset's fit, at the last point evaluated. Subset 0 is the root."""

    parents: IntArray  # (subset,)
    sizes: IntArray  # (subset,)
    child_columns: BoolArray  # (subset, column)
    coefficients: FloatArray  # (subset, parameter)
    gradients: FloatArray  # (subset, parameter)
    likelihoods: FloatArray  # (subset,)


@inline_kernel
def _link_subsets(included: BoolArray, tree: SubsetTree) -> None:
    """Fill `parents` and `child_columns`. Every subset must contain subset 0."""
    for subset in range(len(included)):
        parent, column = max(subset - 1, 0), 0
        while parent and column < included.shape[1]:
            if included[parent, column] and not included[subset, column]:
                parent, column = tree.parents[parent], 0
            else:
                column += 1
        tree.parents[subset] = parent
        for column in range(included.shape[1]):
            tree.child_columns[subset, column] = False
            tree.child_columns[parent, column] |= included[subset, column]


@inline_kernel
def _get_band_start(workspace: Workspace, row: int) -> int:
    """Return the first nonzero column of a row of the factor. Only adjacent intercepts interact."""
    return max(row - 1, 0) if row < workspace.intercept_count else 0


@inline_kernel
def _factor_hessian(workspace: Workspace, start: int, stop: int) -> None:
    """Compute the rows [start, stop) of the Cholesky factor, with its diagonal inverted."""
    compute_hessian_rows(workspace, start, stop)
    factor = workspace.factor
    for row in range(start, stop):
        if workspace.cancelled[0]:
            return
        ridge = factor[row, row] * _RELATIVE_RIDGE + _ABSOLUTE_RIDGE
        for column in range(_get_band_start(workspace, row), row + 1):
            entry = factor[row, column]
            for inner in range(_get_band_start(workspace, column), column):
                entry -= factor[row, inner] * factor[column, inner]
            if column < row:
                factor[row, column] = entry * factor[column, column]
            else:
                factor[row, row] = 1 / math.sqrt(max(entry, 0.0) + ridge)


@inline_kernel
def _solve_step(workspace: Workspace, size: int) -> float:
    """Fill `step` from `gradient`, and return the Newton decrement."""
    factor, step, decrement = workspace.factor, workspace.step, 0.0
    for row in range(size):
        entry = workspace.gradient[row]
        for column in range(_get_band_start(workspace, row), row):
            entry -= factor[row, column] * step[column]
        step[row] = entry * factor[row, row]
        decrement += step[row] * step[row]
    for row in range(size - 1, -1, -1):
        step[row] *= factor[row, row]
        for column in range(_get_band_start(workspace, row), row):
            step[column] -= factor[row, column] * step[row]
    return decrement


@inline_kernel
def _is_hessian_stale(
    workspace: Workspace, previous: float, decrement: float, tolerance: float, size: int
) -> bool:
    """Return whether the factored Hessian cannot confirm convergence, or reaches it too slowly."""
    if decrement < tolerance:
        # Near separation, the curvature falls so fast that an old Hessian hides the decrement.
        return has_curvature_dropped(workspace, decrement / (_MAX_HIDDEN_DECREMENT * tolerance))
    contraction = decrement / previous
    evaluations = 1 + size // _PARAMETERS_PER_EVALUATION
    return contraction > _SLOW_CONTRACTION or decrement * contraction**evaluations > tolerance


@inline_kernel
def _maximize_likelihood(
    workspace: Workspace,
    tree: SubsetTree,
    subset: int,
    tolerance: float,
    rounding_error: float,
) -> float:
    """Iterate from the state in `tree`, and return the maximum, or NaN without convergence."""
    coefficients, size = tree.coefficients[subset], tree.sizes[subset]
    parameters, step = workspace.parameters, workspace.step
    factored_size, decrement = size, math.inf
    if subset:
        factored_size = tree.sizes[tree.parents[subset]]
    is_evaluated = False
    for _ in range(MAX_EVALUATIONS):
        if factored_size < size:
            _factor_hessian(workspace, factored_size, size)
            factored_size, decrement = size, _solve_step(workspace, size)
        if workspace.cancelled[0]:
            break
        if is_evaluated and decrement < tolerance:
            return float(tree.likelihoods[subset] + decrement / 2)
        for position in range(size):
            parameter = parameters[position]
            workspace.candidate[parameter] = coefficients[parameter] + step[position]
        likelihood = evaluate_candidate(workspace, size)
        if not likelihood >= tree.likelihoods[subset] - rounding_error:
            # A first step that fails came from another subset's Hessian, so it is discarded.
            for position in range(size):
                step[position] = step[position] / 4 if is_evaluated else 0.0
            continue
        for position in range(size):
            coefficients[parameters[position]] = workspace.candidate[parameters[position]]
        is_evaluated, tree.likelihoods[subset] = True, likelihood
        if subset:
            previous, decrement = decrement, _solve_step(workspace, size)
            if not _is_hessian_stale(workspace, previous, decrement, tolerance, size):
                continue
        factored_size = 0
    return math.nan


@inline_kernel
def _append_parameters(
    workspace: Workspace, size: int, columns: BoolArray, excluded: BoolArray, keep_all: bool
) -> int:
    """List after position `size` the `columns` that are not `excluded`; return the new size."""
    for column in range(len(columns)):
        if columns[column] and (keep_all or not excluded[column]):
            workspace.parameters[size] = workspace.intercept_count + column
            size += 1
    return size


@compile_kernel
def fit_subset_sequence(
    problem: GlmProblem,
    included: BoolArray,
    tolerances: FloatArray,
    workspace: Workspace,
    tree: SubsetTree,
    root_coefficients: FloatArray,
    root_steps: FloatArray,
    likelihoods: FloatArray,
) -> None:
    """Fill `likelihoods[member, subset]` for the columns `included[subset]`.

    A fit ends when its Newton decrement is below the member's tolerance. Subset 0 starts from
    `root_coefficients`, overwrites them with its solution, and fills `root_steps`.
    """
    parameters = workspace.parameters
    _link_subsets(included, tree)
    for member in range(len(likelihoods)):
        rounding_error = _ROUNDING_ERROR * pack_rows(problem, member, workspace)
        for subset in range(len(included)):
            parent = tree.parents[subset]
            size = tree.sizes[parent] if subset else workspace.intercept_count
            size = _append_parameters(
                workspace, size, included[subset], included[parent], subset == 0
            )
            tree.sizes[subset] = size
            tree.likelihoods[subset] = tree.likelihoods[parent] if subset else -math.inf
            start = tree.coefficients[parent] if subset else root_coefficients[member]
            for parameter in range(len(start)):
                tree.coefficients[subset, parameter] = start[parameter]
            for position in range(size):
                workspace.gradient[position] = tree.gradients[parent, parameters[position]]
                workspace.step[position] = 0
            likelihoods[member, subset] = _maximize_likelihood(
                workspace, tree, subset, tolerances[member], rounding_error
            )
            if workspace.cancelled[0]:
                return
            for position in range(0 if subset else size):
                parameter, step = parameters[position], workspace.step[position]
                root_steps[member, parameter] = step
                root_coefficients[member, parameter] = tree.coefficients[0, parameter] + step
            stop = _append_parameters(
                workspace, size, tree.child_columns[subset], included[subset], False
            )
            extend_gradient(workspace, size, stop)
            for position in range(stop):
                tree.gradients[subset, parameters[position]] = workspace.gradient[position]
