"""Validate all members of a batch at once."""

from functools import cache

import numpy as np

from relimp_port.arrays import BoolArray, IntArray
from relimp_port.errors import RelimpError
from relimp_port.kernels.elimination import PIVOT_FLOOR, compute_pivots_and_r2
from relimp_port.model.batch import KeyedBatch, ModelBatch
from relimp_port.model.conditioning import find_out_of_range_columns, find_varying_columns
from relimp_port.model.model import (
    build_constant_predictor_error,
    build_constant_response_error,
    validate_row_count,
)
from relimp_port.model.moments import Moments
from relimp_port.model.response_moments import ResponseMoments

# Within these bounds, a batch and a single call differ by rounding errors below 1e-10.
_MIN_EIGENVALUE, _MAX_ORIGIN_DEVIATIONS = 1e-4, 30
# A single call refuses a factor that has more levels than this fraction of its rows.
_MAX_LEVEL_FRACTION = 0.75


def _find_accurate_members(moments: Moments) -> BoolArray:
    is_near = np.abs(moments.mean_offsets) <= _MAX_ORIGIN_DEVIATIONS * moments.standard_deviations
    is_accurate = is_near & find_varying_columns(moments) & ~find_out_of_range_columns(moments)
    return np.asarray(is_accurate.all(axis=1))


def find_well_conditioned_members(moments: Moments) -> BoolArray:
    shifted = np.nan_to_num(moments.correlation, posinf=0, neginf=0)
    np.einsum("mii->mi", shifted)[:] -= _MIN_EIGENVALUE
    shifted[:, -1] = shifted[:, :, -1] = 0
    return np.asarray((compute_pivots_and_r2(shifted)[0] > PIVOT_FLOOR).all(axis=1))


@cache
def _format_row_count_error(nobs: int, column_count: int, dropped: int) -> str:
    try:
        validate_row_count(nobs, column_count, dropped)
    except RelimpError as error:
        return str(error)
    raise AssertionError(nobs)


def list_row_count_errors(
    key_indices: IntArray, nobs: IntArray, dropped: IntArray, term_count: int
) -> dict[int, str]:
    members = np.flatnonzero(nobs < term_count + 2)
    rows = zip(*(array[members].tolist() for array in (key_indices, nobs, dropped)), strict=True)
    return {key: _format_row_count_error(count, term_count, lost) for key, count, lost in rows}


@np.errstate(all="ignore")
def validate_batch(key_indices: IntArray, batch: ModelBatch) -> KeyedBatch:
    """Keep the members that are well conditioned, and give the common errors of the others.

    The remaining members are in neither, so that a single call decides on each.
    """
    model, stack, nobs = batch.model, batch.stacked_moments, batch.nobs
    if isinstance(stack, ResponseMoments):
        checked_moments, predictor_moments = stack.extract_response_moments(), stack.shared
    else:
        checked_moments = predictor_moments = batch.moments
    max_level_count = 1 + max(len(term.columns) for term in model.terms.shared + model.terms.always)
    is_regular = (
        (nobs >= len(model.column_names) + 2)
        & (max_level_count <= _MAX_LEVEL_FRACTION * nobs)
        & _find_accurate_members(checked_moments)
        & find_varying_columns(predictor_moments)[:, :-1].all(axis=1)
        & find_well_conditioned_members(predictor_moments)
    )
    if is_regular.all():
        return KeyedBatch(key_indices, batch, {})
    errors: dict[int, str] = {}
    is_constant = predictor_moments.standard_deviations == 0
    is_finite = np.isfinite(checked_moments.products).all(axis=(1, 2))
    for term in reversed(model.terms.shared):
        if not term.members:
            members = is_finite & is_constant[:, list(term.columns)].all(axis=1)
            message = str(build_constant_predictor_error(term.label))
            errors |= dict.fromkeys(key_indices[members].tolist(), message)
    for member in np.flatnonzero(is_finite & (checked_moments.standard_deviations[:, -1] == 0)):
        message = str(build_constant_response_error(batch.get_response_name(int(member))))
        errors[int(key_indices[member])] = message
    term_count = len(model.terms.shared + model.terms.always)
    errors |= list_row_count_errors(key_indices, nobs, batch.dropped, term_count)
    members = np.flatnonzero(is_regular)
    return KeyedBatch(key_indices[members], batch.select_members(members), errors)
