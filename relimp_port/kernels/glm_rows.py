"""The passes over the rows of a generalised linear model: likelihood, gradient and Hessian.

A member's rows with a positive weight are packed into blocks that fit the L1 cache. A block
is (slot, row): the working slots below, a slot of ones, then the design's columns. The
parameters of the current fit are listed in `Workspace.parameters`; an index into that list
is a position. Gradients and Hessians are indexed by position.
"""

import math
from typing import NamedTuple

import numpy as np

from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.kernels.compiler import inline_kernel
from relimp_port.kernels.glm_problem import GlmProblem
from relimp_port.kernels.simd import LANES, broadcast, load, store
from relimp_port.kernels.simd_math import (
    compute_exp,
    compute_mantissa_log,
    compute_reciprocal,
    multiply_by_sign,
    multiply_lanes,
    sum_lanes,
)

_SLOT_VECTORS = 16
BLOCK_ROWS = _SLOT_VECTORS * LANES
# `_FACTORED_CURVATURE` holds the row weights of the Hessian that was factored last.
_RESPONSE, _OFFSET, _WEIGHT, _RESIDUAL, _CURVATURE, _FACTORED_CURVATURE, _ONES = range(7)
WORKING_SLOTS = _ONES + 1
# Block 0 holds no rows. These are the indices of its temporary vectors.
_PREDICTOR, _EXPONENTIAL, _WEIGHTED_COLUMN = 0, _SLOT_VECTORS, 0


class Workspace(NamedTuple):
    """The memory of one task."""

    blocks: FloatArray  # (block, slot, row)
    vector_counts: IntArray  # (block,); 0 after the last block in use.
    block_intercepts: IntArray  # (block,)
    common_weights: FloatArray  # (block,); 0 unless all of the block's lanes have one weight.
    row_indices: IntArray  # (BLOCK_ROWS,)
    parameters: IntArray  # (position,)
    gap_weights: FloatArray  # (intercept - 1,)
    factor: FloatArray  # (position, position)
    gradient: FloatArray  # (position,)
    step: FloatArray  # (position,)
    candidate: FloatArray  # (parameter,)
    cancelled: BoolArray  # (1,); another thread sets it to end the task.
    intercept_count: int
    is_poisson: bool


@inline_kernel
def pack_rows(problem: GlmProblem, member: int, workspace: Workspace) -> float:
    """Copy the rows of `member` into the workspace, and return their total weight."""
    blocks, indices, weights = workspace.blocks, workspace.row_indices, problem.weights[member]
    block, total_weight = 1, 0.0
    for segment in range(workspace.intercept_count):
        row, stop = problem.segment_starts[segment], problem.segment_starts[segment + 1]
        while row < stop and not workspace.cancelled[0]:
            row_count = 0
            while row < stop and row_count < BLOCK_ROWS:
                indices[row_count] = row
                row_count += weights[row] > 0
                total_weight += weights[row]
                row += 1
            vector_count = (row_count + LANES - 1) // LANES
            for slot in range(blocks.shape[1]):
                if slot >= WORKING_SLOTS:
                    source = problem.design[slot - WORKING_SLOTS]
                elif slot == _RESPONSE:
                    source = problem.response
                else:
                    source = problem.offset if slot == _OFFSET else weights
                target = blocks[block, slot]
                for index in range(row_count):
                    target[index] = 1.0 if slot == _ONES else source[np.uintp(indices[index])]
                for index in range(row_count, vector_count * LANES):
                    target[index] = 0.0
            common_weight = blocks[block, _WEIGHT, 0]
            for index in range(vector_count * LANES):
                if blocks[block, _WEIGHT, index] != common_weight:
                    common_weight = 0.0
            workspace.common_weights[block] = common_weight
            workspace.vector_counts[block] = vector_count
            workspace.block_intercepts[block] = problem.intercept_indices[member, segment]
            block += row_count > 0
    workspace.vector_counts[block] = 0
    for gap in range(workspace.intercept_count - 1):
        workspace.gap_weights[gap] = problem.gap_weights[member, gap]
    return total_weight


