"""The result of `commonality`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from relimp_port.arrays import FloatArray
from relimp_port.metrics.commonality import COMMONALITY, sum_common_parts, sum_unique_parts
from relimp_port.metrics.shares import MIN_DECOMPOSABLE_R2
from relimp_port.rendering.plots import BarChart, UpSetChart
from relimp_port.rendering.view import ResultView
from relimp_port.resampling.r_random import RandomStream
from relimp_port.results.attributes import IDENTITY, ShareTransform
from relimp_port.results.base import build_bar_table, build_term_index
from relimp_port.results.estimates import EstimateResult
from relimp_port.results.intervals import Intervals
from relimp_port.results.share_charts import build_fit_options

_MAX_PRINTED_COMBINATIONS, _MAX_COMPARED_COMBINATIONS = 31, 15
_UNIQUE = ShareTransform("unique", sum_unique_parts)
_COMMON = ShareTransform("common", sum_common_parts)


@dataclass(frozen=True, eq=False, repr=False)
class Commonality(EstimateResult):
    """The result of `commonality`. With `b`, its tables have bootstrap bounds."""

    _intervals: Intervals | None = None

    @property
    def _values(self) -> FloatArray:
        return self.estimates.arrays[COMMONALITY.name]

    @property
    def seed(self) -> int | RandomStream | None:
        """The value of `seed` that repeats the bootstrap; None without one."""
        return None if self._intervals is None else self._intervals.seed

    @property
    def coefficients(self) -> pd.Series[float]:
        """The part of R² that belongs to exactly each combination. A suppressor's is negative."""
        labels = [""]
        for term in self.metadata.term_labels:
            labels += [f"{label}, {term}" if label else term for label in labels]
        index = build_term_index(labels[1:], "combination")
        return pd.Series(self._values, index, name="coefficient", copy=True)

    @property
    def unique(self) -> pd.Series[float]:
        """The part of R² that only each term explains."""
        return self.metadata.build_series(_UNIQUE.apply(self._values), "unique")

    @property
    def common(self) -> pd.Series[float]:
        """The part of R² that each term explains together with others."""
        return self.metadata.build_series(_COMMON.apply(self._values), "common")

    def _compute_bounds(self, transform: ShareTransform) -> dict[str, FloatArray]:
        if self._intervals is None:
            return {}
        lower, upper = self._intervals.compute_interval(COMMONALITY.name, transform).bounds[:, 0]
        prefix = transform.suffix and f"{transform.suffix}_"
        return {f"{prefix}lower": lower, f"{prefix}upper": upper}

    @property
    def terms(self) -> pd.DataFrame:
        """Each term's unique and common parts, and their total: its R² alone."""
        table = self.unique.to_frame().assign(**self._compute_bounds(_UNIQUE), common=self.common)
        return table.assign(**self._compute_bounds(_COMMON), total=self.unique + self.common)

    def to_frame(self) -> pd.DataFrame:
        """Return each combination's coefficient, and its percent of the shared R²."""
        table = self.coefficients.to_frame().assign(**self._compute_bounds(IDENTITY))
        if self.r2_decomp > MIN_DECOMPOSABLE_R2:
            table["percent"] = 100 * self._values / self.r2_decomp
        return table

    def build_view(self) -> ResultView:
        metadata, notes = self.describe_fit(), []
        if (intervals := self._intervals) is not None:
            metadata = intervals.run.describe_run()
            metadata |= {"bty": intervals.bty, "level": f"{100 * intervals.levels[0]:g}%"}
            notes = intervals.run.notes
        tables = {"coefficients": self.to_frame(), "terms": self.terms}

        def build_summary() -> dict[str, pd.DataFrame]:
            table = tables["coefficients"]
            if len(table) > _MAX_PRINTED_COMBINATIONS:
                table = table.loc[
                    table["coefficient"].abs().nlargest(_MAX_PRINTED_COMBINATIONS).index
                ]
            return {"coefficients": table, "terms": self.metadata.annotate_table(tables["terms"])}

        return ResultView("Commonality analysis", metadata, tables, notes, build_summary)

    def build_bar_chart(self) -> BarChart:
        labels = self.metadata.profile.labels
        return BarChart(
            build_bar_table(list(self.coefficients.index), {"": self._values}),
            f"Commonality: {self.metadata.response_label}",
            f"Part of {self.estimates.statistic.symbol}",
            labels=frozendict({t: f"{t}: {text}" for t, text in labels.items() if text != t}),
            top=_MAX_COMPARED_COMBINATIONS,
        )

    def build_chart(self) -> UpSetChart:
        table = self.to_frame().rename(columns={"coefficient": "estimate"}).reset_index(drop=True)
        masks, bits = np.arange(1, len(table) + 1), np.arange(len(self.metadata.term_labels))
        membership = pd.DataFrame(masks[:, None] >> bits & 1 == 1, columns=self.metadata.term_index)
        axis_label = f"Part of {self.estimates.statistic.symbol}"
        title = f"Commonality: {self.metadata.response_label}"
        return UpSetChart(
            table, title, axis_label, membership=membership, **build_fit_options(self)
        )
