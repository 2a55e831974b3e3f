"""Split a table into the models of its segments and responses."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from relimp_port.arrays import IntArray
from relimp_port.design.group_batches import iterate_group_batches
from relimp_port.design.grouping import (
    Grouping,
    enforce_segment_limit,
    group_rows,
    resolve_by_columns,
)
from relimp_port.design.response_batches import iterate_response_batches
from relimp_port.errors import RelimpError
from relimp_port.formula.algebra import Formula
from relimp_port.formula.functions import WHOLE_COLUMN
from relimp_port.formula.syntax import Call, deparse
from relimp_port.model.batch import KeyedBatch, ModelCollection
from relimp_port.model.model import Model
from relimp_port.model.row_groups import RowGroups

if TYPE_CHECKING:
    from relimp_port.design.sources import TableSource


def find_whole_column_call(formula: Formula) -> str | None:
    """Return the first call whose value for a row depends on the other rows."""
    calls = (n for n in formula.nodes if isinstance(n, Call) and n.function in WHOLE_COLUMN)
    return next(map(deparse, calls), None)


def _can_batch(source: TableSource) -> bool:
    return source.family.uses_moments and source.spec.missing == "listwise"


def _restore_row_indices(model: Model, rows: IntArray) -> Model:
    """Make the row indices of a model on `rows` refer to the whole table."""
    sample = model.require_sample("`by`")
    row_indices = rows if sample.row_indices is None else rows[sample.row_indices]
    return replace(model, sample=replace(sample, row_indices=row_indices))


def _collect_responses(source: TableSource) -> ModelCollection:
    responses = source.responses
    assert responses is not None
    return ModelCollection(
        responses.columns.rename("response"),
        lambda index: source.with_response(responses.iloc[:, index]).build_model(),
        iterate_response_batches(source) if _can_batch(source) else (),
    )


def _collect_segment_responses(
    source: TableSource, segment_keys: pd.Index, row_groups: RowGroups
) -> ModelCollection:
    assert source.responses is not None
    names = source.responses.columns
    enforce_segment_limit(len(segment_keys) * len(names))
    key_table = segment_keys.repeat(len(names)).to_frame(index=False)
    key_table["response"] = np.tile(names, len(segment_keys))

    @lru_cache(maxsize=1)
    def get_collection(segment: int) -> ModelCollection:
        return _collect_responses(source.select_rows(row_groups.get_rows(segment)))

    def build_model(index: int) -> Model:
        segment, response = divmod(index, len(names))
        model = get_collection(segment).build_model(response)
        return _restore_row_indices(model, row_groups.get_rows(segment))

    def iterate_batches() -> Iterator[KeyedBatch]:
        for segment in range(len(segment_keys)):
            start = segment * len(names)
            try:
                for key_indices, batch, errors in get_collection(segment).batches:
                    shifted_errors = {start + index: error for index, error in errors.items()}
                    yield KeyedBatch(start + key_indices, batch, shifted_errors)
            except RelimpError:  # A single call gives each response of this segment its error.
                continue

    keys = pd.MultiIndex.from_frame(key_table)
    return ModelCollection(keys, build_model, iterate_batches(), row_groups.unassigned_count)


def group_table_rows(source: TableSource) -> tuple[Grouping, RowGroups]:
    grouping = group_rows(resolve_by_columns(source.table, source.spec.by))
    return grouping, RowGroups(grouping.group_indices, len(grouping.keys))


def collect_table_models(source: TableSource) -> ModelCollection:
    if source.responses is not None and not source.family.uses_design_columns:
        raise RelimpError(
            "A function as `statistic` chooses its own response, so it cannot be combined with "
            "several responses. Call it once for each."
        )
    if not source.spec.by:
        return _collect_responses(source)
    grouping, row_groups = group_table_rows(source)
    if source.responses is not None:
        return _collect_segment_responses(source, grouping.keys, row_groups)

    def build_model(index: int) -> Model:
        rows = row_groups.get_rows(index)
        return _restore_row_indices(source.select_rows(rows).build_model(), rows)

    is_batched = _can_batch(source) and not find_whole_column_call(source.formula)
    batches = iterate_group_batches(source, grouping, row_groups) if is_batched else ()
    return ModelCollection(grouping.keys, build_model, batches, row_groups.unassigned_count)