@inline_kernel
def _locate_slot(workspace: Workspace, block: int, slot: int) -> int:
    """Return the index of the first vector of `slot`."""
    return int((block * workspace.blocks.shape[1] + slot) * _SLOT_VECTORS)


@inline_kernel
def _locate_column(workspace: Workspace, block: int, position: int) -> int:
    """Return the index of a column's first vector. The last intercept's column is the ones."""
    slot = _ONES + 1 + workspace.parameters[position] - workspace.intercept_count
    return _locate_slot(workspace, block, slot)


@inline_kernel
def _get_output_position(workspace: Workspace, block: int, position: int) -> int:
    """Map the position of the ones to that of the block's own intercept."""
    if position < workspace.intercept_count:
        return int(workspace.block_intercepts[block])
    return position


@inline_kernel
def _add_products(
    workspace: Workspace, block: int, source: int, start: int, stop: int, totals: FloatArray
) -> None:
    """Add to `totals` the products of the vectors at `source` with the positions [start, stop)."""
    blocks = workspace.blocks
    for position in range(start, stop, 2):
        left = _locate_column(workspace, block, position)
        right = _locate_column(workspace, block, min(position + 1, stop - 1))
        left_sum = right_sum = broadcast(0.0)
        for index in range(workspace.vector_counts[block]):
            values = load(blocks, source + index)
            left_sum = left_sum + values * load(blocks, left + index)
            right_sum = right_sum + values * load(blocks, right + index)
        totals[_get_output_position(workspace, block, position)] += sum_lanes(left_sum)
        if position + 1 < stop:
            totals[position + 1] += sum_lanes(right_sum)


@inline_kernel
def _evaluate_block(workspace: Workspace, block: int) -> float:
    """Return the block's log-likelihood, and store each row's residual and curvature.

    The linear predictor is in `_PREDICTOR` and its exponential is in `_EXPONENTIAL`.
    """
    blocks, start = workspace.blocks, _locate_slot(workspace, block, 0)
    common_weight = workspace.common_weights[block]
    total, product, one, half = broadcast(0.0), broadcast(1.0), broadcast(1.0), broadcast(0.5)
    for index in range(workspace.vector_counts[block]):
        predictor, exponential = (
            load(blocks, _PREDICTOR + index),
            load(blocks, _EXPONENTIAL + index),
        )
        response = load(blocks, start + _RESPONSE * _SLOT_VECTORS + index)
        weight = load(blocks, start + _WEIGHT * _SLOT_VECTORS + index)
        if workspace.is_poisson:
            variance, residual = exponential, response - exponential
            total = total + weight * (response * predictor + residual)
        else:
            # Work with the less likely outcome, whose probability keeps its precision.
            observed = half + multiply_by_sign(half - response, predictor)
            complement = compute_reciprocal(one + exponential)
            probability = exponential * complement
            variance = probability * complement
            residual = multiply_by_sign(probability - observed, predictor)
            loss = observed * multiply_by_sign(predictor, predictor)
            if common_weight > 0:  # One logarithm of a product replaces one for each row.
                product = product * (one + exponential)
            else:
                loss = loss + compute_mantissa_log(one + exponential)
            total = total - weight * loss
        store(blocks, start + _RESIDUAL * _SLOT_VECTORS + index, weight * residual)
        store(blocks, start + _CURVATURE * _SLOT_VECTORS + index, weight * variance)
    return float(sum_lanes(total) - common_weight * math.log(multiply_lanes(product)))


