"""LMG: each term's mean gain over all admissible orders."""

from dataclasses import replace
from functools import partial

import numpy as np

from relimp_port.arrays import FloatArray, MemberArrays
from relimp_port.families.condensed_control import CondensedControl, build_condensed_scorer
from relimp_port.families.control_variate import (
    ControlVariate,
    build_linear_scorer,
    choose_control_tolerance,
)
from relimp_port.families.order_sampling import SampledLmg, sample_lmg
from relimp_port.families.scorer import SubsetScorer
from relimp_port.kernels.threads import map_in_threads
from relimp_port.metrics.base import Metric, MetricContext
from relimp_port.model.batch import ModelBatch
from relimp_port.model.hierarchy import get_hierarchy
from relimp_port.progress import ProgressCallback, ignore_progress, scale_progress


def compute_lmg_by_position(scorer: SubsetScorer, report_progress: ProgressCallback) -> FloatArray:
    """Return (member, term, position): the mean gain there, times that position's probability."""
    hierarchy, term_count = get_hierarchy(scorer.terms), len(scorer.terms)
    order, tail_length = hierarchy.enumeration_order, scorer.choose_tail_length()
    head_length = term_count - tail_length
    head, tail = order[:head_length], order[head_length:]
    # Weighted sums of gains over the submodels just after, and just before, a term enters.
    totals = np.zeros((term_count + 1, 2, term_count, len(scorer)))
    for masks, sums in scorer.sum_gains_by_size(head, tail, report_progress):
        after_weights, before_weights, subset_weights = hierarchy.compute_weights(masks, head)
        weights, sizes = np.stack([after_weights, before_weights]), np.bitwise_count(masks)
        for size in np.flatnonzero(np.bincount(sizes)):
            subsets, target = np.flatnonzero(sizes == size), totals[size : size + tail_length + 1]
            target[:, :, :head_length] += weights[:, :, subsets] @ sums[-1][:, None, subsets]
            if tail_length:
                term_sums = (subset_weights[subsets] @ sums[:, :, subsets]).swapaxes(0, 1)
                target[:, 0, head_length:] += term_sums[:, :-1]
                target[:, 1, head_length:] += term_sums[:, -1:] - term_sums[:, :-1]
    gains = scorer.clip_gains(totals[1:, 0] - totals[:-1, 1]).T * hierarchy.size_weights
    return np.asarray(gains[:, np.argsort(order)])


def compute_lmg(
    scorer: SubsetScorer, context: MetricContext, by_position: bool = False
) -> MemberArrays:
    """Return "lmg", and with sampled orders also "lmg_se" and "order_count".

    With `by_position`, "mean_gains" is each term's mean gain at each position, or NaN where
    the hierarchy excludes that position.
    """
    if context.tolerance is None:
        contributions = compute_lmg_by_position(scorer, context.report_progress)
        arrays: MemberArrays = {"lmg": contributions.sum(axis=2)}
        if by_position:
            probabilities = get_hierarchy(scorer.terms).position_probabilities
            arrays["mean_gains"] = _divide_or_nan(contributions, probabilities)
        return arrays
    return _estimate_lmg(scorer, context, context.tolerance, by_position)


def _compute_control_lmg(
    batch: ModelBatch, scorer: SubsetScorer, context: MetricContext, tolerance: float
) -> tuple[FloatArray, FloatArray]:
    """Return the LMG of `scorer`, the control for `batch`, and its standard errors."""
    control_tolerance = choose_control_tolerance(batch, scorer.batch.model, tolerance)
    arrays = compute_lmg(
        scorer, MetricContext(control_tolerance, context.get_generator, ignore_progress)
    )
    return arrays["lmg"], arrays.get("lmg_se", np.zeros_like(arrays["lmg"]))


def _build_control_variate(
    scorer: SubsetScorer, context: MetricContext, tolerance: float, by_position: bool
) -> ControlVariate | None:
    if (condensed := build_condensed_scorer(scorer)) is not None:
        return CondensedControl(
            condensed, *_compute_control_lmg(scorer.batch, condensed, context, tolerance)
        )
    # By position, prefix gains must average to the shares.
    if by_position or (moments := scorer.control_moments) is None:
        return None
    linear_scorer = build_linear_scorer(scorer.batch.model, moments)
    shares, errors = _compute_control_lmg(scorer.batch, linear_scorer, context, tolerance)
    return ControlVariate(linear_scorer.system, shares, errors)


def _estimate_lmg(
    scorer: SubsetScorer, context: MetricContext, tolerance: float, by_position: bool
) -> MemberArrays:
    term_count = len(scorer.terms)
    report_progress = scale_progress(context.report_progress, 1 / len(scorer))
    totals = np.zeros((len(scorer), 2, term_count, term_count)) if by_position else None
    control = _build_control_variate(scorer, context, tolerance, by_position)
    if not by_position:  # By position, the first and last gains are exact.
        scorer = scorer.relax_precision(tolerance)

    def sample_member(task: tuple[int, np.random.Generator]) -> SampledLmg:
        member, generator = task
        member_totals = None if totals is None else totals[member]
        return sample_lmg(
            scorer, member, tolerance, generator, report_progress, member_totals, control
        )

    generators = [context.get_generator() for _ in range(len(scorer))]
    if scorer.is_thread_safe:  # Threads must not share a generator.
        generators = [generator.spawn(1)[0] for generator in generators]
    max_threads = len(scorer) if scorer.is_thread_safe else 1
    estimates = map_in_threads(sample_member, list(enumerate(generators)), max_threads)
    columns = map(np.array, zip(*estimates, strict=True))
    arrays = dict(zip(["lmg", "lmg_se", "order_count"], columns, strict=True))
    if totals is not None:
        arrays["mean_gains"] = _divide_or_nan(totals[:, 0], totals[:, 1])
    return arrays


def _divide_or_nan(sums: FloatArray, weights: FloatArray) -> FloatArray:
    return sums / np.where(weights > 0, weights, np.nan)


LMG = Metric(
    "lmg",
    compute_lmg,
    sums_to_r2=True,
    allows_hierarchy=True,
    needs_inverse=False,
    can_sample_orders=True,
)
# The form that dominance analysis uses.
LMG_BY_POSITION = replace(LMG, compute=partial(compute_lmg, by_position=True))
