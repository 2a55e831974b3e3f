"""What the logistic, Poisson and ordinal families have in common."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from relimp_port import limits
from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.errors import RelimpError
from relimp_port.families.base import Family, HoldoutScores, LmgCost, require_numeric
from relimp_port.families.glm_scorer import GlmScorer
from relimp_port.families.likelihood import Likelihood
from relimp_port.families.order_sampling import estimate_order_count
from relimp_port.families.statistics import PSEUDO_R2_STATISTICS, compute_pseudo_r2
from relimp_port.formula.algebra import format_label
from relimp_port.formula.syntax import Node
from relimp_port.formula.variables import Variable
from relimp_port.kernels.glm_problem import estimate_fit_seconds
from relimp_port.kernels.threads import split_range
from relimp_port.model.batch import ModelBatch
from relimp_port.model.frame import ModelFrame
from relimp_port.model.hierarchy import get_hierarchy
from relimp_port.model.model import Model
from relimp_port.model.row_weights import HoldoutWeights
from relimp_port.model.sample import Sample

# The typical standard deviation of one order's estimate of a share, after the control variate.
_ORDER_DEVIATION = 1.5e-3
_ORDER_OVERHEAD_SECONDS = 5e-5
_BLOCK_ENTRIES = 1 << 21
_MAX_COUNT = 2**53


def encode_offset(frame: ModelFrame) -> frozendict[str, FloatArray]:
    """Return the sum of the formula's offsets as an auxiliary array, if it has any."""
    offsets = [
        require_numeric(f"The offset {format_label(node)!r}", offset)
        for node, offset in zip(frame.formula.offsets, frame.offsets, strict=True)
    ]
    return frozendict(offset=np.sum(offsets, axis=0)) if offsets else frozendict()


def get_offset(sample: Sample) -> FloatArray:
    return sample.auxiliary.get("offset", np.zeros(len(sample)))


def require_counts(node: Node, variable: Variable, family_name: str) -> FloatArray:
    """Return the values of `variable`, rounded as in R's `dpois` and `dbinom`."""
    description = f'With family="{family_name}", the response {format_label(node)!r}'
    values = require_numeric(description, variable)
    counts = np.round(values)
    is_invalid = (counts < 0) | (counts > _MAX_COUNT) | ~np.isclose(values, counts, 1e-12, 1e-7)
    if is_invalid.any():
        raise RelimpError(
            f"{description} must be counts, which are integers from 0 to 2^53; got "
            f"{values[is_invalid][0]:.10g}. Give the counts, not a rate or a proportion."
        )
    return counts


@dataclass(frozen=True)
class GlmFamily(Family):
    """A family that the kernel for generalised linear models fits.

    In the methods, `weights` is (member, row), and a `predictor` has no intercept or offset.
    """

    statistics = PSEUDO_R2_STATISTICS
    max_exact_terms = limits.EXACT_GLM_TERMS

    @abstractmethod
    def find_constant_responses(self, sample: Sample, weights: FloatArray) -> BoolArray:
        """Return whether each member's null model fits perfectly, which leaves no statistic."""

    @abstractmethod
    def build_likelihood(
        self, sample: Sample, design: FloatArray, weights: FloatArray
    ) -> Likelihood: ...

    @abstractmethod
    def compute_row_likelihoods(
        self, sample: Sample, intercepts: FloatArray, predictor: FloatArray
    ) -> FloatArray:
        """Return each row's log-likelihood, given its own `intercepts[row]`."""

    def get_trial_counts(self, sample: Sample) -> FloatArray | float:
        """Return the number of observations that each row aggregates."""
        return 1.0

    def compute_row_weights(self, sample: Sample) -> FloatArray:
        """Return the `weights` option. The sample's own weights include the trial counts."""
        weights = np.ones(len(sample)) if sample.weights is None else sample.weights
        return weights / np.maximum(self.get_trial_counts(sample), 1)

    def build_scorer(self, batch: ModelBatch) -> GlmScorer:
        return GlmScorer(batch, self)

    def estimate_problem_rows(self, model: Model) -> float:
        """Return the number of rows that the kernel evaluates."""
        return model.nobs or 0

    def estimate_lmg_cost(self, model: Model, tolerance: float) -> LmgCost:
        mean_size = 1 + len(model.terms.always_columns) + sum(model.terms.widths) / 2
        fit_seconds = estimate_fit_seconds(self.estimate_problem_rows(model), mean_size)
        order_seconds = _ORDER_OVERHEAD_SECONDS + len(model.terms) * fit_seconds
        return LmgCost(
            get_hierarchy(model.terms).subset_count * fit_seconds,
            estimate_order_count(_ORDER_DEVIATION, tolerance) * order_seconds,
        )

    def compute_standardized_slopes(self, model: Model) -> FloatArray:
        return self.build_scorer(ModelBatch(model)).slopes.ravel()

    def cross_validate(self, model: Model, fold_indices: IntArray) -> HoldoutScores:
        """Compare the held-out likelihood with that of the null model on all rows."""
        sample, scorer = (
            model.require_sample("Cross-validation"),
            self.build_scorer(ModelBatch(model)),
        )
        scorer.validate_fit()
        holdout, likelihood = HoldoutWeights.from_fold_indices(fold_indices), 0.0
        for folds in split_range(len(holdout), _BLOCK_ENTRIES // self.estimate_member_size(model)):
            fits = self.build_scorer(ModelBatch(model, holdout.select_members(folds)))
            has_fewer_levels = np.count_nonzero(
                fits.problem.gap_weights, axis=1
            ) < np.count_nonzero(scorer.problem.gap_weights)
            if (is_failed := fits.is_separated | fits.is_undefined | has_fewer_levels).any():
                raise RelimpError(
                    f"`folds`: without fold {folds.start + np.argmax(is_failed) + 1}, the "
                    f"predictors separate the values of {model.response!r} or one value is "
                    "absent, so the fit has no finite solution. Raise `k`, or merge rare levels."
                )
            is_held_out = (fold_indices >= folds.start) & (fold_indices < folds.stop)
            rows = np.flatnonzero(is_held_out & (scorer.weights[0] > 0))
            members = fold_indices[rows] - folds.start
            predictor = np.vecdot(fits.slopes[members], scorer.design.T[rows])
            likelihood += scorer.weights[0, rows] @ self.compute_row_likelihoods(
                sample.select_rows(rows), fits.intercepts[members], predictor
            )
        with np.errstate(over="ignore"):
            score = compute_pseudo_r2(self.statistic, np.array(likelihood), scorer.null_likelihoods)
        return HoldoutScores(score.item(), score.item())
