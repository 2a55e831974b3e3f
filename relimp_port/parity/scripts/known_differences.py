"""Prove that a difference from R is one of the deliberate ones in docs/differences.md.

The proof is to reproduce R: Python repeats the call with the known fault switched on, and every
quantity of R's result must then agree.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from relimp_port.errors import RelimpError
from relimp_port.parity import tolerances
from relimp_port.parity.checks import compute_differences
from relimp_port.parity.scripts.calls import PythonCall
from relimp_port.parity.scripts.emulation import (
    emulate_pooling,
    emulate_rel_weight,
    emulate_shrinkage,
)
from relimp_port.parity.scripts.models import Model
from relimp_port.parity.scripts.quantities import (
    Expectation,
    Quantities,
    extract_quantities,
    format_key,
    get_attribute_name,
)
from relimp_port.parity.scripts.recording import Column
from relimp_port.resampling.intervals import compute_bounds

_REASONS = {
    "frame_model": "The listing takes the model frame's columns for the predictors; here they "
    "come from the design matrix, with the fit's weights and offset.",
    "drops_sign": "The listing squares away the sign of a negative correlation; r2_cv keeps it.",
    "misplaces_coefficients": "lsfit misplaces the coefficients of a singular training fold; "
    "here they follow lm.",
    "global_model": "The listing reads the global FirstYearGPA; here `dt` is used.",
    "matches_patterns": "The listing matches `xvar` as a pattern; here names match exactly.",
    "drops_rows_per_submodel": "The listing drops incomplete rows for each submodel; here all "
    "submodels use the same rows.",
    "ignores_offset": "relaimpo ignores an offset; here it is subtracted from the response.",
    "ignores_hierarchy": "With `always`, relaimpo ignores the hierarchy of interactions; here it "
    "holds.",
    "r2_from_first": "mianalyze.relimp takes R² from the first imputation; here it is pooled.",
    "r2_without_weights": "It ignores the weights for that R².",
    "orthogonal_from_first": "mianalyze.relimp takes genizi and car from the first imputation; "
    "here they are pooled.",
    "mislabels_terms": "With `always`, mianalyze.relimp pools the model without it and mislabels "
    "the terms; here `always` holds.",
    "breaks_ties": "Rounding noise breaks tied ranks in R; here they stay tied.",
}


def _build_frame_model(model: Model) -> Model:
    """Return the model whose predictors are all the other columns of the model frame."""
    r_terms = {r_name: ((name,),) for r_name, name in list(model.frame_names.items())[1:]}
    return Model(model.columns, frozendict(r_terms), model.frame_names)


def _flatten_interactions(call: PythonCall) -> PythonCall:
    """Replace each interaction by plain product columns, under the same label."""
    model = call.model
    columns, r_terms, groups = dict(model.columns), {}, {}
    always = list(call.options["always"])
    for term, label in model.labels.items():
        names = [label]
        if len(term) > 1:
            products = model.encode_term(term)
            names = (
                [f"{label}.{index}" for index in range(len(products))] if products[1:] else names
            )
            columns |= zip(names, map(Column, products), strict=True)
        if label in always:
            always += names[1:]
            always[always.index(label)] = names[0]
        elif len(names) > 1:
            groups[label] = names
        r_terms[label] = tuple((name,) for name in names)
    model = replace(model, columns=frozendict(columns), r_terms=frozendict(r_terms))
    options = call.options | {"always": always, "groups": groups or None}
    return replace(call, models=(model,), options=options)


def _emulate_with_library(
    call: PythonCall,
    expected: Expectation,
    frame_model: Model | None = None,
    ignores_offset: bool = False,
    ignores_hierarchy: bool = False,
    breaks_ties: bool = False,
    **pooling_faults: bool,
) -> Quantities:
    source = call.run or call
    if frame_model is not None:
        source = replace(source, models=(frame_model,))
    if ignores_offset:
        source = replace(source, models=tuple(replace(m, offsets=()) for m in source.models))
    if ignores_hierarchy:
        source = _flatten_interactions(source)
    result = source.execute(source.create_random_stream())
    if call.run is not None:
        result = call.execute(run=result)
    quantities = extract_quantities(result, expected.values)
    if pooling_faults:
        quantities |= emulate_pooling(source, expected, **pooling_faults)
    if breaks_ties:
        quantities |= _rank_r_values(call, expected, quantities)
        quantities |= _rank_r_replicates(call, result)
    return quantities


def _rank_r_values(call: PythonCall, expected: Expectation, actual: Quantities) -> Quantities:
    """Rank R's own shares, for each metric in which Python has a tie."""
    ranks: Quantities = {}
    attributes = set(map(get_attribute_name, expected.values))
    for metric in (name for name in attributes if f"{name}_rank" in attributes):
        keys = [format_key(f"{metric}_rank", label) for label in call.labels]
        if len({actual.get(key) for key in keys}) < len(keys):
            shares = [expected.values[format_key(metric, label)] for label in call.labels]
            ranks |= zip(keys, pd.Series(shares).rank(ascending=False), strict=True)
    return ranks


