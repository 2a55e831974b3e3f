"""Compute the requested metrics for every member of a batch."""

import numpy as np

from relimp_port.arrays import MemberArrays
from relimp_port.families.scorer import SubsetScorer
from relimp_port.metrics.base import MetricContext
from relimp_port.metrics.request import MetricRequest, get_divided_statistic
from relimp_port.progress import ignore_progress

# Shares that sum to less than this are rounding error, and cannot be scaled to 1.
MIN_DECOMPOSABLE_R2 = 1e-15


def _compute_fit_statistics(scorer: SubsetScorer) -> MemberArrays:
    arrays: MemberArrays = {"r2": scorer.r2, "r2_decomp": scorer.r2_decomp}
    if (r2_conditional := scorer.r2_conditional) is not None:
        arrays["r2_conditional"] = r2_conditional
    return arrays


def compute_raw_shares(
    scorer: SubsetScorer, request: MetricRequest, context: MetricContext
) -> MemberArrays:
    """Return the fit statistics, and each metric as (member, term) before `rela`.

    A metric that divides another statistic adds it as "<metric>_r2" and "<metric>_r2_decomp".
    """
    arrays, family = _compute_fit_statistics(scorer), scorer.batch.model.family
    # One metric reports the progress: the one that enumerates subsets or samples orders.
    slowest = max(request.metrics, key=lambda m: (m.can_sample_orders, m.needs_gain_table))
    silent_context = context._replace(report_progress=ignore_progress)
    for metric in request.metrics:
        values = metric.compute(scorer, context if metric is slowest else silent_context)
        arrays |= values if isinstance(values, dict) else {metric.name: values}
        if get_divided_statistic(metric, family) != family.statistic:
            system, _, r2 = scorer.linear_form
            arrays |= {f"{metric.name}_r2": r2, f"{metric.name}_r2_decomp": r2 * system.r2_decomp}
    if not (slowest.can_sample_orders or slowest.needs_gain_table):
        context.report_progress(1)
    for name in ["r2", *request.names]:
        arrays[name] = np.where(scorer.is_undefined, np.nan, arrays[name].T).T
    return arrays


def normalize_shares(arrays: MemberArrays, request: MetricRequest) -> MemberArrays:
    """Apply `rela`. A member with nothing to share becomes NaN."""
    if not request.rela:
        return arrays
    normalized = dict(arrays)
    for name in request.names:
        totals = arrays[name].sum(axis=1, keepdims=True)
        divisors = np.where(totals < MIN_DECOMPOSABLE_R2, np.nan, totals)
        for key in {name, f"{name}_se"} & arrays.keys():
            normalized[key] = arrays[key] / divisors
    return normalized


def compute_shares(
    scorer: SubsetScorer, request: MetricRequest, context: MetricContext
) -> MemberArrays:
    """Return `compute_raw_shares` after `rela`, with NaN where a metric is undefined."""
    return normalize_shares(compute_raw_shares(scorer, request, context), request)
