"""Intervals that hold for a whole family of statistics at once, from bootstrap replicates."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
lazy from scipy.special import ndtr, stdtrit

from relimp_port.arrays import FloatArray
from relimp_port.kernels.blas import limit_blas_threads
from relimp_port.kernels.threads import split_range
from relimp_port.resampling.pooling import PooledEstimate, pool_estimates

# A smaller difference is rounding error.
_MIN_MARGIN = 1e-12
_MIN_EIGENVALUE = 1e-10
_DRAW_COUNT, _MAX_CORRELATION_REPLICATES, _BLOCK_COLUMNS = 2000, 1000, 500


@dataclass(frozen=True, eq=False)
class ReplicatedStatistics:
    """`estimates` is (imputation, statistic), and `replicates` (imputation, replicate, statistic).

    Without imputation, the first axis has length 1. An undefined replicate is NaN.
    """

    estimates: FloatArray
    replicates: FloatArray
    variance_factor: float = 1.0

    def transform(self, function: Callable[[FloatArray], FloatArray]) -> Self:
        """Apply `function`, which works along the last axis."""
        return type(self)(function(self.estimates), function(self.replicates), self.variance_factor)

    def __sub__(self, other: Self) -> Self:
        return type(self)(
            self.estimates - other.estimates,
            self.replicates - other.replicates,
            max(self.variance_factor, other.variance_factor),
        )

    @cached_property
    def _deviations(self) -> tuple[FloatArray, FloatArray]:
        """The replicates minus their mean, with 0 where undefined, and their variances."""
        is_defined = ~np.isnan(self.replicates)
        counts = is_defined.sum(axis=1, keepdims=True)
        means = np.nansum(self.replicates, axis=1, keepdims=True) / np.maximum(counts, 1)
        deviations = np.where(is_defined, self.replicates - means, 0)
        divisors = np.where(counts > 1, counts - 1, np.nan)[:, 0]
        return deviations, np.square(deviations).sum(axis=1) / divisors

    @cached_property
    def pooled_estimate(self) -> PooledEstimate:
        variances = self._deviations[1] * self.variance_factor
        if len(variances) > 1:
            return pool_estimates(self.estimates, variances)
        degrees_of_freedom = np.full(variances.shape[1], np.inf)
        return PooledEstimate(self.estimates[0], np.sqrt(variances[0]), degrees_of_freedom)

    def compute_correlation_factor(self) -> FloatArray:
        """Return a (replicate, statistic) matrix whose cross-product is the correlation matrix."""
        deviations = self._deviations[0]
        imputation_count, replicate_count, size = deviations.shape
        stacked = deviations.swapaxes(0, 1).reshape(imputation_count * replicate_count, size)
        stacked = stacked[:_MAX_CORRELATION_REPLICATES]
        norms = np.linalg.norm(stacked, axis=0)
        return np.asarray(stacked / np.where(norms > 0, norms, np.inf))


def _compress_factor(factor: FloatArray) -> FloatArray:
    """Return a factor with the same cross-product and no more rows than columns.

    The symmetric square root is continuous in the replicates even at deficient rank; QR is not.
    """
    if factor.shape[1] > len(factor) // 4:
        return factor
    values, vectors = np.linalg.eigh(factor.T @ factor)
    return np.asarray(vectors * np.sqrt(np.where(values > _MIN_EIGENVALUE, values, 0)) @ vectors.T)


@limit_blas_threads
def compute_simultaneous_bounds(
    family: ReplicatedStatistics | Iterable[ReplicatedStatistics], levels: Sequence[float]
) -> list[FloatArray]:
    """Return (lower or upper, level, statistic) for each block of `family`.

    The critical value is a quantile of the largest |z| of a normal vector with the replicates'
    correlations. The replicates' own maximum would be too large, because small shares are skewed.
    The blocks share their replicates' order, and only one is in memory at a time.
    """
    estimates, maxima, multipliers = [], np.zeros(_DRAW_COUNT), None
    for block in [family] if isinstance(family, ReplicatedStatistics) else family:
        factor = block.compute_correlation_factor()
        if block is family:  # No other block shares the multipliers, so fewer of them suffice.
            factor = _compress_factor(factor)
        if multipliers is None:  # A fixed seed makes the bounds a function of the replicates.
            multipliers = np.random.default_rng(0).standard_normal((_DRAW_COUNT, len(factor)))
        for columns in split_range(factor.shape[1], _BLOCK_COLUMNS):
            maxima = np.maximum(maxima, np.abs(multipliers @ factor[:, columns]).max(axis=1))
        estimates.append((block.pooled_estimate, block.replicates[..., :1].size - 1))
    tail_probabilities = ndtr(-np.quantile(maxima, levels))[:, None]
    bounds = []
    for (estimate, error, degrees_of_freedom), replicate_degrees in estimates:
        quantiles = stdtrit(np.minimum(degrees_of_freedom, replicate_degrees), tail_probabilities)
        margins = np.maximum(-quantiles * error, _MIN_MARGIN)
        bounds.append(np.array([estimate - margins, estimate + margins]))
    return bounds
