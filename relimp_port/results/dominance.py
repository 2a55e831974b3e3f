"""The results of `dominance` and `boot_dominance`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relimp_port import limits
from relimp_port.arrays import BoolArray, FloatArray
from relimp_port.kernels.blas import limit_blas_threads
from relimp_port.metrics import dominance
from relimp_port.model.batch import ModelBatch
from relimp_port.progress import track_progress
from relimp_port.rendering.plots import BarChart, Chart, GainChart, RelationMatrix
from relimp_port.rendering.view import ResultView
from relimp_port.resampling.r_random import RandomStream, SeedRecord
from relimp_port.results.base import ModelResult
from relimp_port.results.estimates import EstimateResult
from relimp_port.results.share_charts import build_fit_options, build_share_chart

_MAX_TERMS_PRINTED_IN_PAIRS = 60


@dataclass(frozen=True, eq=False, repr=False)
class Dominance(EstimateResult):
    """The result of `dominance`."""

    @property
    def seed(self) -> int | None:
        """The seed of the sampled orders; None for exact results."""
        return self.order_seed

    @property
    def general(self) -> pd.Series[float]:
        """Each term's mean gain over all model sizes, which is LMG."""
        return self.metadata.build_series(self.estimates.arrays["lmg"], "general")

    @property
    def conditional(self) -> pd.DataFrame:
        """Each term's mean gain by the size of the model that includes it.

        It is NaN at the sizes where the hierarchy does not let the term enter.
        """
        gains = self.estimates.arrays["mean_gains"]
        sizes = pd.RangeIndex(1, len(gains) + 1, name="size")
        return pd.DataFrame(gains, self.metadata.term_index, sizes, copy=True)

    @property
    def complete(self) -> pd.DataFrame:
        """True where the row's term adds more than the column's to every submodel."""
        index = self.metadata.term_index
        return pd.DataFrame(self._complete_relation, index, index.rename("other"), copy=True)

    @cached_property
    @limit_blas_threads
    def _complete_relation(self) -> BoolArray:
        scorer = ModelBatch(self.estimates.models[0]).build_scorer()
        with track_progress("Complete dominance") as report_progress:
            return np.asarray(dominance.compute_complete_dominance(scorer, report_progress)[0])

    @property
    def _includes_complete(self) -> bool:
        term_count = len(self.metadata.term_labels)
        return not self.estimates.is_sampled and term_count <= limits.COMPLETE_DOMINANCE_TERMS

    @property
    def notes(self) -> list[str]:
        if self._includes_complete:
            return []
        return ["Complete dominance was not tested: there are too many submodels."]

    def compute_relations(self) -> dict[str, BoolArray]:
        """For each kind that is feasible, return whether the row term dominates the column's."""
        arrays = self.estimates.arrays
        relations = {
            "general": dominance.compute_general_dominance(arrays["lmg"][None])[0],
            "conditional": dominance.compute_conditional_dominance(arrays["mean_gains"][None])[0],
        }
        if self._includes_complete:
            relations["complete"] = self._complete_relation.copy()
        return relations

    def _find_strongest_relations(self) -> NDArray[np.str_]:
        relations = self.compute_relations()
        return np.select(list(relations.values())[::-1], list(relations)[::-1], "")

    @property
    def pairs(self) -> pd.DataFrame:
        """Each pair in which `term` dominates `other`, with the strongest kind that holds."""
        kinds = self._find_strongest_relations()
        order = np.argsort(-self.estimates.arrays["lmg"], kind="stable")
        terms, others = (order[indices] for indices in np.nonzero(kinds[np.ix_(order, order)]))
        labels = np.array(self.metadata.term_labels, dtype=object)
        return pd.DataFrame(
            {"term": labels[terms], "other": labels[others], "dominance": kinds[terms, others]}
        )

    def compute_columns(self, arrays: Mapping[str, FloatArray]) -> dict[str, FloatArray]:
        columns = {"general": arrays["lmg"]}
        if "lmg_se" in arrays:
            columns["general_se"] = arrays["lmg_se"]
        gains = np.moveaxis(arrays["mean_gains"], -1, 0)
        return columns | {f"size_{size}": values for size, values in enumerate(gains, 1)}

    def build_view(self) -> ResultView:
        tables = {"gains": self.to_frame()}
        if len(self.metadata.term_labels) <= _MAX_TERMS_PRINTED_IN_PAIRS:
            tables["pairs"] = self.pairs
        return self.metadata.annotate_view(
            ResultView("Dominance analysis", self.describe_fit(), tables, self.notes)
        )

    def build_chart(self) -> BarChart:
        return build_share_chart(self, "General dominance", {"lmg": self.estimates.arrays["lmg"]})

    def build_gain_chart(self) -> GainChart:
        title = f"Gain by model size: {self.metadata.response_label}"
        axis_label = f"Mean gain in {self.estimates.statistic.symbol}"
        return GainChart(self.conditional, title, axis_label, **build_fit_options(self))

    def build_relation_matrix(self) -> RelationMatrix:
        index = self.metadata.term_index
        table = pd.DataFrame(self._find_strongest_relations(), index, index)
        return RelationMatrix(
            table,
            f"Dominance: {self.metadata.response_label}",
            "",
            **build_fit_options(self, *self.notes),
        )

    def list_chart_builders(self) -> dict[str, Callable[[], Chart]]:
        builders = {"gains": self.build_gain_chart, "relations": self.build_relation_matrix}
        return super().list_chart_builders() | builders


@dataclass(frozen=True, eq=False, repr=False)
class Reproducibility(ModelResult):
    """The result of `boot_dominance`."""

    b: int
    degenerate: int
    _seed_record: SeedRecord
    _table: pd.DataFrame

    @property
    def seed(self) -> int | RandomStream:
        """The value of `seed` that repeats the call."""
        return self._seed_record.get_seed()

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each kind and pair, with the higher-ranked term first.

        `holds` is whether `term` dominates `other` in the data. `dominates`, `dominated` and
        `neither` are fractions of the replicates, and `reproducibility` is the fraction
        that has the data's outcome.
        """
        return self._table.copy()

    def build_view(self) -> ResultView:
        entries = {
            "b": self.b,
            "seed": self._seed_record.format_seed(),
            "degenerate": self.degenerate,
        }
        metadata = self.metadata.to_dict() | entries
        return ResultView("Reproducibility of dominance", metadata, {"pairs": self.to_frame()})

    def build_chart(self) -> BarChart:
        table, labels = self._table, dict(self.metadata.profile.labels)
        rows = table.assign(
            label=table["term"].map(labels) + " > " + table["other"].map(labels),
            series=table["kind"],
            estimate=100 * table["dominates"],
        )
        title = f"Reproducibility of dominance: {self.metadata.response_label}"
        caption = self.metadata.format_base()
        return BarChart(
            rows, title, "% of the replicates", caption=caption, value_format="{:.0f}%", top=15
        )
