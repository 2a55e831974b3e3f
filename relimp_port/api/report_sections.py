"""Arrange the analyses as the sections of a report."""

from dataclasses import replace
from itertools import batched

import numpy as np
import pandas as pd

from relimp_port.api.report_analysis import ModelAnalysis, SegmentAnalysis
from relimp_port.api.report_findings import DIRECTION_NAMES, join_phrases, quote_name
from relimp_port.rendering.document import CellFormat, Column, Section, Table, build_column
from relimp_port.rendering.plots import BarChart, Chart
from relimp_port.results.dominance import Dominance
from relimp_port.results.share_charts import (
    PERCENT_FORMAT,
    build_performance_matrix,
    format_metric_name,
    format_share_axis,
)

_MAX_SEGMENTS_PER_TABLE, _MAX_LISTED_DIFFERENCES, _MAX_CLOSE_CALLS = 8, 20, 10


def _format_interval_heading(model: ModelAnalysis) -> str:
    return f"{100 * model.intervals.levels[0]:g}% interval"


def _build_driver_columns(model: ModelAnalysis, is_percent: bool) -> list[Column]:
    """Return each term's name, direction, share and interval."""
    table, labels = model.table, model.intervals.metadata.profile.signed_labels
    columns = [build_column("Driver", map(labels.get, table.index), "name")]
    if table["direction"].notna().any():
        directions = (
            DIRECTION_NAMES.get(value, "not applicable").capitalize()
            for value in table["direction"]
        )
        columns.append(build_column("Direction", directions, "text"))
    cell_format: CellFormat = "percent" if is_percent else "decimal"
    share, prefix = ("percent", "percent_") if is_percent else ("share", "")
    lower, upper = table[f"{prefix}lower"], table[f"{prefix}upper"]
    heading = format_share_axis(model.intervals, [model.metric], is_percent)
    return [
        *columns,
        build_column(heading, table[share], cell_format),
        build_column(_format_interval_heading(model), lower, cell_format, upper),
    ]


def build_driver_section(
    model: ModelAnalysis, is_percent: bool, relative_weights: pd.Series[float] | None
) -> Section:
    table, intervals = model.table, model.intervals
    ranks = build_column("Rank", range(1, len(table) + 1), "count")
    columns, note = [ranks, *_build_driver_columns(model, is_percent)], ""
    if (is_ahead := model.is_ahead) is not None:
        best, worst = 1 + is_ahead.sum(axis=0), len(table) - is_ahead.sum(axis=1)
        columns.append(build_column("Possible ranks", best, "count", worst))
        note = "Possible ranks: those that the significant differences between drivers leave open."
    if (table["direction"] == 0).any():
        note += " Mixed: the sign reverses when the other drivers are held constant."
    if 0 < table["direction"].isna().sum() < len(table):
        note += " Not applicable: the driver has no single direction, as with unordered categories."
    measures = {
        format_share_axis(intervals, [metric], False): intervals.estimates.arrays[metric]
        for metric in intervals.estimates.request.names
    }
    details = pd.DataFrame(measures, intervals.metadata.term_index).loc[table.index]
    if relative_weights is not None and "genizi" not in intervals.estimates.request.names:
        details["Relative weight"] = relative_weights
    details[["Correlation", "Standardised coefficient"]] = table[
        ["correlation", "standardized_coef"]
    ]
    detail_columns = [
        build_column(str(heading), values, "decimal")
        for heading, values in details.dropna(axis=1, how="all").items()
    ]
    has_metrics = len(measures) > 1
    detail = Table(
        "Measures", "Other measures", [columns[1], *detail_columns], is_detail=not has_metrics
    )
    text = f"Each driver's importance by {format_metric_name(model.metric)}, with its uncertainty."
    return Section(
        "All drivers", text, [Table("Drivers", "All drivers", columns, note.strip()), detail]
    )


def build_performance_section(model: ModelAnalysis, chart: BarChart) -> Section | None:
    if not (terms := model.find_rated_terms()):
        return None
    matrix = build_performance_matrix(model.intervals, chart)
    rows = matrix.table.loc[terms].assign(mean=model.table["mean"])
    ranks = pd.Series(range(1, len(model.table) + 1), model.table.index)
    rows = rows.assign(number=ranks).sort_values("number")
    cell_format: CellFormat = "percent" if "%" in chart.value_format else "decimal"
    columns = [
        build_column("Driver", map(matrix.get_label, rows.index), "name"),
        build_column(chart.axis_label, rows["estimate"], cell_format),
        build_column("Mean rating", rows["mean"], "decimal"),
    ]
    text = "The drivers at the top left matter more than average and are rated lower than average."
    if (rows["direction"] < 0).any():
        text += " For a negative driver, a low rating goes with a higher outcome."
    if omitted_terms := [term for term in model.table.index if term not in terms]:
        labels = model.intervals.metadata.profile.labels
        names = join_phrases([quote_name(labels[term]) for term in omitted_terms])
        text += f" Not shown, having no rating on the same scale: {names}."
    table = Table("Performance", "Importance and mean rating", columns, is_detail=True)
    return Section("Importance and performance", text, [replace(matrix, table=rows), table])


