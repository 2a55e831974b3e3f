"""Assign a table's rows to segments by the values of one or more columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from relimp_port import limits
from relimp_port.arrays import IntArray
from relimp_port.errors import RelimpError
from relimp_port.formula.variables import get_level_sort_key
from relimp_port.io.tables import Column, resolve_column


class Grouping(NamedTuple):
    """`group_indices` has each row's index in `keys`, or -1 if a value is missing."""

    keys: pd.Index
    group_indices: IntArray


def enforce_segment_limit(segment_count: int) -> None:
    advice = "Give `by` a column with fewer values."
    limits.enforce_limit(segment_count, limits.SEGMENTS, "segments", advice)


def resolve_by_columns(table: pd.DataFrame, by: Sequence[Column]) -> list[pd.Series[Any]]:
    return [resolve_column(table, "by", column) for column in by]


def _sort_values(values: pd.Index) -> IntArray:
    if values.dtype.kind in "fiubmM" or isinstance(values.dtype, pd.CategoricalDtype):
        return values.argsort()
    sort_keys = [get_level_sort_key(v if isinstance(v, int | float) else str(v)) for v in values]
    return np.array(sorted(range(len(values)), key=sort_keys.__getitem__), dtype=np.intp)


def _convert_keys(values: pd.Index) -> pd.Index:
    """Return plain values, with integral floats as integers."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(values.dtype.categories.dtype)
    if values.dtype.kind == "f":
        numbers = values.to_numpy(dtype=float)
        if ((np.abs(numbers) < 2**62) & (np.floor(numbers) == numbers)).all():
            return pd.Index(numbers.astype(np.int64))
    return values


def _group_by_column(column: pd.Series[Any]) -> Grouping:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind == "i" and len(column):
        values = column.to_numpy()
        if (minimum := int(values.min())) >= 0 and int(values.max()) - minimum < len(values):
            # Counting is several times faster than hashing, and leaves the keys sorted.
            offsets = values - minimum
            is_present = np.bincount(offsets) > 0
            keys = pd.Index(np.flatnonzero(is_present) + minimum)
            return Grouping(
                keys, offsets if is_present.all() else np.cumsum(is_present)[offsets] - 1
            )
    try:
        codes, uniques = pd.factorize(column)
    except TypeError:
        raise RelimpError("`by` needs a column of plain values, such as text or numbers.") from None
    enforce_segment_limit(len(uniques))
    order = _sort_values(uniques)
    return Grouping(_convert_keys(uniques[order]), np.append(np.argsort(order), -1)[codes])


def group_rows(columns: Sequence[pd.Series[Any]]) -> Grouping:
    """Order the segments as a categorical's levels, or by value. Several columns give tuples."""
    groupings = list(map(_group_by_column, columns))
    if len(groupings) == 1:
        enforce_segment_limit(len(groupings[0].keys))
        return groupings[0]._replace(keys=groupings[0].keys.rename("segment"))
    rows = np.flatnonzero(np.all([grouping.group_indices >= 0 for grouping in groupings], axis=0))
    codes = np.zeros(len(rows), dtype=np.int64)
    for keys, group_indices in groupings:
        codes, combinations = pd.factorize(codes * len(keys) + group_indices[rows], sort=True)
        enforce_segment_limit(len(combinations))
    example_rows = np.empty(len(combinations), dtype=np.intp)
    example_rows[codes] = rows
    index = pd.MultiIndex.from_arrays(
        [keys[group_indices[example_rows]] for keys, group_indices in groupings],
        names=[str(column.name) for column in columns],
    )
    all_indices = np.full(len(columns[0]), -1)
    all_indices[rows] = codes
    return Grouping(index, all_indices)
