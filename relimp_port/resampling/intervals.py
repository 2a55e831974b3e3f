"""The intervals of R's `boot.ci`, for many statistics at once.

Replicates are (replicate, statistic), with NaN where one is undefined. Bounds are
(lower or upper, level, statistic).
"""

from collections.abc import Callable, Iterable

import numpy as np
lazy from scipy.special import ndtr, ndtri

from relimp_port.arrays import BoolArray, FloatArray
from relimp_port.choices import IntervalType
from relimp_port.errors import RelimpError, validate_number


def validate_levels(level: float | Iterable[float]) -> tuple[float, ...]:
    levels = list(level) if isinstance(level, Iterable) and not isinstance(level, str) else [level]
    if not levels:
        raise RelimpError("`level` is empty. Give a confidence level, such as 0.95.")
    return tuple(validate_number("level", value, 0, 1) for value in levels)


def compute_tail_probabilities(levels: tuple[float, ...]) -> FloatArray:
    return (1 + np.outer([-1, 1], levels)[:, :, None]) / 2


def _interpolate_quantiles(replicates: FloatArray, probabilities: FloatArray) -> FloatArray:
    """Interpolate between order statistics on the normal-quantile scale."""
    ordered = np.sort(replicates.T, axis=1)
    counts = np.count_nonzero(~np.isnan(ordered), axis=1)
    ranks = np.clip(np.floor((counts + 1) * probabilities), 1, counts - 1).astype(int)
    start, stop = ndtri(ranks / (counts + 1)), ndtri((ranks + 1) / (counts + 1))
    fractions = np.clip((ndtri(probabilities) - start) / (stop - start), 0, 1)
    lower, upper = (ordered[np.arange(len(ordered)), ranks + step] for step in (-1, 0))
    return np.asarray(lower + fractions * (upper - lower))


def _compute_fraction_below(estimate: FloatArray, replicates: FloatArray) -> FloatArray:
    counts = np.count_nonzero(~np.isnan(replicates), axis=0)
    return np.asarray(np.sum(replicates < estimate, axis=0) / counts)


def find_one_sided(estimate: FloatArray, replicates: FloatArray) -> BoolArray:
    """Mark the statistics with all replicates on one side, where BCa's bias is infinite."""
    return np.isin(_compute_fraction_below(estimate, replicates), [0, 1])


def compute_bounds(
    bty: IntervalType,
    estimate: FloatArray,
    replicates: FloatArray,
    levels: tuple[float, ...],
    get_influence: Callable[[], FloatArray],
) -> FloatArray:
    """Only BCa calls `get_influence`, for (row, statistic) values."""
    probabilities = compute_tail_probabilities(levels)
    match bty:
        case "perc":
            return _interpolate_quantiles(replicates, probabilities)
        case "basic":
            return 2 * estimate - _interpolate_quantiles(replicates, probabilities)[::-1]
        case "norm":
            centre = 2 * estimate - np.nanmean(replicates, axis=0)
            return np.asarray(centre + ndtri(probabilities) * np.nanstd(replicates, axis=0, ddof=1))
    is_undefined = find_one_sided(estimate, replicates)  # These get the percentile interval.
    bias = np.where(is_undefined, 0, ndtri(_compute_fraction_below(estimate, replicates)))
    influence = get_influence()
    squares = influence * influence
    scale = 6 * squares.sum(axis=0) ** 1.5
    divisor = np.where(is_undefined | (scale == 0), np.inf, scale)
    acceleration = np.sum(squares * influence, axis=0) / divisor
    shifted = bias + ndtri(probabilities)
    adjusted = ndtr(bias + shifted / np.maximum(1 - acceleration * shifted, 1e-9))
    return _interpolate_quantiles(replicates, adjusted)
