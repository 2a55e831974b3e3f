"""Covariances from pairwise-complete correlations, for a stack of row weightings."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from relimp_port.arrays import FloatArray
from relimp_port.kernels.products import RowProducts

# A variance below this fraction of the mean square is rounding error.
_MIN_RELATIVE_VARIANCE = 1e-13


class PairwiseEstimate(NamedTuple):
    """Each column's mean and standard deviation over its observed rows, and the correlations.

    The first axis is the weighting, and the divisor is the total weight. A correlation is NaN
    where either column is constant over the rows that observe both.
    """

    means: FloatArray
    standard_deviations: FloatArray
    correlation: FloatArray

    @property
    def covariance(self) -> FloatArray:
        scales = self.standard_deviations
        return self.correlation * scales[:, :, None] * scales[:, None, :]


class PairwiseEstimator:
    """`columns` is (column, row), approximately centred, not constant, and NaN where missing."""

    def __init__(self, columns: FloatArray) -> None:
        is_observed = ~np.isnan(columns)
        values = np.where(is_observed, columns, 0)
        # The products reach the fourth power, which must stay in range.
        self._units = np.abs(values).max(axis=1)
        values /= self._units[:, None]
        self._products = RowProducts(np.concatenate([is_observed, values, values**2]))

    @np.errstate(divide="ignore", invalid="ignore")
    def estimate(self, weightings: NDArray[Any]) -> PairwiseEstimate:
        """Return the estimate under each row of `weightings`, which is (weighting, row)."""
        products = self._products.sum_weighted_products(weightings)
        size = products.shape[-1] // 3
        # Entry [i, j] describes column i over the rows that observe both i and j.
        total_weights, sums, sums_of_squares = np.split(products[:, :, :size], 3, axis=1)
        means, mean_squares = sums / total_weights, sums_of_squares / total_weights
        variances = mean_squares - means**2
        scales = np.sqrt(
            np.where(variances > _MIN_RELATIVE_VARIANCE * mean_squares, variances, np.nan)
        )
        covariance = products[:, size:-size, size:-size] / total_weights - means * means.mT
        return PairwiseEstimate(
            np.diagonal(means, axis1=1, axis2=2) * self._units,
            np.diagonal(scales, axis1=1, axis2=2) * self._units,
            covariance / (scales * scales.mT),
        )
