"""The values of expressions, and R's coercions between their types."""

import math

import numpy as np

from relimp_port.arrays import FloatArray
from relimp_port.errors import RelimpError
from relimp_port.formula.variables import Factor, Level, Numeric, Variable, format_level

# A list is a vector of constants, in which NaN is NA. A scalar is a 0-dimensional `Numeric`.
type Value = Variable | str | list[Level]


def get_numbers(value: Value) -> FloatArray:
    if not isinstance(value, Numeric) or value.values.ndim > 1:
        raise RelimpError("expected one numeric column; got text, a factor, c() or poly()")
    return value.values


def get_finite_numbers(value: Value) -> FloatArray:
    """Return the non-missing numbers of `value`, which must be finite."""
    values = np.atleast_1d(get_numbers(value))
    if np.isinf(values).any() or np.isnan(values).all():
        raise RelimpError("the column has infinite values, or only missing values")
    return values[~np.isnan(values)]


def get_scalar(value: Value) -> float:
    if get_numbers(value).ndim:
        raise RelimpError("expected a single number; got a column")
    return float(get_numbers(value))


def get_flag(value: Value | None, default: bool) -> bool:
    if value is not None and is_na(value):
        raise RelimpError("expected TRUE or FALSE; got NA")
    return default if value is None else bool(get_scalar(value))


def get_string(parameter: str, value: Value) -> str:
    if not isinstance(value, str):
        raise RelimpError(f"`{parameter}` must be a quoted string")
    return value


def get_constants(value: Value) -> list[Level]:
    if isinstance(value, list):
        return value
    if isinstance(value, str):
        return [value]
    number = get_scalar(value)
    return [bool(number) if is_logical(value) and not is_na(value) else number]


def combine_constants(*values: Value) -> list[Level]:
    """Return R's `c`, which coerces logicals to numbers, and both to text."""
    constants = [constant for value in values for constant in get_constants(value)]
    if any(isinstance(constant, str) for constant in constants):
        return [item if is_na(item) else format_level(item) for item in constants]
    if all(isinstance(constant, bool) or is_na(constant) for constant in constants):
        return constants
    return [float(constant) for constant in constants]


def is_logical(value: Value) -> bool:
    return isinstance(value, Numeric) and value.logical


def is_na(value: Value | Level) -> bool:
    """Return whether `value` is the scalar NA."""
    if isinstance(value, Numeric):
        return not value.values.ndim and bool(value.missing)
    return isinstance(value, float) and math.isnan(value)


def convert_to_factor(value: Value) -> Factor:
    if isinstance(value, Factor):
        return value
    if not isinstance(value, Numeric) or value.values.ndim != 1:
        raise RelimpError("expected one column; got a constant or poly()")
    return Factor.from_variable(value)


def broadcast_to_factor(value: Value) -> Factor:
    """Convert a column to a factor, or a scalar to one with 0-dimensional codes."""
    if isinstance(value, Factor) or (isinstance(value, Numeric) and value.values.ndim):
        return convert_to_factor(value)
    if len(constants := get_constants(value)) != 1:
        raise RelimpError("expected a single value; use %in% to compare with several")
    if is_na(constants[0]):
        return Factor(np.array(-1), ())
    return Factor(np.array(0), (format_level(constants[0]),))
