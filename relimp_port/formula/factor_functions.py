"""The R functions that create or reorder a factor. Their parameters have R's names."""

from dataclasses import replace
from itertools import pairwise, product
from math import prod

import numpy as np

from relimp_port import limits
from relimp_port.arrays import FloatArray
from relimp_port.errors import RelimpError, build_unknown_name_error, validate_integer
from relimp_port.formula.values import (
    Value,
    convert_to_factor,
    get_constants,
    get_finite_numbers,
    get_flag,
    get_numbers,
    get_scalar,
    get_string,
    is_logical,
    is_na,
)
from relimp_port.formula.variables import (
    Factor,
    Level,
    Numeric,
    Variable,
    format_level,
    get_na_level_name,
    validate_level_order,
)

# Most combinations of an interaction can be unused, so this exceeds `limits.LEVELS`.
_MAX_COMBINATIONS = 100 * limits.LEVELS
_MAX_BREAK_DIGITS = 12


def declare_factor(x: Value) -> Factor:
    return replace(convert_to_factor(x), is_declared=True)


def _relabel_levels(factor: Factor, labels: list[Level]) -> Factor:
    """Rename the levels of `factor`, merging those that get the same label."""
    if len(labels) != len(factor.levels) or any(map(is_na, labels)):
        raise RelimpError(f"`labels` must have {len(factor.levels)} values, none of them NA")
    return replace(factor, levels=tuple(labels)).with_levels(list(dict.fromkeys(labels)))


def _add_na_level(factor: Factor) -> Factor:
    """Turn the missing values of `factor` into a last level."""
    name = get_na_level_name(factor.levels)
    codes = np.where(factor.missing, len(factor.levels), factor.codes)
    return replace(factor, codes=codes, levels=(*factor.levels, name), na_level=name)


def build_factor(
    x: Value,
    levels: Value | None = None,
    labels: Value | None = None,
    exclude: Value | None = None,
    ordered: Value | None = None,
) -> Factor:
    factor = replace(declare_factor(x), contrasts=None)
    is_ordered = get_flag(ordered, factor.ordered)
    excluded = [np.nan] if exclude is None else get_constants(exclude)
    excluded_texts = {format_level(level) for level in excluded if not is_na(level)}
    if factor.na_level is not None:
        factor = factor.with_levels([level for level in factor.levels if level != factor.na_level])
    na_level = None
    if not any(map(is_na, excluded)):
        factor = _add_na_level(factor)
        na_level = factor.na_level
    if levels is None:
        if labels is not None:
            raise RelimpError("`labels` requires `levels` of the same length")
        if excluded_texts:
            kept = [level for level in factor.levels if format_level(level) not in excluded_texts]
            factor = factor.with_levels(kept)
        factor = factor.without_unused_levels()
    else:
        listed = (na_level if is_na(level) else level for level in get_constants(levels))
        kept = [k for k in listed if k is not None and format_level(k) not in excluded_texts]
        if len(set(map(format_level, kept))) < len(kept):
            raise RelimpError("`levels` has a duplicate")
        factor = Factor(factor.codes, factor.levels, is_declared=True).with_levels(kept)
        if labels is not None:
            factor = _relabel_levels(factor, get_constants(labels))
    if is_ordered:
        validate_level_order("x", factor)
    return replace(factor, ordered=is_ordered)


def build_ordered_factor(
    x: Value, levels: Value | None = None, labels: Value | None = None
) -> Factor:
    return build_factor(x, levels, labels, ordered=Numeric(np.ones(()), logical=True))


def relevel_factor(x: Value, ref: Value) -> Factor:
    factor = declare_factor(x)
    texts = [format_level(level) for level in factor.levels]
    if isinstance(ref, str):
        if ref not in texts:
            raise build_unknown_name_error("level", ref, texts)
        index = texts.index(ref)
    else:
        validate_level_order("x", factor)
        index = validate_integer("ref", get_scalar(ref), 1, len(texts)) - 1
    other_levels = factor.levels[:index] + factor.levels[index + 1 :]
    return replace(
        factor.with_levels([factor.levels[index], *other_levels]),
        is_sorted=False,
        contrasts=None,
        locale_dependent_pair=replace(factor, levels=other_levels).find_locale_dependent_pair(),
    )


