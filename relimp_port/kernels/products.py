"""Cross-products of the same rows under many weightings."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from relimp_port.arrays import FloatArray
from relimp_port.kernels.threads import raise_if_cancelled, split_range

_MIN_SHARED_WEIGHTINGS = 4
_BLOCK_ENTRIES = 1 << 19


class RowProducts:
    """Shares the product of each pair of `columns` among many weightings, in one GEMM."""

    def __init__(self, columns: FloatArray) -> None:
        self._columns = columns
        index = np.arange(len(columns))
        self._starts = np.cumsum(np.arange(len(columns) + 1))
        self._packed_index = self._starts[np.maximum.outer(index, index)]
        self._packed_index += np.minimum.outer(index, index)
        self._cached_block: tuple[slice, FloatArray] | None = None

    def _compute_pair_products(self, rows: slice) -> FloatArray:
        cached_block = self._cached_block  # Read once: another thread may replace it.
        if cached_block is None or cached_block[0] != rows:
            block, starts = self._columns[:, rows], self._starts
            pairs = np.empty((starts[-1], block.shape[1]))
            for index, column in enumerate(block):
                target = pairs[starts[index] : starts[index + 1]]
                np.multiply(block[: index + 1], column, out=target)
            cached_block = self._cached_block = rows, pairs
        return cached_block[1]

    def sum_weighted_products(self, weightings: NDArray[Any]) -> FloatArray:
        """Return `columns @ diag(w) @ columns.T` for each row `w` of `weightings`."""
        (column_count, row_count), pair_count = self._columns.shape, int(self._starts[-1])
        if len(weightings) < _MIN_SHARED_WEIGHTINGS or pair_count > _BLOCK_ENTRIES // 4:
            products = np.zeros((len(weightings), column_count, column_count))
            for rows in split_range(row_count, max(128, _BLOCK_ENTRIES // column_count)):
                block = self._columns[:, rows]
                for product, weights in zip(products, weightings[:, rows], strict=True):
                    raise_if_cancelled()
                    product += (block * weights) @ block.T
            return products
        packed = np.zeros((len(weightings), pair_count))
        for rows in split_range(row_count, max(64, _BLOCK_ENTRIES // max(packed.shape))):
            raise_if_cancelled()
            pairs = self._compute_pair_products(rows)
            packed += np.asarray(weightings[:, rows], dtype=float) @ pairs.T
        return packed[:, self._packed_index]
