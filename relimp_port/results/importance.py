"""The results of `calc_relimp` and `relweights`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from relimp_port.arrays import FloatArray
from relimp_port.metrics.shares import MIN_DECOMPOSABLE_R2
from relimp_port.rendering.plots import BarChart, Chart
from relimp_port.rendering.view import ResultView
from relimp_port.results.attributes import DIFFERENCES, RANKS, ShareAttributes, ShareTransform
from relimp_port.results.base import build_term_index
from relimp_port.results.estimates import EstimateResult
from relimp_port.results.share_charts import build_performance_matrix, build_share_chart


@dataclass(frozen=True, eq=False, repr=False)
class ShareResult(EstimateResult, ShareAttributes["pd.Series[float]"]):
    """Each requested metric is a Series by term, such as `lmg`.

    Its ranks are `lmg_rank`, and its pairwise differences `lmg_diff`.
    """

    def get_shares(self, metric: str, transform: ShareTransform) -> pd.Series[float]:
        values = transform.apply(self.estimates.get_shares(metric))
        index = transform.build_index(self.metadata.term_labels)
        return pd.Series(values, index, name=metric + transform.suffix, copy=True)

    @property
    def var_y(self) -> float:
        return float(self.estimates.arrays["var_y"])

    @property
    def rela(self) -> bool:
        return self.estimates.request.rela

    @property
    def lmg_se(self) -> pd.Series[float]:
        """The standard error from sampling orders; zero for exact LMG."""
        errors = self.estimates.arrays.get("lmg_se", np.zeros(len(self.metadata.term_labels)))
        return self.metadata.build_series(errors, "lmg_se")

    @property
    def ave_coeffs(self) -> pd.DataFrame:
        """Each column's mean coefficient by model size; NaN where the hierarchy has no model."""
        coefficients, model = self.estimates.average_coefficients, self.estimates.models[0]
        index = build_term_index([model.column_names[column] for column in model.terms.columns])
        sizes = pd.RangeIndex(1, len(model.terms) + 1, name="size")
        return pd.DataFrame(coefficients, index, sizes, copy=True)


@dataclass(frozen=True, eq=False, repr=False)
class Importance(ShareResult):
    """The result of `calc_relimp`.

    Each requested metric is a Series by term, such as `lmg`. Its ranks are `lmg_rank`, and
    its pairwise differences `lmg_diff`.
    """

    shows_ranks: bool = False
    shows_differences: bool = False

    @property
    def seed(self) -> int | None:
        """The seed of the sampled orders; None for exact results."""
        return self.order_seed

    def compute_columns(self, arrays: Mapping[str, FloatArray]) -> dict[str, FloatArray]:
        columns = {}
        for metric in self.estimates.request.metrics:
            shares = columns[metric.name] = arrays[metric.name]
            if (key := f"{metric.name}_se") in arrays:
                columns[key] = arrays[key]
            totals = shares.sum(axis=-1, keepdims=True)
            if metric.sums_to_r2 and (is_positive := totals > MIN_DECOMPOSABLE_R2).any():
                percents = 100 * shares / np.where(is_positive, totals, np.nan)
                columns[f"{metric.name}_percent"] = percents
            if self.shows_ranks:
                columns[f"{metric.name}_rank"] = RANKS.apply(shares)
        return columns

    @property
    def notes(self) -> list[str]:
        notes = [
            f"{metric} divides another R², the {statistic.kind}: "
            f"{self.estimates.get_fit_value('r2_decomp', metric):.7f}."
            for metric, statistic in self.estimates.statistics.items()
            if statistic != self.estimates.statistic
        ]
        return notes + ["Each metric is scaled to sum to 1."] * self.rela

    def build_view(self) -> ResultView:
        tables = {"shares": self.to_frame()}
        if self.shows_differences:
            names = self.estimates.request.names
            tables["differences"] = pd.DataFrame(
                {m: self.get_shares(m, DIFFERENCES) for m in names}
            )
        return self.metadata.annotate_view(
            ResultView("Relative importance", self.describe_fit(), tables, self.notes)
        )

    def build_chart(self) -> BarChart:
        shares = {name: self.estimates.arrays[name] for name in self.estimates.request.names}
        return build_share_chart(self, "Relative importance", shares, self.rela)

    def list_chart_builders(self) -> dict[str, Callable[[], Chart]]:
        builders = {"performance": lambda: build_performance_matrix(self, self.build_chart())}
        return super().list_chart_builders() | builders


@dataclass(frozen=True, eq=False, repr=False)
class RelativeWeights(EstimateResult):
    """The result of `relweights`."""

    @property
    def weights(self) -> pd.Series[float]:
        """Each term's percent of R²."""
        return self.metadata.build_series(100 * self.estimates.arrays["genizi"], "weights")

    @property
    def raw(self) -> pd.Series[float]:
        """The weights in units of R²."""
        return self.metadata.build_series(self.r2_decomp * self.estimates.arrays["genizi"], "raw")

    def compute_columns(self, arrays: Mapping[str, FloatArray]) -> dict[str, FloatArray]:
        r2_decomp = arrays[self.estimates.get_fit_key("r2_decomp")][..., None]
        return {"raw": r2_decomp * arrays["genizi"], "weights": 100 * arrays["genizi"]}

    def build_view(self) -> ResultView:
        table = self.to_frame().rename(columns={"weights": "percent"})
        return self.metadata.annotate_view(
            ResultView("Relative weights", self.describe_fit(), {"weights": table})
        )

    def build_chart(self) -> BarChart:
        shares = {"genizi": self.estimates.arrays["genizi"]}
        return build_share_chart(self, "Relative importance", shares, is_relative=True)

    def list_chart_builders(self) -> dict[str, Callable[[], Chart]]:
        builders = {"performance": lambda: build_performance_matrix(self, self.build_chart())}
        return super().list_chart_builders() | builders
