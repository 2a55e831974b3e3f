"""The linear model."""

from dataclasses import dataclass

import numpy as np

from relimp_port import limits
from relimp_port.arrays import IntArray
from relimp_port.families.base import (
    EncodedResponse,
    Family,
    HoldoutScores,
    LmgCost,
    require_numeric,
)
from relimp_port.families.gaussian_cross_validation import (
    compute_holdout_residuals,
    estimate_holdout_moments,
)
from relimp_port.families.gaussian_scorer import AdjustedR2Scorer, GaussianScorer
from relimp_port.families.order_sampling import estimate_order_count
from relimp_port.families.scorer import SubsetScorer
from relimp_port.families.statistics import ADJUSTED_R2, R2, Statistic
from relimp_port.formula.algebra import format_label
from relimp_port.model.batch import ModelBatch
from relimp_port.model.frame import ModelFrame
from relimp_port.model.hierarchy import get_hierarchy
from relimp_port.model.model import Model
from relimp_port.model.sample import Sample

# The time to update one matrix entry: in the kernel's registers, and in memory.
_NARROW_UPDATE_SECONDS, _WIDE_UPDATE_SECONDS = 0.11e-9, 0.3e-9
_ORDER_OVERHEAD_SECONDS, _FLOP_SECONDS = 4e-5, 5e-11
# The typical standard deviation of one order's estimate of a share.
_ORDER_DEVIATION = 2e-3


@dataclass(frozen=True)
class GaussianFamily(Family):
    name = "gaussian"
    description = "linear"
    statistics = (R2, ADJUSTED_R2)
    default_tolerance = 1e-4
    max_exact_terms = limits.EXACT_TERMS
    uses_moments = True

    @property
    def linear_statistic(self) -> Statistic | None:
        return R2 if self.statistic == R2 else None

    def encode_response(self, frame: ModelFrame) -> EncodedResponse:
        label = format_label(frame.formula.response)
        values = require_numeric(f"The response {label!r}", frame.responses[0])
        for node, offset in zip(frame.formula.offsets, frame.offsets, strict=True):
            values = values - require_numeric(f"The offset {format_label(node)!r}", offset)
        return EncodedResponse(values, frame.weights)

    def build_scorer(self, batch: ModelBatch) -> SubsetScorer:
        return GaussianScorer(batch) if self.statistic == R2 else AdjustedR2Scorer(batch)

    def estimate_lmg_cost(self, model: Model, tolerance: float) -> LmgCost:
        terms, hierarchy = model.terms, get_hierarchy(model.terms)
        # Including a column updates the triangle of the columns after it, in each subtree.
        seconds_per_subset, later_columns = 0.0, 0
        for height, term in enumerate(reversed(hierarchy.enumeration_order), 1):
            width = terms.widths[term]
            update_count = sum(
                (later_columns + k) * (later_columns + k + 1) / 2 for k in range(1, width + 1)
            )
            later_columns += width
            is_in_registers = later_columns == height and not terms.parents[term]
            seconds = _NARROW_UPDATE_SECONDS if is_in_registers else _WIDE_UPDATE_SECONDS
            seconds_per_subset += seconds * update_count / 2**height
        order_seconds = _ORDER_OVERHEAD_SECONDS + _FLOP_SECONDS * later_columns**3
        return LmgCost(
            hierarchy.subset_count * seconds_per_subset,
            estimate_order_count(_ORDER_DEVIATION, tolerance) * order_seconds,
        )

    def cross_validate(self, model: Model, fold_indices: IntArray) -> HoldoutScores:
        sample = model.require_sample("Cross-validation")
        if sample.missing == "listwise":
            residuals = compute_holdout_residuals(sample, model.moments, fold_indices)
            response = sample.columns[-1] - sample.origin[-1]
            moments = Sample([response - residuals, response], sample.weights).compute_moments()
            mean_squared_error = np.average(residuals**2, weights=sample.weights)
        else:
            moments = estimate_holdout_moments(sample, model.moments, fold_indices)
            contrast, products = np.array([0, -1, 1]), moments.products[0]
            mean_squared_error = contrast @ products @ contrast / products[0, 0]
        correlation = float(moments.correlation[0, 0, 1])
        predictive_r2 = 1 - mean_squared_error / moments.covariance[0, -1, -1]
        return HoldoutScores(correlation * abs(correlation), float(predictive_r2))
