"""Compare `rel_weight`, `relweights` and `shrinkage` with the bundled or the user's R functions.

A difference from the user's function is deliberate only if the input triggers a known difference,
Python's value equals the bundled function's, and that known difference explains the user's value.
"""

from dataclasses import replace

import numpy as np

from r_reference import Code, format_call
from relimp_port.api.cross_validation import shrinkage
from relimp_port.api.dominance import dominance
from relimp_port.api.importance import relweights
from relimp_port.errors import RelimpError
from relimp_port.parity import known_differences, tolerances
from relimp_port.parity.case import R_FIT, VerificationCase
from relimp_port.parity.checks import (
    Check,
    DeferredComparison,
    ROutcome,
    compare_values,
    is_close,
    skip_comparison,
)
from relimp_port.parity.explicit_fits import TOO_MANY_FITS
from relimp_port.parity.known_differences import ModelFeatures
from relimp_port.parity.r_session import BUNDLED_FUNCTIONS, USER_FUNCTIONS, PendingOutcome

_DEFAULT_FOLD_COUNT = 10
# `rel_weight` calls `lm`, which takes about this many times as long as `lm.fit`.
_LM_OVERHEAD = 10


def _queue_functions(
    case: VerificationCase, name: str, *arguments: object
) -> tuple[PendingOutcome, PendingOutcome]:
    """Queue the function under test and the bundled one, which may be the same."""
    bundled = case.queue_call(f"run_{name}", BUNDLED_FUNCTIONS, *arguments)
    if not case.session.has_user_functions:
        return bundled, bundled
    return case.queue_call(f"run_{name}", USER_FUNCTIONS, *arguments), bundled


def _matches_emulation(tested: ROutcome, emulated: ROutcome, count: int, tolerance: float) -> bool:
    return bool(tested.error) or is_close(tested.get_numbers(count), emulated, tolerance)


def _find_model_frame_difference(case: VerificationCase, features: ModelFeatures) -> str:
    reason = known_differences.find_model_frame_difference(features)
    return reason if case.session.has_user_functions else ""


def _compare_rel_weight(case: VerificationCase, features: ModelFeatures) -> DeferredComparison:
    labels = case.formula_model.terms.labels
    has_derived_columns = features.has_matrix or features.interaction_orders
    if has_derived_columns or features.has_weights or features.has_offset:
        reason = "It takes no weights, offsets, poly() or interactions."
        return skip_comparison("rel_weight", reason)
    if not case.is_within_budget(_LM_OVERHEAD * len(labels) << len(labels)):
        return skip_comparison("rel_weight", TOO_MANY_FITS)
    # All rows, so that R's function drops the incomplete ones itself.
    table = Code("model.frame(terms(fit), model_data, na.action = na.pass)")
    if features.has_removed_variable:
        table = Code("fit$model[c(TRUE, rowSums(attr(terms(fit), 'factors'))[-1] > 0)]")
    get_tested, get_bundled = _queue_functions(case, "rel_weight", table)
    trigger = case.session.has_user_functions and known_differences.find_rel_weight_difference(case)
    if trigger:
        renamed_table = format_call("rename_complete_rows", table)
        get_untriggered = case.queue_call("run_rel_weight", USER_FUNCTIONS, renamed_table)
    gains = dominance(case, method="exact").conditional.to_numpy()[:, ::-1].ravel()

    def compare() -> list[Check]:
        reason, tolerance = known_differences.find_large_mean_difference(case), case.tolerance
        if trigger and is_close(gains, get_untriggered(), tolerance):
            reason = trigger
        if not is_close(gains, get_bundled(), tolerance):
            reason = ""
        sizes = range(len(labels), 0, -1)
        quantities = [f"{label}, size {size}" for label in labels for size in sizes]
        return compare_values("rel_weight", quantities, gains, get_tested(), tolerance, reason)

    return compare


