"""The results of `booteval_relimp`, `mianalyze_relimp` and `noise_test`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import compress, product
from typing import Any

import numpy as np
import pandas as pd

from relimp_port.arrays import FloatArray
from relimp_port.choices import IntervalType
from relimp_port.errors import RelimpError, format_names
from relimp_port.rendering.plots import BarChart
from relimp_port.rendering.view import ResultView
from relimp_port.resampling.intervals import compute_bounds, find_one_sided
from relimp_port.resampling.r_random import RandomStream, SeedRecord
from relimp_port.resampling.simultaneous import ReplicatedStatistics
from relimp_port.results.attributes import DIFFERENCES, IDENTITY, RANKS, ShareTransform
from relimp_port.results.base import ModelResult
from relimp_port.results.bootstrap import BootRun
from relimp_port.results.interval_base import (
    MAX_TERMS_PRINTED_IN_PAIRS,
    IntervalResult,
)
from relimp_port.results.interval_tables import PERCENTS, IntervalEstimate, select_first_group

# Further digits of a bound would be resampling error.
_SUMMARY_DECIMALS = 4


def compute_bootstrap_interval(
    statistics: ReplicatedStatistics,
    bty: IntervalType,
    levels: tuple[float, ...],
    get_influence: Callable[[], FloatArray],
) -> IntervalEstimate:
    estimate, replicates = statistics.estimates[0], statistics.replicates[0]
    if np.isnan(estimate).any() or np.count_nonzero(~np.isnan(replicates).any(axis=1)) < 2:
        return IntervalEstimate(estimate, np.full((2, len(levels), len(estimate)), np.nan))
    bounds = compute_bounds(bty, estimate, replicates, levels, get_influence)
    return IntervalEstimate(estimate, bounds)


@dataclass(frozen=True, eq=False, repr=False)
class Intervals(IntervalResult):
    """The result of `booteval_relimp`."""

    run: BootRun
    bty: IntervalType

    def list_runs(self) -> tuple[BootRun]:
        return (self.run,)

    def compute_interval(self, key: str, transform: ShareTransform) -> IntervalEstimate:
        statistics = self.collect_replicates(key, transform)
        bty = "perc" if transform is RANKS else self.bty
        get_influence = partial(self.compute_influence, key, transform)
        return compute_bootstrap_interval(statistics, bty, self.levels, get_influence)

    def compute_influence(self, key: str, transform: ShareTransform) -> FloatArray:
        influence = self.run.influence.arrays[key]
        influence = influence.reshape(len(influence), -1)
        if transform is not PERCENTS:
            return transform.apply(influence)
        shares = self.estimates.arrays[key]  # The derivative of a ratio.
        totals = influence.sum(axis=1, keepdims=True)
        return np.asarray((100 * influence - PERCENTS.apply(shares) * totals) / (shares.sum() or 1))

    @property
    def seed(self) -> int | RandomStream:
        """The value of `seed` that repeats the bootstrap."""
        return self.run.seed

    @property
    def degenerate(self) -> int:
        return self.run.degenerate

    @property
    def ranks(self) -> pd.DataFrame:
        """Each term's rank, with a percentile interval whatever `bty` is."""
        return self._build_term_table(RANKS)

    @property
    def notes(self) -> list[str]:
        notes = self.run.notes
        if (self.run.b + 1) * (1 - max(self.levels)) / 2 <= 1 and self.bty != "norm":
            notes.append("The bounds are the most extreme replicates. Raise b.")
        return notes + self._build_bca_notes() if self.bty == "bca" else notes

    def _build_bca_notes(self) -> list[str]:
        undefined_labels, extreme_labels = list[str](), list[str]()
        transforms = [IDENTITY, *[DIFFERENCES] * self._shows_differences]
        for metric, transform in product(self.run.metric_names, transforms):
            labels = transform.build_index(self.metadata.term_labels)
            replicates = transform.apply(self.run.replicate_arrays[metric])
            estimate, (lower, upper) = self.compute_interval(metric, transform)
            minimum, maximum = np.nanmin(replicates, axis=0), np.nanmax(replicates, axis=0)
            is_one_sided = find_one_sided(estimate, replicates)
            is_extreme = ((lower <= minimum) | (upper >= maximum)).any(axis=0)
            undefined_labels += compress(labels, is_one_sided & (minimum < maximum))
            extreme_labels += compress(labels, ~is_one_sided & is_extreme)
        notes = []
        if self.run.influence.method == "jackknife":
            notes.append("BCa's acceleration comes from the jackknife, not from R's regression.")
        if undefined_labels:
            notes.append(
                f"For {format_names(dict.fromkeys(undefined_labels))}, all replicates lie on one "
                "side of an estimate. BCa is undefined there, so that interval is the percentile "
                "one."
            )
        if extreme_labels:
            notes.append(
                f"For {format_names(dict.fromkeys(extreme_labels))}, a BCa bound is the most "
                "extreme replicate. Raise b, or use percentile intervals."
            )
        return notes

    @property
    def _shows_differences(self) -> bool:
        term_count = len(self.metadata.term_labels)
        return self.run.shows_differences and 1 < term_count <= MAX_TERMS_PRINTED_IN_PAIRS

    def build_view(self) -> ResultView:
        tables = self._build_tables(self.run.shows_differences)
        if self.run.shows_ranks:
            tables["ranks"] = self.ranks.rename(
                columns={"estimate": "rank", "lower": "lower_rank", "upper": "upper_rank"}
            )
        metadata = self.run.describe_run() | {"bty": self.bty} | self._describe_intervals(tables)
        title = "Relative importance with intervals"
        return ResultView(
            title,
            metadata,
            tables,
            self.notes,
            partial(self._build_summary, tables),
            decimals=_SUMMARY_DECIMALS,
        )


