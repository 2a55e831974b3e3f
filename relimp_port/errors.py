"""The package's error and warning types, and the option validators that raise them."""

import numbers
import os
import warnings
from collections.abc import Collection, Iterable
from typing import Any
lazy import difflib

lazy import numpy as np


class RelimpError(ValueError):
    """An input is invalid. The message names the parameter, its value and the fix."""


class RelimpWarning(UserWarning):
    """The result is valid, but a property of the data affects its interpretation."""


def warn(message: str) -> None:
    warnings.warn(message, RelimpWarning, skip_file_prefixes=(os.path.dirname(__file__),))


def format_names(names: Iterable[object], max_count: int = 12) -> str:
    """Quote `names` for a message, truncated after `max_count` items."""
    quoted_names = [repr(str(name)[:80]) for name in names]
    omitted_count = len(quoted_names) - max_count
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(quoted_names[:max_count]) + suffix


def build_unknown_name_error(kind: str, name: object, valid_names: Collection[str]) -> RelimpError:
    """Return the error for a `name` that is not in `valid_names`, with the closest match."""
    by_casefolded = {option.casefold(): option for option in valid_names}
    matches = difflib.get_close_matches(str(name)[:200].casefold(), by_casefolded, n=1)
    hint = f" Did you mean {by_casefolded[matches[0]]!r}?" if matches else ""
    return RelimpError(
        f"There is no {kind} {format_names([name])}.{hint} Choose from {format_names(valid_names)}."
    )


def validate_choice[Choice: str](
    parameter: str, value: object, choices: Collection[Choice]
) -> Choice:
    for choice in choices:
        if isinstance(value, str) and value == choice:
            return choice
    raise build_unknown_name_error(f"`{parameter}` value", value, choices)


def validate_suffix(parameter: str, suffix: str, suffixes: Collection[str]) -> str:
    """Return the file name `suffix` in lower case."""
    if suffix.lower() not in suffixes:
        raise RelimpError(
            f"`{parameter}` must end with one of {format_names(suffixes)}; got {suffix!r}."
        )
    return suffix.lower()


def validate_boolean(parameter: str, value: object) -> bool:
    if isinstance(value, numbers.Integral | np.bool_) and value in {0, 1}:
        return bool(value)
    raise RelimpError(f"`{parameter}` must be True or False; got {value!r}.")


def validate_integer(parameter: str, value: object, minimum: int, maximum: int) -> int:
    number: Any = value
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if is_real and minimum <= number <= maximum and number == int(number):
        return int(number)
    raise RelimpError(
        f"`{parameter}` must be an integer from {minimum:,} to {maximum:,}; got {value!r}."
    )


def validate_number(parameter: str, value: object, lower: float, upper: float) -> float:
    if isinstance(value, numbers.Real) and lower < float(value) < upper:
        return float(value)
    raise RelimpError(
        f"`{parameter}` must be a number above {lower:g} and below {upper:g}; got {value!r}."
    )
