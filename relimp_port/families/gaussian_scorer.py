"""Score the subsets of linear models from their correlation matrices."""

from functools import cached_property
from math import comb

import numpy as np

from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.errors import RelimpError
from relimp_port.families.scorer import LinearForm, SizeSums, SubsetScorer
from relimp_port.kernels.elimination import PIVOT_FLOOR, compute_pivots_and_r2, expand_subsets
from relimp_port.kernels.threads import map_in_threads
from relimp_port.model.batch import ModelBatch
from relimp_port.model.hierarchy import build_elimination_steps, get_hierarchy
from relimp_port.model.least_squares import LinearSystem
from relimp_port.model.orders import compute_position_ranges
from relimp_port.progress import ProgressCallback, scale_progress
lazy from relimp_port.kernels.insertions import compute_insertion_gains
lazy from relimp_port.kernels.subset_enumeration import sum_r2_by_size

# Gives dependent columns a Cholesky factor, and is negligible beside the sampling error.
_RIDGE = 1e-10
# NumPy does this much in a millisecond or two, which avoids numba's start-up time.
_MAX_NUMPY_SUBSETS, _MAX_NUMPY_FITS = 1 << 12, 1 << 15
_MAX_TAIL_LENGTH = 22
_MIN_THREADED_COLUMNS = 300


class GaussianScorer(SubsetScorer):
    """Scores the ordinary R²."""

    def __init__(self, batch: ModelBatch) -> None:
        super().__init__(batch)
        self.system = LinearSystem(batch.moments, self.terms)

    def score_subsets(self, included: BoolArray) -> FloatArray:
        gains = []
        for subset in included:
            rows = self.system.get_row_indices(np.flatnonzero(subset).tolist())
            matrices = np.moveaxis(self.system.matrices[rows[:, None], rows], -1, 0)
            gains.append(compute_pivots_and_r2(matrices)[1] if subset.any() else [0] * len(self))
        return np.asarray(self.system.r2_always + np.array(gains))

    @cached_property
    def r2(self) -> FloatArray:
        return np.asarray(np.minimum(self.system.r2_always + self.system.r2_decomp, 1))

    @property
    def r2_decomp(self) -> FloatArray:
        return self.system.r2_decomp

    @property
    def is_undefined(self) -> BoolArray:
        return np.asarray(self.batch.moments.standard_deviations[:, -1] == 0)

    @property
    def defect_counts(self) -> IntArray:
        return np.sum(self.batch.moments.pivots <= PIVOT_FLOOR, axis=1) + self.is_undefined

    @property
    def linear_form(self) -> LinearForm:
        return LinearForm(self.system, np.ones(len(self)), self.r2)

    def compute_first_gains(self) -> FloatArray:
        return self.system.sum_by_term(self.system.whitened_matrices[:, -1, :-1] ** 2)

    def compute_last_gains(self) -> FloatArray:
        beta, inverse = self.system.beta, self.system.inverse
        solutions = beta / np.diagonal(inverse, axis1=1, axis2=2)
        for columns in self.system.multi_column_slices:
            block = np.linalg.inv(inverse[:, columns, columns])
            solutions[:, columns] = np.matvec(block, beta[:, columns])
        return self.system.sum_by_term(beta * solutions)

    def choose_tail_length(self) -> int:
        """The kernel enumerates the tail; the head's subsets become its SIMD lanes."""
        hierarchy = get_hierarchy(self.terms)
        subset_count = hierarchy.subset_count
        if subset_count <= _MAX_NUMPY_SUBSETS and subset_count * len(self) <= _MAX_NUMPY_FITS:
            return 0
        length, lane_count = len(hierarchy.free_terms), len(hierarchy.states) * len(self)
        # Fill one vector first; then split a long enumeration into tasks for the threads.
        while length > _MAX_TAIL_LENGTH or lane_count < 16 or (length > 18 and lane_count < 512):
            length, lane_count = length - 1, lane_count * 2
        return length if length >= 4 else 0

    def sum_gains_by_size(
        self, head: list[int], tail: list[int], report_progress: ProgressCallback
    ) -> SizeSums:
        rows = self.system.get_row_indices(head + tail)
        head_subset_count = get_hierarchy(self.terms).subset_count >> len(tail)
        tail_widths = [self.terms.widths[term] for term in tail]
        steps = build_elimination_steps(self.terms, head)
        for masks, states in expand_subsets(self.system.matrices[rows[:, None], rows], steps):
            fraction = len(masks) / head_subset_count
            if tail:
                stack = states.reshape(*states.shape[:2], -1)
                sums = sum_r2_by_size(stack, tail_widths, scale_progress(report_progress, fraction))
                yield masks, sums.reshape(*sums.shape[:2], len(masks), -1)
            else:
                report_progress(fraction)
                yield masks, -states

    def compute_order_gains(
        self, member: int, orders: IntArray, position_totals: FloatArray | None
    ) -> FloatArray:
        system = self.system
        matrix = system.whitened_matrices[member].copy()
        np.fill_diagonal(matrix, 1 + _RIDGE * system.is_singular[member])
        matrix[-1, -1] = 2  # Keeps a perfect fit positive definite.
        widths = np.diff(system.term_starts)[orders]
        starts = np.cumulative_sum(widths, axis=1, include_initial=True)
        columns = np.tile(np.arange(len(matrix)), (len(orders), 1))
        shifts = np.repeat(system.term_starts[orders] - starts[:, :-1], widths.ravel())
        columns[:, :-1] += shifts.reshape(len(orders), -1)
        earliest, latest = compute_position_ranges(self.terms, orders)
        probabilities, positions = 1 / (latest - earliest + 1), np.arange(len(self.terms))
        mean_gains = np.empty(orders.shape)
        all_gains = map_in_threads(
            lambda k: compute_insertion_gains(
                matrix, columns[k], starts[k], earliest[k], latest[k]
            ),
            range(len(orders)),
            len(orders) if len(matrix) >= _MIN_THREADED_COLUMNS else 1,
        )
        for k, (order, gains) in enumerate(zip(orders, all_gains, strict=True)):
            mean_gains[k, order] = gains.sum(axis=1) * probabilities[k]
            if position_totals is not None:
                in_range = (earliest[k, :, None] <= positions) & (positions <= latest[k, :, None])
                position_totals[:, order] += np.stack([gains, in_range]) * probabilities[k, :, None]
        return mean_gains


