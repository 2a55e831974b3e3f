"""Run one analysis on a source's model, or on each of its many models."""

from collections.abc import Callable, Hashable
from itertools import islice

import pandas as pd

from relimp_port.design.sources import DataSource
from relimp_port.errors import RelimpError, warn
from relimp_port.model.model import Model
from relimp_port.progress import track_progress
from relimp_port.results.base import Result
from relimp_port.results.segments import Segments, format_skipped_note
lazy from relimp_port.resampling.bootstrap import Resampler

_MAX_REASONS_IN_WARNING = 3


def collect_skipped(keys: pd.Index, errors: dict[int, str]) -> frozendict[Hashable, str]:
    """Warn once for all the models that could not be fitted, or raise if that is all of them."""
    indices = sorted(errors)
    skipped = frozendict(zip(keys[indices], map(errors.__getitem__, indices), strict=True))
    notes = [
        format_skipped_note(*item) for item in islice(skipped.items(), _MAX_REASONS_IN_WARNING)
    ]
    if len(skipped) == len(keys):
        raise RelimpError(f"No model can be fitted. {[*notes, '`by` has no values.'][0]}")
    if (omitted_count := len(skipped) - len(notes)) > 0:
        notes.append(f"{omitted_count:,} more were left out; `skipped` has each reason.")
    if notes:
        warn(" ".join(notes))
    return skipped


def analyze_by_index[Part: Result](
    keys: pd.Index, analyze: Callable[[int], Part], unassigned_count: int
) -> Segments[Part]:
    parts, errors = {}, {}
    with track_progress("Models") as report_progress:
        for index in range(len(keys)):
            try:
                parts[index] = analyze(index)
            except RelimpError as error:
                errors[index] = str(error)
            report_progress(1 / len(keys))
    skipped = collect_skipped(keys, errors)
    return Segments(keys[list(parts)], tuple(parts.values()), skipped, unassigned_count)


def apply_by_segment[Part: Result](
    source: DataSource, analyze: Callable[[Model], Part], resampler: Resampler | None = None
) -> Part | Segments[Part]:
    if not source.has_many_models:
        return analyze(source.build_model())
    collection = source.build_collection()
    if resampler is not None:
        resampler.enforce_limits(len(collection.keys))
    return analyze_by_index(
        collection.keys,
        lambda index: analyze(collection.build_model(index)),
        collection.unassigned_count,
    )
