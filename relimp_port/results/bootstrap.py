"""The result of `boot_relimp`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from relimp_port.arrays import FloatArray
from relimp_port.kernels.blas import limit_blas_threads
from relimp_port.model.model import Model
from relimp_port.rendering.plots import BarChart
from relimp_port.rendering.view import ResultView
from relimp_port.resampling.influence import Influence, InfluenceEstimator
from relimp_port.resampling.plans import NORMAL_THEORY
from relimp_port.resampling.r_random import RandomStream, SeedRecord
from relimp_port.results.base import ModelResult
from relimp_port.results.estimates import freeze_arrays
from relimp_port.results.importance import Importance


@dataclass(frozen=True, eq=False, repr=False)
class BootRun(ModelResult):
    """The result of `boot_relimp`. `booteval_relimp` computes intervals from it.

    Attributes
    ----------
    estimate : Importance
        The metrics on the data itself.
    degenerate : int
        The number of resamples that lost a level, were singular or had a constant response.
    """

    estimate: Importance
    b: int
    degenerate: int
    replicate_arrays: frozendict[str, FloatArray]
    variance_factor: float
    seed_record: SeedRecord
    _influence_estimator: InfluenceEstimator
    shows_ranks: bool = True
    shows_differences: bool = True

    @property
    def seed(self) -> int | RandomStream:
        """The value of `seed` that repeats the call."""
        return self.seed_record.get_seed()

    @property
    def resampling(self) -> str:
        """The name of the resampling plan, such as "case" or "Rao-Wu survey"."""
        return self._influence_estimator.plan_name

    @property
    def fitted_model(self) -> Model:
        return self._influence_estimator.model

    @property
    def metric_names(self) -> list[str]:
        return self.estimate.estimates.request.names

    @property
    def replicates(self) -> dict[str, pd.DataFrame]:
        """For each metric, a row for each replicate; NaN where the metric is undefined."""
        columns = self.metadata.term_index
        return {
            metric: pd.DataFrame(self.replicate_arrays[metric], columns=columns, copy=True)
            for metric in self.metric_names
        }

    @cached_property
    @limit_blas_threads
    def influence(self) -> Influence:
        method, arrays = self._influence_estimator.estimate_influence(dict(self.replicate_arrays))
        return Influence(method, freeze_arrays(dict(arrays)))

    def describe_run(self) -> dict[str, Any]:
        return self.estimate.describe_fit() | {
            "resampling": self.resampling,
            "b": self.b,
            "seed": self.seed_record.format_seed(),
            "degenerate": self.degenerate,
        }

    @property
    def notes(self) -> list[str]:
        notes = self.estimate.notes + self.degeneracy_notes
        if self._influence_estimator.tolerance is not None:
            notes.append("LMG in each replicate comes from sampled orders.")
        if self.resampling == NORMAL_THEORY:
            notes.append("Normal-theory intervals: they assume multivariate normal data.")
        return notes

    @property
    def degeneracy_notes(self) -> list[str]:
        counts = {m: np.isnan(self.replicate_arrays[m][:, 0]).sum() for m in self.metric_names}
        excluded = ", ".join(f"{count:,} for {metric}" for metric, count in counts.items() if count)
        if not self.degenerate and not excluded:
            return []
        handling = (
            f"Left out as undefined: {excluded}."
            if excluded
            else "They still have shares, and are kept."
        )
        return [
            f"{self.degenerate:,} of {self.b:,} resamples were degenerate (a level or an outcome "
            f"missing, dependent columns, separation, or no covariance estimate). {handling}"
        ]

    def to_frame(self) -> pd.DataFrame:
        tables = []
        for metric in self.metric_names:
            estimate = self.estimate.estimates.arrays[metric]
            replicates = self.replicate_arrays[metric]
            columns = {
                "metric": metric,
                "term": self.metadata.term_labels,
                "estimate": estimate,
                "bias": np.nanmean(replicates, axis=0) - estimate,
                "se": np.nanstd(replicates, axis=0, ddof=1) * np.sqrt(self.variance_factor),
            }
            tables.append(pd.DataFrame(columns))
        return pd.concat(tables, ignore_index=True)

    def build_view(self) -> ResultView:
        title, tables = "Bootstrap of relative importance", {"shares": self.to_frame()}
        return self.metadata.annotate_view(
            ResultView(title, self.describe_run(), tables, self.notes)
        )

    def build_chart(self) -> BarChart:
        return self.estimate.build_chart()
