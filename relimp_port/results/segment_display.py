"""The views and the charts of `Segments`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from relimp_port.errors import RelimpError
from relimp_port.rendering.plots import BarChart, Chart, DistributionChart, HeatMap
from relimp_port.rendering.plots.bars import DIRECTION_MARKS
from relimp_port.rendering.view import ResultView, flatten_index

if TYPE_CHECKING:
    from relimp_port.results.segments import Segments

# Above these counts, the models are summarised by quantiles, and only the main table is built.
_MAX_LISTED_MODELS, _MAX_MODELS_WITH_ALL_TABLES = 30, 1000
MAX_STACKED_ROWS, _MAX_BARS, _MAX_BAR_SERIES, _MAX_NOTES = 40, 32, 6, 10
SIGNIFICANCE_MARK = "*"
SUMMARY_NOTE_PREFIX = "The summary has"
_ROW_KEY_COLUMNS = ("combination", "kind", "term", "other")
_QUANTILES = frozendict({"5%": 0.05, "25%": 0.25, "median": 0.5, "75%": 0.75, "95%": 0.95})
# The call determines these entries. Any other entry may differ in a model that was not inspected.
_CALL_METADATA = frozenset(
    {"response", "response_label", "label_stem", "weighted", "missing", "always", "r2_kind"}
    | {"resampling", "b", "seed", "bty", "level", "imputations", "k", "metric", "permutations"}
)


def stack_tables(keys: pd.Index, tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `tables`, after a column for each level of `keys`."""
    stacked = pd.concat(map(flatten_index, tables), ignore_index=True)
    key_table = keys.repeat([len(table) for table in tables]).to_frame(index=False)
    return pd.concat([key_table, stacked.drop(columns=keys.names, errors="ignore")], axis=1)


def _stack_by_name(
    keys: pd.Index, tables: list[Mapping[str, pd.DataFrame]]
) -> dict[str, pd.DataFrame]:
    return {
        name: stack_tables(keys, [entry.get(name, table.iloc[:0]) for entry in tables])
        for name, table in tables[0].items()
    }


def _collect_notes(segments: Segments[Any], views: list[ResultView]) -> list[str]:
    shared = [note for note in views[0].notes if all(note in view.notes for view in views)]
    pairs = zip(segments, views, strict=False)
    notes = [f"{key}: {note}" for key, view in pairs for note in view.notes if note not in shared]
    if len(views) < len(segments) and (shared or notes):
        shared.insert(0, f"Notes of the first {len(views)} of {len(segments):,} models:")
    notes += segments.list_skipped_notes()
    if (omitted_count := len(notes) - _MAX_NOTES) > 0:
        notes[_MAX_NOTES:] = [f"{omitted_count:,} more notes are in the results and in `skipped`."]
    return shared + notes


def build_segments_view(segments: Segments[Any]) -> ResultView:
    has_all_tables = len(segments) <= _MAX_MODELS_WITH_ALL_TABLES
    keys = segments.index if has_all_tables else segments.index[:2]
    views = [segments[key].build_view() for key in keys]
    first, main_name = views[0], next(iter(views[0].tables))
    varying_names = [
        name
        for name, value in first.metadata.items()
        if name in {"nobs", "r2", "significant_pairs"}
        or not (has_all_tables or name in _CALL_METADATA)
        or any(view.metadata.get(name) != value for view in views)
    ]
    metadata = {name: value for name, value in first.metadata.items() if name not in varying_names}
    metadata["rows_without_a_segment"] = segments.unassigned or None
    if has_all_tables:
        tables = _stack_by_name(keys, [view.tables for view in views])
        fits = pd.DataFrame([{k: view.metadata.get(k) for k in varying_names} for view in views])
        rows = [fits.iloc[[row]] for row in range(len(fits))]
        tables[f"{segments.key_noun}s"] = stack_tables(keys, rows)
        row_counts = [len(view.tables[main_name]) for view in views]
        for name in [name for name in ("nobs", "r2") if name in fits]:
            if name not in tables[main_name]:
                tables[main_name][name] = np.repeat(fits[name].to_numpy(), row_counts)
    else:
        tables = {main_name: segments.to_frame()}
    if len(segments) > _MAX_LISTED_MODELS:
        metadata["models"] = len(segments)
    title = f"{first.title}, by {' and '.join(map(str, keys.names))}"
    notes = _collect_notes(segments, views)
    if len(segments) > _MAX_LISTED_MODELS:
        quantity = _name_first_estimate(tables[main_name], segments.index)
        notes.insert(0, f"{SUMMARY_NOTE_PREFIX} the quantiles of {quantity} over the models.")
    elif _uses_matrix_layout(views):
        axis_label = segments.build_bar_chart().axis_label
        notes.insert(0, f"{SUMMARY_NOTE_PREFIX} one value for each model: {axis_label}.")
    return ResultView(
        title,
        metadata,
        tables,
        notes,
        lambda: _summarize(segments, views, tables),
        decimals=first.decimals,
    )