class AdjustedR2Scorer(SubsetScorer):
    """Scores the adjusted R², which is linear in R² for a fixed number of columns."""

    def __init__(self, batch: ModelBatch) -> None:
        super().__init__(batch)
        self._ordinary = GaussianScorer(batch)
        self._widths = np.array(self.terms.widths)

    def validate_fit(self) -> None:
        if self.batch.model.nobs is None:
            raise RelimpError(
                'statistic="adjusted_r2" needs the row count: from_covariance(matrix, n=...).'
            )
        if self.defect_counts[0]:
            raise RelimpError(
                'statistic="adjusted_r2" needs linearly independent, non-constant columns, to '
                "count the degrees of freedom. Remove the redundant terms or merge empty cells."
            )

    @property
    def is_undefined(self) -> BoolArray:
        return self._ordinary.is_undefined

    @property
    def defect_counts(self) -> IntArray:
        return self._ordinary.defect_counts

    def _compute_inflation(self, column_counts: IntArray) -> FloatArray:
        """Return (n - 1) / (residual degrees of freedom), with a last axis for the member."""
        total_df = self.batch.nobs - 1
        return total_df / (total_df - len(self.terms.always_columns) - column_counts[..., None])

    def score_subsets(self, included: BoolArray) -> FloatArray:
        inflation = self._compute_inflation(included @ self._widths)
        return 1 - np.maximum(1 - self._ordinary.score_subsets(included), 0) * inflation

    def choose_tail_length(self) -> int:
        """In the tail, a subset's size must determine its number of columns."""
        free_widths = self._widths[get_hierarchy(self.terms).free_terms]
        return min(self._ordinary.choose_tail_length(), int(np.sum(free_widths == 1)))

    def sum_gains_by_size(
        self, head: list[int], tail: list[int], report_progress: ProgressCallback
    ) -> SizeSums:
        sizes = np.arange(len(tail) + 1)
        totals = np.array([comb(len(tail), size) for size in sizes], dtype=float)
        counts = np.array([*(totals * sizes / len(tail) for _ in tail), totals])[:, :, None, None]
        unexplained = 1 - self._ordinary.system.r2_always
        for masks, sums in self._ordinary.sum_gains_by_size(head, tail, report_progress):
            head_widths = (masks[:, None] >> np.arange(len(self.terms)) & 1) @ self._widths
            inflation = self._compute_inflation(sizes[:, None] + head_widths)
            yield masks, counts * (1 - self.baseline) - (counts * unexplained - sums) * inflation
