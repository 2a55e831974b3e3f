"""`IntervalResult`: estimates with confidence intervals."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from relimp_port import limits
from relimp_port.errors import RelimpError
from relimp_port.metrics.pairwise import compute_ranks, get_pair_indices
from relimp_port.rendering.plots import BarChart, Chart, DifferenceChart
from relimp_port.resampling.simultaneous import ReplicatedStatistics, compute_simultaneous_bounds
from relimp_port.results.attributes import DIFFERENCES, IDENTITY, BoundAttributes, ShareTransform
from relimp_port.results.bootstrap import BootRun
from relimp_port.results.importance import Importance, ShareResult
from relimp_port.results.interval_tables import (
    PERCENTS,
    IntervalEstimate,
    add_significance,
    build_interval_table,
    reverse_differences,
    select_first_group,
)
from relimp_port.results.share_charts import (
    build_fit_options,
    build_performance_matrix,
    build_share_chart,
    divides_statistic,
    format_share_axis,
)

MAX_TERMS_PRINTED_IN_PAIRS = 30
_MAX_PAIRS_IN_SUMMARY = 10
_MIN_PLOTTED_PAIRS, _MAX_PLOTTED_PAIRS = 10, 15


@dataclass(frozen=True, eq=False, repr=False)
class IntervalResult(ShareResult, BoundAttributes):
    """It has the attributes of `estimate`, and their bounds.

    As in R, `lmg_lower`, `lmg_diff_upper`, `lmg_rank_lower` and so on have a row for each level.
    """

    levels: tuple[float, ...]

    @abstractmethod
    def list_runs(self) -> Sequence[BootRun]:
        """Return the bootstrap of each imputation, or the only one."""

    @abstractmethod
    def compute_interval(self, key: str, transform: ShareTransform) -> IntervalEstimate:
        """Return the per-comparison interval of a transform of the metric `key`."""

    def collect_replicates(self, key: str, transform: ShareTransform) -> ReplicatedStatistics:
        runs = self.list_runs()
        if key not in runs[0].replicate_arrays:
            self.estimates.get_shares(key)  # Raises the error for a metric not requested.
        estimates = np.array([run.estimate.estimates.arrays[key] for run in runs])
        estimates = transform.apply(estimates.reshape(len(runs), -1))
        value_count, limit = runs[0].b * estimates.size, limits.REPLICATE_VALUES
        limits.enforce_limit(value_count, limit, "replicates times pairs", "Lower `b`.")
        replicates = np.array([run.replicate_arrays[key].reshape(run.b, -1) for run in runs])
        return ReplicatedStatistics(estimates, transform.apply(replicates), runs[0].variance_factor)

    @property
    def estimate(self) -> Importance:
        return Importance(self.metadata, self.estimates)

    def get_bound(self, metric: str, transform: ShareTransform, side: int) -> pd.DataFrame:
        bounds = self.compute_interval(metric, transform).bounds[side]
        columns = transform.build_index(self.metadata.term_labels)
        return pd.DataFrame(bounds, pd.Index(self.levels, name="level"), columns)

    def _build_term_table(self, transform: ShareTransform) -> pd.DataFrame:
        intervals = {m: self.compute_interval(m, transform) for m in self.estimates.request.names}
        return build_interval_table({"term": self.metadata.term_labels}, self.levels, intervals)

    def to_frame(self) -> pd.DataFrame:
        """Return the shares: metric, term, level, estimate, lower and upper."""
        return self._build_term_table(IDENTITY)

    @property
    def percentages(self) -> pd.DataFrame:
        """Each share in percent of the metric's total; NaN if that total is not positive."""
        return self._build_term_table(PERCENTS)

    @property
    def r2_interval(self) -> pd.DataFrame:
        """The fit statistic and its bounds, with a row for each level.

        The interval is the bias-corrected normal one whatever `bty` is. Each replicate overfits
        again, so a percentile interval would be too high.
        """
        statistics = self.collect_replicates(self.estimates.get_fit_key("r2"), IDENTITY)
        bias = np.nanmean(statistics.replicates) - statistics.estimates.mean()
        bounds = statistics.pooled_estimate.compute_bounds(self.levels)[:, :, 0] - bias
        lower, upper = bounds.clip(0, 1) if self.estimates.statistic.is_monotone else bounds
        columns = {"estimate": self.r2, "lower": lower, "upper": upper}
        return pd.DataFrame(columns, pd.Index(self.levels, name="level"))

    @property
    def differences(self) -> pd.DataFrame:
        """The share of `term` minus that of `other`, for each pair.

        `lower` and `upper` hold for one pair. `significant` is whether the simultaneous
        interval, which holds for all pairs of one metric at once, excludes 0.
        """
        labels, metrics = self.metadata.term_labels, self.estimates.request.names
        terms, others = ([labels[k] for k in side] for side in get_pair_indices(len(labels)))
        intervals = {metric: self.compute_interval(metric, DIFFERENCES) for metric in metrics}
        table = build_interval_table({"term": terms, "other": others}, self.levels, intervals)
        families = (self.collect_replicates(metric, DIFFERENCES) for metric in metrics)
        bounds = [compute_simultaneous_bounds(family, self.levels)[0] for family in families]
        return add_significance(table, bounds)

    def _build_tables(self, shows_differences: bool) -> dict[str, pd.DataFrame]:
        tables = {"shares": self.to_frame()}
        if shows_differences and 1 < len(self.metadata.term_labels) <= MAX_TERMS_PRINTED_IN_PAIRS:
            tables["differences"] = self.differences
        return tables | {"percentages": self.percentages, "r2_interval": self.r2_interval}

    def _build_summary(self, tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        """Merge the tables by term, and keep the table of pairs only if it is short."""
        table, percents = tables["shares"].copy(), tables["percentages"]
        names = self.estimates.request.names
        is_part = table["metric"].map({m: divides_statistic(self, m) for m in names})
        if not self.rela and percents["estimate"][is_part].notna().any():
            table["percent"] = percents["estimate"].where(is_part)
            ranges = [f"{row.lower:z.1f} to {row.upper:z.1f}" for row in percents.itertuples()]
            table["percent_ci"] = np.where(table["percent"].notna(), ranges, "")
        if (ranks := tables.get("ranks")) is not None:
            template = "{0[rank]:g} ({0[lower_rank]:.0f}-{0[upper_rank]:.0f})"
            table["rank"] = [template.format(row) for row in ranks.to_dict("records")]
        summary = {"shares": self.metadata.annotate_table(table)}
        if len(tables.get("differences", ())) in range(1, _MAX_PAIRS_IN_SUMMARY + 1):
            summary["differences"] = tables["differences"].filter(regex="^(?!simultaneous)")
        redundant = ["metric"] * (len(names) == 1) + ["level"] * (len(self.levels) == 1)
        if len(redundant) == 2:
            summary["shares"] = summary["shares"].sort_values("estimate", ascending=False)
        if len(names) == 1:
            summary["shares"] = summary["shares"].rename(columns={"estimate": names[0]})
        return {key: rows.drop(columns=redundant) for key, rows in summary.items()}

    def _describe_intervals(self, tables: dict[str, pd.DataFrame]) -> dict[str, Any]:
        _, lower, upper = tables["r2_interval"].iloc[0]
        entries = {"level": self.levels[0], "r2_lower": lower, "r2_upper": upper}
        if "differences" in tables:
            is_significant = select_first_group(tables["differences"])["significant"]
            entries["significant_pairs"] = f"{is_significant.sum()} of {len(is_significant)}"
        return entries

    def build_interval_chart(self, metrics: Sequence[str], is_percent: bool) -> BarChart:
        transform, scale = (PERCENTS, 100) if is_percent else (IDENTITY, 1)
        intervals = {metric: self.compute_interval(metric, transform) for metric in metrics}
        return build_share_chart(
            self,
            "Relative importance",
            {metric: interval.estimate / scale for metric, interval in intervals.items()},
            is_percent or self.rela,
            {metric: interval.bounds[:, 0] / scale for metric, interval in intervals.items()},
            f"The lines are {100 * self.levels[0]:g}% intervals.",
        )

    def build_chart(self) -> BarChart:
        return self.build_interval_chart(self.estimates.request.names, is_percent=False)

    def build_difference_chart(self) -> DifferenceChart:
        """Show the close calls: terms that are adjacent in rank first, from the highest rank."""
        if (term_count := len(self.metadata.term_labels)) < 2:
            raise RelimpError("The model has one term, so there are no differences to plot.")
        table, metric = select_first_group(self.differences), self.estimates.request.names[0]
        labels = np.array(list(self.metadata.profile.labels.values()), dtype=object)
        pairs = np.array(get_pair_indices(term_count))
        is_reversed = table["estimate"].to_numpy() < 0
        higher, lower = np.where(is_reversed, pairs[::-1], pairs)
        ranks = compute_ranks(self.estimates.arrays[metric])
        table = reverse_differences(table, is_reversed).assign(
            first=labels[higher],
            second="− " + labels[lower],
            priority=(ranks[higher] - ranks[lower]) * term_count - ranks[higher],
        )
        return DifferenceChart(
            table,
            f"Close calls between drivers: {self.metadata.response_label}",
            f"{format_share_axis(self, [metric], False)}: difference",
            top=int(np.clip(term_count - 1, _MIN_PLOTTED_PAIRS, _MAX_PLOTTED_PAIRS)),
            **build_fit_options(self, f"{100 * self.levels[0]:g}% intervals."),
        )

    def list_chart_builders(self) -> dict[str, Callable[[], Chart]]:
        return super().list_chart_builders() | {
            "differences": self.build_difference_chart,
            "performance": lambda: build_performance_matrix(self, self.build_chart()),
        }

    def plot_differences(
        self,
        ax: Axes | None = None,
        *,
        title: str | None = None,
        sort: bool | None = None,
        top: int | None = None,
    ) -> Axes:
        """Draw the differences between terms that are closest in rank. The options are `plot`'s."""
        return self.plot(ax, kind="differences", title=title, sort=sort, top=top)
