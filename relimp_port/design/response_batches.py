"""Build the linear models of many responses in batches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.design.responses import PLACEHOLDER, has_numeric_dtypes
from relimp_port.kernels.products import RowProducts
from relimp_port.kernels.threads import map_in_threads, split_range
from relimp_port.model.batch import KeyedBatch, ModelBatch
from relimp_port.model.batch_validation import validate_batch
from relimp_port.model.model import Model
from relimp_port.model.response_moments import ResponseMoments
from relimp_port.model.response_products import WeightedDesign
from relimp_port.model.sample import Sample

if TYPE_CHECKING:
    from relimp_port.design.sources import TableSource

_CACHE_ENTRIES, _TASK_ENTRIES = 1 << 16, 1 << 21
# Fewer responses with one pattern of missing rows gain nothing from sharing its predictors.
_MIN_PATTERN_SIZE = 64


@dataclass(frozen=True, eq=False)
class ResponseMatrix:
    """The numeric responses of `source`, on the rows where the predictors are complete.

    `model` has those predictors. `key_indices` has each response's index among all responses.
    """

    model: Model
    sample: Sample
    values: FloatArray
    names: pd.Index
    key_indices: IntArray
    offset: FloatArray | None

    @classmethod
    def from_source(cls, source: TableSource) -> Self:
        responses = source.responses
        assert responses is not None
        key_indices = np.arange(responses.shape[1])
        if not has_numeric_dtypes(responses):
            key_indices = np.flatnonzero([dtype.kind in "fiub" for dtype in responses.dtypes])
            responses = responses.iloc[:, key_indices]
        # With a response of zeros, the sample's last column is minus the offset.
        zeros = pd.Series(np.zeros(len(responses)), name=PLACEHOLDER)
        model = source.apply_term_options(source.with_response(zeros).build_unvalidated_model())
        sample = model.require_sample("Several responses")
        offset = -sample.columns[-1] if source.formula.offsets else None
        values = responses.to_numpy(dtype=float, na_value=np.nan)
        return cls(
            replace(model, sample=None), sample, values, responses.columns, key_indices, offset
        )

    def read_values(self, responses: slice | IntArray) -> FloatArray:
        """Return (row, response) values, less any offset. The caller must not write to them."""
        values = self.values[:, responses]
        if self.sample.row_indices is not None:
            values = values[self.sample.row_indices]
        return values if self.offset is None else values - self.offset[:, None]

    def select_rows(self, is_observed: BoolArray) -> Self:
        """Return the matrix of the responses that are observed in exactly these rows."""
        rows = np.flatnonzero(is_observed)
        table_rows = rows if self.sample.row_indices is None else self.sample.row_indices[rows]
        sample = replace(self.sample.select_rows(rows), row_indices=table_rows)
        model = replace(
            self.model,
            moments=sample.compute_moments(),
            nobs=sample.nobs,
            dropped=len(self.values) - len(rows),
        )
        offset = None if self.offset is None else self.offset[rows]
        return replace(self, model=model, sample=sample, offset=offset)

    def compute_moments(self, responses: IntArray | None = None) -> ResponseMoments:
        """Return the moments of `responses`, or of all. A missing value gives NaN."""
        count = len(self.names if responses is None else responses)
        design, weights = WeightedDesign(self.sample), self.sample.weights
        origin_row = 0 if weights is None else int(weights.argmax())
        products, origins = np.empty((count, design.product_count)), np.empty(count)
        step = max(_CACHE_ENTRIES // len(self.sample), 8)

        @np.errstate(invalid="ignore", over="ignore")
        def fill_products(task: slice) -> None:
            for start in range(task.start, task.stop, step):
                chunk = slice(start, min(start + step, task.stop))
                values = self.read_values(chunk if responses is None else responses[chunk])
                origins[chunk] = values[origin_row]
                products[chunk] = design.sum_response_products(values - origins[chunk])

        task_size = step * (_TASK_ENTRIES // _CACHE_ENTRIES)
        list(map_in_threads(fill_products, split_range(count, task_size)))
        return ResponseMoments(self.model.moments, products, origins)

    def group_by_pattern(self, responses: IntArray) -> Iterator[tuple[BoolArray, IntArray]]:
        """Yield each pattern of observed rows, with those of `responses` that have it."""
        chunks = split_range(len(responses), _TASK_ENTRIES // len(self.sample))
        packed = np.concatenate(
            [np.packbits(~np.isnan(self.read_values(responses[c])).T, axis=1) for c in chunks]
        )
        patterns = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
        order = np.argsort(patterns, kind="stable")
        boundaries = np.flatnonzero(patterns[order][1:] != patterns[order][:-1]) + 1
        for members in np.split(order, boundaries):
            mask = np.unpackbits(packed[members[0]], count=len(self.sample)).view(bool)
            yield mask, responses[members]

    def build_batch(self, responses: IntArray, batch: ModelBatch) -> KeyedBatch:
        names = self.names if len(responses) == len(self.names) else self.names[responses]
        return validate_batch(self.key_indices[responses], replace(batch, response_names=names))

    @np.errstate(invalid="ignore", over="ignore")
    def build_incomplete_batch(self, responses: IntArray) -> KeyedBatch:
        """Give each response its own predictor moments, from the rows where it is observed."""
        values, block = self.read_values(responses), self.sample.build_weighted_block()
        is_observed, weights = ~np.isnan(values), block[0] ** 2
        origins = values[(is_observed * weights[:, None]).argmax(axis=0), np.arange(len(responses))]
        centred = np.where(is_observed, values - origins, 0)
        products = WeightedDesign(self.sample).sum_response_products(centred)
        moments = ResponseMoments(self.model.moments, products, origins).to_dense(
            RowProducts(block).sum_weighted_products(is_observed.T)
        )
        moments = replace(moments, squared_weight_sum=weights**2 @ is_observed)
        nobs = np.count_nonzero(is_observed[weights > 0], axis=0)
        dropped = len(self.values) - np.count_nonzero(is_observed, axis=0)
        return self.build_batch(responses, ModelBatch(self.model, None, moments, nobs, dropped))


def iterate_response_batches(source: TableSource) -> Iterator[KeyedBatch]:
    """Responses that have the same rows share their predictors' moments."""
    matrix = ResponseMatrix.from_source(source)
    moments = matrix.compute_moments()
    is_complete = ~np.isnan(moments.response_products[:, -1])
    if len(complete := np.flatnonzero(is_complete)):
        moments = moments if is_complete.all() else moments.select_members(complete)
        yield matrix.build_batch(complete, ModelBatch(matrix.model, None, moments))
    if is_complete.all():
        return
    rare_patterns = []
    # Rare patterns share a dense design matrix, which a large factor must not need.
    min_pattern_size = 1 if matrix.sample.has_sparse_columns else _MIN_PATTERN_SIZE
    for is_observed, responses in matrix.group_by_pattern(np.flatnonzero(~is_complete)):
        weights = matrix.sample.weights
        has_rows = (is_observed if weights is None else weights[is_observed]).any()
        if len(responses) < min_pattern_size or not has_rows:
            rare_patterns.append(responses)
            continue
        subset = matrix.select_rows(is_observed)
        batch = ModelBatch(subset.model, None, subset.compute_moments(responses))
        yield matrix.build_batch(responses, batch)
    if rare_patterns:
        responses = np.sort(np.concatenate(rare_patterns))
        member_size = len(matrix.sample) + (len(matrix.sample.columns) + 1) ** 2
        chunks = [responses[c] for c in split_range(len(responses), (1 << 19) // member_size)]
        yield from map_in_threads(matrix.build_incomplete_batch, chunks)
