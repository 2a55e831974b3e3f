"""Rubin's rules, as in R's `mitools::MIcombine`."""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

from relimp_port.arrays import FloatArray
from relimp_port.resampling.intervals import compute_tail_probabilities


class PooledEstimate(NamedTuple):
    estimate: FloatArray
    standard_error: FloatArray
    degrees_of_freedom: FloatArray

    def compute_bounds(self, levels: tuple[float, ...]) -> FloatArray:
        quantiles = stdtrit(self.degrees_of_freedom, compute_tail_probabilities(levels))
        return np.asarray(self.estimate + self.standard_error * quantiles)


def pool_estimates(estimates: FloatArray, variances: FloatArray) -> PooledEstimate:
    """Combine (imputation, statistic) arrays."""
    count = len(estimates)
    within, between = variances.mean(axis=0), (1 + 1 / count) * estimates.var(axis=0, ddof=1)
    with np.errstate(all="ignore"):
        degrees_of_freedom = np.where(
            between > 0, (count - 1) * (1 + within / between) ** 2, np.inf
        )
    return PooledEstimate(estimates.mean(axis=0), np.sqrt(within + between), degrees_of_freedom)
