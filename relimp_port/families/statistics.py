"""The fit statistics that the terms can share."""

from dataclasses import dataclass

import numpy as np

from relimp_port.arrays import FloatArray


@dataclass(frozen=True)
class Statistic:
    """`name` is the value of `statistic=`, `kind` that of `r2_kind`, and `symbol` is for plots.

    `is_monotone` means that adding a term never lowers it, so no share is negative.
    """

    name: str
    kind: str
    symbol: str
    is_monotone: bool = True


R2 = Statistic("r2", "ordinary", "R²")
ADJUSTED_R2 = Statistic("adjusted_r2", "adjusted", "adjusted R²", is_monotone=False)
MCFADDEN = Statistic("mcfadden", "McFadden", "McFadden's R²")
SQUARED_CORRELATION = Statistic(
    "squared_correlation", "squared correlation of response and fitted probability", "R²"
)
MARGINAL_R2 = Statistic("r2", "marginal", "marginal R²", is_monotone=False)
COX_SNELL = Statistic("cox_snell", "Cox-Snell", "Cox and Snell's R²")
NAGELKERKE = Statistic("nagelkerke", "Nagelkerke", "Nagelkerke's R²")
PSEUDO_R2_STATISTICS = (MCFADDEN, COX_SNELL, NAGELKERKE)


def compute_pseudo_r2(
    statistic: Statistic, likelihoods: FloatArray, null_likelihoods: FloatArray
) -> FloatArray:
    """Return `statistic` from log-likelihoods that are means over the rows."""
    if statistic == MCFADDEN:
        return 1 - likelihoods / null_likelihoods
    cox_snell = -np.expm1(2 * (null_likelihoods - likelihoods))
    return cox_snell if statistic == COX_SNELL else cox_snell / -np.expm1(2 * null_likelihoods)
