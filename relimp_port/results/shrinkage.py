"""The result of `shrinkage`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from relimp_port.arrays import FloatArray
from relimp_port.rendering.plots import BarChart
from relimp_port.rendering.view import ResultView
from relimp_port.resampling.r_random import RandomStream, SeedRecord
from relimp_port.results.base import ModelResult


@dataclass(frozen=True, eq=False, repr=False)
class Shrinkage(ModelResult):
    """The result of `shrinkage`. With repeats, each value is their mean."""

    r2: float
    r2_kind: str
    k: int
    holds_out_clusters: bool
    _seed_record: SeedRecord | None
    _scores: FloatArray

    @property
    def seed(self) -> int | RandomStream | None:
        """The value of `seed` that repeats the call; None if the folds are not random."""
        return None if self._seed_record is None else self._seed_record.get_seed()

    @property
    def r2_cv(self) -> float:
        """The fit statistic of the held-out predictions.

        For a linear model, that is their squared correlation with the response, with its sign.
        """
        return float(self._scores[:, 0].mean())

    @property
    def predictive_r2(self) -> float:
        """1 - PRESS / SST for a linear model, and otherwise `r2_cv`."""
        return float(self._scores[:, 1].mean())

    @property
    def change(self) -> float:
        return self.r2 - self.r2_cv

    @property
    def r2_cv_sd(self) -> float | None:
        """The standard deviation of `r2_cv` over the repeats; None for a single one."""
        return float(self._scores[:, 0].std(ddof=1)) if len(self._scores) > 1 else None

    @property
    def repeats(self) -> pd.DataFrame:
        """`r2_cv` and `predictive_r2` for each repeat."""
        index = pd.RangeIndex(1, len(self._scores) + 1, name="repeat")
        return pd.DataFrame(self._scores, index, ["r2_cv", "predictive_r2"], copy=True)

    def to_frame(self) -> pd.DataFrame:
        names = ["r2", "r2_cv", "change", "predictive_r2", *["r2_cv_sd"] * (len(self._scores) > 1)]
        return pd.DataFrame({name: [getattr(self, name)] for name in names})

    def build_view(self) -> ResultView:
        metadata = self.metadata.to_dict() | {
            "r2_kind": self.r2_kind,
            "k": self.k,
            "repeats": len(self._scores) if len(self._scores) > 1 else None,
            "seed": self._seed_record and self._seed_record.format_seed(),
        }
        notes = ["Each fold holds out whole clusters."] * self.holds_out_clusters
        if self.r2_cv < 0:
            notes.append("A negative r2_cv means that the model does not predict new rows.")
        return ResultView("Cross-validated R²", metadata, {"shrinkage": self.to_frame()}, notes)

    def build_chart(self) -> BarChart:
        scores = np.c_[np.full(len(self._scores), self.r2), self._scores]
        labels = ["Fitted", "Cross-validated", "Predictive"]
        table = pd.DataFrame({"label": labels, "series": "", "estimate": scores.mean(axis=0)})
        caption = self.metadata.format_base()
        if len(scores) > 1:
            table = table.assign(lower=scores.min(axis=0), upper=scores.max(axis=0))
            caption += f" The lines are the ranges over {len(scores):,} repeats."
        title = f"{self.k:,}-fold cross-validation: {self.metadata.response_label}"
        axis_label = "R²" if self.r2_kind == "ordinary" else f"R² ({self.r2_kind})"
        return BarChart(table, title, axis_label, caption=caption, sort=False)
