"""Read the responses of a call that has several."""

import fnmatch
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from relimp_port import limits
from relimp_port.design.frame import evaluate_variables
from relimp_port.errors import RelimpError, build_unknown_name_error, format_names
from relimp_port.families.base import Family
from relimp_port.formula.algebra import Formula, expand_formula, format_label
from relimp_port.formula.syntax import Call, Name, Node
from relimp_port.formula.variables import Factor, Variable, format_level
from relimp_port.io import tables
from relimp_port.spec import ModelSpec

# The response of a formula whose responses are held separately.
PLACEHOLDER = "(response)"


def has_numeric_dtypes(table: pd.DataFrame) -> bool:
    return all(dtype.kind in "fiub" for dtype in set(table.dtypes.tolist()))


def _validate_responses(responses: pd.DataFrame, predictor_names: list[str]) -> pd.DataFrame:
    advice = "Analyse them in several calls."
    limits.enforce_limit(responses.shape[1], limits.RESPONSES, "responses", advice)
    if len(shared_names := responses.columns[responses.columns.isin(predictor_names)]):
        raise RelimpError(
            f"{format_names(shared_names)} is both a response and a predictor. Remove it from one."
        )
    return responses


def _convert_variable(variable: Variable) -> Any:
    if isinstance(variable, Factor):
        levels = pd.Index(list(map(format_level, variable.levels)))
        return pd.Categorical.from_codes(variable.codes, levels, variable.ordered)
    if variable.values.ndim > 1:
        raise RelimpError("Each response in cbind() must be one column. Remove the poly().")
    return variable.values


def _read_columns(nodes: list[Node], labels: list[str], table: pd.DataFrame) -> pd.DataFrame:
    names = [node.name for node in nodes if isinstance(node, Name)]
    if len(names) == len(nodes) and not table.attrs.get("value_labels"):
        columns = table if names == table.columns.tolist() else table[names]
        if has_numeric_dtypes(columns):
            return columns.set_axis(labels, axis=1)
    variables = dict(enumerate(map(_convert_variable, evaluate_variables(nodes, table))))
    return pd.DataFrame(variables, table.index).set_axis(labels, axis=1)


def has_bound_responses(formula: Formula, family: Family) -> bool:
    is_cbind = isinstance(formula.response, Call) and formula.response.function == "cbind"
    return is_cbind and not family.has_matrix_response


def read_bound_responses(formula: Formula, table: pd.DataFrame) -> tuple[Formula, pd.DataFrame]:
    """Evaluate the arguments of `cbind`. As in R, a keyword names its argument."""
    assert isinstance(formula.response, Call)
    pairs = zip(formula.response_nodes, formula.response.keywords, strict=True)
    labels = [keyword or format_label(node) for node, keyword in pairs]
    tables.validate_unique_names(labels)
    responses = _read_columns(list(formula.response_nodes), labels, table)
    formula = replace(formula, response=Name(PLACEHOLDER))
    return formula, _validate_responses(responses, formula.names)


def _match_columns(pattern: str, table: pd.DataFrame) -> list[str]:
    names = [pattern] if pattern in table.columns else fnmatch.filter(table.columns, pattern)
    if not names:
        raise build_unknown_name_error("column for `responses` matching", pattern, table.columns)
    return names


def select_responses(
    formula: str | Formula | None, table: pd.DataFrame, spec: ModelSpec, reserved: tuple[str, ...]
) -> tuple[Formula, pd.DataFrame]:
    """Apply the option `responses`. A pattern skips the columns that the model otherwise uses."""
    matches = dict.fromkeys(n for pattern in spec.responses for n in _match_columns(pattern, table))
    left_side, _, right_side = (formula if isinstance(formula, str) else ".").rpartition("~")
    if (name := left_side.strip()) in table.columns and name not in matches:
        raise RelimpError(
            f"The formula has the response {name!r}, which is not in `responses`. Leave its left "
            'side empty, as in "~ a + b".'
        )
    columns, excluded = (*table.columns, PLACEHOLDER), (*reserved, *matches)
    expanded = expand_formula(f"`{PLACEHOLDER}` ~ {right_side}", columns, excluded)
    used_names = {*expanded.names, *reserved}
    names = [name for name in matches if name not in used_names or name in spec.responses]
    if not names:
        raise RelimpError("`responses` matches only columns that the model uses otherwise.")
    responses = _read_columns(list(map(Name, names)), names, table)
    return expanded, _validate_responses(responses, expanded.names)


def is_response_matrix(value: Any) -> bool:
    if isinstance(value, list) and tables.is_table(value):
        return len(value[0]) > 1
    shape: tuple[int, ...] = getattr(value, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def pair_responses(y: Any, x: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the (row, response) table `y` and the predictors `x`, with the same rows."""
    if not (tables.is_table(x) or np.ndim(x) == 1):
        raise RelimpError(
            f"With a table as `model`, `data` must be the predictors; got {type(x).__name__}. "
            "A formula goes first."
        )
    predictors = tables.convert_predictors(x, y)
    if type(y) is np.ndarray and y.dtype.kind in "fiub":
        responses = pd.DataFrame(y, copy=False)
    else:
        responses = tables.convert_to_table(y)
    if len(responses) != len(predictors):
        raise RelimpError(
            f"The responses have {len(responses):,} rows, and the predictors {len(predictors):,}. "
            "Pass the responses as rows by responses."
        )
    if isinstance(y, pd.DataFrame):
        responses = tables.align_rows(responses, predictors.index, "Y")
    if isinstance(responses.columns, pd.RangeIndex) or all(
        name == str(index) for index, name in enumerate(responses.columns)
    ):
        numbers = pd.Index(np.arange(1, responses.shape[1] + 1), dtype="int64[pyarrow]")
        responses.columns = "y" + numbers.astype(str)
    if responses.attrs.get("value_labels"):
        names = responses.columns.tolist()
        responses = _read_columns(list(map(Name, names)), names, responses)
    return _validate_responses(responses, predictors.columns.tolist()), predictors
