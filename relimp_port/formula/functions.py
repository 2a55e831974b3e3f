"""The R functions that a formula may call. Nothing outside `FUNCTIONS` can run."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from relimp_port import limits
from relimp_port.arrays import FloatArray
from relimp_port.errors import RelimpError, validate_integer
from relimp_port.formula import factor_functions
from relimp_port.formula.contrasts import compute_orthogonal_polynomials
from relimp_port.formula.times import TimeScale
from relimp_port.formula.values import (
    Value,
    broadcast_to_factor,
    combine_constants,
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
    Numeric,
    Variable,
    format_level,
    validate_level_order,
)


def _compute_polynomials(
    x: Value, degree: Value | None = None, *, raw: Value | None = None
) -> Numeric:
    requested_degree = 1 if degree is None else get_scalar(degree)
    max_power = validate_integer("degree", requested_degree, 1, limits.POLYNOMIAL_DEGREE)
    values, observed = np.atleast_1d(get_numbers(x)), get_finite_numbers(x)
    if get_flag(raw, False):
        return Numeric(values[:, None] ** np.arange(1, max_power + 1))
    if (distinct_count := len(np.unique(observed))) <= max_power:
        raise RelimpError(f"`degree` must be below the number of distinct values, {distinct_count}")
    columns = np.full((len(values), max_power), np.nan)
    columns[~np.isnan(values)] = compute_orthogonal_polynomials(observed, max_power)
    return Numeric(columns)


def _scale_column(x: Value, center: Value | None = None, scale: Value | None = None) -> Numeric:
    def resolve_option(option: Value | None, if_true: float, if_false: float) -> float:
        if option is None or is_logical(option):
            return if_true if get_flag(option, True) else if_false
        return get_scalar(option)

    observed = get_finite_numbers(x)
    shift = resolve_option(center, float(observed.mean()), 0)
    root_mean_square = np.sqrt(np.sum((observed - shift) ** 2) / max(len(observed) - 1, 1))
    return Numeric((get_numbers(x) - shift) / resolve_option(scale, root_mean_square or 1, 1))


def _is_factor(value: Value) -> bool:
    """Return whether R would hold `value` as a factor, and not as a character vector."""
    return isinstance(value, Factor) and (value.is_declared or not value.is_sorted)


def _convert_to_numeric(x: Value) -> Numeric:
    if isinstance(x, Factor) and _is_factor(x):
        validate_level_order("x", x)
        return Numeric(np.where(x.missing, np.nan, x.codes + 1.0))
    return Numeric(get_numbers(x))


def _parse_date(x: Value) -> Numeric:
    days = np.floor(TimeScale().parse_text(get_string("x", x)))
    return Numeric(np.asarray(days), time_scale=TimeScale())


def _flag_missing(x: Value) -> Numeric:
    missing = x.missing if isinstance(x, Factor) else np.isnan(get_numbers(x))
    return Numeric(np.asarray(missing, dtype=float), logical=True)


def _select_by_condition(test: Value, yes: Value, no: Value) -> Variable:
    condition = get_numbers(test)
    if _is_factor(yes) or _is_factor(no):
        raise RelimpError("`yes` and `no` must be numbers or text; for a factor use as.numeric()")
    if not (isinstance(yes, Numeric) and isinstance(no, Numeric)):
        return _select_text(condition, yes, no)
    values = np.where(condition, get_numbers(yes), get_numbers(no))
    selected = Numeric(np.where(np.isnan(condition), np.nan, values), yes.logical and no.logical)
    if values.ndim and all(branch.source_text or is_na(branch) for branch in (yes, no)):
        return replace(selected, source_text=_select_text(condition, yes, no))
    return selected


def _select_text(condition: FloatArray, yes: Value, no: Value) -> Factor:
    first, second = broadcast_to_factor(yes), broadcast_to_factor(no)
    levels = tuple(map(format_level, first.levels + second.levels))
    second_codes = np.where(second.missing, -1, second.codes + len(first.levels))
    codes = np.where(np.isnan(condition), -1, np.where(condition, first.codes, second_codes))
    if not codes.ndim:
        raise RelimpError("`test` must depend on a column")
    return Factor(codes, levels, is_sorted=True).sort_levels()


def _compute_logarithm(x: Value, base: Value | None = None) -> Numeric:
    return Numeric(np.log(get_numbers(x)) / (1 if base is None else np.log(get_numbers(base))))


def _round_numbers(x: Value, digits: Value | None = None) -> Numeric:
    decimals = 0 if digits is None else validate_integer("digits", get_scalar(digits), -15, 15)
    # R picks the nearer of the two candidates, where NumPy rounds a product that is inexact.
    values, multiplier = get_numbers(x), 10.0**decimals
    floored = np.floor(values * multiplier)
    lower, upper = floored / multiplier, np.ceil(values * multiplier) / multiplier
    lower_error, upper_error = values - lower, upper - values
    is_even_tie = (lower_error == upper_error) & (floored % 2 == 0)
    return Numeric(np.where((lower_error < upper_error) | is_even_tie, lower, upper))


def _wrap_unary(function: Callable[[FloatArray], FloatArray]) -> Callable[..., Value]:
    return lambda x: Numeric(function(get_numbers(x)))


def _wrap_variadic(function: np.ufunc) -> Callable[..., Value]:
    return lambda x, *others: Numeric(reduce(function, map(get_numbers, others), get_numbers(x)))


def _wrap_summary(function: Callable[[FloatArray], object]) -> Callable[..., Value]:
    return lambda x, *, na_rm=None: Numeric(np.asarray(function(get_finite_numbers(x))))


_NUMPY_FUNCTION_NAMES = (
    "sqrt exp expm1 log2 log10 log1p abs sign floor trunc sin cos tan tanh atan asin acos asinh"
)

# The result for a row depends on other rows, so these cannot be evaluated on a chunk.
WHOLE_COLUMN: frozendict[str, Callable[..., Value]] = frozendict(
    {
        "poly": _compute_polynomials,
        "scale": _scale_column,
        "as.numeric": _convert_to_numeric,
        "relevel": factor_functions.relevel_factor,
        "cut": factor_functions.cut_into_intervals,
        "interaction": factor_functions.build_interaction,
        "mean": _wrap_summary(np.mean),
        "median": _wrap_summary(np.median),
        "min": _wrap_summary(np.min),
        "max": _wrap_summary(np.max),
        "sd": _wrap_summary(lambda values: np.std(values, ddof=min(len(values) - 1, 1))),
    }
)
FUNCTIONS: frozendict[str, Callable[..., Value]] = frozendict(
    {
        "I": lambda x: x,
        "c": combine_constants,
        "factor": factor_functions.build_factor,
        "as.factor": factor_functions.declare_factor,
        "ordered": factor_functions.build_ordered_factor,
        "as.Date": _parse_date,
        "is.na": _flag_missing,
        "ifelse": _select_by_condition,
        "log": _compute_logarithm,
        "round": _round_numbers,
        "ceiling": _wrap_unary(np.ceil),
        "pmin": _wrap_variadic(np.minimum),
        "pmax": _wrap_variadic(np.maximum),
        **{name: _wrap_unary(getattr(np, name)) for name in _NUMPY_FUNCTION_NAMES.split()},
        **WHOLE_COLUMN,
    }
)
