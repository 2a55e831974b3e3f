"""The rows of a model, as numeric columns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.kernels.threads import map_in_threads, split_range
from relimp_port.model.coded_columns import (
    fill_sparse_products,
    is_sparse_column,
    select_column_rows,
)
from relimp_port.model.moments import Moments

if TYPE_CHECKING:
    from relimp_port.model.row_weights import RowWeights

_ORIGIN_ROW_COUNT = 63
_BLOCK_ENTRIES = 1 << 18
_TASK_ENTRIES = 1 << 21


@dataclass(frozen=True, eq=False)
class Sample:
    """The design columns and then the response, with weights.

    The columns may be views of the caller's table, so they are never written to. The
    predictors of a large factor are `CodedColumn`s, which support only indexing and `np.asarray`.
    `row_indices` has each row's index in that table; None means all rows, in order.
    `auxiliary` has the family's further arrays, such as an offset, with rows first.
    """

    columns: list[FloatArray]
    weights: FloatArray | None = None
    row_indices: IntArray | None = None
    auxiliary: frozendict[str, NDArray[Any]] = field(default_factory=frozendict)

    # How the moments treat missing values. Only a subclass has any.
    missing: ClassVar[str] = "listwise"

    def __len__(self) -> int:
        return len(self.columns[-1])

    @cached_property
    def nobs(self) -> int:
        """The number of rows with a positive weight, as in R's `lm`."""
        return len(self) if self.weights is None else int(np.count_nonzero(self.weights))

    @cached_property
    def origin(self) -> FloatArray:
        """The median of a subsample of each column.

        Sums about it lose no digits to a large mean or to an outlier, and a constant
        column gives exact zeros.
        """
        step = max(self.nobs // _ORIGIN_ROW_COUNT, 1)
        rows = (
            slice(None, None, step)
            if self.weights is None
            else np.flatnonzero(self.weights)[::step]
        )
        subsample = np.array([column[rows] for column in self.columns])
        middle = subsample.shape[1] // 2
        subsample.partition(middle, axis=1)
        medians = subsample[:, middle]
        if any(is_sparse := list(map(is_sparse_column, self.columns))):
            medians[is_sparse] = 0
        return medians

    def build_block(
        self, rows: slice | IntArray = slice(None), origin: FloatArray | None = None
    ) -> FloatArray:
        """Return ones and then each column minus its origin, as a (column, row) array."""
        row_count = len(range(len(self))[rows] if isinstance(rows, slice) else rows)
        block = np.empty((len(self.columns) + 1, row_count))
        block[0] = 1
        shifts = self.origin if origin is None else origin
        for target, column, shift in zip(block[1:], self.columns, shifts, strict=True):
            np.subtract(column[rows], shift, out=target)
        return block

    def build_weighted_block(
        self, rows: slice | IntArray = slice(None), origin: FloatArray | None = None
    ) -> FloatArray:
        """Return the block times the square root of the weights, for cross-products."""
        block = self.build_block(rows, origin)
        if self.weights is not None:
            block *= np.sqrt(self.weights[rows])
        return block

    def select_rows(self, rows: IntArray | BoolArray) -> Self:
        return replace(
            self,
            columns=select_column_rows(self.columns, rows),
            weights=None if self.weights is None else self.weights[rows],
            row_indices=None,
            auxiliary=frozendict({name: array[rows] for name, array in self.auxiliary.items()}),
        )

    @cached_property
    def has_sparse_columns(self) -> bool:
        return any(map(is_sparse_column, self.columns))

    def select_dense_columns(self) -> tuple[Sample, IntArray]:
        """Return the sample without sparse columns, and its block's indices in this one's."""
        indices = [k for k, column in enumerate(self.columns) if not is_sparse_column(column)]
        return Sample([self.columns[k] for k in indices], self.weights), np.add([-1, *indices], 1)

    def compute_moments(self) -> Moments:
        squares = len(self) if self.weights is None else np.square(self.weights).sum()
        return Moments(self.origin, self.sum_products(self.origin), float(squares))

    def sum_products(self, origin: FloatArray) -> FloatArray:
        """Return the cross-products about `origin`, which must be 0 for a sparse column."""
        if not self.has_sparse_columns:
            return self._sum_dense_products(origin)
        dense_sample, indices = self.select_dense_columns()
        products = np.empty((1, len(self.columns) + 1, len(self.columns) + 1))
        dense_origin = origin[indices[1:] - 1]
        products[:, indices[:, None], indices] = dense_sample._sum_dense_products(dense_origin)
        fill_sparse_products(products[0], self.columns, origin, self.weights)
        return products

    def _sum_dense_products(self, origin: FloatArray) -> FloatArray:
        size = len(self.columns) + 1
        step = max(_BLOCK_ENTRIES // len(self.columns), 2048)

        @np.errstate(over="ignore", invalid="ignore")  # The model's validation names the column.
        def sum_products(rows: slice) -> FloatArray:
            total = np.zeros((1, size, size))
            for start in range(rows.start, rows.stop, step):
                block = self.build_weighted_block(
                    slice(start, min(start + step, rows.stop)), origin
                )
                total += block @ block.T
            return total

        if len(self) <= step:
            return sum_products(slice(0, len(self)))
        tasks = split_range(len(self), max(_TASK_ENTRIES // len(self.columns), step))
        return sum(map_in_threads(sum_products, tasks), np.zeros(1))

    def compute_reweighted_moments(self, moments: Moments, row_weights: RowWeights) -> Moments:
        """Return each member's moments. `moments` is the result of `compute_moments`."""
        return moments.with_products(row_weights.sum_products(self, moments))
