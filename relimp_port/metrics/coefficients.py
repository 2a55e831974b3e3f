"""The metrics that are functions of the least-squares coefficients."""

import numpy as np

from relimp_port.arrays import FloatArray
from relimp_port.families.scorer import SubsetScorer
from relimp_port.kernels.elimination import expand_subsets
from relimp_port.metrics.base import Metric, MetricContext
from relimp_port.model.hierarchy import build_elimination_steps, get_hierarchy
from relimp_port.model.least_squares import LinearSystem
from relimp_port.model.moments import Moments
from relimp_port.model.terms import Terms


def compute_betasq(scorer: SubsetScorer, context: MetricContext) -> FloatArray:
    system = scorer.linear_form.system
    return system.sum_by_term(system.beta**2)


def compute_pratt(scorer: SubsetScorer, context: MetricContext) -> FloatArray:
    system = scorer.linear_form.system
    return system.sum_by_term(system.beta * system.response_correlations)


BETASQ = Metric("betasq", compute_betasq, needs_least_squares=True)
PRATT = Metric("pratt", compute_pratt, needs_least_squares=True)


def compute_average_coefficients(moments: Moments, terms: Terms) -> FloatArray:
    """Return each column's mean coefficient over the admissible submodels of each size."""
    system, term_count = LinearSystem(moments, terms), len(terms)
    order = get_hierarchy(terms).enumeration_order
    rows = system.get_row_indices(order)
    # The eliminations turn these rows of the identity into minus the coefficients.
    identity_rows = np.eye(len(rows))[:-1, rows, None]
    stack = np.concatenate([system.matrices[rows[:, None], rows], identity_rows])
    sums = np.zeros((len(identity_rows), term_count + 1))
    model_counts = np.zeros((term_count, term_count + 1))
    for masks, states in expand_subsets(stack, build_elimination_steps(terms, order)):
        size_indicators = np.eye(term_count + 1)[np.bitwise_count(masks)]
        sums -= states[1:, 0, :, 0] @ size_indicators
        model_counts += (masks >> np.arange(term_count)[:, None] & 1) @ size_indicators
    divisors = np.repeat(np.where(model_counts > 0, model_counts, np.nan), terms.widths, axis=0)
    scales = moments.standard_deviations[0, -1] * moments.inverse_deviations[0, terms.columns]
    return np.asarray((sums / divisors)[:, 1:] * scales[:, None])