@inline_kernel
def evaluate_candidate(workspace: Workspace, size: int) -> float:
    """Return the log-likelihood of `candidate` on the first `size` positions; fill `gradient`."""
    blocks, candidate, gradient = workspace.blocks, workspace.candidate, workspace.gradient
    for position in range(size):
        gradient[position] = 0
    likelihood, block = 0.0, 1
    while workspace.vector_counts[block] and not workspace.cancelled[0]:
        intercept = broadcast(candidate[workspace.block_intercepts[block]])
        for index in range(workspace.vector_counts[block]):
            predictor = intercept + load(blocks, _locate_slot(workspace, block, _OFFSET) + index)
            for position in range(workspace.intercept_count, size):
                column = load(blocks, _locate_column(workspace, block, position) + index)
                predictor = (
                    predictor + broadcast(candidate[workspace.parameters[position]]) * column
                )
            store(blocks, _PREDICTOR + index, predictor)
        # Short loops let the processor overlap their iterations.
        for index in range(workspace.vector_counts[block]):
            exponent = load(blocks, _PREDICTOR + index)
            if not workspace.is_poisson:
                exponent = broadcast(0.0) - multiply_by_sign(exponent, exponent)
            store(blocks, _EXPONENTIAL + index, compute_exp(exponent))
        likelihood += _evaluate_block(workspace, block)
        residuals = _locate_slot(workspace, block, _RESIDUAL)
        _add_products(workspace, block, residuals, workspace.intercept_count - 1, size, gradient)
        block += 1
    for gap in range(workspace.intercept_count - 1):
        weight = workspace.gap_weights[gap]
        if weight > 0:
            width = candidate[gap + 1] - candidate[gap]
            likelihood += weight * math.log(-math.expm1(-width))
            gradient[gap] -= weight / math.expm1(width)
            gradient[gap + 1] += weight / math.expm1(width)
    return likelihood


@inline_kernel
def extend_gradient(workspace: Workspace, start: int, stop: int) -> None:
    """Fill `gradient` at the positions [start, stop), at the candidate evaluated last."""
    for position in range(start, stop):
        workspace.gradient[position] = 0
    block = 1
    while start < stop and workspace.vector_counts[block] and not workspace.cancelled[0]:
        residuals = _locate_slot(workspace, block, _RESIDUAL)
        _add_products(workspace, block, residuals, start, stop, workspace.gradient)
        block += 1


@inline_kernel
def has_curvature_dropped(workspace: Workspace, ratio: float) -> bool:
    """Return whether some row's curvature is below `ratio` times that in the factored Hessian."""
    blocks, total, block = workspace.blocks, broadcast(0.0), 1
    while workspace.vector_counts[block]:
        factored = _locate_slot(workspace, block, _FACTORED_CURVATURE)
        current = _locate_slot(workspace, block, _CURVATURE)
        for index in range(workspace.vector_counts[block]):
            excess = broadcast(ratio) * load(blocks, factored + index) - load(
                blocks, current + index
            )
            total = total + (excess + multiply_by_sign(excess, excess))
        block += 1
    return bool(sum_lanes(total) > 0)


@inline_kernel
def compute_hessian_rows(workspace: Workspace, start: int, stop: int) -> None:
    """Write the rows [start, stop) of the negated Hessian's lower triangle to `factor`.

    With `start` 0 it is the Hessian at the candidate evaluated last. Otherwise the rows
    extend the previous Hessian, with its row weights, so that it stays positive definite.
    """
    blocks, hessian, ones = workspace.blocks, workspace.factor, workspace.intercept_count - 1
    for row in range(start, stop):
        for position in range(row + 1):
            hessian[row, position] = 0
    block = 1
    while workspace.vector_counts[block] and not workspace.cancelled[0]:
        factored = _locate_slot(workspace, block, _FACTORED_CURVATURE)
        curvature = factored if start else _locate_slot(workspace, block, _CURVATURE)
        for position in range(max(start, ones), stop):
            column = _locate_column(workspace, block, position)
            for index in range(workspace.vector_counts[block]):
                weighted = load(blocks, curvature + index) * load(blocks, column + index)
                store(blocks, _WEIGHTED_COLUMN + index, weighted)
                if position == ones:
                    store(blocks, factored + index, weighted)
            totals = hessian[_get_output_position(workspace, block, position)]
            _add_products(workspace, block, _WEIGHTED_COLUMN, ones, position + 1, totals)
        block += 1
    for gap in range(ones):
        weight = workspace.gap_weights[gap]
        if start == 0 and weight > 0:
            slope = 1 / math.expm1(workspace.candidate[gap + 1] - workspace.candidate[gap])
            hessian[gap, gap] += weight * slope * (1 + slope)
            hessian[gap + 1, gap + 1] += weight * slope * (1 + slope)
            hessian[gap + 1, gap] -= weight * slope * (1 + slope)
