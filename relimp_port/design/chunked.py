"""Data that is never in memory whole: large files, iterables of tables, and Dask frames."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd
lazy import dask

from relimp_port.design.collections import find_whole_column_call
from relimp_port.design.frame import build_model_frame
from relimp_port.design.grouping import group_rows, resolve_by_columns
from relimp_port.design.sources import DataSource
from relimp_port.design.summaries import ChunkSummary
from relimp_port.design.summary_models import build_summary_model, iterate_summary_batches
from relimp_port.errors import RelimpError
from relimp_port.families.base import Family
from relimp_port.formula.algebra import Formula
from relimp_port.io.tables import convert_to_table, resolve_weights
from relimp_port.kernels.threads import map_in_threads
from relimp_port.model.batch import ModelCollection
from relimp_port.model.model import Model, validate_row_count
from relimp_port.progress import track_progress
from relimp_port.spec import ModelSpec

_MAX_READER_THREADS = 4
_MERGE_FAN_IN = 8


@dataclass(eq=False)
class _Reduction:
    """`categories` has the levels of each categorical `by` column, by its position."""

    summary: ChunkSummary
    categories: dict[int, dict[Hashable, None]] = field(default_factory=dict)


def _merge_reductions(formula: Formula, reductions: Iterable[_Reduction]) -> _Reduction:
    """The inputs are not modified, because Dask may use them again."""
    total = _Reduction(ChunkSummary(formula))
    for reduction in reductions:
        total.summary.merge_summary(reduction.summary)
        for position, levels in reduction.categories.items():
            total.categories.setdefault(position, {}).update(levels)
    return total


def _reduce_chunk(formula: Formula, family: Family, spec: ModelSpec, chunk: Any) -> _Reduction:
    table = convert_to_table(chunk)
    formula.validate_columns(table.columns.tolist())
    frame = build_model_frame(formula, table, resolve_weights(table, spec.weights), family)
    by_columns = resolve_by_columns(table, spec.by)
    grouping = group_rows(by_columns) if by_columns else None
    categories = {
        position: dict.fromkeys(column.cat.categories)
        for position, column in enumerate(by_columns)
        if isinstance(column.dtype, pd.CategoricalDtype)
    }
    response = family.encode_response(frame).values if len(frame) else np.zeros(0)
    return _Reduction(ChunkSummary.from_frame(frame, response, grouping), categories)


def is_dask_frame(value: object) -> bool:
    return type(value).__module__.startswith("dask") and hasattr(value, "to_delayed")


@dataclass(frozen=True, eq=False)
class ChunkedSource(DataSource):
    """It can be read once.

    `parts` is a Dask frame, an iterable of parts that each yield tables, or a file's
    `reduce_parts`, which reduces again if a late cell changes the schema.
    """

    parts: Any

    def build_formula_model(self) -> Model:
        summary = self._reduce_chunks().summary
        if not summary.segment_indices:
            validate_row_count(0, len(self.formula.terms), 0)
        return build_summary_model(self, summary, 0)

    def build_collection(self) -> ModelCollection:
        reduction = self._reduce_chunks()
        summary, names = reduction.summary, list(map(str, self.spec.by))
        rows = [key if len(names) > 1 else (key,) for key in summary.segment_indices]
        key_table = pd.DataFrame(rows, columns=names)
        for position, levels in reduction.categories.items():
            key_table[names[position]] = pd.Categorical(key_table[names[position]], list(levels))
        keys, key_indices = group_rows([key_table[name] for name in names])
        segments = np.argsort(key_indices)
        return ModelCollection(
            keys,
            lambda index: self.apply_term_options(
                build_summary_model(self, summary, segments[index])
            ),
            iterate_summary_batches(self, summary, segments),
            summary.unassigned_count,
        )

    def _reduce_chunks(self) -> _Reduction:
        if call := find_whole_column_call(self.formula):
            raise RelimpError(
                f"{call} needs the whole column at once, and `data` comes in chunks. Compute "
                "it beforehand. For poly(x, 2), put x and I(x^2) in one group."
            )
        reduce_chunk = partial(_reduce_chunk, self.formula, self.family, self.spec)
        merge = partial(_merge_reductions, self.formula)
        if is_dask_frame(self.parts):
            return _reduce_on_cluster(reduce_chunk, merge, self.parts)

        def reduce_parts(parts: Iterable[Iterable[Any]]) -> _Reduction:
            with track_progress("Reading", known_size=False) as report_progress:

                def reduce_part(part: Iterable[Any]) -> _Reduction:
                    report_progress(0)
                    return merge(map(reduce_chunk, part))

                return merge(map_in_threads(reduce_part, parts, _MAX_READER_THREADS))

        total: _Reduction = (
            self.parts(reduce_parts) if callable(self.parts) else reduce_parts(self.parts)
        )
        return total


def _reduce_on_cluster(
    reduce_chunk: Callable[[Any], _Reduction],
    merge: Callable[[Iterable[_Reduction]], _Reduction],
    frame: Any,
) -> _Reduction:
    """Reduce each partition on its worker, and merge in a tree: only summaries are transferred."""
    delayed: Any = dask.delayed
    tasks = [delayed(reduce_chunk)(partition) for partition in frame.to_delayed()]
    while len(tasks) > 1:
        tasks = [delayed(merge)(group) for group in batched(tasks, _MERGE_FAN_IN, strict=False)]
    total: _Reduction = tasks[0].compute()
    return total
