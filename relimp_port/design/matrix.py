"""The design matrix, with the columns and the names of R's `model.matrix`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np

from relimp_port import limits
from relimp_port.arrays import FloatArray, IntArray
from relimp_port.errors import RelimpError, format_names
from relimp_port.families.base import Family
from relimp_port.formula.algebra import Formula, format_label
from relimp_port.formula.contrasts import compute_orthogonal_polynomials
from relimp_port.formula.syntax import deparse
from relimp_port.formula.variables import (
    Factor,
    Numeric,
    Variable,
    format_level,
    validate_categories,
)
from relimp_port.model.coded_columns import CodedTerm
from relimp_port.model.frame import ModelFrame
from relimp_port.model.model import Model, build_constant_predictor_error, validate_row_count
from relimp_port.model.sample import Sample
from relimp_port.model.terms import Terms

# A term with more cells than this keeps its factors as codes.
_MAX_DENSE_TERM_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class Coding:
    """How one variable enters a term: `matrix` is (level, column); `suffixes` name the columns."""

    matrix: FloatArray
    suffixes: Sequence[str]


_SINGLE_COLUMN = Coding(np.ones((1, 1)), ("",))


def _build_numeric_coding(variable: Numeric) -> Coding:
    if variable.values.ndim == 1 or (width := variable.values.shape[1]) == 1:
        return _SINGLE_COLUMN
    return Coding(np.eye(width), [str(number) for number in range(1, width + 1)])


def _build_factor_coding(factor: Factor, uses_contrasts: bool) -> Coding:
    level_names, level_count = tuple(map(format_level, factor.levels)), len(factor.levels)
    if not uses_contrasts:
        return Coding(np.eye(level_count), level_names)
    # As in R, stored contrasts are discarded if a level has been dropped.
    if factor.contrasts is not None and factor.contrasts.levels == level_names:
        return Coding(factor.contrasts.matrix, factor.contrasts.names)
    if factor.ordered:
        names = [".L", ".Q", ".C", *(f"^{power}" for power in range(4, level_count))]
        matrix = compute_orthogonal_polynomials(np.arange(float(level_count)), level_count - 1)
        return Coding(matrix, names[: level_count - 1])
    return Coding(np.eye(level_count)[:, 1:], level_names[1:])


def enforce_design_limits(column_count: int, row_count: int) -> None:
    advice = "Use fewer terms, or factors with fewer levels."
    limits.enforce_limit(column_count, limits.COLUMNS, "columns in the design matrix", advice)
    cell_count = column_count * row_count
    limits.enforce_limit(cell_count, limits.DESIGN_CELLS, "cells in the design matrix", advice)


def build_term_codings(formula: Formula, variables: Mapping[int, Variable]) -> list[list[Coding]]:
    """Code each factor by contrasts if an earlier term covers the rest of its term, as R does."""
    cache: dict[tuple[int, bool], Coding] = {}

    def get_coding(index: int, term_position: int) -> Coding:
        if isinstance(variable := variables[index], Numeric):
            return _build_numeric_coding(variable)
        if len(variable.levels) < 2:
            raise build_constant_predictor_error(format_label(formula.variables[index]))
        margin = set(formula.terms[term_position]) - {index}
        uses_contrasts = not margin or any(map(margin.issubset, formula.terms[:term_position]))
        if (index, uses_contrasts) not in cache:
            cache[index, uses_contrasts] = _build_factor_coding(variable, uses_contrasts)
        return cache[index, uses_contrasts]

    term_codings, column_count = [], 0
    for position, term in enumerate(formula.terms):
        codings = [get_coding(index, position) for index in term]
        column_count += prod([len(coding.suffixes) for coding in codings])
        if column_count > limits.COLUMNS:
            enforce_design_limits(column_count, 0)
        term_codings.append(codings)
    return term_codings


def build_terms(formula: Formula, codings: list[list[Coding]]) -> tuple[Terms, tuple[str, ...]]:
    """Return the terms, and the names of their columns."""
    column_names, widths = [], []
    for term, label, term_codings in zip(formula.terms, formula.labels, codings, strict=True):
        if len(term) == 1:
            names = [label + suffix for suffix in term_codings[0].suffixes]
        else:
            names_by_variable = [
                [deparse(formula.variables[index]) + suffix for suffix in coding.suffixes]
                for index, coding in zip(term, term_codings, strict=True)
            ]
            names = [":".join(parts[::-1]) for parts in product(*names_by_variable[::-1])]
        column_names += names
        widths.append(len(names))
    variable_sets = [frozenset(term) for term in formula.terms]
    return Terms.from_variables(formula.labels, widths, variable_sets), tuple(column_names)


def build_term_columns(variables: Sequence[Variable], matrices: Sequence[FloatArray]) -> list[Any]:
    """Return the columns of one term, for a `Sample`. The first variable varies fastest."""
    match variables:
        case [Numeric(values)] if values.ndim == 1:
            return [values]
    with np.errstate(all="ignore"):  # The model's validation names the column.
        if (coded_term := _build_coded_term(variables, matrices)) is not None:
            return coded_term.list_columns()
        columns: list[FloatArray] = []
        for variable, matrix in zip(variables, matrices, strict=True):
            if isinstance(variable, Factor):
                parts = list(matrix.T.take(variable.codes, axis=1))
            else:
                parts = [variable.values] if variable.values.ndim == 1 else list(variable.values.T)
            columns = [left * right for right in parts for left in columns] if columns else parts
    return columns


def _build_coded_term(
    variables: Sequence[Variable], matrices: Sequence[FloatArray]
) -> CodedTerm | None:
    """Return the term as codes, if that saves much memory."""
    factors = [(v, m) for v, m in zip(variables, matrices, strict=True) if isinstance(v, Factor)]
    multipliers = [variable.values for variable in variables if isinstance(variable, Numeric)]
    if not factors or any(values.ndim > 1 for values in multipliers):
        return None
    row_count = len(factors[0][0].codes)
    code_count, width = (prod(matrix.shape[axis] for _, matrix in factors) for axis in (0, 1))
    if width < 2 or (row_count - 2 * code_count) * width <= _MAX_DENSE_TERM_CELLS:
        return None
    codes: IntArray = np.zeros(row_count, np.intp)
    values: FloatArray = np.ones((1, 1))
    for factor, matrix in reversed(factors):
        codes, values = codes * len(matrix) + factor.codes, np.kron(values, matrix.T)
    return CodedTerm(codes, values, reduce(np.multiply, multipliers) if multipliers else None)


def build_model(frame: ModelFrame, family: Family) -> Model:
    """Return the model of `frame`, before validation."""
    formula, response = frame.formula, family.encode_response(frame)
    if frame.dropped and frame.empty_labels:
        raise RelimpError(
            f"There are no values in {format_names(frame.empty_labels)}: all are missing. "
            "Leave it out."
        )
    nobs = len(frame) if response.weights is None else int(np.count_nonzero(response.weights))
    if len(frame) and not nobs:
        raise RelimpError("`weights` are all zero. Give the rows to use a positive weight.")
    validate_row_count(nobs, len(formula.terms), frame.dropped)
    for index, variable in frame.predictors.items():
        if isinstance(variable, Factor):
            validate_categories(format_label(formula.variables[index]), variable, variable.counts)
    codings = build_term_codings(formula, frame.predictors)
    terms, names = build_terms(formula, codings)
    validate_row_count(nobs, len(names), frame.dropped)
    enforce_design_limits(len(names), len(frame))
    columns = []
    for term, parts in zip(formula.terms, codings, strict=True):
        variables = [frame.predictors[index] for index in term]
        columns += build_term_columns(variables, [part.matrix for part in parts])
    sample = Sample(
        [*columns, response.values], response.weights, frame.row_indices, response.auxiliary
    )
    label, moments = format_label(formula.response), sample.compute_moments()
    return Model(label, names, terms, moments, family, nobs, frame.dropped, sample)
