"""Commonality analysis: the part of R² that belongs to each combination of terms."""

import numpy as np

from relimp_port import limits
from relimp_port.arrays import FloatArray
from relimp_port.families.scorer import SubsetScorer
from relimp_port.metrics.base import Metric, MetricContext


def compute_commonality(scorer: SubsetScorer, context: MetricContext) -> FloatArray:
    """Return (member, combination), where combination k has the terms in the bits of k + 1.

    The loss from dropping a set of terms is the sum of the coefficients of its subsets, so
    the coefficients are the Möbius transform of the losses.
    """
    gains = scorer.compute_gain_table(context.report_progress)
    coefficients = gains[-1] - gains[::-1]
    for term in range(len(scorer.terms)):
        by_bit = coefficients.reshape(-1, 2, 1 << term, len(scorer))
        by_bit[:, 1] -= by_bit[:, 0]
    return np.asarray(coefficients[1:].T)


def sum_unique_parts(coefficients: FloatArray) -> FloatArray:
    term_count = coefficients.shape[-1].bit_length()
    return coefficients[..., (1 << np.arange(term_count)) - 1]


def sum_common_parts(coefficients: FloatArray) -> FloatArray:
    masks = np.arange(1, coefficients.shape[-1] + 1)
    totals = [
        coefficients @ (masks >> term & 1).astype(float)
        for term in range(coefficients.shape[-1].bit_length())
    ]
    return np.asarray(np.stack(totals, axis=-1) - sum_unique_parts(coefficients))


COMMONALITY = Metric(
    "commonality",
    compute_commonality,
    needs_inverse=False,
    max_terms=limits.COMMONALITY_TERMS,
    is_quadratic=False,
)
