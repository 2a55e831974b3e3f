"""The long tables of estimates with their bounds."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from relimp_port.arrays import BoolArray, FloatArray
from relimp_port.metrics.shares import MIN_DECOMPOSABLE_R2
from relimp_port.results.attributes import ShareTransform

_OPPOSITE_COLUMNS = frozendict(
    estimate="estimate",
    lower="upper",
    upper="lower",
    simultaneous_lower="simultaneous_upper",
    simultaneous_upper="simultaneous_lower",
)


def _compute_percents(shares: FloatArray) -> FloatArray:
    totals = shares.sum(axis=-1, keepdims=True)
    return np.asarray(100 * shares / np.where(totals > MIN_DECOMPOSABLE_R2, totals, np.nan))


PERCENTS = ShareTransform("_percent", _compute_percents)


class IntervalEstimate(NamedTuple):
    """`bounds` is (lower or upper, level, statistic)."""

    estimate: FloatArray
    bounds: FloatArray


def build_interval_table(
    key_columns: Mapping[str, Sequence[Any]],
    levels: tuple[float, ...],
    intervals: Mapping[str, IntervalEstimate],
) -> pd.DataFrame:
    """Return a row for each metric, level and statistic. `key_columns` names the statistics."""
    size = len(next(iter(key_columns.values())))
    columns: dict[str, Any] = {"metric": [m for m in intervals for _ in range(size * len(levels))]}
    for name, values in key_columns.items():
        columns[name] = list(values) * (len(intervals) * len(levels))
    columns["level"] = np.tile(np.repeat(levels, size), len(intervals))
    estimates, bounds = zip(*intervals.values(), strict=True)
    columns["estimate"] = np.concatenate([np.tile(values, len(levels)) for values in estimates])
    columns["lower"], columns["upper"] = np.hstack([values.reshape(2, -1) for values in bounds])
    return pd.DataFrame(columns)


def add_significance(table: pd.DataFrame, bounds: Sequence[FloatArray]) -> pd.DataFrame:
    """Append the simultaneous `bounds`, whose blocks are in the order of the rows."""
    lower, upper = np.hstack([block.reshape(2, -1) for block in bounds])
    is_significant = (lower > 0) | (upper < 0)
    return table.assign(
        simultaneous_lower=lower, simultaneous_upper=upper, significant=is_significant
    )


def select_first_group(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the first metric and the first level."""
    keys = table[["metric", "level"]]
    return table[(keys == keys.iloc[0]).all(axis=1)].reset_index(drop=True) if len(keys) else table


def reverse_differences(table: pd.DataFrame, is_reversed: BoolArray) -> pd.DataFrame:
    """Negate the estimates and the bounds of the rows in `is_reversed`."""
    columns = _OPPOSITE_COLUMNS.items()
    return table.assign(**{k: np.where(is_reversed, -table[v], table[k]) for k, v in columns})