def build_interaction(
    x: Value,
    /,
    *others: Value,
    drop: Value | None = None,
    sep: Value = ".",
    lex_order: Value | None = None,
) -> Factor:
    factors = [convert_to_factor(value) for value in (x, *others)]
    separator = get_string("sep", sep)
    combination_count = prod(len(factor.levels) for factor in factors)
    limits.enforce_limit(combination_count, _MAX_COMBINATIONS, "combinations", "Use fewer levels.")
    step = 1 if get_flag(lex_order, False) else -1  # By default the first factor varies fastest.
    codes = np.zeros(len(factors[0].codes), dtype=np.intp)
    for factor in factors[::step]:
        codes = np.where(
            (codes < 0) | factor.missing, -1, codes * len(factor.levels) + factor.codes
        )
    combinations = product(*(map(format_level, factor.levels) for factor in factors[::step]))
    labels: list[Level] = [separator.join(combination[::step]) for combination in combinations]
    pair = next(filter(None, (factor.find_locale_dependent_pair() for factor in factors)), None)
    combined = Factor(codes, tuple(labels), is_declared=True, locale_dependent_pair=pair)
    combined = _relabel_levels(combined, labels)
    return combined.without_unused_levels() if get_flag(drop, False) else combined


def cut_into_intervals(
    x: Value,
    breaks: Value,
    labels: Value | None = None,
    include_lowest: Value | None = None,
    right: Value | None = None,
    dig_lab: Value | None = None,
    ordered_result: Value | None = None,
) -> Variable:
    if not isinstance(x, Numeric) or x.time_scale or x.values.ndim != 1:
        raise RelimpError("`x` must be one numeric column")
    boundaries = _resolve_breaks(x, get_constants(breaks))
    is_right_closed, includes_end = get_flag(right, True), get_flag(include_lowest, False)
    interval_count = len(boundaries) - 1
    values = get_numbers(x)
    codes = np.searchsorted(boundaries, values, "left" if is_right_closed else "right") - 1
    if includes_end:
        codes[values == boundaries[0]], codes[values == boundaries[-1]] = 0, interval_count - 1
    codes[codes == interval_count] = -1
    if labels is not None and is_logical(labels) and not get_flag(labels, True):
        return Numeric(np.where(codes < 0, np.nan, codes + 1.0))
    digit_count = 3 if dig_lab is None else validate_integer("dig.lab", get_scalar(dig_lab), 1, 22)
    levels = _format_intervals(boundaries, digit_count, is_right_closed, includes_end)
    factor = Factor(codes, tuple(levels), get_flag(ordered_result, False), is_declared=True)
    return factor if labels is None else _relabel_levels(factor, get_constants(labels))


def _resolve_breaks(x: Numeric, breaks: list[Level]) -> FloatArray:
    if not breaks or any(isinstance(item, str) or is_na(item) for item in breaks):
        raise RelimpError("`breaks` must be a number of intervals, or numeric cut points")
    if len(breaks) > 1:
        boundaries = np.sort(np.array(breaks, dtype=float))
    else:
        count = validate_integer("breaks", breaks[0], 2, limits.LEVELS)
        values = get_finite_numbers(x)
        boundaries = np.linspace(values.min(), values.max(), count + 1)
        boundaries[[0, -1]] += np.ptp(values) / np.array([-1000, 1000])
    if not (boundaries[1:] > boundaries[:-1]).all():
        raise RelimpError("`breaks` must be distinct, and `x` not constant")
    limits.enforce_limit(len(boundaries) - 1, limits.LEVELS, "intervals", "Use fewer `breaks`.")
    return boundaries


def _format_intervals(
    boundaries: FloatArray, min_digit_count: int, is_right_closed: bool, includes_end: bool
) -> list[str]:
    """Return the labels of R's `cut`, with the fewest digits that keep the breaks distinct."""
    infinity = " Inf" if boundaries[0] == -np.inf else "Inf"  # R pads it to the width of -Inf.
    names = {np.inf: infinity, -np.inf: "-Inf"}
    for digit_count in range(min_digit_count, max(min_digit_count, _MAX_BREAK_DIGITS) + 1):
        texts = [
            names.get(value, f"{value + 0.0:.{digit_count}g}") for value in boundaries.tolist()
        ]
        if len(set(texts)) == len(texts):
            break
    else:
        return [f"Range_{index}" for index in range(1, len(boundaries))]
    template = "({},{}]" if is_right_closed else "[{},{})"
    labels = [template.format(*pair) for pair in pairwise(texts)]
    if includes_end:
        index = 0 if is_right_closed else -1
        labels[index] = f"[{labels[index][1:-1]}]"
    return labels