def _compare_relweights(case: VerificationCase, features: ModelFeatures) -> DeferredComparison:
    try:
        weights = relweights(case).weights
    except RelimpError as error:
        return skip_comparison("relweights", str(error))
    labels = Code('attr(terms(fit), "term.labels")')
    get_tested, get_bundled = _queue_functions(case, "relweights", R_FIT, labels)
    if trigger := _find_model_frame_difference(case, features):
        frame_fit = format_call("fit_model_frame", R_FIT)
        get_emulated = case.queue_call("run_relweights", BUNDLED_FUNCTIONS, frame_fit, labels)

    def compare() -> list[Check]:
        values, tolerance = weights.to_numpy(), case.compute_tolerance(tolerances.DEFAULT, unit=100)
        is_explained = (
            trigger
            and _matches_emulation(get_tested(), get_emulated(), len(values), tolerance)
            and is_close(values, get_bundled(), tolerance)
        )
        reason, quantities = trigger if is_explained else "", list(weights.index)
        return compare_values("relweights", quantities, values, get_tested(), tolerance, reason)

    return compare


def _compare_shrinkage(case: VerificationCase, features: ModelFeatures) -> DeferredComparison:
    row_count, seed = len(case.model.require_sample("shrinkage")), case.request.seed
    if (k := case.request.k) is None:
        k = min(_DEFAULT_FOLD_COUNT, max(row_count // 2, 2))
    # R's function ignores a survey design, whose clusters would otherwise form the folds.
    source = replace(case.source, spec=replace(case.source.spec, design=None))
    result = shrinkage(replace(case, source=source), k=k, seed=case.request.create_stream())
    if "bootstrap" not in case.session.versions:
        reason = 'This R does not have bootstrap: install.packages("bootstrap").'
        return skip_comparison("shrinkage", reason)
    if not case.is_within_budget(k):
        return skip_comparison("shrinkage", TOO_MANY_FITS)
    get_tested, get_bundled = _queue_functions(case, "shrinkage", R_FIT, k, seed)
    get_details = case.queue_call("with_seed", seed, format_call("shrinkage", R_FIT, k))
    if trigger := _find_model_frame_difference(case, features):
        get_emulated = case.queue_call("emulate_listed_shrinkage", R_FIT, k, seed)

    def compare() -> list[Check]:
        values = np.array([result.r2, result.r2_cv, result.change])
        unsigned = np.array([result.r2, abs(result.r2_cv), result.r2 - abs(result.r2_cv)])
        tested, details, tolerance = get_tested(), get_details(), case.tolerance
        reason = known_differences.find_large_mean_difference(case)
        if result.r2_cv < 0 and is_close(unsigned, tested, tolerance):
            reason = "R loses the sign of a negative correlation by squaring it; r2_cv keeps it."
        elif tested.error and 2 * k > row_count:
            reason = "The listing fails when a fold has one row; here `k` can be the row count."
        elif trigger and _matches_emulation(tested, get_emulated(), len(values), tolerance):
            reason = trigger
        elif details.get_item("has_singular_fold").value == [True]:
            reason = "lsfit misorders the coefficients of a singular fold; here they follow lm."
        has_same_sign = np.sign(details.get_item("r_cv").get_numbers(1)[0]) == np.sign(result.r2_cv)
        if not (has_same_sign and is_close(unsigned, get_bundled(), tolerance)):
            reason = ""
        quantities = ["r2", "r2_cv", "change"]
        return compare_values("shrinkage", quantities, values, tested, tolerance, reason)

    return compare


_COMPARISONS = frozendict(
    rel_weight=_compare_rel_weight, relweights=_compare_relweights, shrinkage=_compare_shrinkage
)
FUNCTION_NAMES = tuple(_COMPARISONS)


def compare_reference_functions(case: VerificationCase) -> list[DeferredComparison]:
    if feature := case.non_lm_feature:
        reason = f"They compute the R² of complete rows; got {feature}."
        return [skip_comparison("the three R functions", reason)]
    features = ModelFeatures.from_case(case)
    return [
        compare(case, features)
        if name in case.session.function_names
        else skip_comparison(name, "`r_source` does not define it.")
        for name, compare in _COMPARISONS.items()
    ]
