"""Versions of R's functions that have each known fault as a switch.

The two published listings use explicit least squares, so they are independent of this package.
"""

import re
from dataclasses import replace
from itertools import combinations

import numpy as np

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.parity.scripts.calls import PythonCall
from relimp_port.parity.scripts.models import Model, Term
from relimp_port.parity.scripts.quantities import (
    Expectation,
    Quantities,
    extract_quantities,
    format_key,
    get_attribute_name,
)

_LM_RANK_TOLERANCE = 1e-7


def _add_intercept(predictors: FloatArray) -> FloatArray:
    return np.column_stack([np.ones(len(predictors)), predictors])


def _fit_coefficients(design: FloatArray, response: FloatArray, misplace: bool) -> FloatArray:
    """Fit as `lm` does, with 0 for a dependent column. `lsfit` moves those zeros to the end."""
    norms = np.linalg.norm(design, axis=0)
    kept: list[int] = []
    for index in map(int, np.flatnonzero(norms)):
        triangle = np.linalg.qr(design[:, [*kept, index]], mode="r")
        if abs(triangle[-1, -1]) > _LM_RANK_TOLERANCE * norms[index]:
            kept.append(index)
    coefficients = np.zeros(design.shape[1])
    solution = np.linalg.lstsq(design[:, kept] / norms[kept], response)[0] / norms[kept]
    coefficients[range(len(kept)) if misplace else kept] = solution
    return coefficients


def _read_regression(model: Model) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return the design matrix, the response, the offset and the weights."""
    response = model.columns[model.response].values
    offset = sum((model.columns[name].values for name in model.offsets), np.zeros(len(response)))
    weights = model.columns[model.weights].values if model.weights else np.ones(len(response))
    design = model.build_design_matrix()
    return _add_intercept(design) if model.has_intercept else design, response, offset, weights


def _predict(model: Model, held_out_folds: list[IntArray], misplace: bool) -> FloatArray:
    """Predict the response less the offset; from all rows if there are no folds."""
    design, response, offset, weights = _read_regression(model)
    weighted_design = design * np.sqrt(weights)[:, None]
    weighted_response = (response - offset) * np.sqrt(weights)
    if not held_out_folds:
        return design @ _fit_coefficients(weighted_design, weighted_response, misplace=False)
    predictions = np.empty(len(response))
    for rows in held_out_folds:
        training = np.delete(weighted_design, rows, axis=0), np.delete(weighted_response, rows)
        predictions[rows] = design[rows] @ _fit_coefficients(*training, misplace)
    return predictions


def _correlate(left: FloatArray, right: FloatArray, weights: FloatArray | None = None) -> float:
    covariance = np.cov(left, right, aweights=weights)
    return float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))


def emulate_shrinkage(
    call: PythonCall,
    frame_model: Model | None = None,
    drops_sign: bool = False,
    misplaces_coefficients: bool = False,
) -> Quantities:
    """Cross-validate `frame_model` if it is given, as the listing does, and else the model."""
    _, response, offset, weights = _read_regression(call.model)
    row_count, fold_count, stream = len(response), call.options["k"], call.create_random_stream()
    assert stream is not None
    order = np.arange(row_count) if fold_count == row_count else stream.permutation(row_count)
    folds = np.split(order, row_count // fold_count * np.arange(1, fold_count))
    fitted = _predict(call.model, [], misplace=False)
    predicted = _predict(frame_model or call.model, folds, misplaces_coefficients)
    if frame_model is None:
        r, r_cv = (_correlate(response - offset, each, weights) for each in (fitted, predicted))
    else:
        r, r_cv = (_correlate(response, each) for each in (fitted + offset, predicted))
    r2_cv = r_cv * (r_cv if drops_sign else abs(r_cv))
    return {"r2": r**2, "r2_cv": r2_cv, "change": r**2 - r2_cv}


def emulate_rel_weight(
    call: PythonCall,
    global_model: Model | None = None,
    matches_patterns: bool = False,
    drops_rows_per_submodel: bool = False,
) -> Quantities:
    """Average the gains in R², on `global_model` if it is given."""
    model, xvar = global_model or call.model, call.options["xvar"]
    response, terms = model.columns[model.response].values, list(model.labels)
    is_complete = ~np.isnan(model.build_design_matrix().sum(axis=1) + response)

    def compute_r2(subset: list[Term]) -> float:
        if not subset:
            return 0.0
        predictors = np.column_stack([part for term in subset for part in model.encode_term(term)])
        rows = (
            ~np.isnan(predictors.sum(axis=1) + response) if drops_rows_per_submodel else is_complete
        )
        design = _add_intercept(predictors[rows])
        fitted = design @ _fit_coefficients(design, response[rows], misplace=False)
        return float(1 - np.var(response[rows] - fitted) / np.var(response[rows]))

    def includes_xvar(subset: tuple[Term, ...]) -> bool:
        is_pattern = matches_patterns and len(subset) > 1
        return any(re.search(xvar, name) if is_pattern else name == xvar for (name,) in subset)

    def compute_mean_gain(size: int) -> float:
        gains = [
            compute_r2(list(subset)) - compute_r2([term for term in subset if term != (xvar,)])
            for subset in filter(includes_xvar, combinations(terms, size))
        ]
        return float(np.mean(gains))

    return {format_key("gain", size): compute_mean_gain(size) for size in range(1, len(terms) + 1)}


def _mislabel_terms(call: PythonCall, expected: Expectation) -> Quantities:
    """Pool without `always`, and deal those values out in order to the shorter result."""
    options = frozendict({name: value for name, value in call.options.items() if name != "always"})
    result = replace(call, options=options).execute(call.create_random_stream())
    # R's result lists its metrics in the order in which they are stored.
    metrics = [
        name for name in dict.fromkeys(map(get_attribute_name, expected.values)) if name.isalpha()
    ]
    pairs = [f"{first}-{second}" for first, second in combinations(call.labels, 2)]
    quantities: Quantities = {}
    for suffix in ("", "_lower", "_upper"):
        level = [call.options.get("level", 0.95)] if suffix else []
        keys, values = [], []
        for metric in metrics:
            for part, labels in (("", call.labels), ("_diff", pairs)):
                keys += [format_key(metric + part + suffix, *level, label) for label in labels]
                values += np.ravel(getattr(result, metric + part + suffix)).tolist()
        quantities |= zip(keys, values, strict=False)
    return quantities


def emulate_pooling(
    call: PythonCall,
    expected: Expectation,
    r2_from_first: bool = False,
    r2_without_weights: bool = False,
    orthogonal_from_first: bool = False,
    mislabels_terms: bool = False,
) -> Quantities:
    """Return the quantities of `mianalyze.relimp` that these faults change."""
    design = call.model.design
    weights = design.get("weights") if design and not r2_without_weights else None
    first_model = replace(call.model, design=None, weights=weights)
    options = {name: value for name, value in call.options.items() if name not in {"b", "level"}}
    first_result = PythonCall("calc_relimp", (first_model,), frozendict(options)).execute()
    attributes = ["r2", "r2_decomp"] * r2_from_first + ["genizi", "car"] * orthogonal_from_first
    keys = [key for key in expected.values if get_attribute_name(key) in attributes]
    mislabelled = _mislabel_terms(call, expected) if mislabels_terms else {}
    return extract_quantities(first_result, keys) | mislabelled
