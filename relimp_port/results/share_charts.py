"""The charts that all results with a share for each term have in common."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from relimp_port.arrays import FloatArray
from relimp_port.errors import RelimpError
from relimp_port.metrics.shares import MIN_DECOMPOSABLE_R2
from relimp_port.rendering.plots import BarChart, PerformanceMatrix
from relimp_port.results.base import build_bar_table
from relimp_port.results.estimates import EstimateResult

PERCENT_FORMAT = "{:z.1f}%"


def divides_statistic(result: EstimateResult, metric: str) -> bool:
    """Return whether the shares of `metric` sum to the fit statistic."""
    return any(m.sums_to_r2 for m in result.estimates.request.metrics if m.name == metric)


def format_share_axis(result: EstimateResult, metrics: list[str], is_percent: bool) -> str:
    symbols = {result.estimates.statistics[metric].symbol for metric in metrics}
    symbol = symbols.pop() if len(symbols) == 1 else "R²"
    is_part = all(divides_statistic(result, metric) for metric in metrics)
    if not is_percent:
        text = f"Share of {symbol}" if is_part else f"Contribution to {symbol}"
    elif is_part and not result.metadata.always_labels:
        text = f"% of {symbol}"
    else:
        text = "% of the drivers' total"
    return text if len(metrics) > 1 else f"{text} ({format_metric_name(metrics[0])})"


def format_metric_name(metric: str) -> str:
    if metric in {"lmg", "pmvd", "car"}:
        return metric.upper()
    names = {"genizi": "relative weights", "first": "entered first", "last": "entered last"}
    return (names | {"betasq": "squared coefficient", "pratt": "Pratt"}).get(metric, metric)


def build_fit_options(result: EstimateResult, *sentences: str) -> dict[str, Any]:
    """Return the `labels` of a chart, and a `caption` with the base size and the fit."""
    fit = f"{result.estimates.statistic.symbol} = {result.r2:z.3f}.".replace("= -", "= −")
    return result.metadata.build_chart_options(fit[0].upper() + fit[1:], *sentences)


def build_share_chart(
    result: EstimateResult,
    subject: str,
    shares: Mapping[str, FloatArray],
    is_relative: bool = False,
    bounds: Mapping[str, FloatArray] | None = None,
    note: str = "",
) -> BarChart:
    """`shares` and `bounds` (lower or upper, term) are by metric; fractions if `is_relative`."""
    metadata, scale = result.metadata, 100 if is_relative else 1
    series = {format_metric_name(metric): scale * values for metric, values in shares.items()}
    table = build_bar_table(metadata.term_labels, series)
    table["direction"] = table["label"].map(metadata.profile.table["direction"])
    if bounds is not None:
        for side, name in enumerate(["lower", "upper"]):
            table[name] = [scale * value for m in shares for value in bounds[m][side]]
    if len(shares) == 1 and not is_relative and divides_statistic(result, next(iter(shares))):
        values = table["estimate"]
        if values.sum() > MIN_DECOMPOSABLE_R2:
            percents = (100 * values / values.sum()).map(f" ({PERCENT_FORMAT})".format)
            table["suffix"] = percents.str.replace("-", "−")
    return BarChart(
        table,
        f"{subject}: {metadata.response_label}",
        format_share_axis(result, list(shares), is_relative),
        value_format=PERCENT_FORMAT if is_relative else "{:z.3f}",
        **build_fit_options(result, note),
    )


def build_performance_matrix(result: EstimateResult, bars: BarChart) -> PerformanceMatrix:
    """Plot the first series of `bars` against the means of the numeric terms."""
    shares = bars.table.drop_duplicates("label").set_index("label")["estimate"]
    table = pd.concat([shares, result.metadata.profile.table], axis=1).dropna(subset="mean")
    if len(table) < 2 or result.metadata.profile.moments.squared_weight_sum == 0:
        raise RelimpError(
            'kind="performance" needs the means of at least two numeric predictors. Factors, '
            "groups, terms in an interaction and a covariance matrix have none."
        )
    title = f"Importance and performance: {result.metadata.response_label}"
    return PerformanceMatrix(table, title, bars.axis_label, **build_fit_options(result))
