"""Fit subsets of a generalised linear model's columns, for each member of a stack."""

from collections.abc import Callable, Iterator
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from relimp_port.arrays import BoolArray, FloatArray
from relimp_port.kernels.glm_newton import SubsetTree, fit_subset_sequence
from relimp_port.kernels.glm_problem import GlmProblem, estimate_fit_seconds
from relimp_port.kernels.glm_rows import BLOCK_ROWS, WORKING_SLOTS, Workspace
from relimp_port.kernels.threads import call_interruptibly, map_in_threads, split_range
from relimp_port.progress import ProgressCallback, ignore_progress

_TASK_SECONDS = 0.008
_LONG_FIT_SECONDS = 0.002  # From here on, a task can delay Ctrl-C unless it runs in a worker.
_MIN_TASK_SUBSETS = 32  # Each task packs the rows and fits the root again.
_TOTAL_WORKSPACE_BYTES = 1 << 31
_CACHE_LINE_BYTES = 64


class GlmSolution(NamedTuple):
    """One fit for each member. A likelihood is NaN if its fit did not converge."""

    likelihoods: FloatArray  # (member,)
    coefficients: FloatArray  # (member, parameter)
    last_steps: FloatArray  # (member, parameter)


def _allocate_aligned(*shape: int) -> FloatArray:
    buffer = np.empty(prod(shape) + _CACHE_LINE_BYTES // 8)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES // 8
    return buffer[start : start + prod(shape)].reshape(shape)


def _allocate_workspace(problem: GlmProblem, cancelled: BoolArray) -> Workspace:
    (column_count, row_count), intercept_count = (
        problem.design.shape,
        len(problem.segment_starts) - 1,
    )
    block_count = 1 + row_count // BLOCK_ROWS + intercept_count
    size = intercept_count + column_count
    vector_counts, block_intercepts = np.zeros((2, block_count + 1), np.int64)
    gradient, step, candidate = np.zeros((3, size))
    return Workspace(
        blocks=_allocate_aligned(block_count, WORKING_SLOTS + column_count, BLOCK_ROWS),
        vector_counts=vector_counts,
        block_intercepts=block_intercepts,
        common_weights=np.empty(block_count),
        row_indices=np.empty(BLOCK_ROWS, np.int64),
        parameters=np.arange(size),
        gap_weights=np.empty(intercept_count - 1),
        factor=np.empty((size, size)),
        gradient=gradient,
        step=step,
        candidate=candidate,
        cancelled=cancelled,
        intercept_count=intercept_count,
        is_poisson=problem.is_poisson,
    )


def _run_task(
    problem: GlmProblem,
    members: slice,
    included: BoolArray,
    start: FloatArray,
    tolerances: FloatArray,
    cancelled: BoolArray,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the likelihoods of `included`, and the coefficients and last steps of its root."""
    coefficients, subset_count = start[members].copy(), len(included)
    steps, likelihoods = np.zeros_like(coefficients), np.empty((len(coefficients), subset_count))
    tree = SubsetTree(
        parents=np.empty(subset_count, np.int64),
        sizes=np.empty(subset_count, np.int64),
        child_columns=np.empty(included.shape, bool),
        coefficients=np.empty((subset_count, start.shape[1])),
        gradients=np.zeros((subset_count, start.shape[1])),
        likelihoods=np.empty(subset_count),
    )
    problem = problem.select_members(members)
    workspace = _allocate_workspace(problem, cancelled)
    fit_subset_sequence(
        problem, included, tolerances[members], workspace, tree, coefficients, steps, likelihoods
    )
    return likelihoods, coefficients, steps


def _map_tasks[Task, Output](
    problem: GlmProblem, function: Callable[[Task, BoolArray], Output], tasks: list[Task]
) -> Iterator[Output]:
    """Yield `function(task, cancelled)` from threads. An exception sets `cancelled`."""
    cancelled = np.zeros(1, bool)
    is_long = estimate_fit_seconds(*problem.design.shape[::-1]) > _LONG_FIT_SECONDS

    def run_task(task: Task) -> Output:
        if is_long:
            return call_interruptibly(function, task, cancelled)
        return function(task, cancelled)

    workspace_bytes = problem.design.nbytes + WORKING_SLOTS * problem.response.nbytes
    try:
        yield from map_in_threads(
            run_task, tasks, max(_TOTAL_WORKSPACE_BYTES // workspace_bytes, 2)
        )
    finally:
        cancelled[0] = True


def fit_columns(
    problem: GlmProblem, columns: BoolArray, start: FloatArray, tolerances: FloatArray
) -> GlmSolution:
    """Fit the same `columns` for each member. `start` must be 0 for the other columns."""
    seconds = 3 * estimate_fit_seconds(len(problem.response), int(columns.sum()))
    included = columns[None].copy()

    def run_task(members: slice, cancelled: BoolArray) -> tuple[FloatArray, ...]:
        return _run_task(problem, members, included, start, tolerances, cancelled)

    tasks = split_range(len(start), int(_TASK_SECONDS / seconds))
    outputs = zip(*_map_tasks(problem, run_task, tasks), strict=True)
    likelihoods, coefficients, steps = map(np.concatenate, outputs)
    return GlmSolution(likelihoods[:, 0], coefficients, steps)


def maximize_subset_likelihoods(
    problem: GlmProblem,
    included: BoolArray,
    base_columns: BoolArray,
    base_coefficients: FloatArray,
    tolerances: FloatArray,
    report_progress: ProgressCallback = ignore_progress,
) -> FloatArray:
    """Return (member, subset): the maximised log-likelihood, or NaN without convergence.

    `included` is (subset, column). Every fit also has `base_columns`, whose solution is
    `base_coefficients`. It is fastest when each subset extends a recent one, as with bit masks
    in increasing order or the prefixes of an order.
    """
    member_count, subset_count = len(base_coefficients), len(included)
    likelihoods = np.empty((member_count, subset_count))
    if not likelihoods.size:
        report_progress(1)
        return likelihoods
    mean_size = base_coefficients.shape[1] - (len(base_columns) - base_columns.sum()) / 2
    fit_count = int(_TASK_SECONDS / estimate_fit_seconds(len(problem.response), mean_size))
    # A power of 2 keeps each subtree of the bit masks in one task.
    task_size = 1 << max(fit_count, _MIN_TASK_SUBSETS).bit_length() - 1
    tasks = list(
        product(
            split_range(member_count, fit_count // (subset_count + 1)),
            split_range(subset_count, task_size),
        )
    )

    def run_task(task: tuple[slice, slice], cancelled: BoolArray) -> FloatArray:
        members, subsets = task
        columns = np.tile(base_columns, (1 + subsets.stop - subsets.start, 1))
        columns[1:] |= included[subsets]
        return _run_task(problem, members, columns, base_coefficients, tolerances, cancelled)[0]

    for task, values in zip(tasks, _map_tasks(problem, run_task, tasks), strict=True):
        likelihoods[task] = values[:, 1:]
        report_progress(values[:, 1:].size / likelihoods.size)
    # A separated parent's large coefficients can stall a fit that converges from the base.
    for subset in np.flatnonzero(np.isnan(likelihoods).any(axis=0)):
        failed = np.flatnonzero(np.isnan(likelihoods[:, subset]))
        likelihoods[failed, subset] = fit_columns(
            problem.select_members(failed),
            included[subset] | base_columns,
            base_coefficients[failed],
            tolerances[failed],
        ).likelihoods
    return likelihoods
