"""`report`: one self-contained page, or a workbook."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from relimp_port.api import report_sections
from relimp_port.api.bootstrap import booteval_relimp, run_bootstrap
from relimp_port.api.imputation import pool_imputations, resolve_imputed_sources
from relimp_port.api.report_analysis import (
    ModelAnalysis,
    SegmentAnalysis,
    analyze_model,
    compute_dominance,
    compute_relative_weights,
)
from relimp_port.api.report_findings import list_findings
from relimp_port.api.report_notes import format_subtitle, list_method_notes
from relimp_port.api.segments import apply_by_segment
from relimp_port.api.signatures import define_public_function
from relimp_port.choices import IntervalType, Method, list_choices
from relimp_port.design.resolution import DataInput, ModelInput, resolve_data_source
from relimp_port.design.sources import DataSource
from relimp_port.errors import (
    RelimpError,
    validate_boolean,
    validate_choice,
    validate_integer,
    validate_number,
)
from relimp_port.io.tables import Column, is_table
from relimp_port.metrics.request import MetricRequest
from relimp_port.rendering.document import Document
from relimp_port.rendering.files import PathLike, find_input_files, validate_output_path
from relimp_port.rendering.pages import render_page
from relimp_port.rendering.workbook import require_workbook_library
from relimp_port.resampling.bootstrap import Resampler
from relimp_port.resampling.r_random import Seed, resolve_seed
from relimp_port.results.interval_base import IntervalResult
from relimp_port.results.report import Report, is_workbook_path
from relimp_port.results.segment_intervals import SegmentIntervals
from relimp_port.results.segments import Segments
from relimp_port.results.share_charts import divides_statistic
from relimp_port.spec import ModelOptions, ModelSpec

_MAX_CHARTED_TERMS = 15


@dataclass(frozen=True)
class _Analyzer:
    """`sources` has one source for each imputation, or just one."""

    sources: Sequence[DataSource]
    request: MetricRequest
    b: int
    bty: IntervalType
    level: float
    k: int
    seed: int

    def _compute_intervals(self, sources: Sequence[DataSource]) -> Any:
        if len(sources) > 1:
            return pool_imputations(sources, self.request, self.b, self.seed, (self.level,))
        resampler = Resampler(sources[0], self.b, self.seed)
        runs: Any = apply_by_segment(
            sources[0], lambda model: run_bootstrap(model, self.request, resampler), resampler
        )
        return booteval_relimp(runs, bty=self.bty, level=self.level)

    def analyze_all_rows(self) -> ModelAnalysis:
        sources = [replace(source, spec=replace(source.spec, by=())) for source in self.sources]
        if sources[0].has_many_models:
            raise RelimpError("`report` takes one response; got several. Call it for each.")
        return analyze_model(sources, self._compute_intervals(sources), self.k, self.seed)

    def analyze_segments(self) -> SegmentAnalysis | None:
        if not self.sources[0].spec.by:
            return None
        parts: Segments[IntervalResult] = self._compute_intervals(self.sources)
        segments = SegmentIntervals(
            parts.index, list(parts.values()), parts.skipped, parts.unassigned
        )
        models = {
            key: analyze_model(self.sources, part, self.k, self.seed) for key, part in parts.items()
        }
        return SegmentAnalysis(segments, models)


def _find_imputed_tables(model: object, data: object) -> Sequence[Any]:
    """Return the list of tables or files in `data`, or in `model` if there is no formula."""
    tables = model if data is None else data if isinstance(model, str) else None
    if not isinstance(tables, list | tuple) or not tables or is_table(tables):
        return ()
    return tables if is_table(tables[0]) or isinstance(tables[0], str | os.PathLike) else ()


def _build_term_table(
    model: ModelAnalysis, relative_weights: pd.Series[float] | None, rela: bool
) -> pd.DataFrame:
    table, arrays = model.table.copy(), model.intervals.estimates.arrays
    metrics = model.intervals.estimates.request.names
    for metric in metrics:
        shares = arrays[metric] / (arrays[metric].sum() if rela else 1)
        table[metric] = model.intervals.metadata.build_series(shares, metric)
    if rela:
        table[["lower", "upper"]] = table[["percent_lower", "percent_upper"]] / 100
    table["relative_weight"] = np.nan if relative_weights is None else relative_weights
    names = ["correlation", "standardized_coef", model.metric, "lower", "upper", "percent"]
    return table[[*names, "relative_weight", "percent_lower", "percent_upper", *metrics[1:]]]


def _build_report(
    analyzer: _Analyzer, title: str | None, rela: bool | None, input_paths: tuple[Path, ...]
) -> Report:
    model = analyzer.analyze_all_rows()
    intervals, notes, relative_weights = model.intervals, list[str](), None
    if rela and model.table["percent"].isna().any():
        raise RelimpError("rela=True needs shares with a positive total. Use rela=False.")
    segments = analyzer.analyze_segments()
    is_part = divides_statistic(intervals, model.metric)
    is_percent = (is_part and model.has_percentages) if rela is None else rela
    family = intervals.list_runs()[0].fitted_model.family
    if (statistic := family.linear_statistic) is not None:
        try:
            relative_weights = compute_relative_weights(intervals)
            if statistic != family.statistic:
                notes.append(f"The relative weights divide another R², the {statistic.kind}.")
        except RelimpError:
            notes.append("No relative weights are shown: they are undefined for these drivers.")
    chart = intervals.build_interval_chart([model.metric], is_percent)
    directions = chart.table["label"].map(model.table["direction"])
    chart = replace(chart, table=chart.table.assign(direction=directions))
    sections = [
        report_sections.build_segment_section(model, segments) if segments else None,
        report_sections.build_performance_section(model, chart),
        report_sections.build_driver_section(model, is_percent, relative_weights),
        report_sections.build_close_call_section(model, is_percent),
        report_sections.build_dominance_section(compute_dominance(intervals, analyzer.seed)),
    ]
    document = Document(
        title or "Key driver analysis",
        format_subtitle(model),
        list_findings(model, segments, is_percent),
        replace(chart, top=_MAX_CHARTED_TERMS),
        list(filter(None, sections)),
        list_method_notes(model, segments, notes, input_paths, analyzer.seed),
    )
    page = render_page("report.html", document=document)
    table = _build_term_table(model, relative_weights, bool(rela))
    return Report(
        intervals.metadata, page, analyzer.seed, intervals.r2, table, document, input_paths
    )


@define_public_function(ModelOptions)
def report(
    model: ModelInput,
    data: DataInput | None = None,
    *,
    output: PathLike | None = None,
    title: str | None = None,
    type: str | Iterable[str] = "lmg",
    rela: bool | None = None,
    b: int = 1000,
    seed: Seed = None,
    bty: IntervalType = "perc",
    level: float = 0.95,
    k: int = 10,
    method: Method = "auto",
    tol: float | None = None,
    by: Column | None = None,
    **options: Unpack[ModelOptions],
) -> Report:
    """Make a report: the findings in a few sentences, the main chart, and then the detail.

    Parameters
    ----------
    model, data
        As for `boot_relimp`. A list of imputed tables is pooled as in `mianalyze_relimp`.
    b, seed, method, tol, by, always, groups, weights, design, family, statistic, missing
        As for `boot_relimp`.
    output : path, optional
        The file to write: a workbook if it ends in .xlsx, and otherwise an HTML page.
    title : str, optional
        The report's heading.
    type : str or list of str
        The metrics. The findings and the charts use the first.
    rela : bool, optional
        Show percentages (True) or units of R² (False). The default is percentages if the
        metric divides R².
    bty, level
        As for `booteval_relimp`, with one level.
    k : int
        The folds for cross-validation.

    Returns
    -------
    Report
        With `html`, `findings` and `save(path)`. It holds summaries, and no rows of data.

    Examples
    --------
    >>> import relimp_port as rp
    >>> page = rp.report("GPA ~ SATV + SATM + HSGPA", "fixtures/FirstYearGPA.rda", seed=1)
    >>> page.findings[0].partition(", “SATV")[0]
    'The largest shares belong to “HSGPA” (70% of R², positive)'
    """
    tables, seed_number = _find_imputed_tables(model, data), resolve_seed(seed)
    input_paths = find_input_files(model, data, *tables)
    output_path = None if output is None else validate_output_path(output, input_paths)
    if output_path is not None and is_workbook_path(output_path):
        require_workbook_library()
    if not isinstance(title, str | None):
        raise RelimpError(f"`title` must be a string; got {title!r}.")
    rela = None if rela is None else validate_boolean("rela", rela)
    level, k = validate_number("level", level, 0, 1), validate_integer("k", k, 2, 1000)
    validate_choice("bty", bty, ["perc"] if tables else list_choices(IntervalType))
    request = MetricRequest.from_options(type, method=method, tol=tol)
    spec = ModelSpec.from_options(by, **options)
    if tables:
        sources = resolve_imputed_sources(tables, model if isinstance(model, str) else None, spec)
    else:
        sources = [resolve_data_source(model, data, spec, "The report")]
    analyzer = _Analyzer(sources, request, b, bty, level, k, seed_number)
    result = _build_report(analyzer, title, rela, input_paths)
    if output_path is not None:
        result.save(output_path)
    return result
