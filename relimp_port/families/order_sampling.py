"""Estimate LMG from sampled orders, with its standard error."""

from math import ceil
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from relimp_port import limits
from relimp_port.arrays import FloatArray
from relimp_port.families.scorer import SubsetScorer
from relimp_port.model.orders import draw_order_pairs
from relimp_port.progress import ProgressCallback

if TYPE_CHECKING:
    from relimp_port.families.control_variate import ControlVariate

_INITIAL_PAIR_COUNT = 16
# A replicate's standard errors are not reported, and with a control they are already small.
_CONTROLLED_REPLICATE_PAIR_COUNT = 6
_MAX_PAIRS_PER_STEP = 256
_GAINS_PER_STEP = 1 << 18  # Bounds the time between progress reports on wide models.


class SampledLmg(NamedTuple):
    shares: FloatArray
    standard_errors: FloatArray
    order_count: int


def estimate_order_count(order_deviation: float, tolerance: float) -> float:
    return max(2 * _INITIAL_PAIR_COUNT, (order_deviation / tolerance) ** 2)


def _average_pairs(gains: FloatArray) -> FloatArray:
    return (gains[: len(gains) // 2] + gains[len(gains) // 2 :]) / 2


def sample_lmg(
    scorer: SubsetScorer,
    member: int,
    tolerance: float,
    generator: np.random.Generator,
    report_progress: ProgressCallback,
    position_totals: FloatArray | None = None,
    control: ControlVariate | None = None,
) -> SampledLmg:
    """Draw antithetic pairs of orders until no term's standard error is above `tolerance`."""
    r2, term_count = scorer.r2_decomp[member], len(scorer.terms)
    # The last entry of each is for the total over the terms.
    sums, squares, total_products = np.zeros((3, term_count + 1))
    initial_count, slope, control_errors = _INITIAL_PAIR_COUNT, 0.0, np.zeros(term_count)
    if control is not None and scorer.batch.row_weights is not None:
        initial_count = _CONTROLLED_REPLICATE_PAIR_COUNT
    pair_count, target_count, reported_fraction = 0, initial_count, 0.0
    max_step = min(_MAX_PAIRS_PER_STEP, max(_GAINS_PER_STEP // term_count**2, 1))
    while True:
        step = min(target_count - pair_count, max_step)
        orders = draw_order_pairs(scorer.terms, step, generator)
        gains = scorer.compute_order_gains(member, orders, position_totals)
        pair_means = _average_pairs(gains)
        if control is not None:
            deviations = _average_pairs(control.compute_deviations(member, orders))
            if not pair_count:
                slope = control.fit_slope(member, pair_means, deviations, tolerance)
                control_errors = abs(slope) * control.standard_errors[member]
            pair_means -= slope * deviations
        pair_means = np.c_[pair_means, pair_means.sum(axis=1)]
        sums += pair_means.sum(axis=0)
        squares += np.sum(pair_means**2, axis=0)
        total_products += np.sum(pair_means * pair_means[:, -1:], axis=0)
        if (pair_count := pair_count + step) == target_count:
            if scorer.is_monotone:
                # Scaling to R² makes this a ratio estimator; the delta method gives its error.
                ratios = np.maximum(sums, 0) / (sums[-1] if sums[-1] > 0 else np.inf)
                shares = r2 * ratios
                residual_squares = squares - 2 * ratios * total_products + ratios**2 * squares[-1]
            else:
                shares, residual_squares = sums / pair_count, squares - sums**2 / pair_count
            variances = np.maximum(residual_squares[:-1], 0) / pair_count / (pair_count - 1)
            # The factor is Student's t over the normal quantile, so that ±1.96 errors cover 95%.
            errors = np.hypot(np.sqrt(variances) * (1 + 1.3 / (pair_count - 1)), control_errors)
            if not errors.max() > tolerance:  # NaN, from a failed fit, also ends the loop.
                report_progress(1 - reported_fraction)
                return SampledLmg(shares[:-1], errors, 2 * pair_count)
            growth = min(errors.max() / tolerance, 1e9) ** 2
            target_count = max(ceil(pair_count * growth), pair_count + 8)
            limits.enforce_limit(
                2 * target_count, limits.SAMPLED_ORDERS, "orders needed", "Raise `tol`."
            )
        scale = 0.9 if target_count > initial_count else 0.1
        fraction = max(pair_count / target_count * scale, reported_fraction)
        report_progress(fraction - reported_fraction)
        reported_fraction = fraction
