"""Compare with relaimpo's `calc.relimp`, and build the arguments of its other functions."""

from typing import Any

from relimp_port.parity.case import R_FIT, VerificationCase
from relimp_port.parity.checks import (
    Check,
    DeferredComparison,
    compare_values,
    is_close,
    skip_check,
    skip_comparison,
)
from relimp_port.parity.explicit_fits import MetricEstimates
from relimp_port.parity.known_differences import (
    ModelFeatures,
    find_relaimpo_difference,
    find_scale_difference,
)

_FUNCTION = "calc.relimp"
_MAX_TERM_COUNT, _MAX_INTERACTION_COUNT = 16, 3


def build_term_arguments(case: VerificationCase) -> dict[str, Any]:
    """Return the `labels`, `always` and `groups` of `run_calc_relimp`."""
    terms, r_labels = case.model.terms, case.source.formula.r_labels
    labels, groups = [], {}
    for index, term in enumerate(terms.shared):
        numbers = case.get_term_numbers(term.columns)
        # A generated name cannot collide with the name of a term.
        labels.append(f"group_{index}_" if len(numbers) > 1 else r_labels[numbers[0] - 1])
        if len(numbers) > 1:
            groups[labels[-1]] = numbers
    always = case.get_term_numbers(tuple(terms.always_columns))
    return {"labels": labels, "always": always, "groups": groups or None}


def list_supported_metrics(case: VerificationCase, features: ModelFeatures) -> list[str]:
    terms = case.model.terms
    if features.interaction_orders or find_relaimpo_difference(case, features):
        return ["lmg"]
    if features.has_factor or max(terms.widths) > 1:
        return ["lmg", "last", "first"]
    return ["lmg", "last", "first", "betasq", "pratt", *([] if terms.always else ["genizi", "car"])]


def find_skip_reason(case: VerificationCase) -> str:
    """Return why relaimpo cannot be run on this model, or ""."""
    if feature := case.non_lm_feature:
        return f"relaimpo is compared only for the R² of complete rows; got {feature}."
    if "relaimpo" not in case.session.versions:
        return 'This R does not have relaimpo: install.packages("relaimpo").'
    terms = case.model.terms
    if case.has_fitted_terms and terms.constrained:
        return "relaimpo cannot identify the interactions among a fit's design columns."
    interaction_count = sum(len(term) > 1 for term in case.source.formula.terms)
    is_too_large = len(terms) > _MAX_TERM_COUNT or interaction_count > _MAX_INTERACTION_COUNT
    return "relaimpo would take too long for this many terms." if is_too_large else ""


def compare_calc_relimp(case: VerificationCase, estimates: MetricEstimates) -> DeferredComparison:
    if reason := find_skip_reason(case):
        return skip_comparison(_FUNCTION, reason)
    features = ModelFeatures.from_case(case)
    supported = list_supported_metrics(case, features)
    metrics = [metric for metric in case.metrics if metric in supported]
    skipped = []
    if names := ", ".join(metric for metric in case.metrics if metric not in supported):
        reason = f"For this model, CRAN's relaimpo does not offer {names}."
        skipped = skip_check(_FUNCTION, find_relaimpo_difference(case, features) or reason, names)
    if not metrics:
        return lambda: skipped
    arguments = build_term_arguments(case) | {"type": metrics, "rela": case.request.metrics.rela}
    get_outcome = case.queue_call("run_calc_relimp", R_FIT, **arguments)

    def compare_metric(metric: str) -> list[Check]:
        outcome, shares = get_outcome(), estimates.get_shares(metric)
        tolerance = estimates.tolerances[metric]
        known_difference = find_relaimpo_difference(case, features)
        if outcome.error:
            known_difference = known_difference or find_scale_difference(case)
            if not known_difference:
                return skip_check(_FUNCTION, f"relaimpo stopped: {outcome.short_error}", metric)
        if known_difference:
            if metric not in estimates.outcomes:
                return skip_check(_FUNCTION, known_difference, metric)
            if not is_close(shares, estimates.outcomes[metric]().get_item("share"), tolerance):
                known_difference = ""
        quantities = [f"{metric} {label}" for label in case.model.terms.labels]
        return compare_values(
            _FUNCTION, quantities, shares, outcome.get_item(metric), tolerance, known_difference
        )

    return lambda: [check for metric in metrics for check in compare_metric(metric)] + skipped