def _uses_matrix_layout(views: list[ResultView]) -> bool:
    """Return whether the stacked terms are too many to list, so that each model gets a column."""
    tables = [next(iter(view.display_tables.values())) for view in views]
    return sum(map(len, tables)) > MAX_STACKED_ROWS and "direction" in tables[0]


def _summarize(
    segments: Segments[Any], views: list[ResultView], tables: dict[str, pd.DataFrame]
) -> dict[str, pd.DataFrame]:
    main_name = next(iter(tables))
    if len(segments) > _MAX_LISTED_MODELS:
        values = _collect_values(tables[main_name], segments.index)
        quantiles = values.quantile(list(_QUANTILES.values())).set_axis(list(_QUANTILES)).T
        quantiles = quantiles.assign(mean=values.mean()).rename_axis("term")
        if values.isna().any(axis=None):
            quantiles["models"] = values.count()
        return {main_name: quantiles}
    keys = pd.Index(list(segments.segment_labels.values()), name=segments.index.names[-1])
    keys = segments.index if segments.index.nlevels > 1 else keys
    summary = _stack_by_name(keys, [view.display_tables for view in views])
    fits_name = f"{segments.key_noun}s"
    fits = tables[fits_name].drop(columns=keys.names)
    summary[fits_name] = pd.concat([keys.to_frame(index=False), fits], axis=1)
    if _uses_matrix_layout(views):
        heat_map = build_heat_map(segments)
        assert heat_map.suffixes is not None
        cells = heat_map.table.map(heat_map.format_value) + heat_map.suffixes
        metadata = next(iter(segments.values())).metadata
        table = metadata.annotate_table(cells.rename_axis("term"), has_directions=False)
        return {main_name: table, fits_name: summary[fits_name]}
    return summary


def _select_estimates(table: pd.DataFrame, keys: pd.Index) -> pd.DataFrame:
    """Return the float columns of the stacked main `table`, or only the summarised one."""
    estimates = table.drop(columns=["level", *keys.names], errors="ignore").select_dtypes("float")
    if not any(name in table for name in _ROW_KEY_COLUMNS):
        return estimates
    preferred_names = [name for name in ("estimate", "weights") if name in estimates]
    return estimates[[*preferred_names, *estimates][:1]]


def _name_first_estimate(table: pd.DataFrame, keys: pd.Index) -> str:
    names = list(_select_estimates(table, keys))
    if len(names) > 1:
        return "each statistic"
    return str(table["metric"].iloc[0] if "metric" in table else names[0])