@dataclass(frozen=True, eq=False, repr=False)
class PooledIntervals(IntervalResult):
    """The result of `mianalyze_relimp`. `runs` has each imputation's bootstrap."""

    runs: tuple[BootRun, ...]

    @property
    def seed(self) -> int | RandomStream:
        """The value of `seed` that repeats the call."""
        return self.runs[0].seed

    def list_runs(self) -> tuple[BootRun, ...]:
        return self.runs

    def compute_interval(self, key: str, transform: ShareTransform) -> IntervalEstimate:
        if transform is RANKS:
            raise RelimpError("Rubin's rules give no intervals for ranks. Use `differences`.")
        pooled = self.collect_replicates(key, transform).pooled_estimate
        return IntervalEstimate(pooled.estimate, pooled.compute_bounds(self.levels))

    def to_frame(self) -> pd.DataFrame:
        """Return the shares and their intervals, with standard errors and degrees of freedom."""
        names = self.estimates.request.names
        pooled = [
            self.collect_replicates(metric, IDENTITY).pooled_estimate
            for metric in names
            for _ in self.levels
        ]
        standard_errors, degrees_of_freedom = np.hstack([estimate[1:] for estimate in pooled])
        return super().to_frame().assign(se=standard_errors, df=degrees_of_freedom)

    def build_view(self) -> ResultView:
        metadata = self.runs[0].describe_run() | self.describe_fit()
        metadata |= {
            "seed": self.runs[0].seed_record.format_seed(),
            "imputations": len(self.runs),
            "degenerate": sum(run.degenerate for run in self.runs),
        }
        tables = self._build_tables(shows_differences=True)
        metadata |= self._describe_intervals(tables)
        title = "Relative importance, pooled by Rubin's rules"
        return ResultView(
            title,
            metadata,
            tables,
            self.estimate.notes,
            partial(self._build_summary, tables),
            decimals=_SUMMARY_DECIMALS,
        )


@dataclass(frozen=True, eq=False, repr=False)
class NoiseTest(ModelResult):
    """The result of `noise_test`. Each estimate is a term's share minus that of the noise."""

    degenerate: int
    _seed_record: SeedRecord
    _run_metadata: frozendict[str, Any]
    _notes: tuple[str, ...]
    _table: pd.DataFrame

    @property
    def seed(self) -> int | RandomStream:
        """The value of `seed` that repeats the call."""
        return self._seed_record.get_seed()

    @property
    def significant(self) -> pd.Series[bool]:
        """For the first metric and level, whether each term's share exceeds the noise's."""
        return self._table.head(len(self.metadata.term_labels)).set_index("term")["significant"]

    def to_frame(self) -> pd.DataFrame:
        return self._table.copy()

    def build_view(self) -> ResultView:
        title, tables = "Shares less that of a noise predictor", {"test": self.to_frame()}
        return self.metadata.annotate_view(
            ResultView(title, dict(self._run_metadata), tables, list(self._notes))
        )

    def build_chart(self) -> BarChart:
        table = select_first_group(self._table)
        note = f"The lines are {100 * table['level'].iloc[0]:g}% intervals."
        return BarChart(
            table.assign(label=table["term"], series=table["metric"]),
            f"Test against noise: {self.metadata.response_label}",
            "Share minus that of a noise predictor",
            **self.metadata.build_chart_options(note),
        )
