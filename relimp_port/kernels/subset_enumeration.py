"""The all-subsets kernel: traverse the include/exclude tree, and sum R² by term and subset size.

Each lane holds one symmetric matrix as a packed lower triangle. Row 0 is the response, and the
last row is the next column to branch on. Excluding a column therefore keeps a prefix of the
triangle, at no cost, and including it is one Schur-complement step. Entry 0 is always minus
the R² of the included columns.

In the unrolled levels, `y` is the response, `a` to `d` are rows 1 to 4, and `ab` is an entry.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.kernels.compiler import compile_kernel, inline_kernel
from relimp_port.kernels.simd import LANES, invert, load, store
from relimp_port.kernels.threads import map_in_threads, raise_if_cancelled, split_range
from relimp_port.progress import ProgressCallback

type Vector = Any
type Vectors = tuple[Vector, ...]

_UNROLLED_TERMS = 4
# Cost is counted in matrix entries updated. The budget takes 10 to 100 ms.
_COST_BUDGET = 1 << 22
_LEAF_COST = 48


@inline_kernel
def _score_two_columns(triangle: Vectors) -> Vectors:
    yy, ay, aa, by, ba, bb = triangle
    inverse = invert(bb)
    with_b, slope = yy - by * inverse * by, ba * inverse
    ay_b, aa_b = ay - slope * by, aa - slope * ba
    return yy, yy - ay * ay * invert(aa), with_b, with_b - ay_b * ay_b * invert(aa_b)


@inline_kernel
def _update_two_columns(
    triangle: Vectors, y: Vector, a: Vector, b: Vector, inverse: Vector
) -> Vectors:
    """Eliminate the pivot row (`y`, `a`, `b`), whose reciprocal pivot is `inverse`."""
    yy, ay, aa, by, ba, bb = triangle
    slope_y, slope_a, slope_b = y * inverse, a * inverse, b * inverse
    row_b = by - slope_b * y, ba - slope_b * a, bb - slope_b * b
    return (yy - slope_y * y, ay - slope_a * y, aa - slope_a * a) + row_b  # noqa: RUF005


@inline_kernel
def _score_three_columns(triangle: Vectors) -> Vectors:
    cy, ca, cb, cc = triangle[6:]
    with_c = _update_two_columns(triangle[:6], cy, ca, cb, invert(cc))
    return _score_two_columns(triangle[:6]) + _score_two_columns(with_c)


@inline_kernel
def _score_four_columns(triangle: Vectors) -> Vectors:
    """Return the scores of the 16 subsets; bits 0 to 3 of an index select rows 1 to 4."""
    cy, ca, cb, cc, dy, da, db, dc, dd = triangle[6:]
    inverse = invert(dd)
    slope = dc * inverse
    row_c = (cy - slope * dy, ca - slope * da, cb - slope * db, cc - slope * dc)
    with_d = _update_two_columns(triangle[:6], dy, da, db, inverse) + row_c
    return _score_three_columns(triangle[:10]) + _score_three_columns(with_d)


@inline_kernel
def _sum_by_size(scores: Vectors) -> Vectors:
    return (
        scores[0],
        scores[1] + scores[2] + scores[4],
        scores[3] + scores[5] + scores[6],
        scores[7],
    )


@inline_kernel
def _add_four_vectors(sums: FloatArray, offset: int, values: Vectors) -> None:
    store(sums, offset, load(sums, offset) + values[0])
    store(sums, offset + 1, load(sums, offset + 1) + values[1])
    store(sums, offset + 2, load(sums, offset + 2) + values[2])
    store(sums, offset + 3, load(sums, offset + 3) + values[3])


@inline_kernel
def _load_five_vectors(frames: FloatArray, offset: int) -> Vectors:
    return (
        load(frames, offset),
        load(frames, offset + 1),
        load(frames, offset + 2),
        load(frames, offset + 3),
        load(frames, offset + 4),
    )


@inline_kernel
def _accumulate_unrolled_levels(
    frames: FloatArray, frame: int, sums: FloatArray, offset: int, stride: int
) -> None:
    """Evaluate the last four levels of the tree in registers."""
    scores = _score_four_columns(
        _load_five_vectors(frames, frame + stride)
        + _load_five_vectors(frames, frame + stride + 5)
        + _load_five_vectors(frames, frame + stride + 10)
    )
    without_d, with_d = _sum_by_size(scores[:8]), _sum_by_size(scores[8:])
    with_b = scores[2:4] + scores[6:8] + scores[10:12] + scores[14:]
    _add_four_vectors(sums, offset, with_d)
    _add_four_vectors(sums, offset + stride, _sum_by_size(scores[4:8] + scores[12:]))
    _add_four_vectors(sums, offset + 2 * stride, _sum_by_size(with_b))
    _add_four_vectors(sums, offset + 3 * stride, _sum_by_size(scores[1::2]))
    store(frames, frame, without_d[0])
    store(frames, frame + 1, without_d[1] + with_d[0])
    store(frames, frame + 2, without_d[2] + with_d[1])
    store(frames, frame + 3, without_d[3] + with_d[2])
    store(frames, frame + 4, with_d[3])


@inline_kernel
def _eliminate_row(frames: FloatArray, source: int, target: int, row: int) -> int:
    """Write the Schur complement of `row` to `target`, and return its number of entries."""
    pivot_row = source + row * (row + 1) // 2
    inverse = invert(load(frames, pivot_row + row))
    entry = 0
    for i in range(row):
        slope = load(frames, pivot_row + i) * inverse
        for j in range(i + 1):
            updated = load(frames, source + entry) - slope * load(frames, pivot_row + j)
            store(frames, target + entry, updated)
            entry += 1
    return entry


@compile_kernel
def _traverse_subsets(
    frames: FloatArray,
    last_rows: IntArray,
    unrolled_count: int,
    sums: FloatArray,
    cursor: IntArray,
    cost_budget: int,
) -> bool:
    """Visit the leaves in binary order from `cursor`; return True if `cost_budget` ran out first.

    `frames` has one frame for each number of included terms: the current subtree's totals by
    subset size, then the matrix. `cursor` is the next leaf, its subset size, and the range of
    rows that remain to be eliminated for it.
    """
    term_count = len(last_rows) - 1
    stride, depth = term_count + 1, term_count - unrolled_count
    frame_size = len(frames) // stride
    size, matrix = cursor[1], cursor[1] * frame_size + stride
    for row in range(cursor[2], cursor[3], -1):  # A separate loop keeps the next one fast.
        if (cost_budget := cost_budget - _eliminate_row(frames, matrix, matrix, row)) <= 0:
            cursor[2] = row - 1
            return True
    for leaf in range(cursor[0], 1 << depth):
        frame = size * frame_size
        if unrolled_count:
            _accumulate_unrolled_levels(frames, frame, sums, depth * stride + size + 1, stride)
        else:
            store(frames, frame, load(frames, frame + stride))
        term, path = depth - 1, leaf
        while path & 1:  # The subtree that includes `term` is complete: propagate its totals.
            height, parent = term_count - term - 1, frame - frame_size
            offset = term * stride + size
            for k in range(height + 1):
                total = load(frames, frame + k)
                store(sums, offset + k, load(sums, offset + k) + total)
                merged = load(frames, parent + k + 1) + total if k < height else total
                store(frames, parent + k + 1, merged)
            frame, size, term, path = parent, size - 1, term - 1, path >> 1
        if term >= 0:
            row, stop_row = last_rows[term], last_rows[term + 1]
            size, matrix = size + 1, frame + frame_size + stride
            cost_budget -= _LEAF_COST + _eliminate_row(frames, frame + stride, matrix, row)
            while row - 1 > stop_row and cost_budget > 0:
                row -= 1
                cost_budget -= _eliminate_row(frames, matrix, matrix, row)
            if cost_budget <= 0:
                cursor[0], cursor[1], cursor[2], cursor[3] = leaf + 1, size, row - 1, stop_row
                return True
    for k in range(stride):
        store(sums, term_count * stride + k, load(frames, k))
    return False


def _allocate_aligned_vectors(vector_count: int) -> FloatArray:
    buffer = np.zeros(vector_count * LANES + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + vector_count * LANES].reshape(vector_count, LANES)


def _estimate_traversal_cost(last_rows: IntArray, depth: int) -> float:
    """Return the cost of one traversal. The term at level `k` is eliminated `2 ** k` times."""
    rows = last_rows[: depth + 1].astype(float)
    cumulative_entries = rows * (rows + 1) * (rows + 2) / 6
    return float(-np.diff(cumulative_entries) @ 2.0 ** np.arange(depth) + (_LEAF_COST << depth))


def sum_r2_by_size(
    stack: FloatArray, widths: Sequence[int], report_progress: ProgressCallback
) -> FloatArray:
    """Sum R² over all subsets of the terms, for each matrix of a lane-last `stack`.

    Entry `[j, k, lane]` is the sum over the subsets of size `k` that contain term `j`. An
    additional last row sums over all subsets of size `k`. Workers call `report_progress`.
    """
    term_count, matrix_count = len(widths), stack.shape[-1]
    stride, block_count = term_count + 1, -(-matrix_count // LANES)
    rows, columns = np.tril_indices(len(stack))
    packed = np.zeros((len(rows), block_count * LANES))
    packed[:, :matrix_count] = stack[-1 - rows, -1 - columns]
    last_rows = len(stack) - 1 - np.cumsum([0, *widths])
    can_unroll = list(widths[-_UNROLLED_TERMS:]) == [1] * _UNROLLED_TERMS
    unrolled_count = _UNROLLED_TERMS if can_unroll else 0
    depth, frame_size = term_count - unrolled_count, stride + len(rows)
    leaf_count, result = block_count << depth, np.empty((stride * stride, block_count * LANES))

    def process_blocks(blocks: slice) -> None:
        frames = _allocate_aligned_vectors(stride * frame_size)
        sums = _allocate_aligned_vectors(stride * stride)
        cursor, reported_leaves = np.empty(4, np.int64), blocks.start << depth
        for block in range(blocks.start, blocks.stop):
            lanes = slice(block * LANES, (block + 1) * LANES)
            frames[stride:frame_size] = packed[:, lanes]
            sums.fill(0)
            cursor.fill(0)
            while _traverse_subsets(frames, last_rows, unrolled_count, sums, cursor, _COST_BUDGET):
                raise_if_cancelled()
                visited_leaves = (block << depth) + int(cursor[0])
                report_progress((visited_leaves - reported_leaves) / leaf_count)
                reported_leaves = visited_leaves
            result[:, lanes] = sums
        report_progress(((blocks.stop << depth) - reported_leaves) / leaf_count)

    blocks_per_task = int(_COST_BUDGET / _estimate_traversal_cost(last_rows, depth))
    list(map_in_threads(process_blocks, split_range(block_count, blocks_per_task)))
    return -result[:, :matrix_count].reshape(stride, stride, matrix_count)
