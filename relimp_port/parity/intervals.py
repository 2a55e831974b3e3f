"""Compare seeded bootstrap intervals with relaimpo's, or else with `boot` on explicit fits."""

from typing import Any

import numpy as np

from r_reference import Code, format_call
from relimp_port.api.bootstrap import booteval_relimp, run_bootstrap
from relimp_port.errors import RelimpError
from relimp_port.parity import relaimpo_calls, tolerances
from relimp_port.parity.case import R_FIT, R_MODEL, VerificationCase
from relimp_port.parity.checks import (
    Check,
    DeferredComparison,
    compare_values,
    is_close,
    skip_check,
    skip_comparison,
)
from relimp_port.parity.explicit_fits import get_attribute_name, list_quantities, needs_all_subsets
from relimp_port.parity.known_differences import ModelFeatures, find_relaimpo_difference
from relimp_port.parity.r_session import PendingOutcome
from relimp_port.resampling.bootstrap import Resampler
from relimp_port.results.intervals import Intervals

_RELAIMPO_FUNCTION, _BOOT_FUNCTION = "booteval.relimp", "boot.ci"
_MAX_RELAIMPO_SUBSET_COUNT = 10**6
# One replicate takes relaimpo as long as about this many fits.
_RELAIMPO_REPLICATE_FIT_COUNT = 25
# The explicit bootstrap may use a third of R's budget. Estimating the covariance of incomplete
# rows takes as long as about this many fits.
_BUDGET_DIVISOR, _INCOMPLETE_COVARIANCE_FIT_COUNT = 3, 100
_SIDES = ("lower", "upper")


def _is_naive_survey(case: VerificationCase) -> bool:
    design = case.source.spec.design
    return design is not None and design.resampling == "naive"


def _find_skip_reason(case: VerificationCase) -> str:
    request, sample = case.request, case.model.sample
    if sample is None:
        return "Normal-theory replicates of a covariance matrix have no counterpart in R."
    if request.metrics.method == "sample":
        return 'R cannot reproduce the orders that method="sample" draws in each replicate.'
    if request.bty == "bca" and request.b < len(sample):
        return f"R's BCa needs `b` of at least the {len(sample):,} rows; got {request.b:,}."
    if _is_naive_survey(case) and case.context.source.has_many_models:
        return "relaimpo cannot share naive survey replicates among several models."
    return ""


def _find_relaimpo_skip_reason(case: VerificationCase) -> str:
    if reason := relaimpo_calls.find_skip_reason(case):
        return reason
    request, features = case.request, ModelFeatures.from_case(case)
    if reason := find_relaimpo_difference(case, features):
        return reason
    if not set(request.metrics.names) <= set(relaimpo_calls.list_supported_metrics(case, features)):
        return "For this model, CRAN's relaimpo does not offer every metric in `type`."
    if case.source.spec.design is not None and not _is_naive_survey(case):
        return "relaimpo has no Rao-Wu resampling."
    if request.fixed and (features.has_weights or features.interaction_orders):
        return "relaimpo refuses fixed=TRUE with weights or interactions."
    fit_count = _RELAIMPO_REPLICATE_FIT_COUNT * request.b
    subset_count = request.b << len(case.model.terms)
    if subset_count > _MAX_RELAIMPO_SUBSET_COUNT or not case.is_within_budget(fit_count):
        return "relaimpo would take too long. Lower `b`."
    return ""


def _find_boot_skip_reason(case: VerificationCase) -> str:
    if _is_naive_survey(case):
        return "Only relaimpo has the naive survey resample, and only its shares are compared."
    for package in ["boot", *(["survey"] if case.source.spec.design else [])]:
        if package not in case.session.versions:
            return f'This R does not have {package}: install.packages("{package}").'
    term_count = len(case.model.terms)
    is_enumerated = any(map(needs_all_subsets, case.request.metrics.names))
    fit_count = 1 << term_count if is_enumerated else 2 * term_count
    if case.source.spec.missing != "listwise":
        fit_count += _INCOMPLETE_COVARIANCE_FIT_COUNT
    is_within_budget = case.is_within_budget(_BUDGET_DIVISOR * case.request.b * fit_count)
    return "" if is_within_budget else "R would need too many fits. Lower `b`."


def _compute_intervals(case: VerificationCase) -> Intervals:
    """Run the bootstrap from a new stream. Survey replicates come from all segments' rows."""
    request, source, model = case.request, case.source, case.model
    whole = case.context.source
    if source.spec.design is not None and whole.spec.by:
        collection = whole.build_collection()
        source, model = whole, collection.build_model(list(collection.keys).index(case.key))
    resampler = Resampler(source, request.b, request.create_stream(), request.fixed)
    run = run_bootstrap(model, request.bootstrap_metrics, resampler)
    return booteval_relimp(run, bty=request.bty, level=request.levels)


