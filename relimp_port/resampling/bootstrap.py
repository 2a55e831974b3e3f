"""Choose a resampling plan, and compute on its replicates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from relimp_port import limits
from relimp_port.arrays import MemberArrays
from relimp_port.design.sources import DataSource, TableSource
from relimp_port.errors import RelimpError, validate_boolean, validate_integer
from relimp_port.families.scorer import SubsetScorer
from relimp_port.kernels.threads import split_range
from relimp_port.metrics.base import GeneratorFactory, MetricContext
from relimp_port.metrics.evaluation import concatenate_arrays, estimate_member_size
from relimp_port.metrics.request import MetricRequest
from relimp_port.metrics.shares import compute_shares
from relimp_port.model.batch import ModelBatch
from relimp_port.model.model import Model
from relimp_port.model.row_weights import ResampledWeights
from relimp_port.progress import ProgressCallback, scale_progress, track_progress
from relimp_port.resampling.plans import (
    CASE,
    NormalTheoryPlan,
    Plan,
    ReweightingPlan,
    draw_counts,
    plan_fixed_design,
)
from relimp_port.resampling.r_random import Seed, SeedRecord, resolve_random_stream
from relimp_port.resampling.survey import draw_survey_weights
from relimp_port.spec import SurveyDesign

_BLOCK_ENTRIES = 1 << 21


class Replicates(NamedTuple):
    """`degenerate_count` counts the replicates that have more defects than the data."""

    arrays: MemberArrays
    degenerate_count: int


class Resampler:
    """Draws the plans of one call. The models of a survey share one set of replicates."""

    def __init__(self, source: DataSource, b: int, seed: Seed, fixed: bool = False) -> None:
        self.b = validate_integer("b", b, 2, limits.REPLICATES)
        self.stream = resolve_random_stream(seed)
        self.seed_record = SeedRecord(self.stream)
        self._source, self._is_fixed = source, validate_boolean("fixed", fixed)
        # Responses on the same rows get the same resamples, so their differences are paired.
        self._restarts_stream, self._plan_count = source.has_many_models and not source.spec.by, 0
        self._survey_weights: tuple[ResampledWeights, float] | None = None
        if isinstance(source, TableSource) and source.dependence and source.spec.design is None:
            raise RelimpError(
                f"`model` has {source.dependence} standard errors, but its rows would be resampled "
                "as independent. Name the clusters to resample with `design`."
            )
        if self._is_fixed and source.spec.design is not None:
            raise RelimpError(
                "fixed=True resamples residuals, which ignores `design`. Use one of them."
            )

    def enforce_limits(self, model_count: int) -> None:
        """Refuse, before any work, more models than the result could hold."""
        source, advice = self._source, "Lower `b`, or analyse fewer models in one call."
        count = model_count * self.b * len(source.formula.terms)
        limits.enforce_limit(count, limits.REPLICATE_VALUES, "replicates times terms", advice)
        if isinstance(source, TableSource):
            count = (
                self.b
                * len(source.table)
                * (1 if source.responses is None else source.responses.shape[1])
            )
            limits.enforce_limit(count, limits.RESAMPLED_ROWS, "rows times replicates", advice)

    def draw_plan(self, model: Model) -> Plan:
        if self._restarts_stream and self._plan_count:
            self.stream = resolve_random_stream(self.seed_record.get_seed())
        self._plan_count += 1
        advice = "Lower `b`, or use `groups`."
        value_count = self.b * len(model.terms)
        limits.enforce_limit(value_count, limits.REPLICATE_VALUES, "replicates times terms", advice)
        if self._is_fixed:
            return plan_fixed_design(model, self.b, self.stream)
        if (design := self._source.spec.design) is not None:
            return self._draw_survey_plan(design, model)
        if model.sample is None:
            return NormalTheoryPlan(model, self.b, self.stream)
        row_count, clusters = len(model.sample), model.family.get_cluster_indices(model)
        unit_count = row_count if clusters is None else int(clusters.max()) + 1
        counts = draw_counts(self.b, unit_count, row_count, self.stream)
        name = CASE if clusters is None else "cluster"
        return ReweightingPlan(name, ResampledWeights(counts, clusters))

    def _draw_survey_plan(self, design: SurveyDesign, model: Model) -> Plan:
        rows, source = model.require_sample("`design`").row_indices, self._source
        assert isinstance(source, TableSource)
        if self._survey_weights is None:
            complete_rows = None if source.has_many_models else rows
            self._survey_weights = draw_survey_weights(
                design, source.table, complete_rows, self.b, self.stream
            )
        row_weights, variance_factor = self._survey_weights
        name = "naive survey" if design.resampling == "naive" else "Rao-Wu survey"
        if design.resampling == "naive" and design.ids is None and design.strata is None:
            name = "row"
        return ReweightingPlan(name, row_weights.select_rows(rows), variance_factor)


def compute_replicates(
    plan: Plan,
    model: Model,
    compute_arrays: Callable[[SubsetScorer, ProgressCallback], MemberArrays],
    needs_gain_table: bool = False,
) -> Replicates:
    """Compute on the replicates, in blocks of bounded memory."""
    member_size = estimate_member_size(model, needs_gain_table)
    data_defect_count = ModelBatch(model).build_scorer().defect_counts[0]
    blocks, degenerate_count = [], 0
    with track_progress(f"Resampling ({plan.name})") as report_progress:
        for members in split_range(len(plan), _BLOCK_ENTRIES // member_size):
            scorer = plan.build_batch(model, members).build_scorer()
            fraction = len(scorer) / len(plan)
            blocks.append(compute_arrays(scorer, scale_progress(report_progress, fraction)))
            degenerate_count += int(np.count_nonzero(scorer.defect_counts > data_defect_count))
    return Replicates(concatenate_arrays(blocks), degenerate_count)


def compute_replicate_shares(
    plan: Plan,
    model: Model,
    request: MetricRequest,
    tolerance: float | None,
    get_generator: GeneratorFactory,
) -> Replicates:
    def compute_arrays(scorer: SubsetScorer, report_progress: ProgressCallback) -> MemberArrays:
        context = MetricContext(tolerance, get_generator, report_progress)
        return compute_shares(scorer, request, context)

    return compute_replicates(plan, model, compute_arrays, request.needs_gain_table)
