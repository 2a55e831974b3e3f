"""Simulated data for the logistic, Poisson and ordinal families."""

import numpy as np
import pandas as pd
from scipy.special import expit

from tests import brute_force

# The family and the response of each case.
RESPONSES = {
    "binary": ("binomial", "binary"),
    "trials": ("binomial", "cbind(successes, failures)"),
    "poisson": ("poisson", "count"),
    "ordinal": ("ordinal", "rating"),
}


def create_table(seed=0, row_count=300):
    """Return the predictors a, b and f, an offset z, weights w, and a response of each kind."""
    generator = np.random.default_rng(seed)
    a, b, z = generator.normal(size=(3, row_count)) * [[1], [1], [0.3]]
    b += 0.5 * a
    levels = generator.integers(0, 3, row_count)
    predictor = 0.6 * a - 0.3 * b + 0.4 * (levels == 1) + z
    latent = predictor + generator.logistic(size=row_count)
    trials = generator.integers(1, 20, row_count)
    successes = generator.binomial(trials, expit(predictor))
    return pd.DataFrame(
        {
            "a": a,
            "b": b,
            "f": pd.Categorical.from_codes(levels, ["p", "q", "r"]),
            "z": z,
            "w": generator.integers(0, 4, row_count),
            "binary": (latent > 0).astype(int),
            "successes": successes,
            "failures": trials - successes,
            "count": generator.poisson(np.exp(predictor + 0.5)),
            "rating": pd.cut(
                latent, [-np.inf, -1, 0, 1.5, np.inf], labels=["poor", "fair", "good", "best"]
            ),
        }
    )


def compute_lmg(scores_by_mask, parents):
    term_count = len(scores_by_mask).bit_length() - 1
    return brute_force.compute_lmg(
        lambda subset: scores_by_mask[sum(1 << term for term in subset)], term_count, parents
    )