def _get_survey_columns(case: VerificationCase) -> dict[str, Any]:
    data = case.context.data
    assert data is not None
    return {option: data.select_option(option) for option in ("ids", "strata", "weights")}


def _queue_relaimpo(case: VerificationCase) -> PendingOutcome:
    request, survey = case.request, None
    if _is_naive_survey(case):
        survey = _get_survey_columns(case) | {"data": Code("model_data")}
    return case.queue_call(
        "run_booteval_relimp",
        R_FIT,
        **relaimpo_calls.build_term_arguments(case),
        type=request.metrics.names,
        rela=request.metrics.rela,
        b=request.b,
        fixed=request.fixed,
        seed=request.seed,
        bty=request.bty,
        level=request.levels,
        survey=survey,
    )


def _queue_boot(case: VerificationCase) -> PendingOutcome:
    request, metrics = case.request, case.request.metrics
    plan: dict[str, Any] = {"b": request.b, "fixed": request.fixed}
    if case.source.spec.design is not None:
        columns = _get_survey_columns(case) | {"weights": None}
        plan["design"] = format_call("build_survey_design", Code("data"), **columns)
        plan["design_rows"] = Code("rows")
    elif (clusters := case.model.family.get_cluster_indices(case.model)) is not None:
        plan["cluster_first_rows"] = np.unique(clusters, return_index=True)[1] + 1
    options = metrics.names, metrics.rela, request.parts, request.bty, request.levels
    bounds = format_call("compute_intervals", R_MODEL, *options, plan)
    return case.session.queue(_BOOT_FUNCTION, format_call("with_seed", request.seed, bounds))


def _compare_bounds(
    case: VerificationCase,
    function: str,
    intervals: Intervals,
    parts: tuple[str, ...],
    get_outcome: PendingOutcome,
) -> list[Check]:
    quantities, arrays = [], []
    for metric in case.request.metrics.names:
        for part in parts:
            quantities += [
                f"{metric} {quantity}, {side} {100 * level:g}% bound"
                for quantity in list_quantities(case.model.terms.labels, part)
                for level in intervals.levels
                for side in _SIDES
            ]
            name = get_attribute_name(metric, part)
            arrays.append(np.array([getattr(intervals, f"{name}_{s}") for s in _SIDES]).T.ravel())
    bounds, outcome = np.concatenate(arrays), get_outcome()
    tolerance = case.compute_tolerance(tolerances.INTERVALS)
    if intervals.degenerate and not is_close(bounds, outcome, tolerance):
        reason = f"R treats the {intervals.degenerate:,} degenerate resample(s) differently."
        return skip_check(function, reason)
    # relaimpo refuses some models, and BCa is undefined if all replicates lie on one side.
    if outcome.error and (function == _RELAIMPO_FUNCTION or intervals.bty == "bca"):
        return skip_check(function, f"R stopped: {outcome.short_error}")
    return compare_values(function, quantities, bounds, outcome, tolerance)


def compare_intervals(case: VerificationCase) -> DeferredComparison:
    if reason := _find_skip_reason(case):
        return skip_comparison(_RELAIMPO_FUNCTION, reason)
    reasons = {_RELAIMPO_FUNCTION: _find_relaimpo_skip_reason(case)}
    # relaimpo orders its differences by its own order of the terms, so `boot` checks those.
    if reasons[_RELAIMPO_FUNCTION] or len(case.request.parts) > 1:
        reasons[_BOOT_FUNCTION] = _find_boot_skip_reason(case)
    skipped = [c for name, reason in reasons.items() if reason for c in skip_check(name, reason)]
    if all(reasons.values()):
        return lambda: skipped
    try:
        intervals = _compute_intervals(case)
    except RelimpError as error:
        return skip_comparison(_RELAIMPO_FUNCTION, str(error))
    calls: list[tuple[str, tuple[str, ...], PendingOutcome]] = []
    if not reasons[_RELAIMPO_FUNCTION]:
        calls.append((_RELAIMPO_FUNCTION, ("share",), _queue_relaimpo(case)))
    if reasons.get(_BOOT_FUNCTION) == "":
        calls.append((_BOOT_FUNCTION, case.request.parts, _queue_boot(case)))

    def compare() -> list[Check]:
        return skipped + [
            check
            for function, parts, get_outcome in calls
            for check in _compare_bounds(case, function, intervals, parts, get_outcome)
        ]

    return compare
