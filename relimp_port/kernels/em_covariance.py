"""The maximum-likelihood covariance of incomplete normal data, by the EM algorithm.

Let z be 1 followed by a row's values, and P the inverse of the moment matrix E[z z']. Given the
observed entries O, the missing entries M have covariance `inv(P[M, M])` and mean
`-inv(P[M, M]) @ P[M, O] @ z[O]`. The observed products never change, so an iteration costs
O(missing values × columns). Each SIMD lane is one row weighting.
"""

from enum import IntEnum
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.kernels.compiler import compile_kernel, inline_kernel
from relimp_port.kernels.elimination import PIVOT_FLOOR
from relimp_port.kernels.products import RowProducts
from relimp_port.kernels.simd import LANES, broadcast, invert, load, store
from relimp_port.kernels.threads import map_in_threads, raise_if_cancelled, split_range

MAX_ITERATIONS = 10_000
# The largest change in a standardised moment at convergence.
_MOMENT_TOLERANCE = 1e-10
# The same for a residual variance, relatively. It keeps shrinking if the likelihood is unbounded.
_PRECISION_TOLERANCE = 1e-5
# The vector operations in one compiled call, which Ctrl-C cannot interrupt.
_COST_BUDGET = 1 << 24
_MAX_RUN_LENGTH = 256


class EMStatus(IntEnum):
    CONVERGED = 0
    UNIDENTIFIED = 1  # No row with a positive weight observes both columns of some pair.
    SINGULAR = 2
    NOT_CONVERGED = 3


class EMEstimate(NamedTuple):
    """The first axis is the weighting. The estimates are NaN unless `status` is `CONVERGED`."""

    means: FloatArray
    covariance: FloatArray
    status: IntArray


@inline_kernel
def _invert_in_place(matrix: FloatArray, size: int) -> None:
    """Invert by Gauss-Jordan elimination. A dependent column gets zeros."""
    for k in range(size):
        inverse = invert(load(matrix, k * size + k))
        store(matrix, k * size + k, broadcast(1.0))
        for j in range(size):
            store(matrix, k * size + j, load(matrix, k * size + j) * inverse)
        for i in range(size):
            if i != k:
                slope = load(matrix, i * size + k)
                store(matrix, i * size + k, broadcast(0.0))
                for j in range(size):
                    updated = load(matrix, i * size + j) - slope * load(matrix, k * size + j)
                    store(matrix, i * size + j, updated)


@compile_kernel
def _invert_moments(matrix: FloatArray) -> None:
    _invert_in_place(matrix, len(matrix))


@inline_kernel
def _add_vector(array: FloatArray, index: int, value: Any) -> None:
    store(array, index, load(array, index) + value)


@compile_kernel
def _accumulate_missing_products(
    values: FloatArray,
    weights: FloatArray,
    run_starts: IntArray,
    missing_starts: IntArray,
    missing_columns: IntArray,
    precision: FloatArray,
    workspace: FloatArray,
    half_products: FloatArray,
) -> None:
    """The E-step. Add A to `half_products`, where A + A' is the missing part of Σ w E[z z'].

    The rows of a run share their missing columns, where `values` is 0.
    """
    size = values.shape[1]
    scores, imputed, covariance = (
        workspace[:size],
        workspace[size : 2 * size],
        workspace[2 * size :],
    )
    for run in range(len(run_starts) - 1):
        columns = missing_columns[missing_starts[run] : missing_starts[run + 1]]
        count, run_weight = len(columns), broadcast(0.0)
        for i in range(count):
            for j in range(count):
                store(covariance, i * count + j, load(precision, columns[i] * size + columns[j]))
        _invert_in_place(covariance, count)
        for row in range(run_starts[run], run_starts[run + 1]):
            z, weight = values[row], load(weights, row)
            run_weight = run_weight + weight
            for i in range(count):
                total, offset = broadcast(0.0), columns[i] * size
                for j in range(size):
                    total = total - load(precision, offset + j) * broadcast(z[j])
                store(scores, i, total)
            for i in range(count):
                total = broadcast(0.0)
                for j in range(count):
                    total = total + load(covariance, i * count + j) * load(scores, j)
                store(imputed, i, total)
            for i in range(count):
                weighted, offset = weight * load(imputed, i), columns[i] * size
                for j in range(size):
                    _add_vector(half_products, offset + j, weighted * broadcast(z[j]))
                weighted = weighted * broadcast(0.5)
                for j in range(count):
                    _add_vector(half_products, offset + columns[j], weighted * load(imputed, j))
        run_weight = run_weight * broadcast(0.5)
        for i in range(count):
            for j in range(count):
                product = run_weight * load(covariance, i * count + j)
                _add_vector(half_products, columns[i] * size + columns[j], product)


