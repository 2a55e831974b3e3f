"""Multipliers of a sample's weights: one row of them for each replicate or fold."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.kernels.products import RowProducts
from relimp_port.kernels.threads import map_in_threads, split_range
from relimp_port.model.moments import Moments
from relimp_port.model.row_groups import RowGroups
from relimp_port.model.sample import Sample

# The draws of each unit. One byte suffices: the count is about Poisson with mean 1.
type DrawCounts = NDArray[np.uint8]

_ROWS_PER_TASK = 1 << 11
# With fewer columns, one dense product for all members beats contingency tables for each.
_MIN_SPARSE_COLUMNS = 100


class RowWeights(Protocol):
    def __len__(self) -> int: ...

    def select_members(self, members: slice | IntArray) -> Self: ...

    def to_dense(self) -> FloatArray:
        """Return the multipliers as (member, row)."""

    def sum_products(self, sample: Sample, moments: Moments) -> FloatArray:
        """Return each member's cross-products. `moments` are those of the whole `sample`."""


@dataclass(frozen=True, eq=False)
class ResampledWeights:
    """Members that draw each unit `counts[member, unit]` times.

    `unit_indices` has each row's unit if units are clusters. `scale` multiplies each row.
    """

    counts: DrawCounts
    unit_indices: IntArray | None = None
    scale: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.counts)

    def select_members(self, members: slice | IntArray) -> Self:
        return replace(self, counts=self.counts[members])

    def select_rows(self, rows: IntArray | None) -> Self:
        if rows is None or self.unit_indices is None:
            return self
        scale = None if self.scale is None else self.scale[rows]
        return replace(self, unit_indices=self.unit_indices[rows], scale=scale)

    def _get_row_counts(self, rows: slice) -> DrawCounts:
        return self.counts[:, rows if self.unit_indices is None else self.unit_indices[rows]]

    def to_dense(self) -> FloatArray:
        return self._get_row_counts(slice(None)) * (1.0 if self.scale is None else self.scale)

    def sum_products(self, sample: Sample, moments: Moments) -> FloatArray:
        if len(sample.columns) >= _MIN_SPARSE_COLUMNS and sample.has_sparse_columns:
            return self._sum_sparse_products(sample)

        def sum_rows(rows: slice) -> FloatArray:
            block = sample.build_weighted_block(rows)
            if self.scale is not None:
                block *= np.sqrt(self.scale[rows])
            return RowProducts(block).sum_weighted_products(self._get_row_counts(rows))

        tasks = split_range(len(sample), _ROWS_PER_TASK)
        return sum(map_in_threads(sum_rows, tasks), np.zeros(1))

    def _sum_sparse_products(self, sample: Sample) -> FloatArray:
        def sum_member(member: slice) -> FloatArray:
            multipliers = self.select_members(member).to_dense()[0]
            weights = multipliers if sample.weights is None else multipliers * sample.weights
            return replace(sample, weights=weights).sum_products(sample.origin)

        return np.concatenate(list(map_in_threads(sum_member, split_range(len(self), 1))))


@dataclass(frozen=True, eq=False)
class HoldoutWeights:
    """Members that each leave out one of `folds`. `fold_indices` has each row's fold."""

    fold_indices: IntArray
    folds: IntArray

    @classmethod
    def from_fold_indices(cls, fold_indices: IntArray) -> Self:
        return cls(fold_indices, np.arange(fold_indices.max() + 1))

    def __len__(self) -> int:
        return len(self.folds)

    def select_members(self, members: slice | IntArray) -> Self:
        return replace(self, folds=self.folds[members])

    def to_dense(self) -> FloatArray:
        return np.asarray(self.fold_indices != self.folds[:, None], dtype=float)

    def sum_products(self, sample: Sample, moments: Moments) -> FloatArray:
        row_groups = RowGroups(self.fold_indices, int(self.fold_indices.max()) + 1)
        fold_rows = map(row_groups.get_rows, self.folds)
        if sample.has_sparse_columns:
            products = [sample.select_rows(rows).sum_products(sample.origin) for rows in fold_rows]
            return np.asarray(moments.products - np.concatenate(products))
        blocks = map(sample.build_weighted_block, fold_rows)
        return np.asarray(moments.products - [block @ block.T for block in blocks])