def build_close_call_section(model: ModelAnalysis, is_percent: bool) -> Section | None:
    if model.is_ahead is None:
        return None
    text = "Two drivers can be ranked only if the difference between their shares is significant."
    chart = replace(model.intervals.build_difference_chart(), top=_MAX_CLOSE_CALLS)
    if is_percent:
        # A constant factor keeps each interval consistent with `significant`.
        columns = chart.table.filter(regex="estimate|lower|upper")
        axis_label = format_share_axis(model.intervals, [model.metric], is_percent)
        chart = replace(
            chart,
            table=chart.table.assign(**dict(100 * columns / model.table["share"].sum())),
            axis_label=f"{axis_label}: difference",
            value_format=PERCENT_FORMAT,
        )
    return Section("Close calls", text, [chart])


def build_dominance_section(dominance: Dominance | None) -> Section | None:
    if dominance is None:
        return None
    text = (
        "One driver dominates another if it adds more to the fit, whichever other drivers are in "
        "the model. This describes the sample, and is not a significance test."
    )
    charts: list[Chart | Table] = [dominance.build_gain_chart(), dominance.build_relation_matrix()]
    return Section("Dominance", text, charts)


def _build_fit_table(analysis: SegmentAnalysis, names: list[str]) -> Table:
    models = list(analysis.models.values())
    symbol = models[0].intervals.estimates.statistic.symbol
    r2, lower, upper = np.array([model.intervals.r2_interval.iloc[0] for model in models]).T
    columns = [
        build_column("Segment", names, "name"),
        build_column("Base (n)", (model.intervals.nobs for model in models), "count"),
        build_column(symbol[0].upper() + symbol[1:], r2, "decimal"),
        build_column(_format_interval_heading(models[0]), lower, "decimal", upper),
        build_column("On held-out rows", (model.r2_cv for model in models), "decimal"),
    ]
    has_failure = any(model.fails_out_of_sample for model in models)
    note = "† The model does not predict out of sample, so its shares are unreliable."
    return Table("Segment fit", "Fit by segment", columns, note * has_failure)


def _build_share_tables(
    overall: ModelAnalysis, analysis: SegmentAnalysis, names: list[str]
) -> list[Table]:
    terms, differences = overall.table.index, analysis.significant_differences
    higher, lower = (
        set(zip(differences[s], differences["term"], strict=True)) for s in ("segment", "other")
    )
    cell_format: CellFormat = "percent" if analysis.is_percent else "decimal"
    shares = {key: [analysis.get_share(key, term) for term in terms] for key in analysis.models}
    limit = float(np.nanmax([0, *(v for key in analysis.comparable_keys for v in shares[key])]))
    columns = []
    for name, (key, model) in zip(names, analysis.models.items(), strict=True):
        marks = tuple(
            "(−)" * bool(model.table["direction"][term] < 0)
            + "▲" * ((key, term) in higher)
            + "▼" * ((key, term) in lower)
            for term in terms
        )
        shading_limit = None if model.fails_out_of_sample else limit
        columns.append(Column(name, tuple(shares[key]), cell_format, None, marks, shading_limit))
    labels = overall.intervals.metadata.profile.signed_labels
    drivers = build_column("Driver", map(labels.get, terms), "name")
    note = (
        "▲ Significantly higher, and ▼ significantly lower, than in at least one other segment. "
        "(−) The outcome falls as the driver rises."
    )
    if any(model.fails_out_of_sample for model in analysis.models.values()):
        note += " † The model does not predict out of sample."
    title = (
        f"{format_share_axis(overall.intervals, [overall.metric], analysis.is_percent)}, by segment"
    )
    return [
        Table(f"Segments {number}" if number > 1 else "Segments", title, [drivers, *block], note)
        for number, block in enumerate(batched(columns, _MAX_SEGMENTS_PER_TABLE, strict=False), 1)
    ]


def _build_difference_table(overall: ModelAnalysis, analysis: SegmentAnalysis) -> Table:
    rows, names = analysis.significant_differences, analysis.segments.segment_labels
    cell_format: CellFormat = "percent" if analysis.is_percent else "decimal"
    labels = overall.intervals.metadata.profile.labels
    lower, upper = rows["simultaneous_lower"], rows["simultaneous_upper"]
    columns = [
        build_column("Driver", map(labels.get, rows["term"]), "name"),
        build_column("Higher for", map(names.get, rows["segment"]), "text"),
        build_column("Lower for", map(names.get, rows["other"]), "text"),
        build_column("Difference", rows["estimate"], cell_format),
        build_column(_format_interval_heading(overall), lower, cell_format, upper),
    ]
    note = "The intervals hold for all drivers and pairs of segments at once."
    note += " Differences are in percentage points." * analysis.is_percent
    is_long = len(rows) > _MAX_LISTED_DIFFERENCES
    return Table("Segment differences", "Significant differences", columns, note, is_long)


def build_segment_section(overall: ModelAnalysis, analysis: SegmentAnalysis) -> Section:
    labels, models = analysis.segments.segment_labels, analysis.models
    names = [
        labels[key] + "\N{NO-BREAK SPACE}†" * model.fails_out_of_sample
        for key, model in models.items()
    ]
    blocks: list[Chart | Table] = [*_build_share_tables(overall, analysis, names)]
    if len(analysis.significant_differences):
        blocks.append(_build_difference_table(overall, analysis))
    blocks.append(_build_fit_table(analysis, names))
    for number, (name, model) in enumerate(zip(names, models.values(), strict=True), 1):
        columns = _build_driver_columns(model, analysis.is_percent and model.has_percentages)
        blocks.append(Table(f"Segment {number}", f"Intervals for {name}", columns, is_detail=True))
    text = "Each segment has its own model."
    text += " Shares are in percent of that model's own fit." * analysis.is_percent
    return Section("Segments", text, blocks)
