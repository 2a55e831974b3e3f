"""The linear mixed model, whose terms share the marginal R² of REML fits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from relimp_port import limits
from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.errors import RelimpError, format_names
from relimp_port.families.base import EncodedResponse, Family, LmgCost
from relimp_port.families.gaussian import GaussianFamily
from relimp_port.families.mixed_effects import (
    encode_random_terms,
    get_random_effects,
    validate_random_effects,
)
from relimp_port.families.refitting import RefittingScorer, estimate_refitting_cost
from relimp_port.families.statistics import MARGINAL_R2, R2
from relimp_port.formula.algebra import Formula
from relimp_port.formula.syntax import Node
from relimp_port.kernels.random_effects import RandomEffect
from relimp_port.kernels.reml import RemlFits, RemlProblem, estimate_fit_seconds
from relimp_port.model.batch import ModelBatch
from relimp_port.model.frame import ModelFrame
from relimp_port.model.model import Model
from relimp_port.model.moments import Moments


class MixedScorer(RefittingScorer):
    def __init__(self, batch: ModelBatch) -> None:
        super().__init__(batch)
        sample = batch.model.require_sample("A mixed model")
        rows = slice(None) if sample.weights is None else sample.weights > 0
        self._effects = get_random_effects(batch.model, rows)
        validate_random_effects(self._effects, len(sample.columns))
        row_counts = None
        if batch.row_weights is not None:
            row_counts = batch.row_weights.to_dense()[:, rows]
            _validate_whole_groups(self._effects, row_counts)
            # A member without rows is undefined; all rows keep its arithmetic finite.
            self._is_empty = row_counts.sum(axis=1) <= 1
            row_counts = np.where(self._is_empty[:, None], 1, row_counts)
        else:
            self._is_empty = np.zeros(1, dtype=bool)
        self._problem = RemlProblem(
            sample.build_block()[1:, rows],
            list(self._effects.values()),
            None if sample.weights is None else sample.weights[rows],
            row_counts,
        )

    def _fit_subsets(self, included: BoolArray, members: IntArray) -> RemlFits:
        fits = self._problem.fit_subsets(self.select_columns(included), members)
        is_invalid = self._is_empty | self._problem.confounded_effects.any(axis=1)
        for array in fits:
            array[..., is_invalid[members]] = np.nan
        is_failed = np.isnan(fits.marginal_r2[:, 0])
        if self.batch.is_single_model and is_failed.any():
            raise RelimpError(
                f"The REML fit of {self.format_subset(included[np.argmax(is_failed)])} did not "
                "converge. That happens when the terms and the random effects reproduce "
                f"{self.batch.model.response!r} almost exactly. Simplify the random terms, or "
                "remove a column that is derived from the response."
            )
        return fits

    def score_members(self, included: BoolArray, members: IntArray) -> FloatArray:
        is_full = included.all(axis=1)
        # Without fixed terms the marginal R² is 0, whatever the variances are.
        needs_fit = ~is_full & (included.any(axis=1) | bool(self.terms.always))
        scores = np.where(is_full[:, None], self.r2[members], 0)
        scores[needs_fit] = self._fit_subsets(included[needs_fit], members).marginal_r2
        return scores

    @cached_property
    def full_fit(self) -> RemlFits:
        return self._fit_subsets(np.ones((1, len(self.terms)), dtype=bool), np.arange(len(self)))

    @cached_property
    def r2(self) -> FloatArray:
        return self.full_fit.marginal_r2.ravel()

    @property
    def control_moments(self) -> Moments:
        return self.batch.moments

    @property
    def r2_conditional(self) -> FloatArray:
        return self.full_fit.conditional_r2.ravel()

    @property
    def defect_counts(self) -> IntArray:
        aliased_counts = np.sum(~self._problem.independent_columns, axis=1)
        return np.asarray(aliased_counts + self.is_undefined)

    def validate_fit(self) -> None:
        is_confounded = self._problem.confounded_effects[0]
        if labels := np.array(list(self._effects))[is_confounded].tolist():
            raise RelimpError(
                f"The variance of the random term {format_names(labels)} is not identifiable: "
                "the fixed terms already have a coefficient for each of its groups. Make the "
                "factor either fixed or random."
            )


def _validate_whole_groups(effects: dict[str, RandomEffect], row_counts: FloatArray) -> None:
    for label, effect in effects.items():
        level_rows = effect.find_level_rows()[effect.level_indices]
        if not np.array_equal(row_counts, row_counts[:, level_rows]):
            raise RelimpError(
                f"The clusters of `design` split the groups of ({label}), which must be resampled "
                "whole. Omit `design`, or set its `ids` to a factor that contains those groups."
            )


@dataclass(frozen=True)
class MixedFamily(Family):
    """`family="gaussian"` with random terms."""

    name = "gaussian"
    description = "linear mixed"
    statistics = (MARGINAL_R2,)
    max_exact_terms = limits.EXACT_REFITTED_TERMS

    def list_auxiliary_nodes(self, formula: Formula) -> list[Node]:
        return list(formula.random_variables)

    def encode_response(self, frame: ModelFrame) -> EncodedResponse:
        response = GaussianFamily(R2).encode_response(frame)
        return replace(response, auxiliary=encode_random_terms(frame))

    def build_scorer(self, batch: ModelBatch) -> MixedScorer:
        return MixedScorer(batch)

    def estimate_lmg_cost(self, model: Model, tolerance: float) -> LmgCost:
        effects = list(get_random_effects(model).values())
        fit_seconds = estimate_fit_seconds(effects, len(model.column_names))
        return estimate_refitting_cost(model, tolerance, fit_seconds)

    def estimate_member_size(self, model: Model) -> int:
        return 4 * super().estimate_member_size(model)

    def get_cluster_indices(self, model: Model) -> IntArray:
        effects = get_random_effects(model)
        outermost = min(effects.values(), key=lambda effect: effect.level_count)
        if not all(effect.is_nested_in(outermost) for effect in effects.values()):
            raise RelimpError(
                f"The random terms {format_names(effects)} are crossed, so no set of groups is "
                "independent, and resampling either factor would give intervals that are too "
                "narrow. Use calc_relimp for estimates without intervals, or keep only nested "
                "random terms."
            )
        return outermost.level_indices

    def compute_standardized_slopes(self, model: Model) -> FloatArray:
        return MixedScorer(ModelBatch(model)).full_fit.standardized_slopes.ravel()
