"""Every tolerance that a comparison may use, each with its reason.

A tolerance is absolute for values up to 1, and relative for larger ones.
"""

import numpy as np

from relimp_port.arrays import FloatArray
from relimp_port.model.model import Model

# Both sides use doubles and differ by about 1e-15 on well-conditioned data. This allows for long
# sums, and is far below the effect of any change of method.
DEFAULT = 1e-10

# Bounds depend on normal quantiles and, for BCa, on a regression on the replicates. A resample
# can also be much worse conditioned than the data.
INTERVALS = 1e-8

# For glm, polr and the EM algorithm. glm stops on the change in deviance, which determines the
# coefficients only to about its square root.
ITERATIVE = 1e-7

# lmer's derivative-free optimiser locates the variances to the square root of the rounding error
# in its criterion, and the marginal R² is not stationary there.
REML = 1e-6

# The accuracy that the package guarantees on the worst-conditioned data that it accepts.
ILL_CONDITIONED = 1e-6

# A sampled share may be this many of its standard errors from the exact one.
SAMPLING_STANDARD_ERRORS = 5

# The rounding error of one correlation. The condition number of the predictors multiplies it.
_CORRELATION_ROUNDING = 1e-15


def compute_model_tolerance(model: Model, base: float = DEFAULT, unit: float = 1) -> float:
    """Return `base`, or the rounding that the conditioning of `model` explains if that is more.

    Moments lose digits with the smallest eigenvalue, and R's QR with a mean far from zero.
    `unit` is 100 for percentages.
    """
    moments = model.moments
    offset = np.max(np.abs(moments.origin) * moments.inverse_deviations[0])
    return compute_tolerance(moments.correlation[0, :-1, :-1], offset, base, unit)


def compute_tolerance(correlation: FloatArray, offset: float, base: float, unit: float) -> float:
    """Return `base`, or the rounding that the predictors' `correlation` explains if that is more.

    `offset` is the largest ratio of a column's mean to its standard deviation.
    """
    eigenvalues = np.linalg.eigvalsh(correlation)
    smallest = eigenvalues[eigenvalues > DEFAULT].min()
    amplification = max(eigenvalues[-1] / smallest, offset / np.sqrt(smallest))
    return float(
        np.clip(unit * _CORRELATION_ROUNDING * amplification, base, unit * ILL_CONDITIONED)
    )