def _collect_values(table: pd.DataFrame, keys: pd.Index) -> pd.DataFrame:
    """Return the first estimate of the stacked main `table`, as models by terms.

    Rows are matched by their key columns, as the order of pairs differs between models.
    """
    estimates = _select_estimates(table, keys)
    if not (names := [name for name in _ROW_KEY_COLUMNS if name in table]):
        return estimates
    model_names = [name for name in dict.fromkeys([*keys.names, "response"]) if name in table]
    rows, columns = (
        table.groupby(group_names, sort=False, dropna=False).ngroup().to_numpy()
        for group_names in (model_names, names)
    )
    terms = table[names].iloc[np.unique(columns, return_index=True)[1]].agg(", ".join, axis=1)
    first_rows = np.unique(rows * len(terms) + columns, return_index=True)[1]
    values = np.full((rows.max() + 1, len(terms)), np.nan)
    values[rows[first_rows], columns[first_rows]] = estimates.to_numpy()[first_rows, 0]
    return pd.DataFrame(values, columns=terms)


def stack_bars(segments: Segments[Any]) -> BarChart:
    """Return the first series of each model's chart, with the models as the series."""
    tables = []
    first: BarChart | None = None
    for key, part in segments.items():
        chart = part.build_bar_chart()
        first = first or chart
        rows = chart.table[chart.table["series"] == first.table["series"].iloc[0]]
        tables.append(rows.assign(series=segments.segment_labels[key], suffix=""))
    assert first is not None
    metadata = next(iter(segments.values())).metadata
    series, names = first.table["series"], segments.index.names
    subject, _, response = first.title.partition(": ")
    return replace(
        first,
        table=pd.concat(tables, ignore_index=True),
        title=f"{subject} by {' and '.join(map(str, names))}"
        + f": {response}" * ("response" not in names),
        axis_label=first.axis_label + f" ({series.iloc[0]})" * (series.nunique() > 1),
        caption=f"{segments.format_base()} {metadata.format_stem()}",
    )


def convert_to_heat_map(bars: BarChart) -> HeatMap:
    rows = bars.table.reindex(columns=["label", "series", "estimate", "direction", "suffix"])
    signs = rows["direction"].map({-1: DIRECTION_MARKS[-1]}).fillna("")
    rows["mark"] = rows["suffix"].where(rows["suffix"] == SIGNIFICANCE_MARK, "").astype(
        str
    ) + signs.astype(str)
    index, columns = rows["label"].unique(), rows["series"].unique()
    values, marks = (
        rows.pivot(index="label", columns="series", values=name).reindex(index, columns=columns)
        for name in ("estimate", "mark")
    )
    return HeatMap(
        values,
        bars.title,
        bars.axis_label,
        marks.fillna(""),
        "(−): the outcome falls as the driver rises." * bool((rows["direction"] == -1).any()),
        caption=bars.caption,
        labels=bars.labels,
        value_format=bars.value_format,
        sort=bars.sort,
        top=bars.top,
    )


def build_heat_map(segments: Segments[Any]) -> HeatMap:
    if len(segments) > _MAX_MODELS_WITH_ALL_TABLES:
        raise RelimpError(
            f'kind="heatmap" takes at most {_MAX_MODELS_WITH_ALL_TABLES:,} models; got '
            f'{len(segments):,}. Use kind="main".'
        )
    return convert_to_heat_map(segments.build_bar_chart())


def build_segments_chart(segments: Segments[Any]) -> Chart:
    """Return grouped bars if they are few, else a heat map, else each term's distribution."""
    if len(segments) > _MAX_LISTED_MODELS:
        first = next(iter(segments.values())).build_chart()
        values = _collect_values(table := segments.to_frame(), segments.index)
        title = f"{first.title.partition(': ')[0]} across the models"
        is_scaled = "%" in first.value_format and "weights" not in table
        return DistributionChart(
            values * (100 if is_scaled else 1),
            title,
            first.axis_label,
            labels=first.labels,
            value_format=first.value_format,
        )
    bars = segments.build_bar_chart()
    is_crowded = len(bars.table) > _MAX_BARS or len(segments) > _MAX_BAR_SERIES
    return convert_to_heat_map(bars) if is_crowded else bars
