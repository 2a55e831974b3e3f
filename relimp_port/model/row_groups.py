"""The rows of many groups, arranged so that NumPy processes groups of one size together."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.kernels.threads import split_range
from relimp_port.model.moments import Moments
from relimp_port.model.sample import Sample

_BLOCK_ENTRIES = 1 << 19


class GroupBlock(NamedTuple):
    """Groups of one size. `rows` is (group, row)."""

    groups: IntArray
    rows: IntArray


class RowGroups:
    """`group_indices` has each row's group, or -1 for a row in none."""

    def __init__(self, group_indices: IntArray, group_count: int) -> None:
        counts = np.bincount(group_indices + 1, minlength=group_count + 1)
        self.sizes, self._starts = counts[1:], np.cumsum(counts)[:-1]
        self.unassigned_count = int(counts[0])
        if group_count < 1 << 15:  # NumPy's stable sort is a radix sort only up to 16 bits.
            self._order = np.argsort(group_indices.astype(np.int16), kind="stable")
        else:
            self._order = np.left_shift(group_indices, 32, dtype=np.int64)
            self._order += np.arange(len(group_indices))
            self._order.sort()
            self._order &= (1 << 32) - 1

    def get_rows(self, group: int) -> IntArray:
        return self._order[self._starts[group] : self._starts[group] + self.sizes[group]]

    def iterate_blocks(self, width: int, max_entries: int = _BLOCK_ENTRIES) -> Iterator[GroupBlock]:
        """Yield the non-empty groups, in blocks of about `max_entries` for `width` columns."""
        by_size = np.argsort(self.sizes, kind="stable")
        for groups in np.split(by_size, np.flatnonzero(np.diff(self.sizes[by_size])) + 1):
            if len(groups) and (size := self.sizes[groups[0]]):
                for chunk in split_range(len(groups), max_entries // (width * max(size, width))):
                    rows = self._order[self._starts[groups[chunk], None] + np.arange(size)]
                    yield GroupBlock(groups[chunk], rows)


def gather_blocks(sample: Sample, rows: IntArray, origin: FloatArray | None = None) -> FloatArray:
    """Return the sample's block for each row of `rows`, as (group, column, row)."""
    return sample.build_block(rows.ravel(), origin).reshape(-1, *rows.shape).swapaxes(0, 1)


@np.errstate(over="ignore", invalid="ignore")  # The model's validation names the column.
def compute_group_moments(sample: Sample, rows: IntArray) -> tuple[Moments, IntArray]:
    """Return each group's moments about one of its rows, and its count of positive weights."""
    group_count, size = rows.shape
    # A single group can exceed the block size, so a large factor in it stays sparse.
    if (
        group_count == 1
        and sample.has_sparse_columns
        and (group := sample.select_rows(rows[0])).nobs
    ):
        moments = group.compute_moments()
        squares = np.atleast_1d(moments.squared_weight_sum)
        return Moments(group.origin[None], moments.products, squares), np.array([group.nobs])
    blocks = gather_blocks(sample, rows, np.zeros(len(sample.columns)))
    weights = None if sample.weights is None else sample.weights[rows]
    origin_rows = 0 if weights is None else weights.argmax(axis=1)
    origins = blocks[np.arange(group_count), 1:, origin_rows]
    blocks[:, 1:] -= origins[:, :, None]
    if weights is None:
        squares, nobs = np.full(group_count, float(size)), np.full(group_count, size)
    else:
        blocks *= np.sqrt(weights)[:, None]
        squares, nobs = np.vecdot(weights, weights), np.count_nonzero(weights, axis=1)
    return Moments(origins, blocks @ blocks.mT, squares), nobs
