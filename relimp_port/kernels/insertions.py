"""The R² gain from inserting each term at each position of an order, from one Cholesky factor.

With `R = L L'` in that order and `z = L⁻¹ r`, the gain from moving a term earlier is a
regression of `z` on its rows of `L`, and from moving it later, on its columns of `L⁻¹`.
"""

import numpy as np
from scipy.linalg import lapack

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.kernels.blas import limit_blas_threads
from relimp_port.kernels.compiler import compile_kernel, inline_kernel
from relimp_port.kernels.elimination import MAX_BLOCKING_SIZE, compute_cholesky_factor
from relimp_port.kernels.simd import LANES, broadcast, load, store
from relimp_port.kernels.threads import raise_if_cancelled, split_range

# The multiply-adds in one compiled call, which Ctrl-C cannot interrupt.
_COST_BUDGET = 1 << 27
# BLAS is faster than the compiled loop for a term with more columns.
_MAX_COMPILED_WIDTH = 24


@inline_kernel
def _compute_quadratic_form(gram: FloatArray, scratch: FloatArray, width: int) -> float:
    """Return c' S⁻¹ c, where S is the leading block of `gram` and c is the next row."""
    for i in range(width + 1):
        for j in range(i + 1):
            scratch[i, j] = gram[i, j]
    gain = 0.0
    for k in range(width):
        inverse = 1 / scratch[k, k]
        gain += scratch[width, k] ** 2 * inverse
        for i in range(k + 1, width + 1):
            slope = scratch[i, k] * inverse
            for j in range(k + 1, i + 1):
                scratch[i, j] -= slope * scratch[j, k]
    return gain


@compile_kernel
def _fill_narrow_term_gains(
    vectors: FloatArray,
    z: FloatArray,
    starts: IntArray,
    column_terms: IntArray,
    final_positions: IntArray,
    first_term: int,
    stop_term: int,
    workspace: FloatArray,
    gains: FloatArray,
) -> None:
    """Fill `gains[term, position]` from each term's current position to its final one."""
    gram, scratch = workspace[0], workspace[1]
    for term in range(first_term, stop_term):
        start, width, final = starts[term], starts[term + 1] - starts[term], final_positions[term]
        step = 1 if final > term else -1
        if width == 1:
            sum_of_squares = cross_product = 0.0
            vector, term_gains = vectors[start], gains[term]
            stop = starts[final + 1] if step == 1 else starts[final] - 1
            for column in range(start, stop, step):  # A position keeps its last column's gain.
                index = np.uintp(column)
                sum_of_squares += vector[index] ** 2
                cross_product += vector[index] * z[index]
                term_gains[np.uintp(column_terms[index])] = cross_product**2 / sum_of_squares
        elif width <= _MAX_COMPILED_WIDTH:
            for i in range(width + 1):
                for j in range(i + 1):
                    gram[i, j] = 0
            for position in range(term, final + step, step):
                for column in range(starts[position], starts[position + 1]):
                    for i in range(width):
                        value = vectors[start + i, column]
                        gram[width, i] += value * z[column]
                        for j in range(i + 1):
                            gram[i, j] += value * vectors[start + j, column]
                gains[term, position] = _compute_quadratic_form(gram, scratch, width)


def _fill_wide_term_gains(
    vectors: FloatArray, z: FloatArray, starts: IntArray, term: int, final: int, gains: FloatArray
) -> None:
    """Do the same as `_fill_narrow_term_gains` for one term, with BLAS."""
    term_vectors, step = vectors[starts[term] : starts[term + 1]], 1 if final > term else -1
    gram, cross_products = np.zeros((len(term_vectors),) * 2), np.zeros(len(term_vectors))
    for position in range(term, final + step, step):
        raise_if_cancelled()
        columns = slice(starts[position], starts[position + 1])
        block = term_vectors[:, columns]
        gram += block @ block.T
        cross_products += block @ z[columns]
        slopes = lapack.dposv(gram, cross_products[:, None], lower=1)[1]
        gains[term, position] = cross_products @ slopes[:, 0]


@compile_kernel
def _permute_upper_triangle(matrix: FloatArray, order: IntArray, out: FloatArray) -> None:
    for i in range(len(order)):
        row = matrix[order[i]]
        for j in range(i, len(order)):
            out[i, j] = row[order[j]]


@compile_kernel
def _invert_factor(
    factor: FloatArray, first_panel: int, stop_panel: int, panel: FloatArray, out: FloatArray
) -> None:
    """Write columns of `L⁻¹` to rows of `out`. LAPACK's dtrtri is slow on small matrices."""
    size = len(factor)
    for start in range(first_panel * LANES, stop_panel * LANES, LANES):
        for i in range(start, size):
            for lane in range(LANES):
                panel[i, lane] = i == start + lane
        for i in range(start, size):
            row, residual = factor[i], load(panel, i)
            for k in range(start, i):
                residual = residual - broadcast(row[np.uintp(k)]) * load(panel, k)
            store(panel, i, residual * broadcast(1 / row[i]))
        for column in range(start, min(start + LANES, size)):
            for index in range(np.uintp(column), np.uintp(size)):
                out[column, index] = panel[index, column - start]


@limit_blas_threads
def compute_insertion_gains(
    matrix: FloatArray, columns: IntArray, starts: IntArray, earliest: IntArray, latest: IntArray
) -> FloatArray:
    """Return (term, position): the gain at each position from `earliest` to `latest`, else 0.

    `columns` permutes the positive definite `matrix`, with the response last, and `starts`
    partitions it into terms. Terms are indexed in that order.
    """
    widths, size = starts[1:] - starts[:-1], len(matrix)
    term_count, max_width = len(widths), int(widths.max())
    permuted = np.zeros(matrix.shape)
    _permute_upper_triangle(matrix, columns, permuted)
    factor: FloatArray
    if size <= MAX_BLOCKING_SIZE:  # SciPy's wrapper is faster, but it holds the GIL.
        factor = lapack.dpotrf(permuted.T, lower=1, clean=0, overwrite_a=1)[0].copy(order="C")
    else:
        factor = compute_cholesky_factor(permuted.T)
    inverse, panel = permuted, np.empty((size, LANES))  # `factor` is a copy, so reuse the buffer.
    for panels in split_range(-(-size // LANES), _COST_BUDGET // size**2):
        raise_if_cancelled()
        _invert_factor(factor, panels.start, panels.stop, panel, inverse)

    z, column_terms = factor[-1], np.arange(term_count).repeat(widths)
    gram_size = min(max_width, _MAX_COMPILED_WIDTH) + 1
    workspace, gains = np.empty((2, gram_size, gram_size)), np.zeros((term_count, term_count))
    tasks = split_range(term_count, _COST_BUDGET // (size * gram_size**2))
    wide_terms = np.flatnonzero(widths > _MAX_COMPILED_WIDTH) if max_width >= gram_size else ()
    for vectors, finals in (inverse, latest), (factor, earliest):
        for terms in tasks:
            raise_if_cancelled()
            _fill_narrow_term_gains(
                vectors, z, starts, column_terms, finals, terms.start, terms.stop, workspace, gains
            )
        for term in wide_terms:
            _fill_wide_term_gains(vectors, z, starts, int(term), finals[term], gains)
    return gains
