"""Build models from the merged summary of all chunks."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.design.matrix import build_term_codings, build_terms
from relimp_port.design.sources import DataSource
from relimp_port.design.summaries import ChunkSummary
from relimp_port.errors import RelimpError
from relimp_port.formula.algebra import format_label
from relimp_port.formula.variables import Level, Numeric, Variable, validate_categories
from relimp_port.kernels.threads import split_range
from relimp_port.model.batch import KeyedBatch, ModelBatch
from relimp_port.model.batch_validation import validate_batch
from relimp_port.model.model import Model, validate_row_count

_BLOCK_ENTRIES = 1 << 19


def _apply_contrasts(
    source: DataSource, summary: ChunkSummary, segments: IntArray
) -> tuple[Model, FloatArray]:
    """Code the levels that occur in `segments`.

    Return the unvalidated model of the first, and the matrix from indicators to its columns.
    """
    formula, (nobs, dropped, level_counts) = source.formula, summary.get_counts(segments)
    validate_row_count(int(nobs.sum()), len(formula.terms), int(dropped.sum()))
    counts = dict(zip(summary.level_indices, level_counts.sum(axis=0).tolist(), strict=True))
    variables: dict[int, Variable] = {i: Numeric(np.zeros(0)) for t in formula.terms for i in t}
    level_rows: dict[int, dict[Level | None, int]] = {index: {None: 0} for index in variables}
    for index, factor in (summary.factors or {}).items():
        levels = [level for level in factor.levels if counts.get((index, level))]
        variables[index] = factor = factor.with_levels(levels)
        level_rows[index] = {level: row for row, level in enumerate(levels)}
        label = format_label(formula.variables[index])
        validate_categories(label, factor, np.array([counts[index, level] for level in levels]))
    codings = build_term_codings(formula, variables)
    terms, names = build_terms(formula, codings)
    transform = np.zeros((len(names) + 1, len(summary.column_indices) + 1))
    transform[-1, 0] = 1
    for column, (term, key_levels) in enumerate(summary.column_indices, 1):
        parts = list(zip(formula.terms[term], key_levels, codings[term], strict=True))
        if all(level in level_rows[index] for index, level, _ in parts):
            rows = [coding.matrix[level_rows[index][level]] for index, level, coding in parts]
            transform[terms.shared[term].columns, column] = reduce(np.kron, rows[::-1])
    moments = summary.get_moments(segments[:1]).transform_columns(transform)
    moments = replace(moments, origin=moments.origin[0])
    response, family = format_label(formula.response), source.family
    return Model(response, names, terms, moments, family, int(nobs[0]), int(dropped[0])), transform


def build_summary_model(source: DataSource, summary: ChunkSummary, segment: int) -> Model:
    """Return the validated model of one segment, before `always` and `groups`."""
    return _apply_contrasts(source, summary, np.array([segment]))[0].validate()


def iterate_summary_batches(
    source: DataSource, summary: ChunkSummary, segments: IntArray
) -> Iterator[KeyedBatch]:
    """`segments` has the summary's row for each key."""
    try:
        model, transform = _apply_contrasts(source, summary, segments)
    except RelimpError:  # A single call gives each segment its own error.
        return
    model = source.apply_term_options(model)
    for chunk in split_range(len(segments), _BLOCK_ENTRIES // transform.size):
        nobs, dropped, _ = summary.get_counts(segments[chunk])
        moments = summary.get_moments(segments[chunk]).transform_columns(transform)
        batch = ModelBatch(model, None, moments, nobs, dropped)
        yield validate_batch(np.arange(chunk.start, chunk.stop), batch)