def _rank_r_replicates(call: PythonCall, result: Any) -> Quantities:
    """Return the rank intervals of R's own replicates, for each metric in which Python's agree."""
    bounds: Quantities = {}
    for metric, column in (call.run.r_replicates if call.run else {}).items():
        r_replicates = column.values.reshape(-1, len(call.labels))
        replicates = result.run.replicates[metric][list(call.labels)]
        if np.max(compute_differences(replicates, r_replicates)) > tolerances.INTERVALS:
            continue
        ranks = pd.DataFrame(r_replicates).rank(axis=1, ascending=False).to_numpy()
        keys = product(("lower", "upper"), result.levels, call.labels)
        values = compute_bounds("perc", ranks[0], ranks, result.levels, ranks.copy)
        for (side, level, label), value in zip(keys, values.ravel(), strict=True):
            bounds[format_key(f"{metric}_rank_{side}", level, label)] = float(value)
    return bounds


def _list_faults(
    call: PythonCall, expected: Expectation
) -> tuple[Callable[..., Quantities], dict[str, Any]]:
    """Return the emulator for `call`, and its switches with the values that this input allows."""
    model = call.model
    if call.function == "rel_weight":
        switches = {"matches_patterns": True, "drops_rows_per_submodel": True}
        return partial(emulate_rel_weight, call), {"global_model": call.global_model, **switches}
    if call.function == "shrinkage":
        switches = {"drops_sign": True, "misplaces_coefficients": True}
        return partial(emulate_shrinkage, call), {
            "frame_model": _build_frame_model(model),
            **switches,
        }
    emulate = partial(_emulate_with_library, call, expected)
    if call.function == "relweights":
        return emulate, {"frame_model": _build_frame_model(model)}
    is_pooled = call.function == "mianalyze_relimp"
    has_always = "always" in (call.run or call).options
    return emulate, {
        "ignores_offset": bool(model.offsets),
        "ignores_hierarchy": model.has_interactions and has_always,
        "r2_from_first": is_pooled,
        "r2_without_weights": is_pooled and "weights" in (model.design or ()),
        "orthogonal_from_first": is_pooled and not has_always,
        "mislabels_terms": is_pooled and has_always and "groups" not in call.options,
        "breaks_ties": not is_pooled,
    }


def _iterate_subsets(switches: dict[str, Any]) -> Iterator[dict[str, Any]]:
    enabled = [(name, value) for name, value in switches.items() if value]
    for size in range(1, len(enabled) + 1):
        yield from map(dict, combinations(enabled, size))


def explain_difference(call: PythonCall, expected: Expectation, actual: Quantities) -> str:
    """Return the reasons of the fewest known faults that reproduce R's result, or ""."""
    emulate, switches = _list_faults(call, expected)
    with suppress(RelimpError, np.linalg.LinAlgError, re.error), np.errstate(all="ignore"):
        # Without its faults, an explicit emulator is an independent check of Python's values.
        is_explicit = call.function in {"rel_weight", "shrinkage"}
        if is_explicit and Expectation(actual, expected.tolerance).find_mismatches(emulate()):
            return ""
        for subset in _iterate_subsets(switches):
            if not expected.find_mismatches(emulate(**subset)):
                return " ".join(_REASONS[name] for name in subset)
    return ""


def explain_refusal(call: PythonCall) -> str:
    """Return the reason if `call` has an input that R accepts and Python refuses by design."""
    model = call.model
    if not model.has_intercept:
        return "A model without an intercept is refused, because its R² is no share of variance."
    if model.design is not None and call.options.get("bty") == "bca":
        return "relaimpo's survey BCa regresses on unrelated indices; here it is refused."
    if model.is_covariance:
        matrix = np.array([column.values for column in model.columns.values()])
        if not np.allclose(matrix, matrix.T):
            return "relaimpo accepts an asymmetric matrix; here it is refused."
    return ""
