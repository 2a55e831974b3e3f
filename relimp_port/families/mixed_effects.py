"""Encode a formula's random terms as arrays, and validate their structure."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relimp_port import limits
from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.errors import RelimpError
from relimp_port.formula.random_terms import RandomTerm
from relimp_port.formula.variables import Factor, Numeric, Variable
from relimp_port.kernels.random_effects import RandomEffect, split_nested_effects
from relimp_port.kernels.reml_optimizer import count_parameters
from relimp_port.model.frame import ModelFrame
from relimp_port.model.model import Model

# The keys of `Sample.auxiliary` are one of these, followed by the term's label.
_LEVELS_PREFIX, _COLUMNS_PREFIX = "levels: ", "columns: "
_PARAMETER_ADVICE = "Use fewer random slopes, or make them uncorrelated with `||`."


def _renumber_levels(codes: IntArray) -> IntArray:
    return np.unique(codes, return_inverse=True)[1]


def _encode_grouping(term: RandomTerm, frame: ModelFrame) -> IntArray:
    level_indices: IntArray = np.zeros(len(frame), dtype=np.intp)
    for node in term.grouping:
        variable = frame.auxiliary[node]
        if isinstance(variable, Numeric) and variable.values.ndim > 1:
            raise RelimpError(f"The grouping of ({term.label}) must be one column; got a matrix.")
        factor = Factor.from_variable(variable)
        level_indices = _renumber_levels(level_indices * len(factor.levels) + factor.codes)
    return level_indices


def _encode_variable(variable: Variable) -> FloatArray:
    """Return (row, column) values, with one indicator for each level of a factor."""
    if isinstance(variable, Numeric) and not variable.logical:
        return variable.values[:, None] if variable.values.ndim == 1 else variable.values
    factor = Factor.from_variable(variable).without_unused_levels()
    _enforce_parameter_limit(len(factor.levels))
    return np.eye(len(factor.levels))[factor.codes]


def _encode_coefficients(term: RandomTerm, frame: ModelFrame) -> FloatArray:
    """Return (row, column) values with the span of lme4's columns, which determines the fit."""
    blocks: list[FloatArray] = [np.ones((len(frame), int(term.has_intercept)))]
    for slope in term.slopes:
        parts = [_encode_variable(frame.auxiliary[node]) for node in slope]
        width = prod(part.shape[1] for part in parts)
        _enforce_parameter_limit(width + sum(block.shape[1] for block in blocks))
        block = parts[0]
        for part in parts[1:]:
            with np.errstate(over="ignore"):
                block = np.hstack([block * column[:, None] for column in part.T])
        blocks.append(block)
    columns = np.hstack(blocks)
    if not np.isfinite(columns).all():
        raise RelimpError(f"A product in ({term.label}) overflows. Rescale its variables.")
    return columns


def _enforce_parameter_limit(count: int) -> None:
    limit = limits.COVARIANCE_PARAMETERS
    limits.enforce_limit(count, limit, "covariance parameters", _PARAMETER_ADVICE)


def encode_random_terms(frame: ModelFrame) -> frozendict[str, NDArray[Any]]:
    _enforce_parameter_limit(len(frame.formula.random_terms))
    arrays: dict[str, NDArray[Any]] = {}
    for term in frame.formula.random_terms:
        arrays[_LEVELS_PREFIX + term.label] = _encode_grouping(term, frame)
        arrays[_COLUMNS_PREFIX + term.label] = _encode_coefficients(term, frame)
    return frozendict(arrays)


def get_random_effects(
    model: Model, rows: BoolArray | slice = slice(None)
) -> dict[str, RandomEffect]:
    """Return the random terms of `rows` by label, each with independent columns."""
    arrays = model.require_sample("A mixed model").auxiliary
    labels = [key.removeprefix(_LEVELS_PREFIX) for key in arrays if key.startswith(_LEVELS_PREFIX)]
    return {
        label: RandomEffect(
            arrays[_COLUMNS_PREFIX + label][rows].T,
            _renumber_levels(arrays[_LEVELS_PREFIX + label][rows]),
        ).whiten_columns()
        for label in labels
    }


def validate_random_effects(effects: dict[str, RandomEffect], column_count: int) -> None:
    """Refuse the structures that lme4 refuses, and those past a limit."""
    for label, effect in effects.items():
        row_count = len(effect.level_indices)
        if effect.level_count < 2:
            raise RelimpError(
                f"The grouping of ({label}) has 1 level in the rows used, and a variance needs "
                "at least 2. Remove the term."
            )
        if not len(effect.columns):
            raise RelimpError(f"The slope of ({label}) is 0 in every row used. Remove the term.")
        if effect.effect_count >= row_count:
            raise RelimpError(
                f"({label}) has {effect.effect_count:,} random effects for {row_count:,} rows, so "
                "its variance cannot be separated from the residual variance. Remove the term "
                "or its slopes."
            )
    _enforce_parameter_limit(count_parameters([len(e.columns) for e in effects.values()]))
    nested, crossed = split_nested_effects(list(effects.values()))
    crossed_count = sum(effect.effect_count for effect in crossed)
    advice = "Remove the smaller crossed factor, or merge its levels."
    limits.enforce_limit(crossed_count, limits.CROSSED_EFFECTS, "crossed random effects", advice)
    limits.enforce_limit(
        sum(effect.effect_count for effect in nested) * (crossed_count + column_count),
        limits.RANDOM_EFFECT_CELLS,
        "nested random effects times columns and crossed effects",
        "Use a sample of the groups, or fewer terms.",
    )
