"""Comparison operators and `%in%`, with R's coercions."""

import numpy as np

from relimp_port.arrays import FloatArray
from relimp_port.errors import RelimpError
from relimp_port.formula.times import TIMESTAMP
from relimp_port.formula.values import (
    Value,
    broadcast_to_factor,
    get_constants,
    get_numbers,
    is_na,
)
from relimp_port.formula.variables import Numeric, format_level

COMPARISONS: frozendict[str, np.ufunc] = frozendict(
    {
        "<": np.less,
        ">": np.greater,
        "<=": np.less_equal,
        ">=": np.greater_equal,
        "==": np.equal,
        "!=": np.not_equal,
    }
)


def _coerce_string(value: Value, other: Value) -> Value:
    """Convert `value` to a date if it is a string and `other` is a date."""
    if not (isinstance(value, str) and isinstance(other, Numeric)):
        return value
    if other.time_scale is not None:
        return Numeric(np.asarray(other.time_scale.parse_text(value)))
    if TIMESTAMP.fullmatch(value) and not other.missing.all():
        raise RelimpError(f'a number cannot be compared with a date; write as.Date("{value}")')
    return value


def compare_values(operator: str, left: Value, right: Value) -> Numeric:
    left, right = _coerce_string(left, right), _coerce_string(right, left)
    is_equality = operator in {"==", "!="}
    if (
        isinstance(left, Numeric)
        and isinstance(right, Numeric)
        and not (is_equality and (left.source_text or right.source_text))
    ):
        scales = [side.time_scale for side in (left, right) if side.time_scale]
        if len({scale.time_zone is None for scale in scales}) > 1:
            raise RelimpError("a date cannot be compared with a time that has a time zone")
        first, second = get_numbers(left), get_numbers(right)
    else:
        first, second = _encode_with_common_levels(left, right, is_equality)
    is_missing = np.isnan(first) | np.isnan(second)
    return Numeric(np.where(is_missing, np.nan, COMPARISONS[operator](first, second)), logical=True)


def _encode_with_common_levels(left: Value, right: Value, is_equality: bool) -> list[FloatArray]:
    factors = [broadcast_to_factor(left), broadcast_to_factor(right)]
    reference = max(factors, key=lambda factor: factor.ordered)
    all_levels = (level for factor in (reference, *factors) for level in factor.levels)
    levels = list(dict.fromkeys(map(format_level, all_levels)))
    if not (is_equality or (reference.ordered and len(levels) == len(reference.levels))):
        raise RelimpError("it requires numbers, dates, or an ordered factor and one of its levels")
    recoded = [factor.with_levels(levels) for factor in factors]
    return [np.where(factor.missing, np.nan, factor.codes) for factor in recoded]


def match_values(left: Value, right: Value) -> Numeric:
    """Return `left %in% right`, which is never missing: NA matches only NA."""
    constants = get_constants(right)
    candidates = [constant for constant in constants if not is_na(constant)]
    coerced = [_coerce_string(c, left) if isinstance(c, str) else c for c in candidates]
    has_text = any(isinstance(item, str) for item in coerced)
    if isinstance(left, Numeric) and not (has_text or left.source_text):
        numbers = [item.values if isinstance(item, Numeric) else item for item in coerced]
        is_match, is_missing = np.isin(get_numbers(left), np.array(numbers, float)), left.missing
    else:
        factor = broadcast_to_factor(left)
        is_match, is_missing = ~factor.with_levels(candidates).missing, factor.missing
    matches_na = len(candidates) < len(constants)
    return Numeric(np.asarray(is_match | (is_missing & matches_na), dtype=float), logical=True)
