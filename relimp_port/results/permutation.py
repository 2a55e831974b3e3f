"""The result of `permutation_test`."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from relimp_port.arrays import FloatArray
from relimp_port.rendering.plots import BarChart
from relimp_port.rendering.view import ResultView
from relimp_port.resampling.permutations import PValues
from relimp_port.resampling.r_random import RandomStream, SeedRecord
from relimp_port.results.base import ModelResult, build_term_index
from relimp_port.results.segment_display import (
    MAX_STACKED_ROWS,
    SIGNIFICANCE_MARK,
    SUMMARY_NOTE_PREFIX,
)
from relimp_port.results.segments import Segments

R2_LABEL = "R²"

_MAX_PRINTED_ROWS, _MAX_ROWS_IN_SEGMENT_SUMMARY = 40, 20
_SIGNIFICANCE_LEVEL = 0.05


def _select_most_significant(table: pd.DataFrame, row_count: int) -> pd.DataFrame:
    return table.sort_values(["p_adjusted", "estimate"], ascending=[True, False]).head(row_count)


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest(ModelResult):
    """The result of `permutation_test`. `responses` is None for a single response."""

    metric: str
    b: int
    _responses: pd.Index | None
    skipped: frozendict[Hashable, str]
    _seed_record: SeedRecord | None
    _estimates: FloatArray
    _p_values: PValues
    _axis_label: str

    @property
    def responses(self) -> pd.Index | None:
        return None if self._responses is None else self._responses.copy(deep=True)

    @property
    def seed(self) -> int | RandomStream | None:
        """The value of `seed` that repeats the call; None with your own `permutations`."""
        return None if self._seed_record is None else self._seed_record.get_seed()

    def to_frame(self) -> pd.DataFrame:
        """Return `term`, `estimate`, `p_value` and `p_adjusted`, with a last row for R²."""
        labels = build_term_index([*self.metadata.term_labels, R2_LABEL])
        columns = {
            "term": labels.take(np.tile(range(len(labels)), len(self._estimates))),
            "estimate": self._estimates.ravel(),
            "p_value": self._p_values.unadjusted.ravel(),
            "p_adjusted": self._p_values.adjusted.ravel(),
        }
        table = pd.DataFrame(columns, copy=True)
        if self._responses is not None:
            table.insert(0, "response", self._responses.repeat(len(labels)))
        return table

    def _select_printed_rows(self) -> pd.DataFrame:
        table = self.to_frame()
        if self._responses is None or len(table) <= _MAX_PRINTED_ROWS:
            return table
        return _select_most_significant(table, _MAX_PRINTED_ROWS)

    def build_view(self) -> ResultView:
        metadata = self.metadata.to_dict()
        if self._responses is not None:
            metadata = {"responses": len(self._responses), "always": metadata["always"]}
        metadata |= {
            "metric": self.metric,
            "permutations": self.b,
            "seed": self._seed_record and self._seed_record.format_seed(),
        }
        beyond = ", beyond the terms adjusted for" * bool(self.metadata.always_labels)
        notes = [f"The null hypothesis is that the response is unrelated to all terms{beyond}."]
        notes.append("It assumes exchangeable rows: independent, and of equal variance.")
        return ResultView(
            "Permutation test",
            metadata,
            {"test": self.to_frame()},
            notes,
            lambda: {
                "test": self.metadata.annotate_table(
                    self._select_printed_rows(), self.responses is None
                )
            },
        )

    def build_chart(self) -> BarChart:
        table, metadata = self._select_printed_rows(), self.metadata
        table = table.assign(series="", suffix=table["p_adjusted"].map(", p = {:.2g}".format))
        options = metadata.build_chart_options("The p-values are adjusted for multiple tests.")
        if self._responses is None:
            title = f"Permutation test: {metadata.response_label}"
            directions = table["term"].map(metadata.profile.table["direction"])
            table = table.assign(label=table["term"], direction=directions)
        else:  # The base size and the directions in `metadata` are those of one response.
            title = "Permutation test"
            terms = table["term"].map(lambda term: metadata.profile.labels.get(term, term))
            table = table.assign(label=table["response"].astype(str) + ": " + terms)
            options["caption"] = options["caption"].removeprefix(metadata.format_base()).strip()
        return BarChart(table, title, self._axis_label, **options)


@dataclass(frozen=True, eq=False, repr=False)
class PermutationSegments(Segments[PermutationTest]):
    """The result of `permutation_test` with `by`. Its summaries keep the p-values."""

    def build_view(self) -> ResultView:
        view = super().build_view()
        notes = [note for note in view.notes if not note.startswith(SUMMARY_NOTE_PREFIX)]
        notes.append("p_adjusted holds within one segment; it is not adjusted over segments.")
        if len(view.tables["test"]) <= MAX_STACKED_ROWS:
            return replace(view, notes=notes)
        return replace(view, notes=notes, summary=lambda: self._summarize(view.tables["test"]))

    def _summarize(self, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
        terms, metadata = table["term"], self._get_metadata(0)
        estimates = table["estimate"].groupby(terms, sort=False)
        counts = pd.DataFrame({"tests": estimates.size(), "median_estimate": estimates.median()})
        for name in ("p_value", "p_adjusted"):
            is_significant = table[name] <= _SIGNIFICANCE_LEVEL
            counts[f"{name}<={_SIGNIFICANCE_LEVEL}"] = is_significant.groupby(terms).sum()
        rows = _select_most_significant(table, _MAX_ROWS_IN_SEGMENT_SUMMARY)
        rows = rows.drop(columns="nobs", errors="ignore")
        if self._index.nlevels == 1:
            key = self._index.name
            rows[key] = rows[key].map(self.label_keys(rows[key].unique()).get)
        return {
            "counts": metadata.annotate_table(counts, has_directions=False),
            f"{len(rows)}_smallest_p-values": rows,
        }

    def build_bar_chart(self) -> BarChart:
        bars = super().build_bar_chart()
        marks = np.where(bars.table["p_adjusted"] <= _SIGNIFICANCE_LEVEL, SIGNIFICANCE_MARK, "")
        legend = f"{SIGNIFICANCE_MARK}: adjusted p ≤ {_SIGNIFICANCE_LEVEL} within the segment."
        caption = f"{bars.caption.strip()} {legend}"
        return replace(bars, table=bars.table.assign(suffix=marks), caption=caption)
