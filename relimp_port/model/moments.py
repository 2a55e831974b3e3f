"""Weighted sums of cross-products: the sufficient statistics of a linear model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.kernels.elimination import compute_pivots_and_r2

# A variance below this fraction of the squared mean offset is rounding error.
_CONSTANT_VARIANCE_RATIO = 1e-13


@dataclass(frozen=True, eq=False)
class Moments:
    """A stack of sums of `w z z'`, where `z` is 1 and then each column minus its origin.

    The response is the last column. `origin` is (column,) if the members share it, and
    otherwise (member, column). `squared_weight_sum` is Σw², as a scalar or by member.
    """

    origin: FloatArray
    products: FloatArray
    squared_weight_sum: float | FloatArray

    @classmethod
    def from_covariance(cls, matrices: FloatArray) -> Self:
        member_count, size = matrices.shape[:2]
        products = np.zeros((member_count, size + 1, size + 1))
        products[:, 0, 0], products[:, 1:, 1:] = 1, matrices
        return cls(np.zeros(size), products, 0.0)

    def __len__(self) -> int:
        return len(self.products)

    def with_products(self, products: FloatArray) -> Self:
        return replace(self, products=products)

    def select_members(self, members: slice | IntArray) -> Moments:
        squares = self.squared_weight_sum
        return Moments(
            self.origin if self.origin.ndim == 1 else self.origin[members],
            self.products[members],
            squares[members] if isinstance(squares, np.ndarray) else squares,
        )

    @np.errstate(over="ignore", invalid="ignore")
    def __add__(self, other: Moments) -> Moments:
        """Return each member's moments over both sets of rows. Each member has its own origin."""
        origin = np.where(self.products[:, 0, :1] > 0, self.origin, other.origin)
        shifts = np.pad(
            np.where(other.products[:, 0, :1] > 0, other.origin - origin, 0), [(0, 0), (1, 0)]
        )
        sums = other.products[:, 0] + other.products[:, 0, :1] * shifts / 2
        corrections = shifts[:, :, None] * sums[:, None, :]
        products = self.products + other.products + corrections + corrections.mT
        return Moments(origin, products, self.squared_weight_sum + other.squared_weight_sum)

    @np.errstate(over="ignore", invalid="ignore")
    def transform_columns(self, matrix: FloatArray) -> Moments:
        """Return the moments of the columns `matrix @ columns`."""
        padded = np.pad(matrix, (1, 0))
        padded[0, 0] = 1
        products = padded @ self.products @ padded.T
        return Moments(self.origin @ matrix.T, products, self.squared_weight_sum)

    @cached_property
    def _mean_products(self) -> FloatArray:
        weight_sums = self.products[:, :1, :1]
        return self.products / np.where(weight_sums > 0, weight_sums, np.inf)

    @property
    def mean_offsets(self) -> FloatArray:
        """The means minus the origin."""
        return self._mean_products[:, 0, 1:]

    @cached_property
    def covariance(self) -> FloatArray:
        """The covariances, with the sum of the weights as divisor."""
        offsets = self.mean_offsets
        return self._mean_products[:, 1:, 1:] - offsets[:, :, None] * offsets[:, None, :]

    @cached_property
    def standard_deviations(self) -> FloatArray:
        """Exactly 0 for a constant column."""
        variances = np.diagonal(self.covariance, axis1=1, axis2=2)
        threshold = _CONSTANT_VARIANCE_RATIO * self.mean_offsets**2
        return np.sqrt(np.where(variances > threshold, variances, 0))

    @cached_property
    def inverse_deviations(self) -> FloatArray:
        return 1 / np.where(self.standard_deviations > 0, self.standard_deviations, np.inf)

    @cached_property
    def correlation(self) -> FloatArray:
        """The correlations. A constant column has zeros, on the diagonal too."""
        scales = self.inverse_deviations
        return self.covariance * scales[:, :, None] * scales[:, None, :]

    @cached_property
    def pivots(self) -> FloatArray:
        """The fraction of each predictor's variance that the earlier ones do not explain."""
        return compute_pivots_and_r2(self.correlation)[0]

    @property
    def response_variance(self) -> FloatArray:
        """The unbiased variance of the response, as in R's `cov.wt`."""
        weight_sums = self.products[:, 0, 0]
        return self.covariance[:, -1, -1] / (1 - self.squared_weight_sum / weight_sums**2)
