"""Reduce chunks of rows to moments that merge exactly, for each segment.

A chunk cannot know every level, so it keeps an indicator column for each level that it has.
R's contrasts are applied once, to the merged moments.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import Self

import numpy as np

from relimp_port import limits
from relimp_port.arrays import FloatArray, IntArray
from relimp_port.design.grouping import Grouping, enforce_segment_limit
from relimp_port.design.matrix import build_term_columns, enforce_design_limits
from relimp_port.errors import RelimpError
from relimp_port.formula.algebra import Formula, format_label
from relimp_port.formula.variables import (
    Factor,
    Level,
    format_non_numeric_values,
    get_level_sort_key,
    validate_level_count,
)
from relimp_port.model.frame import ModelFrame
from relimp_port.model.moments import Moments
from relimp_port.model.row_groups import RowGroups, compute_group_moments
from relimp_port.model.sample import Sample

# A term's index, and a level for each of its variables (None for a numeric one).
type ColumnKey = tuple[int, tuple[Level | None, ...]]
# A factor's index among the formula's variables, and one of its levels.
type LevelKey = tuple[int, Level]

_NOBS, _DROPPED, _FIRST_LEVEL = range(3)


def _register_keys[Key](indices: dict[Key, int], keys: Iterable[Key]) -> IntArray:
    """Append the new `keys` to `indices`, and return the index of each."""
    return np.array([indices.setdefault(key, len(indices)) for key in keys], dtype=np.intp)


def _pad_to_shape[Array: (FloatArray, IntArray)](array: Array, *shape: int) -> Array:
    if array.shape == shape:
        return array
    padded = np.zeros_like(array, shape=shape)
    padded[tuple(map(slice, array.shape))] = array
    return padded


@dataclass(eq=False)
class ChunkSummary:
    """An accumulator with a row for each segment, and spare rows for later ones.

    The columns of the moments are the response and then `column_indices`. Those of `counts`
    are the rows used, the rows dropped, and then the rows of each of `level_indices`.
    `factors` hold no rows; they are None until some chunk has had a complete row.
    """

    formula: Formula
    segment_indices: dict[Hashable, int] = field(default_factory=dict)
    column_indices: dict[ColumnKey, int] = field(default_factory=dict)
    level_indices: dict[LevelKey, int] = field(default_factory=dict)
    factors: dict[int, Factor] | None = None
    unassigned_count: int = 0
    origins: FloatArray = field(default_factory=lambda: np.zeros((0, 1)))
    products: FloatArray = field(default_factory=lambda: np.zeros((0, 2, 2)))
    squared_weight_sums: FloatArray = field(default_factory=lambda: np.zeros(0))
    counts: IntArray = field(default_factory=lambda: np.zeros((0, _FIRST_LEVEL), dtype=np.int64))

    @classmethod
    def from_frame(cls, frame: ModelFrame, response: FloatArray, grouping: Grouping | None) -> Self:
        summary = cls(frame.formula)
        _register_keys(summary.segment_indices, [None] if grouping is None else grouping.keys)
        columns = summary._build_indicator_columns(frame) if len(frame) else []
        sample = Sample([response, *columns], frame.weights)
        summary._grow_arrays()
        if grouping is None:
            summary._add_ungrouped_rows(frame, sample)
        else:
            summary._add_grouped_rows(frame, sample, grouping.group_indices)
        return summary

    def _build_indicator_columns(self, frame: ModelFrame) -> list[FloatArray]:
        factors = {i: v for i, v in frame.predictors.items() if isinstance(v, Factor)}
        for index, factor in factors.items():
            validate_level_count(format_label(self.formula.variables[index]), len(factor.levels))
            _register_keys(self.level_indices, [(index, level) for level in factor.levels])
        self.factors = {
            index: replace(
                factor, codes=factor.codes[:0].copy(), levels=factor.all_levels or factor.levels
            )
            for index, factor in factors.items()
        }
        term_levels = [
            [factors[index].levels if index in factors else (None,) for index in term]
            for term in self.formula.terms
        ]
        enforce_design_limits(sum(prod(map(len, levels)) for levels in term_levels), len(frame))
        columns = []
        for term_index, (term, levels) in enumerate(
            zip(self.formula.terms, term_levels, strict=True)
        ):
            keys = [(term_index, combination[::-1]) for combination in product(*levels[::-1])]
            _register_keys(self.column_indices, keys)
            indicators = [np.eye(len(options)) for options in levels]
            columns += build_term_columns([frame.predictors[index] for index in term], indicators)
        return columns

    def _add_ungrouped_rows(self, frame: ModelFrame, sample: Sample) -> None:
        level_counts = [v.counts for v in frame.predictors.values() if isinstance(v, Factor)]
        self.counts[0] = np.concatenate([[sample.nobs, frame.dropped], *level_counts])
        if sample.nobs:
            self._set_moments(np.zeros(1, np.intp), sample.compute_moments())

    def _add_grouped_rows(self, frame: ModelFrame, sample: Sample, group_indices: IntArray) -> None:
        segment_count = len(self.segment_indices)
        row_counts = np.bincount(group_indices + 1, minlength=segment_count + 1)
        if frame.row_indices is not None:
            group_indices = group_indices[frame.row_indices]
        row_groups = RowGroups(group_indices, segment_count)
        self.unassigned_count = int(row_counts[0])
        self.counts[:, _DROPPED] = row_counts[1:] - row_groups.sizes
        for groups, rows in row_groups.iterate_blocks(len(sample.columns) + 1):
            moments, self.counts[groups, _NOBS] = compute_group_moments(sample, rows)
            self._set_moments(groups, moments)
        start, is_assigned = _FIRST_LEVEL, group_indices >= 0
        for variable in frame.predictors.values():
            if isinstance(variable, Factor):
                cells = group_indices[is_assigned], start + variable.codes[is_assigned]
                np.add.at(self.counts, cells, 1)
                start += len(variable.levels)

    def _grow_arrays(self) -> None:
        segment_count, width = len(self.segment_indices), len(self.column_indices) + 1
        enforce_segment_limit(segment_count)
        enforce_design_limits(width - 1, 0)
        advice = "Use fewer segments, or factors with fewer levels."
        cell_count, limit = segment_count * width**2, limits.DESIGN_CELLS
        limits.enforce_limit(cell_count, limit, "cross-products over all segments", advice)
        capacity = len(self.counts)
        if segment_count > capacity:
            capacity = max(segment_count, capacity + capacity // 4)
        self.origins = _pad_to_shape(self.origins, capacity, width)
        self.products = _pad_to_shape(self.products, capacity, width + 1, width + 1)
        self.squared_weight_sums = _pad_to_shape(self.squared_weight_sums, capacity)
        self.counts = _pad_to_shape(self.counts, capacity, _FIRST_LEVEL + len(self.level_indices))

    def get_moments(self, segments: slice | IntArray) -> Moments:
        moments = Moments(self.origins, self.products, self.squared_weight_sums)
        return moments.select_members(segments)

    def _set_moments(self, segments: IntArray, moments: Moments) -> None:
        self.origins[segments], self.products[segments] = moments.origin, moments.products
        self.squared_weight_sums[segments] = moments.squared_weight_sum

    def get_counts(self, segments: slice | IntArray) -> tuple[IntArray, IntArray, IntArray]:
        """Return the rows used, the rows dropped, and the rows of each level."""
        counts = self.counts[segments]
        return counts[:, _NOBS], counts[:, _DROPPED], counts[:, _FIRST_LEVEL:]

    def merge_summary(self, other: ChunkSummary) -> None:
        """Add the rows of `other`, in time that does not depend on this summary's segments."""
        self._merge_factors(other.factors)
        segments = _register_keys(self.segment_indices, other.segment_indices)
        columns = np.r_[0, 1 + _register_keys(self.column_indices, other.column_indices)]
        levels = _FIRST_LEVEL + _register_keys(self.level_indices, other.level_indices)
        self._grow_arrays()
        self.unassigned_count += other.unassigned_count
        self.counts[segments[:, None], np.r_[_NOBS, _DROPPED, levels]] += other.counts[
            : len(segments)
        ]
        moments = other.get_moments(slice(len(segments)))
        if not np.array_equal(columns, np.arange(self.origins.shape[1])):
            moments = moments.transform_columns(np.eye(self.origins.shape[1])[:, columns])
        self._set_moments(segments, self.get_moments(segments) + moments)

    def _merge_factors(self, other_factors: dict[int, Factor] | None) -> None:
        if self.factors is None or other_factors is None:
            self.factors = other_factors if self.factors is None else self.factors
            return
        for index in self.factors.keys() ^ other_factors.keys():
            label = format_label(self.formula.variables[index])
            values = format_non_numeric_values((self.factors | other_factors)[index])
            raise RelimpError(
                f"The column {label!r} holds numbers in some chunks and text such as {values} "
                f"in others. Correct them, or write factor({label})."
            )
        self.factors = {i: _merge_levels(f, other_factors[i]) for i, f in self.factors.items()}


def _merge_levels(left: Factor, right: Factor) -> Factor:
    levels = list(dict.fromkeys(left.levels + right.levels))
    if left.is_sorted:
        levels.sort(key=lambda level: (level == left.na_level, get_level_sort_key(level)))
    return replace(left, levels=tuple(levels))
