"""The errors of a linear model's predictions for held-out folds."""

import numpy as np

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.errors import RelimpError
from relimp_port.kernels.elimination import PIVOT_FLOOR
from relimp_port.kernels.threads import split_range
from relimp_port.model.coded_columns import is_sparse_column
from relimp_port.model.least_squares import solve_residual_coefficients
from relimp_port.model.moments import Moments
from relimp_port.model.row_groups import RowGroups, gather_blocks
from relimp_port.model.row_weights import HoldoutWeights
from relimp_port.model.sample import Sample

_BLOCK_ENTRIES = 1 << 17
_ROWS_PER_BLOCK = 1 << 13
# A training set with less than this fraction of some variance is refitted from its rows,
# because subtracting the fold from the total would leave mostly rounding error.
_MIN_REMAINING_FRACTION = 1e-4


def _refit_without_rows(sample: Sample, holdout_rows: IntArray) -> FloatArray:
    """Return the residuals of `holdout_rows` under a fit to the other rows."""
    is_training = np.ones(len(sample), dtype=bool)
    is_training[holdout_rows] = False
    if not (training := sample.select_rows(is_training)).nobs:
        raise RelimpError(
            "`folds`: one fold contains every row with `weights > 0`, so its training set is "
            "empty. Use other folds."
        )
    coefficients = solve_residual_coefficients(training.compute_moments())[0]
    parts = split_range(len(holdout_rows), _ROWS_PER_BLOCK)
    blocks = (sample.build_block(holdout_rows[part], training.origin) for part in parts)
    return np.concatenate([coefficients @ block for block in blocks])


def _compute_leave_one_out_residuals(sample: Sample, moments: Moments) -> FloatArray:
    """A row's held-out residual is its residual divided by 1 minus its leverage."""
    columns = np.flatnonzero(moments.pivots[0] > PIVOT_FLOOR)
    factor = np.linalg.cholesky(moments.correlation[0][np.ix_(columns, columns)])
    whitening = np.zeros((len(columns) + 2, len(sample.columns) + 1))
    whitening[:-2, columns + 1] = np.linalg.inv(factor) * moments.inverse_deviations[0, columns]
    whitening[:-2, 0] = -whitening[:-2, 1:] @ moments.mean_offsets[0]
    whitening[-2, 0], whitening[-1] = 1, solve_residual_coefficients(moments)[0]
    residuals, squared_norms = np.empty((2, len(sample)))
    for rows in split_range(len(sample), _BLOCK_ENTRIES // len(whitening)):
        whitened = whitening @ sample.build_block(rows)
        residuals[rows] = whitened[-1]
        squared_norms[rows] = np.einsum("cr,cr->r", whitened[:-1], whitened[:-1])
    weights = 1 if sample.weights is None else sample.weights
    divisors = 1 - squared_norms * weights / moments.products[0, 0, 0]
    residuals /= np.maximum(divisors, _MIN_REMAINING_FRACTION)
    for row in np.flatnonzero(divisors < _MIN_REMAINING_FRACTION):
        residuals[row] = _refit_without_rows(sample, np.array([row]))[0]
    return residuals


def _compute_sequential_squares(moments: Moments) -> FloatArray:
    """Return the sum of weights, and each predictor's sum of squares given the earlier ones."""
    pivots = np.where(moments.pivots > PIVOT_FLOOR, moments.pivots, 0)
    variances = pivots * moments.standard_deviations[:, :-1] ** 2
    return np.column_stack([np.ones(len(moments)), variances]) * moments.products[:, 0, :1]


def compute_holdout_residuals(
    sample: Sample, moments: Moments, fold_indices: IntArray
) -> FloatArray:
    """Return each row's prediction error. The folds are numbered from 0, and none is empty."""
    if (fold_count := int(fold_indices.max()) + 1) == len(sample):
        return _compute_leave_one_out_residuals(sample, moments)
    if fold_count <= sum(map(is_sparse_column, sample.columns)):
        # The moments of a coded factor cost less than the dense block of one fold.
        residuals = np.empty(len(sample))
        for fold_index in range(fold_count):
            holdout_rows = np.flatnonzero(fold_indices == fold_index)
            residuals[holdout_rows] = _refit_without_rows(sample, holdout_rows)
        return residuals
    min_squares = _MIN_REMAINING_FRACTION * _compute_sequential_squares(moments)
    residuals, row_groups = np.empty(len(sample)), RowGroups(fold_indices, fold_count)
    for _, rows in row_groups.iterate_blocks(len(sample.columns) + 1, _BLOCK_ENTRIES):
        blocks = weighted = gather_blocks(sample, rows)
        if sample.weights is not None:
            weighted = blocks * np.sqrt(sample.weights[rows])[:, None]
        training = moments.with_products(moments.products - weighted @ weighted.mT)
        residuals[rows] = np.vecmat(solve_residual_coefficients(training), blocks)
        needs_refit = np.any(_compute_sequential_squares(training) < min_squares, axis=1)
        for fold in np.flatnonzero(needs_refit):
            residuals[rows[fold]] = _refit_without_rows(sample, rows[fold])
    return residuals


def estimate_holdout_moments(sample: Sample, moments: Moments, fold_indices: IntArray) -> Moments:
    """Return the moments of the held-out predictions and the response of an incomplete `sample`.

    A fold's cross-products are those of all rows minus those of its training set. That jackknife
    pseudo-value is exact for complete rows, and exists even if the fold has only one row.
    """
    prefix = f"Cross-validation with missing={sample.missing!r}"
    advice = "Raise `k`, or remove a rarely observed predictor or level."
    holdouts, products = HoldoutWeights.from_fold_indices(fold_indices), np.zeros((1, 3, 3))
    for folds in split_range(len(holdouts), 16 * _BLOCK_ENTRIES // moments.products.size):
        training = sample.compute_reweighted_moments(moments, holdouts.select_members(folds))
        if not training.standard_deviations.all():
            raise RelimpError(
                f"{prefix}: one training set does not determine the covariances. {advice}"
            )
        transforms = np.zeros((len(training), 3, len(sample.columns) + 1))
        transforms[:, 0, 0] = transforms[:, 2, -1] = 1
        transforms[:, 1, :-1] = -solve_residual_coefficients(training)[:, :-1]
        products += (transforms @ (moments.products - training.products) @ transforms.mT).sum(0)
    pooled = Moments(np.zeros(2), products, moments.squared_weight_sum)
    if np.linalg.eigvalsh(pooled.covariance[0])[0] < -PIVOT_FLOOR * pooled.covariance[0, -1, -1]:
        raise RelimpError(
            f"{prefix}: the held-out covariance estimate is not positive semidefinite. {advice}"
        )
    return pooled
