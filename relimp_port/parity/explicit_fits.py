"""Compare the fit, the metrics and dominance with one explicit R fit for each submodel."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from r_reference import Code, format_call
from relimp_port.api.dominance import dominance
from relimp_port.api.importance import calc_relimp
from relimp_port.arrays import FloatArray
from relimp_port.errors import RelimpError
from relimp_port.metrics.registry import METRICS
from relimp_port.model.batch import ModelBatch
from relimp_port.model.least_squares import solve_standardized_slopes
from relimp_port.parity import tolerances
from relimp_port.parity.case import R_MODEL, VerificationCase
from relimp_port.parity.checks import (
    Check,
    DeferredComparison,
    compare_values,
    skip_check,
    skip_comparison,
)
from relimp_port.parity.r_session import PendingOutcome
from relimp_port.results.importance import Importance

TOO_MANY_FITS = "R would need too many fits."
_SUBSET_TABLE = Code("subset_table")


def list_quantities(labels: list[str], part: str) -> list[str]:
    """Name the elements of the shares ("share"), their ranks or their pairwise differences."""
    if part == "diff":
        return [f"{first} - {second}" for first, second in combinations(labels, 2)]
    return labels if part == "share" else [f"rank of {label}" for label in labels]


def get_attribute_name(metric: str, part: str) -> str:
    return metric if part == "share" else f"{metric}_{part}"


def needs_all_subsets(metric: str) -> bool:
    return METRICS[metric].can_sample_orders or METRICS[metric].needs_gain_table


def compare_fit(case: VerificationCase) -> DeferredComparison:
    model, scorer = case.model, ModelBatch(case.model).build_scorer()
    scorer.validate_fit()
    actual = {"rows used": model.nobs, "r2": scorer.r2[0]}
    if (r2_conditional := scorer.r2_conditional) is not None:
        actual["r2_conditional"] = r2_conditional[0]
    quantities, values = list(actual), np.array(list(actual.values()), dtype=float)
    if model.family.uses_moments:
        slopes, is_aliased = solve_standardized_slopes(model.moments)
        quantities += [f"standardized {name}" for name in model.column_names]
        values = np.append(values, np.where(is_aliased, np.nan, slopes))
    get_outcome = case.queue_call("describe_fit", R_MODEL, model.family.uses_moments)
    fitter = case.context.fitter["fitter"]
    return lambda: compare_values(fitter, quantities, values, get_outcome(), case.tolerance)


@dataclass(frozen=True)
class MetricEstimates:
    """Python's `result`, and the shares from explicit fits of the metrics that R can compute."""

    result: Importance
    tolerances: dict[str, FloatArray]
    outcomes: dict[str, PendingOutcome]

    def get_shares(self, metric: str, part: str = "share") -> FloatArray:
        return np.asarray(getattr(self.result, get_attribute_name(metric, part)))


def estimate_metrics(case: VerificationCase) -> MetricEstimates:
    request, term_count = case.request.metrics, len(case.model.terms)
    options = {"type": tuple(case.metrics), "method": request.method, "tol": request.tol}
    options["seed"] = case.request.seed
    result = case.compute_result(calc_relimp, rela=request.rela, **options)
    unscaled = case.compute_result(calc_relimp, rela=False, **options)
    case.session.assign(_SUBSET_TABLE, format_call("score_subsets", R_MODEL))
    metric_tolerances, outcomes = {}, {}
    for metric in case.metrics:
        total = min(abs(getattr(unscaled, metric).sum()), 1) if request.rela else 1
        metric_tolerances[metric] = np.full(term_count, case.tolerance / total)
        if METRICS[metric].can_sample_orders and result.method == "sampled":
            metric_tolerances[metric] += tolerances.SAMPLING_STANDARD_ERRORS * result.lmg_se.values
        if case.is_within_budget(1 << term_count if needs_all_subsets(metric) else term_count):
            shares = format_call("compute_metrics", R_MODEL, metric, request.rela, _SUBSET_TABLE)
            parts = {
                part: format_call("transform_shares", Code("shares[[1]]"), part)
                for part in case.request.parts
            }
            code = format_call("with", format_call("list", shares=shares), parts)
            outcomes[metric] = case.session.queue(metric, code)
    return MetricEstimates(result, metric_tolerances, outcomes)


def compare_metrics(case: VerificationCase, estimates: MetricEstimates) -> DeferredComparison:
    def compare_part(metric: str, part: str) -> list[Check]:
        if metric not in estimates.outcomes:
            return skip_check(metric, TOO_MANY_FITS, part)
        is_sampled = METRICS[metric].can_sample_orders and estimates.result.method == "sampled"
        if part == "rank" and is_sampled:
            return skip_check(metric, "Sampling error can change the order of close shares.", part)
        tolerance = estimates.tolerances[metric]
        return compare_values(
            metric,
            list_quantities(case.model.terms.labels, part),
            estimates.get_shares(metric, part),
            estimates.outcomes[metric]().get_item(part),
            2 * float(tolerance.max()) if part == "diff" else tolerance,
        )

    return lambda: [
        check
        for metric in case.metrics
        for part in case.request.parts
        for check in compare_part(metric, part)
    ]


def compare_average_coefficients(
    case: VerificationCase, estimates: MetricEstimates
) -> DeferredComparison:
    if not case.can_enumerate_subsets:
        return skip_comparison("ave_coeffs", TOO_MANY_FITS)
    table = estimates.result.ave_coeffs
    quantities = [f"{name}, size {size}" for name in table.index for size in table.columns]
    # In standard deviations, so that the tolerance does not depend on the units.
    moments, columns = case.model.moments, case.model.terms.columns
    scales = moments.standard_deviations[0, -1] * moments.inverse_deviations[0, columns]
    values = table.to_numpy().ravel()
    units = np.fmax(np.repeat(scales, table.shape[1]), np.abs(values)) / np.fmax(np.abs(values), 1)
    get_outcome = case.queue_call("compute_average_coefficients", R_MODEL)
    return lambda: compare_values(
        "ave_coeffs", quantities, values, get_outcome(), case.tolerance * units
    )


def compare_dominance(case: VerificationCase) -> DeferredComparison:
    """Compare conditional and complete dominance. General dominance is LMG."""
    if not case.can_enumerate_subsets:
        return skip_comparison("dominance", TOO_MANY_FITS)
    try:
        result = case.compute_result(dominance, method="exact")
        conditional, complete = result.conditional, result.complete
    except RelimpError as error:
        return skip_comparison("dominance", str(error))
    labels = case.model.terms.labels
    get_outcome = case.queue_call("compute_dominance", _SUBSET_TABLE)

    def compare() -> list[Check]:
        gains = compare_values(
            "dominance",
            [f"{label}, size {size}" for label in labels for size in conditional.columns],
            conditional.to_numpy().ravel(),
            get_outcome().get_item("conditional"),
            case.tolerance,
        )
        relations = compare_values(
            "dominance",
            [f"{label} completely dominates {other}" for label in labels for other in labels],
            complete.to_numpy().ravel(),
            get_outcome().get_item("complete"),
            0,
        )
        del relations[:: len(labels) + 1]  # A term against itself.
        return gains + relations

    return compare
