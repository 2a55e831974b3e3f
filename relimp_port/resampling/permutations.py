"""Permutation tests of linear models, with maximum-statistic adjustment."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from relimp_port import limits
from relimp_port.arrays import FloatArray, IntArray, MemberArrays
from relimp_port.errors import RelimpError
from relimp_port.kernels.threads import map_in_threads, split_range
from relimp_port.metrics.evaluation import BatchEvaluator
from relimp_port.model.batch import ModelBatch
from relimp_port.model.model import Model
from relimp_port.model.response_moments import ResponseMoments
from relimp_port.model.response_products import WeightedDesign
from relimp_port.model.sample import Sample
from relimp_port.progress import ProgressCallback
from relimp_port.resampling.r_random import RandomStream

_DRAW_ENTRIES, _TASK_ENTRIES = 1 << 18, 1 << 19
# A permuted statistic this close to the observed one is a tie, and counts as exceeding it.
_TIE_TOLERANCE = 1e-11


def validate_permutations(permutations: Any, row_count: int) -> IntArray:
    """Return 0-based indices as (permutation, row). R's layout and 1-based indices also work."""
    try:
        values = np.asarray(permutations)
        if values.dtype.kind not in "iuf":  # Numbers are not copied before the limit is checked.
            values = values.astype(float)
    except TypeError, ValueError:
        values = np.zeros(0)
    if values.ndim == 2 and values.shape[1] != row_count:
        values = values.T
    if values.ndim != 2 or values.shape[1] != row_count or not values.size:
        raise RelimpError(
            f"`permutations` must be a matrix of indices with {row_count:,} in each row, one for "
            f"each complete row of `data`; got shape {values.shape[::-1]}."
        )
    limits.enforce_limit(len(values), limits.REPLICATES, "permutations", "Pass fewer.")
    first_index = int(values.max() == row_count)
    is_valid = (
        (values >= first_index) & (values < row_count + first_index) & (values == np.floor(values))
    )
    if not is_valid.all():
        raise RelimpError(
            f"`permutations` must hold integers from 0 to {row_count - 1:,}, or from 1 to "
            f"{row_count:,}; got {values[~is_valid][0]:g}."
        )
    return values.astype(np.intp) - first_index


def iterate_permutations(
    indices: IntArray | None, row_count: int, b: int, stream: RandomStream
) -> Iterator[tuple[slice, IntArray]]:
    for block in split_range(b, _DRAW_ENTRIES // row_count):
        if indices is None:
            yield block, stream.draw_permutations(row_count, block.stop - block.start)
        else:
            yield block, indices[block]


def compute_test_statistics(arrays: MemberArrays, metric: str) -> FloatArray:
    """Return each share and their R², as fractions of what the `always` terms leave.

    That scaling makes the statistic pivotal, which Freedman and Lane's method needs.
    """
    unexplained = np.maximum(1 - arrays["r2"] + arrays["r2_decomp"], np.finfo(float).eps)
    return np.asarray(np.column_stack([arrays[metric], arrays["r2_decomp"]]) / unexplained[:, None])


@dataclass(frozen=True, eq=False)
class PermutedResponses:
    """Responses on the same rows, split by the `always` terms into fitted values and residuals.

    `rows` has the indices of those rows among the permuted ones; None means all.
    """

    model: Model
    sample: Sample
    evaluator: BatchEvaluator
    rows: IntArray | None
    fitted: FloatArray | None
    residuals: FloatArray

    @cached_property
    def _design(self) -> WeightedDesign:
        return WeightedDesign(self.sample)

    def restrict_permutations(self, permutations: IntArray) -> IntArray:
        """Keep the relative order of `rows`, which is a uniform permutation of them."""
        if self.rows is None:
            return permutations
        positions = np.full(permutations.shape[1], -1)
        positions[self.rows] = np.arange(len(self.rows))
        mapped = positions[permutations]
        return np.asarray(mapped[mapped >= 0].reshape(len(permutations), -1))

    def compute_statistics(
        self, permutations: IntArray, responses: slice, metric: str
    ) -> FloatArray:
        """Return (permutation, response, statistic)."""
        values = self.residuals[:, responses][permutations.T]
        if self.fitted is not None:
            values += self.fitted[:, None, responses]
        products = self._design.sum_response_products(values.reshape(len(values), -1))
        moments = ResponseMoments(self.model.moments, products, np.zeros(len(products)))
        arrays = self.evaluator.compute_shares(ModelBatch(self.model, None, moments))
        return compute_test_statistics(arrays, metric).reshape(*values.shape[1:], -1)


def split_responses(
    model: Model, sample: Sample, values: FloatArray
) -> tuple[FloatArray | None, FloatArray]:
    """Return the centred fitted values and the residuals of `values` on the `always` terms."""
    centred = values - np.average(values, axis=0, weights=sample.weights)
    if not (columns := model.terms.always_columns):
        return None, centred
    always_sample = Sample([sample.columns[index] for index in columns])
    block = always_sample.build_block(origin=sample.origin[list(columns)]).T
    block[:, 1:] *= model.moments.inverse_deviations[0, columns]
    roots = 1 if sample.weights is None else np.sqrt(sample.weights)[:, None]
    fitted = block @ np.linalg.lstsq(block * roots, centred * roots)[0]
    return fitted, centred - fitted


class PValues(NamedTuple):
    """Each is (response, statistic), with R² as the last statistic."""

    unadjusted: FloatArray
    adjusted: FloatArray


def compute_p_values(
    groups: list[PermutedResponses],
    metric: str,
    b: int,
    permutation_blocks: Iterator[tuple[slice, IntArray]],
    report_progress: ProgressCallback,
) -> PValues:
    """The shares are adjusted by their maximum over terms and responses; R² over responses."""
    thresholds = [
        group.compute_statistics(np.arange(len(group.sample))[None], slice(None), metric)[0]
        - _TIE_TOLERANCE
        for group in groups
    ]
    counts, maxima = [np.zeros(array.shape) for array in thresholds], np.full((b, 2), -np.inf)
    response_count = sum(map(len, thresholds))

    def iterate_tasks() -> Iterator[tuple[int, slice, slice, IntArray]]:
        for block, permutations in permutation_blocks:
            for index, group in enumerate(groups):
                restricted = group.restrict_permutations(permutations)
                for responses in split_range(len(counts[index]), _TASK_ENTRIES // restricted.size):
                    yield index, responses, block, restricted

    def run_task(task: tuple[int, slice, slice, IntArray]) -> tuple[Any, ...]:
        index, responses, block, permutations = task
        statistics = groups[index].compute_statistics(permutations, responses, metric)
        report_progress(statistics[:, :, 0].size / b / response_count)
        block_maxima = [np.fmax.reduce(part, axis=(1, 2)) for part in np.dsplit(statistics, [-1])]
        exceedances = np.sum(~(statistics < thresholds[index][responses]), axis=0)
        return index, responses, block, exceedances, np.transpose(block_maxima)

    for index, responses, block, exceedances, block_maxima in map_in_threads(
        run_task, iterate_tasks()
    ):
        counts[index][responses] += exceedances
        maxima[block] = np.fmax(maxima[block], block_maxima)
    parts = zip(np.sort(maxima.T), np.hsplit(np.concatenate(thresholds), [-1]), strict=True)
    max_counts = np.hstack([b - np.searchsorted(ordered, part) for ordered, part in parts])
    return PValues((1 + np.concatenate(counts)) / (b + 1), (1 + max_counts) / (b + 1))
