"""Evaluate an expression on the columns of a table, with R's meaning for each operator."""

import inspect
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from relimp_port import limits
from relimp_port.errors import RelimpError, build_unknown_name_error
from relimp_port.formula.comparisons import COMPARISONS, compare_values, match_values
from relimp_port.formula.functions import FUNCTIONS, WHOLE_COLUMN
from relimp_port.formula.labelled_codes import LabelledCodes
from relimp_port.formula.syntax import Call, Constant, MissingValue, Name, Node, Sum, deparse
from relimp_port.formula.values import Value, get_numbers, get_scalar
from relimp_port.formula.variables import Factor, Level, Numeric, Variable

_ARITHMETIC: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
# A code in one row of their argument changes the values of other rows.
_AGGREGATING_FUNCTIONS = WHOLE_COLUMN.keys() - {"as.numeric", "relevel", "interaction", "cut"}
_get_signature = lru_cache(inspect.signature)


def evaluate_expression(node: Node, read_column: Callable[[str], Variable]) -> Value:
    """Evaluate `node`. A row with a labelled non-response code must come out missing."""
    found_codes: list[LabelledCodes] = []
    value = _evaluate_node(node, read_column, found_codes)
    for codes in found_codes:
        is_missing = value.missing if isinstance(value, Numeric | Factor) else np.zeros((), bool)
        codes.validate_missing(is_missing)
    return value


def _evaluate_argument(
    parent: Call | Sum,
    node: Node,
    read_column: Callable[[str], Variable],
    found_codes: list[LabelledCodes],
) -> Value:
    function = parent.function if isinstance(parent, Call) else ""
    if function in _AGGREGATING_FUNCTIONS:
        return evaluate_expression(node, read_column)
    if not (function in {"factor", "as.factor"} and isinstance(node, Name)):
        return _evaluate_node(node, read_column, found_codes)
    column_codes: list[LabelledCodes] = []
    value = _evaluate_node(node, read_column, column_codes)
    is_ordered = isinstance(parent, Call) and "ordered" in parent.keywords
    found_codes += (codes if is_ordered else codes.select_explicit() for codes in column_codes)
    return value


def _evaluate_node(
    node: Node, read_column: Callable[[str], Variable], found_codes: list[LabelledCodes]
) -> Value:
    """Evaluate `node`, and append the labelled codes of its columns to `found_codes`."""
    match node:
        case Name(name):
            variable = read_column(name)
            if isinstance(variable, Numeric) and variable.labelled_codes:
                found_codes.append(variable.labelled_codes)
            return variable
        case MissingValue("NULL"):
            return []
        case MissingValue(spelling):
            return Numeric(np.asarray(np.nan), logical=spelling == "NA")
        case Constant(str(text)):
            return text
        case Constant(value):
            return Numeric(np.asarray(value, dtype=float), isinstance(value, bool))
    if isinstance(node, Call) and node.function[0].isalpha() and node.function not in FUNCTIONS:
        raise build_unknown_name_error("formula function", node.function, FUNCTIONS)
    values, constant_count = [], 0
    for argument in node.arguments:
        values.append(result := _evaluate_argument(node, argument, read_column, found_codes))
        constant_count += len(result) if isinstance(result, list) else 0
        _validate_constant_count(constant_count)
    try:
        with np.errstate(all="ignore"):  # NaN is a missing value, and infinity is rejected later.
            if isinstance(node, Sum):
                return _evaluate_sum(node, values)
            if node.function in FUNCTIONS:
                return call_function(FUNCTIONS[node.function], node.keywords, values)
            return _apply_operator(node.function, values)
    except RelimpError as error:
        cause = str(error).rstrip(".")
        raise RelimpError(f"Cannot compute {deparse(node)[:200]}: {cause}.") from None


def _validate_constant_count(count: int) -> None:
    limits.enforce_limit(count, limits.FORMULA_CONSTANTS, "constants", "Use a shorter range.")


def call_function[Result](
    function: Callable[..., Result], keywords: Sequence[str], values: Sequence[Value]
) -> Result:
    """Call `function` with `values`, each named by its keyword unless that is empty."""
    pairs = list(zip(keywords, values, strict=True))
    positional = [value for keyword, value in pairs if not keyword]
    named = {keyword.replace(".", "_"): value for keyword, value in pairs if keyword}
    if len(positional) + len(named) < len(pairs):
        raise RelimpError("an argument is given more than once")
    try:
        _get_signature(function).bind(*positional, **named)
    except TypeError as error:
        raise RelimpError(str(error)) from None
    return function(*positional, **named)


def _evaluate_sum(node: Sum, values: list[Value]) -> Numeric:
    total = get_numbers(values[0])
    for sign, value in zip(node.signs[1:], values[1:], strict=True):
        total = _ARITHMETIC[sign](total, get_numbers(value))
    scales = [v.time_scale for v in values if isinstance(v, Numeric) and v.time_scale]
    return Numeric(total, time_scale=scales[0] if len(scales) == 1 else None)


def _apply_operator(operator: str, operands: list[Value]) -> Value:
    match operator, operands:
        case "(", [operand]:
            return operand
        case "!", [operand]:
            return Numeric(1 - np.sign(np.abs(get_numbers(operand))), logical=True)
        case _, [operand]:
            return Numeric(_ARITHMETIC[operator](0, get_numbers(operand)))
        case _, [left, right] if operator in _ARITHMETIC:
            return Numeric(_ARITHMETIC[operator](get_numbers(left), get_numbers(right)))
        case _, [left, right] if operator in COMPARISONS:
            return compare_values(operator, left, right)
        case "%in%", [left, right]:
            return match_values(left, right)
        case ":", [left, right]:
            return _build_range(get_scalar(left), get_scalar(right))
        case "&" | "|", [left, right]:
            return _apply_logical_operator(operator, left, right)
    raise RelimpError(f"`{operator}` is not vectorised in R; use `|`")


def _build_range(start: float, stop: float) -> list[Level]:
    if not np.isfinite(stop - start):
        raise RelimpError("the ends of a range must be finite")
    length = int(abs(stop - start) + 1e-10) + 1  # R has this tolerance too.
    _validate_constant_count(length)
    offsets = np.arange(length)
    return list((start + np.copysign(offsets, stop - start)).tolist())


def _apply_logical_operator(operator: str, left: Value, right: Value) -> Numeric:
    """Apply `&` or `|`, where one operand can determine the result though the other is NA."""
    first, second = np.sign(np.abs(get_numbers(left))), np.sign(np.abs(get_numbers(right)))
    absorbing = float(operator == "|")
    is_determined = (first == absorbing) | (second == absorbing)
    return Numeric(np.where(is_determined, absorbing, (first + second) / 2), logical=True)
