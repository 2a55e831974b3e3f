"""The result of `booteval_relimp` for segments."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from relimp_port.arrays import FloatArray
from relimp_port.errors import RelimpError
from relimp_port.rendering.plots import Chart, DifferenceChart
from relimp_port.rendering.view import ResultView
from relimp_port.resampling.simultaneous import ReplicatedStatistics, compute_simultaneous_bounds
from relimp_port.results.attributes import IDENTITY, ShareTransform
from relimp_port.results.interval_base import IntervalResult
from relimp_port.results.interval_tables import (
    PERCENTS,
    IntervalEstimate,
    add_significance,
    build_interval_table,
    select_first_group,
)
from relimp_port.results.intervals import Intervals, compute_bootstrap_interval
from relimp_port.results.segments import Segments
from relimp_port.results.share_charts import format_share_axis

_MAX_SEGMENTS_PRINTED_IN_PAIRS = 30
_MAX_DIFFERENCES_IN_SUMMARY = 15
_DIFFERENCE_COLUMNS = ["segment", "other", "metric", "term", "level", "estimate", "lower", "upper"]


def _compute_difference_interval(
    statistics: ReplicatedStatistics,
    first: IntervalResult,
    second: IntervalResult,
    metric: str,
    transform: ShareTransform,
) -> IntervalEstimate:
    if not (isinstance(first, Intervals) and isinstance(second, Intervals)):
        pooled = statistics.pooled_estimate
        return IntervalEstimate(pooled.estimate, pooled.compute_bounds(first.levels))

    def stack_influence() -> FloatArray:
        added, subtracted = (part.compute_influence(metric, transform) for part in (first, second))
        return np.vstack([added / len(added), -subtracted / len(subtracted)])

    return compute_bootstrap_interval(statistics, first.bty, first.levels, stack_influence)


def compute_relative_gaps(differences: pd.DataFrame) -> pd.Series[float]:
    """Return each difference over its simultaneous margin; above 1 if significant."""
    margins = differences["simultaneous_upper"] - differences["estimate"]
    return (differences["estimate"].abs() / margins).astype(float)


@dataclass(frozen=True, eq=False, repr=False)
class SegmentIntervals[Part: IntervalResult = Intervals](Segments[Part]):
    """Each segment's intervals, and intervals for the differences between segments."""

    @property
    def differences(self) -> pd.DataFrame:
        """Each term's share in `segment` minus its share in `other`, for each pair of segments.

        `lower` and `upper` hold for one row. `significant` is whether the simultaneous
        interval, which holds for all terms and pairs of one metric at once, excludes 0.
        """
        return self._compare_segments(IDENTITY)

    @property
    def percent_differences(self) -> pd.DataFrame:
        """`differences`, with each share in percent of its own segment's total."""
        return self._compare_segments(PERCENTS)

    def _compare_segments(self, transform: ShareTransform) -> pd.DataFrame:
        keys, parts = list(self), list(self.values())
        pairs = list(combinations(range(len(parts)), 2))
        if not pairs:
            table = pd.DataFrame(columns=_DIFFERENCE_COLUMNS)
            return add_significance(table, [np.empty((2, 0))])
        levels, labels = parts[0].levels, parts[0].metadata.term_labels
        intervals: list[dict[str, IntervalEstimate]] = [{} for _ in pairs]
        bounds_by_metric = []
        for metric in parts[0].estimates.request.names:
            shares = [part.collect_replicates(metric, transform) for part in parts]
            family = (shares[i] - shares[j] for i, j in pairs)
            bounds_by_metric.append(compute_simultaneous_bounds(family, levels))
            for by_metric, (i, j) in zip(intervals, pairs, strict=True):
                by_metric[metric] = _compute_difference_interval(
                    shares[i] - shares[j], parts[i], parts[j], metric, transform
                )
        tables = []
        for by_metric, (i, j) in zip(intervals, pairs, strict=True):
            columns = {"segment": [keys[i]] * len(labels), "other": [keys[j]] * len(labels)}
            tables.append(build_interval_table({**columns, "term": labels}, levels, by_metric))
        bounds = [block for blocks in zip(*bounds_by_metric, strict=True) for block in blocks]
        return add_significance(pd.concat(tables, ignore_index=True)[_DIFFERENCE_COLUMNS], bounds)

    def build_view(self) -> ResultView:
        view = super().build_view()
        if len(self) > _MAX_SEGMENTS_PRINTED_IN_PAIRS:
            return view
        differences = self.differences
        tables = {"segment_differences": differences}
        tables["segment_percent_differences"] = self.percent_differences
        table = select_first_group(differences)
        significant = table[table["significant"]]
        order = compute_relative_gaps(significant).nlargest(_MAX_DIFFERENCES_IN_SUMMARY).index
        shown = significant.loc[order, ["segment", "other", "term", "estimate", "lower", "upper"]]
        labels = self.segment_labels
        shown = shown.assign(
            segment=shown["segment"].map(labels.get), other=shown["other"].map(labels.get)
        ).rename(columns={"segment": self.key_noun})
        summary = {key: rows for key, rows in view.display_tables.items() if key != "differences"}
        note = (
            f"{len(significant):,} of {len(table):,} differences between {self.key_noun}s are "
            "significant, by simultaneous intervals."
        )
        return replace(
            view,
            tables=view.tables | tables,
            summary=summary | {"significant_differences": shown},
            notes=[*view.notes, note],
        )

    def build_difference_chart(self) -> DifferenceChart:
        """Show the significant differences and then the close calls."""
        if len(self) < 2:
            raise RelimpError("`by` has one segment, so there are no differences to plot.")
        table, part = select_first_group(self.differences), next(iter(self.values()))
        labels, metadata = self.segment_labels, part.metadata
        table = table.assign(
            first=table["term"].map(dict(metadata.profile.labels)) + ":",
            second=table["segment"].map(labels.get) + " − " + table["other"].map(labels.get),
            priority=compute_relative_gaps(table),
        )
        level = f"{100 * part.levels[0]:g}%"
        return DifferenceChart(
            table,
            f"Differences between {self.key_noun}s"
            + f": {metadata.response_label}" * (self.key_noun == "segment"),
            f"{format_share_axis(part, [table['metric'].iloc[0]], False)}: difference",
            caption=f"{self.format_base()} {level} intervals. {metadata.format_stem()}",
        )

    def list_chart_builders(self) -> dict[str, Callable[[], Chart]]:
        return super().list_chart_builders() | {"differences": self.build_difference_chart}

    def plot_differences(
        self,
        ax: Axes | None = None,
        *,
        title: str | None = None,
        sort: bool | None = None,
        top: int | None = None,
    ) -> Axes:
        """Draw the clearest differences between segments. The options are `plot`'s."""
        return self.plot(ax, kind="differences", title=title, sort=sort, top=top)
