"""Feldman's proportional marginal variance decomposition."""

import numpy as np

from relimp_port import limits
from relimp_port.arrays import FloatArray
from relimp_port.families.scorer import SubsetScorer
from relimp_port.metrics.base import Metric, MetricContext

# With this floor, a term that adds exactly nothing gets its limiting share of zero.
_MIN_LOSS = 1e-30


def compute_pmvd(scorer: SubsetScorer, context: MetricContext) -> FloatArray:
    """Use the recursion Q(S) = Σⱼ Q(S∖j) / loss(S); term j gets Q(all∖j) / Q(all)."""
    term_count = len(scorer.terms)
    gains = scorer.compute_gain_table(context.report_progress)
    losses = np.maximum(gains[-1] - gains[::-1], _MIN_LOSS)
    sizes = np.bitwise_count(np.arange(len(gains)))
    potentials = np.zeros_like(gains)
    potentials[0] = 1
    for size in range(1, term_count):
        masks = np.flatnonzero(sizes == size)
        # Flipping an unset bit reads a larger subset, whose potential is still zero.
        totals = sum(potentials[masks ^ (1 << term)] for term in range(term_count)) / losses[masks]
        potentials[masks] = totals / totals.max(axis=0)  # Only ratios within a size matter.
    weights = potentials[(len(gains) - 1) ^ (1 << np.arange(term_count))]
    return np.asarray((gains[-1] * weights / weights.sum(axis=0)).T)


PMVD = Metric(
    "pmvd",
    compute_pmvd,
    sums_to_r2=True,
    needs_monotone_statistic=True,
    max_terms=limits.PMVD_TERMS,
    is_quadratic=False,
)
