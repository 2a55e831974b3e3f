"""Compute what the report shows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from relimp_port.api.cross_validation import CrossValidator
from relimp_port.api.dominance import create_dominance_estimator
from relimp_port.api.estimation import Estimator
from relimp_port.design.sources import DataSource
from relimp_port.errors import RelimpError
from relimp_port.metrics.request import MetricRequest
from relimp_port.resampling.folds import FoldUnits
from relimp_port.results.attributes import IDENTITY
from relimp_port.results.dominance import Dominance
from relimp_port.results.importance import Importance
from relimp_port.results.interval_base import IntervalResult
from relimp_port.results.interval_tables import PERCENTS, reverse_differences, select_first_group
from relimp_port.results.segment_intervals import SegmentIntervals, compute_relative_gaps

MAX_COMPARED_TERMS, MAX_COMPARED_SEGMENTS = 100, 30
# With more replicates whose total is not positive, percentages have no meaningful interval.
_MAX_UNDEFINED_FRACTION = 0.025
_MAX_SCALE_POINTS, _MIN_RATED_TERMS = 101, 3


@dataclass(frozen=True, eq=False)
class ModelAnalysis:
    """The model of all rows, or of one segment. The scores are NaN if cross-validation failed."""

    intervals: IntervalResult
    r2_cv: float
    predictive_r2: float
    fold_count: int
    holds_out_clusters: bool

    @property
    def is_cross_validated(self) -> bool:
        return self.fold_count > 0

    @property
    def metric(self) -> str:
        return self.intervals.estimates.request.names[0]

    @property
    def fails_out_of_sample(self) -> bool:
        return self.r2_cv <= 0 or self.predictive_r2 <= 0

    @cached_property
    def has_percentages(self) -> bool:
        shares = self.intervals.collect_replicates(self.metric, IDENTITY)
        percents = shares.transform(PERCENTS.apply)
        is_undefined = np.isnan(percents.replicates) & ~np.isnan(shares.replicates)
        has_estimates = not np.isnan(percents.estimates).any()
        return has_estimates and bool(is_undefined.mean() <= _MAX_UNDEFINED_FRACTION)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each term, in descending order of the first metric."""
        intervals = self.intervals
        profiles = [run.metadata.profile.table for run in intervals.list_runs()]
        table = pd.DataFrame(
            np.mean(profiles, axis=0), intervals.metadata.term_index, profiles[0].columns
        )
        table["direction"] = np.trunc(table["direction"])  # Mixed unless all imputations agree.
        for prefix, transform in [("", IDENTITY), ("percent_", PERCENTS)]:
            estimate, bounds = intervals.compute_interval(self.metric, transform)
            table[prefix.rstrip("_") or "share"] = estimate
            table[f"{prefix}lower"], table[f"{prefix}upper"] = bounds[:, 0]
        return table.sort_values("share", ascending=False, kind="stable")

    @cached_property
    def is_ahead(self) -> pd.DataFrame | None:
        """Whether the row's share significantly exceeds the column's; None if not compared."""
        if not 1 < len(index := self.table.index) <= MAX_COMPARED_TERMS:
            return None
        pairs = select_first_group(self.intervals.differences).query("significant")
        first, second = (index.get_indexer(pd.Index(pairs[name])) for name in ("term", "other"))
        matrix = np.zeros((len(index), len(index)), dtype=bool)
        matrix[np.minimum(first, second), np.maximum(first, second)] = True
        return pd.DataFrame(matrix, index, index)

    def find_rated_terms(self) -> list[str]:
        """Return the largest set of terms that have whole-number ratings on one scale."""
        model = self.intervals.list_runs()[0].fitted_model
        if model.sample is None:
            return []
        terms_by_maximum: dict[float, list[str]] = {}
        for term in model.terms.shared:
            if not np.isnan(self.table["mean"][term.label]):
                values = pd.Series(model.sample.columns[term.columns[0]]).dropna().unique()
                is_rating = 2 < len(values) <= _MAX_SCALE_POINTS and not (values % 1).any()
                if is_rating:
                    terms_by_maximum.setdefault(values.max(), []).append(term.label)
        terms = max(terms_by_maximum.values(), key=len, default=[])
        return terms if len(terms) >= _MIN_RATED_TERMS else []


def analyze_model(
    sources: Sequence[DataSource], intervals: IntervalResult, k: int, seed: int
) -> ModelAnalysis:
    """Cross-validate the model. `sources` has one source for each imputation."""
    scores = []
    try:
        for source, run in zip(sources, intervals.list_runs(), strict=True):
            fold_count = min(k, FoldUnits.from_model(source, run.fitted_model).count)
            scores.append(CrossValidator(source, seed).score_model(run.fitted_model, fold_count))
    except RelimpError:
        return ModelAnalysis(intervals, np.nan, np.nan, 0, False)
    r2_cv, predictive_r2 = np.mean([(s.r2_cv, s.predictive_r2) for s in scores], axis=0).tolist()
    return ModelAnalysis(intervals, r2_cv, predictive_r2, scores[0].k, scores[0].holds_out_clusters)


def compute_relative_weights(intervals: IntervalResult) -> pd.Series[float]:
    estimator = Estimator(Importance, MetricRequest.from_options("genizi"))
    weights = [estimator.estimate_model(run.fitted_model).genizi for run in intervals.list_runs()]
    return pd.concat(weights, axis=1).mean(axis=1)


def compute_dominance(intervals: IntervalResult, seed: int) -> Dominance | None:
    """Return None for one term, and for imputations, whose relations cannot be pooled."""
    if len(runs := intervals.list_runs()) > 1 or len(intervals.metadata.term_labels) < 2:
        return None
    request = intervals.estimates.request
    estimator = create_dominance_estimator(request.method, request.tol, seed)
    return estimator.estimate_model(runs[0].fitted_model)


@dataclass(frozen=True, eq=False)
class SegmentAnalysis:
    segments: SegmentIntervals[IntervalResult]
    models: dict[Hashable, ModelAnalysis]

    @cached_property
    def comparable_keys(self) -> list[Hashable]:
        """The segments whose models predict. The shares of the others are mostly noise."""
        return [key for key, model in self.models.items() if not model.fails_out_of_sample]

    @cached_property
    def is_percent(self) -> bool:
        keys = self.comparable_keys or self.models
        return all(self.models[key].has_percentages for key in keys)

    @property
    def is_compared(self) -> bool:
        return 1 < len(self.comparable_keys) <= MAX_COMPARED_SEGMENTS

    def get_share(self, key: Hashable, term: str) -> float:
        return float(self.models[key].table["percent" if self.is_percent else "share"][term])

    @cached_property
    def significant_differences(self) -> pd.DataFrame:
        """The clearest first. In each row, the share in `segment` exceeds that in `other`."""
        keys = self.comparable_keys if self.is_compared else []
        index = self.segments.index[[key in keys for key in self.segments]]
        compared = replace(self.segments, _index=index, _parts=[self.segments[key] for key in keys])
        table = compared.percent_differences if self.is_percent else compared.differences
        table = select_first_group(table).query("significant")
        table = table.loc[compute_relative_gaps(table).sort_values(ascending=False).index]
        is_reversed = (table["estimate"] < 0).to_numpy()
        return reverse_differences(table, is_reversed).assign(
            segment=table["segment"].mask(is_reversed, table["other"]),
            other=table["other"].mask(is_reversed, table["segment"]),
        )
