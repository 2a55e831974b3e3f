"""Format Python values as R code. A string always becomes a string literal, never code."""

import math
import re
from collections.abc import Mapping
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd

_NEEDS_ESCAPE = re.compile(r"""[^ !#-;=?-\[\]-~]""")
_VALUES_PER_LINE = 10
# R's parser accepts only 10,000 characters in a literal that has escapes.
_MAX_LITERAL_LENGTH = 1000


class Code(str):
    """R code, which `to_r` returns unchanged."""

    __slots__ = ()


def _escape_character(match: re.Match[str]) -> str:
    return f"\\U{{{ord(match[0]) or 0xFFFD:x}}}"


def _format_string(text: str) -> str:
    chunks = map("".join, batched(text, _MAX_LITERAL_LENGTH, strict=False))
    literals = [f'"{_NEEDS_ESCAPE.sub(_escape_character, chunk)}"' for chunk in chunks] or ['""']
    return literals[0] if len(literals) == 1 else "paste0(" + ",\n".join(literals) + ")"


def _format_scalar(value: Any) -> str:
    if isinstance(value, str):
        return _format_string(value)
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if value is None or value is pd.NA or math.isnan(value):
        return "NA"
    return repr(float(value)).replace("inf", "Inf").removesuffix(".0")


def _format_vector(values: Any) -> str:
    lines = batched(map(_format_scalar, values), _VALUES_PER_LINE, strict=False)
    return "c(" + ",\n  ".join(map(", ".join, lines)) + ")"


def _format_column(column: pd.Series[Any]) -> str:
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return _format_vector(column.tolist())
    labels = [str(level) for level in column.cat.categories]
    codes = (column.cat.codes.astype(float) + 1).tolist()
    levels = Code(f"seq_len({len(labels)})")
    return format_call(
        "factor", codes, levels=levels, labels=labels, ordered=bool(column.cat.ordered)
    )


def _format_named_list(items: Mapping[Any, Any]) -> str:
    values = ",\n".join(map(to_r, items.values()))
    return f"stats::setNames(list({values}), {_format_vector(map(str, items))})"


def to_r(value: Any) -> str:
    """Return the R code that evaluates to `value`."""
    match value:
        case Code():
            return value
        case None:
            return "NULL"
        case pd.DataFrame():
            return f"list2DF({_format_named_list(dict(value.items()))})"
        case pd.Series():
            return _format_column(value)
        case Mapping():
            return _format_named_list(value)
        case list() | tuple() | np.ndarray():
            return _format_vector(value)
    return _format_scalar(value)


def format_call(function: str, /, *arguments: Any, **keywords: Any) -> Code:
    """Return an R call. `function` and the keywords are code; the arguments are data."""
    named_arguments = [f"{name} = {to_r(value)}" for name, value in keywords.items()]
    return Code(f"{function}({', '.join([*map(to_r, arguments), *named_arguments])})")
