"""Build the linear models of many segments in batches."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from relimp_port.arrays import IntArray
from relimp_port.design.frame import evaluate_variables
from relimp_port.design.grouping import Grouping
from relimp_port.errors import RelimpError
from relimp_port.formula.variables import Numeric
from relimp_port.kernels.threads import map_in_threads
from relimp_port.model.batch import KeyedBatch, ModelBatch
from relimp_port.model.batch_validation import list_row_count_errors, validate_batch
from relimp_port.model.model import Model
from relimp_port.model.row_groups import GroupBlock, RowGroups, compute_group_moments

if TYPE_CHECKING:
    from relimp_port.design.sources import TableSource

# Up to this many segments, an error in the pooled design leaves each to a single call.
_MAX_UNBATCHED_SEGMENTS = 1_000


def _exclude_infinite_groups(source: TableSource, grouping: Grouping) -> IntArray:
    """Return the rows of the segments without an infinite value. A single call names those."""
    formula, is_infinite = source.formula, np.zeros(len(source.table), dtype=bool)
    nodes = [formula.response, *formula.offsets, *formula.variables]
    for variable in evaluate_variables(nodes, source.table):
        if isinstance(variable, Numeric):
            is_infinite |= np.isinf(variable.values).reshape(len(is_infinite), -1).any(axis=1)
    indices = grouping.group_indices
    return np.flatnonzero((indices >= 0) & ~np.isin(indices, indices[is_infinite]))


def _build_pooled_model(source: TableSource, grouping: Grouping) -> tuple[Model, IntArray] | None:
    """Return the design of all segments together, and the segment of each row that it read."""
    try:
        return source.build_unvalidated_model(), grouping.group_indices
    except RelimpError:
        if len(grouping.keys) <= _MAX_UNBATCHED_SEGMENTS:
            return None
    rows = _exclude_infinite_groups(source, grouping)
    return source.select_rows(rows).build_unvalidated_model(), grouping.group_indices[rows]


def iterate_group_batches(
    source: TableSource, grouping: Grouping, row_groups: RowGroups
) -> Iterator[KeyedBatch]:
    """A segment that lacks a level fails the batch's validation, so the pooled coding is exact."""
    if (pooled := _build_pooled_model(source, grouping)) is None:
        return
    model, group_indices = source.apply_term_options(pooled[0]), pooled[1]
    sample, group_count = model.require_sample("`by`"), len(grouping.keys)
    if len(model.column_names) > row_groups.sizes.max(initial=0):
        return
    complete_groups, is_read = row_groups, np.ones(group_count, dtype=bool)
    if len(sample) < len(source.table):
        is_read = np.bincount(group_indices + 1, minlength=group_count + 1)[1:] > 0
        rows = slice(None) if sample.row_indices is None else sample.row_indices
        complete_groups = RowGroups(group_indices[rows], group_count)
    dropped, template = row_groups.sizes - complete_groups.sizes, replace(model, sample=None)

    def build_batch(block: GroupBlock) -> KeyedBatch:
        moments, nobs = compute_group_moments(sample, block.rows)
        batch = ModelBatch(template, None, moments, nobs, dropped[block.groups])
        return validate_batch(block.groups, batch)

    empty_groups = np.flatnonzero(is_read & (complete_groups.sizes == 0))
    errors = list_row_count_errors(
        empty_groups, 0 * empty_groups, dropped[empty_groups], len(source.formula.terms)
    )
    yield KeyedBatch(empty_groups[:0], ModelBatch(template), errors)
    yield from map_in_threads(build_batch, complete_groups.iterate_blocks(len(sample.columns) + 1))
