"""Least-squares solutions for a stack of moments."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.kernels.elimination import PIVOT_FLOOR, compute_pivots_and_r2, eliminate_columns
from relimp_port.kernels.threads import split_range
from relimp_port.model.moments import Moments
from relimp_port.model.sample import Sample
from relimp_port.model.terms import Terms


def solve_standardized_slopes(moments: Moments) -> tuple[FloatArray, BoolArray]:
    """Return the slopes, and which columns are aliased. As in R, those are the later ones."""
    correlation = moments.correlation
    is_aliased = moments.pivots <= PIVOT_FLOOR
    is_masked = is_aliased[:, :, None] | is_aliased[:, None, :]
    predictors = np.where(is_masked, np.eye(is_aliased.shape[1]), correlation[:, :-1, :-1])
    targets = np.where(is_aliased, 0, correlation[:, -1, :-1])
    return np.linalg.solve(predictors, targets[:, :, None])[:, :, 0], is_aliased


def unstandardize_slopes(moments: Moments, slopes: FloatArray) -> FloatArray:
    """Return the intercept and the slopes in the data's units, about the moments' origin."""
    raw_slopes = slopes * moments.standard_deviations[:, -1:] * moments.inverse_deviations[:, :-1]
    offsets = moments.mean_offsets
    return np.column_stack([offsets[:, -1] - np.vecdot(raw_slopes, offsets[:, :-1]), raw_slopes])


def solve_residual_coefficients(moments: Moments) -> FloatArray:
    """Return the vectors that map a sample's block to residuals. Aliased columns get 0."""
    coefficients = unstandardize_slopes(moments, solve_standardized_slopes(moments)[0])
    return np.column_stack([-coefficients, np.ones(len(moments))])


def compute_residuals(sample: Sample, residual_coefficients: FloatArray) -> FloatArray:
    blocks = map(sample.build_block, split_range(len(sample), 1 << 14))
    return np.concatenate([residual_coefficients @ block for block in blocks])


class LinearSystem:
    """The partial correlations of the shared columns and the response, given `always`.

    `matrices` is (row, column, member), with the response last and its diagonal entry 0.
    `term_starts` has each term's first row.
    """

    def __init__(self, moments: Moments, terms: Terms) -> None:
        self.term_starts = np.cumsum([0, *terms.widths])
        order = np.array([*terms.always_columns, *terms.columns, -1])
        stack = np.moveaxis(moments.correlation, 0, -1)[order[:, None], order]
        stack[-1, -1] = 0  # After elimination, this entry is minus the variance explained.
        self.matrices = eliminate_columns(stack, len(terms.always_columns))
        self.r2_always = -self.matrices[-1, -1]
        self.matrices[-1, -1] = 0

    @cached_property
    def r2_decomp(self) -> FloatArray:
        return np.minimum(compute_pivots_and_r2(np.moveaxis(self.matrices, -1, 0))[1], 1)

    @cached_property
    def multi_column_slices(self) -> list[slice]:
        starts = self.term_starts.tolist()
        return [slice(a, b) for a, b in pairwise(starts) if b - a > 1]

    @cached_property
    def whitened_matrices(self) -> FloatArray:
        """The matrices with each term's columns made orthonormal, member first.

        A direction in which a term is constant becomes a column orthogonal to all others.
        """
        stack = np.moveaxis(self.matrices, -1, 0).copy()
        for columns in self.multi_column_slices:
            eigenvectors = np.linalg.eigh(stack[:, columns, columns])[1]
            stack[:, :, columns] = stack[:, :, columns] @ eigenvectors
            stack[:, columns] = eigenvectors.mT @ stack[:, columns]
        diagonal = np.einsum("mii->mi", stack)
        scales = np.where(diagonal > PIVOT_FLOOR, diagonal, np.inf) ** -0.5
        scales[:, -1] = 1
        stack *= scales[:, :, None] * scales[:, None, :]
        diagonal[:] = 1
        return stack

    @cached_property
    def is_singular(self) -> BoolArray:
        """Whether the terms are linearly dependent on each other."""
        return np.any(compute_pivots_and_r2(self.whitened_matrices)[0] <= PIVOT_FLOOR, axis=1)

    @cached_property
    def predictor_correlation(self) -> FloatArray:
        """The whitened predictors' correlation matrix; the identity where it is singular."""
        matrices = self.whitened_matrices[:, :-1, :-1]
        return np.where(self.is_singular[:, None, None], np.eye(matrices.shape[1]), matrices)

    @cached_property
    def response_correlations(self) -> FloatArray:
        """The whitened predictors' correlations with the response; NaN where singular."""
        return np.where(self.is_singular[:, None], np.nan, self.whitened_matrices[:, -1, :-1])

    @cached_property
    def inverse(self) -> FloatArray:
        return np.asarray(np.linalg.inv(self.predictor_correlation))

    @cached_property
    def beta(self) -> FloatArray:
        return np.asarray(np.matvec(self.inverse, self.response_correlations))

    def sum_by_term(self, values: FloatArray) -> FloatArray:
        """Sum the columns of each term, along the last axis."""
        return np.add.reduceat(values, self.term_starts[:-1], axis=-1)

    def get_row_indices(self, term_order: list[int]) -> IntArray:
        """Return the matrix rows of the terms in `term_order`, and then the response's."""
        starts = self.term_starts.tolist()
        rows = (row for term in term_order for row in range(starts[term], starts[term + 1]))
        return np.array([*rows, -1])
