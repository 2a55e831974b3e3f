"""Schur-complement steps on stacks of correlation matrices, in NumPy."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.kernels.threads import call_interruptibly, raise_if_cancelled, split_range

# A column whose residual variance is below this fraction depends linearly on the others.
PIVOT_FLOOR = 1e-10
# The largest matrix that is factorised in the calling thread, which delays Ctrl-C.
MAX_BLOCKING_SIZE = 1500

_MAX_CHUNK_ENTRIES = 1 << 19
_MIN_BLOCKED_SIZE, _MIN_BLOCKED_COLUMNS, _PANEL_WIDTH = 48, 4, 32


class EliminationStep(NamedTuple):
    """A term to branch on: its bit, its number of columns, and the bits that it requires."""

    bit: int
    width: int
    required_mask: int


def _mask_pivot(pivot: FloatArray) -> FloatArray:
    """Replace a pivot below `PIVOT_FLOOR` with infinity, so that its column changes nothing."""
    return np.where(pivot > PIVOT_FLOOR, pivot, np.inf)


def _eliminate_in_panels(stack: FloatArray, count: int) -> tuple[FloatArray, FloatArray]:
    """Return the first `count` pivots and the Schur complement. The matrix axes are last."""
    pivots = np.empty((*stack.shape[:-2], count))
    for columns in split_range(count, _PANEL_WIDTH):
        raise_if_cancelled()
        width = columns.stop - columns.start
        panel = stack[..., :width, :].copy()
        slopes = np.empty_like(panel)
        for k in range(width):
            panel[..., k, :] -= np.vecmat(slopes[..., :k, k], panel[..., :k, :])
            pivots[..., columns.start + k] = panel[..., k, k]
            slopes[..., k, :] = panel[..., k, :] / _mask_pivot(panel[..., k, k, None])
        update = slopes[..., width:].mT @ panel[..., width:]
        stack = np.subtract(stack[..., width:, width:], update, out=update)
    return pivots, stack


def eliminate_columns(stack: FloatArray, count: int) -> FloatArray:
    """Adjust for the first `count` columns, and drop them. The matrix axes are first."""
    if count >= _MIN_BLOCKED_COLUMNS and len(stack) >= _MIN_BLOCKED_SIZE:
        complement = _eliminate_in_panels(np.moveaxis(stack, (0, 1), (-2, -1)), count)[1]
        return np.moveaxis(complement, (-2, -1), (0, 1))
    for _ in range(count):
        update = stack[1:, :1] * (stack[:1, 1:] / _mask_pivot(stack[0, 0]))
        stack = np.subtract(stack[1:, 1:], update, out=update)
    return stack


def expand_subsets(
    stack: FloatArray, steps: Sequence[EliminationStep]
) -> Iterator[tuple[IntArray, FloatArray]]:
    """Yield every admissible subset of the terms in `steps`, in chunks of bounded size.

    A chunk is the subsets' bit masks, and matrices of shape (row, column, subset, member).
    """
    pending: list[tuple[IntArray, FloatArray, int]] = [
        (np.zeros(1, np.int64), stack[:, :, None], 0)
    ]
    while pending:
        raise_if_cancelled()
        masks, matrices, depth = pending.pop()
        if depth == len(steps):
            yield masks, matrices
        elif matrices.size > _MAX_CHUNK_ENTRIES and (half := len(masks) // 2):
            pending.append((masks[half:], matrices[:, :, half:], depth))
            pending.append((masks[:half], matrices[:, :, :half], depth))
        else:
            bit, width, required_mask = steps[depth]
            admissible = masks & required_mask == required_mask if required_mask else slice(None)
            included = eliminate_columns(matrices[:, :, admissible], width)
            matrices = np.concatenate([matrices[width:, width:], included], axis=2)
            pending.append((np.concatenate([masks, masks[admissible] | bit]), matrices, depth + 1))


def compute_cholesky_factor(stack: FloatArray) -> FloatArray:
    """Return `np.linalg.cholesky(stack)`, without delaying Ctrl-C on large matrices."""
    if stack.size * stack.shape[-1] <= MAX_BLOCKING_SIZE**3:
        return np.linalg.cholesky(stack)
    return call_interruptibly(lambda: np.linalg.cholesky(stack))


def compute_pivots_and_r2(stack: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each predictor's residual variance given the earlier ones, and the full R².

    `stack` is member-first, with the response last.
    """
    matrices = stack.copy()
    matrices[:, -1, -1] = 2  # Keeps a perfect fit positive definite.
    try:
        factor = compute_cholesky_factor(matrices)
    except np.linalg.LinAlgError:
        pass
    else:
        pivots = np.diagonal(factor, axis1=1, axis2=2)[:, :-1] ** 2
        if pivots.min() > PIVOT_FLOOR:
            return pivots, np.sum(factor[:, -1, :-1] ** 2, axis=1)
    matrices[:, -1, -1] = 0
    pivots, complement = _eliminate_in_panels(matrices, matrices.shape[1] - 1)
    return pivots, 0.0 - complement[:, 0, 0]
