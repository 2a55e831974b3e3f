"""Decide whether a model's moments determine `lm`'s results to the promised accuracy."""

from collections.abc import Sequence

import numpy as np

from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.errors import RelimpError, format_names
from relimp_port.kernels.elimination import compute_cholesky_factor
from relimp_port.kernels.threads import split_range
from relimp_port.model.moments import Moments
from relimp_port.model.sample import Sample

# The error in R² is about 1e-16 over the smallest eigenvalue, so this keeps it under 1e-6.
MIN_EIGENVALUE = 1e-9
# `lm` drops a column whose residual norm is below 1e-7 of its norm; half of that is a safe margin.
_LM_RANK_TOLERANCE = 5e-8
_EIGENVALUE_ROUNDING = 4e-15
_DEVIATION_ROUNDING = 1e-14
_MAX_SUM_OF_SQUARES, _MIN_DEVIATION = 1e300, 1e-140


@np.errstate(over="ignore", invalid="ignore")
def find_out_of_range_columns(moments: Moments) -> BoolArray:
    """Mark the columns whose squares overflow or underflow, as (member, column)."""
    overflows = ~(np.diagonal(moments.products, axis1=1, axis2=2)[:, 1:] < _MAX_SUM_OF_SQUARES)
    deviations = moments.standard_deviations
    underflows = (deviations > 0) & (deviations < _MIN_DEVIATION)
    return np.where(overflows.any(axis=1, keepdims=True), overflows, underflows)


def find_varying_columns(moments: Moments) -> BoolArray:
    """Mark the columns that vary by more than their rounding error, as (member, column)."""
    return moments.standard_deviations > _DEVIATION_ROUNDING * np.abs(moments.origin)


def find_dependent_columns(
    moments: Moments, sample: Sample | None, column_names: Sequence[str]
) -> list[int]:
    """Return the predictors that are exact linear combinations of each other.

    Near-dependent columns raise an error: the moments cannot distinguish their small
    residual, which `lm` would fit, from rounding error.
    """
    varying_columns = np.flatnonzero(moments.standard_deviations[0, :-1])
    correlation = moments.correlation[0][varying_columns][:, varying_columns]
    try:
        compute_cholesky_factor(correlation - MIN_EIGENVALUE * np.eye(len(varying_columns)))
    except np.linalg.LinAlgError:
        eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    else:
        return []
    nullity = max(int(np.sum(eigenvalues < MIN_EIGENVALUE)), 1)
    loadings = np.linalg.norm(eigenvectors[:, :nullity], axis=1)
    is_involved = loadings > 1e-6
    columns, min_loading = varying_columns[is_involved], loadings[is_involved].min()
    if sample is None:
        is_exact = eigenvalues[nullity - 1] < _EIGENVALUE_ROUNDING * eigenvalues[-1]
    else:
        directions = eigenvectors[is_involved, :nullity]
        residual_norm = _measure_residual_norm(moments, sample, columns, directions)
        is_exact = residual_norm < _LM_RANK_TOLERANCE * min_loading
    # In a submodel without a column of tiny loading, the others would be near-dependent.
    if is_exact and min_loading**2 > MIN_EIGENVALUE:
        return list(columns.tolist())
    names = [column_names[k] for k in varying_columns[loadings > 1e-3 * loadings.max()]]
    raise RelimpError(
        f"The columns {format_names(names)} are nearly collinear (smallest eigenvalue below "
        f"{MIN_EIGENVALUE:g}), so rounding error would dominate the result. Drop one of them, "
        "centre a variable before you raise it to a power, or use poly()."
    )


def _measure_residual_norm(
    moments: Moments, sample: Sample, columns: IntArray, directions: FloatArray
) -> float:
    """Return the largest root mean square of the standardised `columns` along `directions`."""
    coefficients = directions * moments.inverse_deviations[0, columns, None]
    intercepts = moments.mean_offsets[0, columns] @ coefficients
    squares = np.zeros(directions.shape[1])
    for rows in split_range(len(sample), 1 << 14):
        block = sample.build_weighted_block(rows)
        residuals = block[columns + 1].T @ coefficients - np.outer(block[0], intercepts)
        squares += np.sum(residuals**2, axis=0)
    return float(np.sqrt(squares.max() / moments.products[0, 0, 0]))