class EMEstimator:
    """`columns` is (column, row), with NaN for a missing value. No column may be constant."""

    def __init__(self, columns: FloatArray) -> None:
        self._origin, self._scales = np.nanmean(columns, axis=1), np.nanstd(columns, axis=1)
        standardised = (columns - self._origin[:, None]) / self._scales[:, None]
        values = np.concatenate([np.ones((1, columns.shape[1])), standardised])
        is_missing = np.isnan(values)
        values[is_missing] = 0
        self._observed_products = RowProducts(values)
        self._coverage = RowProducts(1.0 - is_missing)

        incomplete_rows = np.flatnonzero(is_missing.any(axis=0))
        patterns = np.packbits(is_missing[:, incomplete_rows], axis=0)
        order = np.lexsort(patterns)
        self._rows, patterns = incomplete_rows[order], patterns[:, order]
        self._values = np.ascontiguousarray(values.T[self._rows])
        is_run_start = np.arange(len(order)) % _MAX_RUN_LENGTH == 0
        is_run_start[1:] |= np.any(patterns[:, 1:] != patterns[:, :-1], axis=0)
        self._run_starts = np.append(np.flatnonzero(is_run_start), len(order))
        run_patterns = is_missing.T[self._rows[is_run_start]]
        counts = run_patterns.sum(axis=1)
        self._missing_starts = np.cumulative_sum(counts, include_initial=True)
        self._missing_columns = np.nonzero(run_patterns)[1].copy()

        costs = counts**3 + 4 * counts * len(values) * np.diff(self._run_starts)
        task_starts = np.unique(np.cumsum(costs) // _COST_BUDGET, return_index=True)[1]
        self._tasks = [slice(a, b + 1) for a, b in pairwise([*task_starts, len(counts)])]

    def estimate(self, weightings: NDArray[Any]) -> EMEstimate:
        """Return the estimate under each row of `weightings`, which is (weighting, row)."""
        coverage = self._coverage.sum_weighted_products(weightings)
        is_identified = np.all(coverage > 0, axis=(1, 2))
        status = np.where(is_identified, EMStatus.NOT_CONVERGED, EMStatus.UNIDENTIFIED)
        total_weights = np.where(is_identified, coverage[:, 0, 0], np.inf)
        observed = (
            self._observed_products.sum_weighted_products(weightings) / total_weights[:, None, None]
        )
        moments = np.full_like(observed, np.nan)

        def process_block(block: slice) -> None:
            count = block.stop - block.start
            weights = np.zeros((len(self._rows), LANES))
            weights[:, :count] = weightings[block, self._rows].T / total_weights[block]
            self._iterate(weights, observed[block], moments[block], status[block])

        list(map_in_threads(process_block, split_range(len(weightings), LANES)))
        means = moments[:, 0, 1:]
        covariance = moments[:, 1:, 1:] - means[:, :, None] * means[:, None, :]
        scales = self._scales
        return EMEstimate(
            self._origin + means * scales, covariance * np.outer(scales, scales), status
        )

    def _iterate(
        self, weights: FloatArray, observed: FloatArray, out: FloatArray, status: IntArray
    ) -> None:
        """Write each lane to `out` as soon as it converges, so that other lanes cannot alter it."""
        count, size = observed.shape[:2]
        fixed_products = np.zeros((size, size, LANES))
        fixed_products[:, :, :count] = np.moveaxis(observed, 0, -1)
        moments = np.eye(size)[:, :, None].repeat(LANES, axis=2)
        workspace = np.empty((size * (size + 2), LANES))
        previous_diagonal, change = np.ones((count, size)), np.full(count, np.inf)
        for _ in range(MAX_ITERATIONS):
            precision = moments.copy()
            _invert_moments(precision)
            diagonal = np.diagonal(precision)[:count]
            is_active = status == EMStatus.NOT_CONVERGED
            is_regular = np.all((diagonal > 0) & (diagonal < 1 / PIVOT_FLOOR), axis=1)
            is_stable = np.abs(diagonal - previous_diagonal) < _PRECISION_TOLERANCE * diagonal
            has_converged = is_regular & (change < _MOMENT_TOLERANCE) & is_stable.all(axis=1)
            status[is_active & ~is_regular] = EMStatus.SINGULAR
            for lane in np.flatnonzero(is_active & has_converged):
                status[lane], out[lane] = EMStatus.CONVERGED, moments[:, :, lane]
            if not len(active_lanes := np.flatnonzero(status == EMStatus.NOT_CONVERGED)):
                return
            half_products = np.zeros_like(moments)
            for runs in self._tasks:
                raise_if_cancelled()
                _accumulate_missing_products(
                    self._values,
                    weights,
                    self._run_starts[runs],
                    self._missing_starts[runs],
                    self._missing_columns,
                    precision,
                    workspace,
                    half_products,
                )
            updated = fixed_products + half_products + half_products.swapaxes(0, 1)
            change = np.abs(updated - moments).max(axis=(0, 1))[:count]
            moments[:, :, active_lanes], previous_diagonal = updated[:, :, active_lanes], diagonal
