"""Score the subsets of logistic, Poisson and ordinal models by their maximised likelihood."""

from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.errors import RelimpError, format_names
from relimp_port.families.likelihood import detect_separation, find_separating_columns
from relimp_port.families.scorer import SizeSums, SubsetScorer
from relimp_port.families.statistics import compute_pseudo_r2
from relimp_port.kernels.elimination import PIVOT_FLOOR
from relimp_port.kernels.threads import split_range
from relimp_port.model.batch import ModelBatch
from relimp_port.model.hierarchy import enumerate_admissible_masks
from relimp_port.model.moments import Moments
from relimp_port.progress import ProgressCallback, ignore_progress, scale_progress
lazy from relimp_port.kernels.glm import fit_columns, maximize_subset_likelihoods

if TYPE_CHECKING:
    from relimp_port.families.glm_family import GlmFamily

# Newton decrements, relative to the null model's log-likelihood. Half the last decrement is
# added to the likelihood, which leaves an error of a few per cent of these.
_SCORE_TOLERANCE, _COEFFICIENT_TOLERANCE = 2e-9, 1e-11
# For sampled orders: the decrement over the accepted standard error, and its upper bound. It is
# tighter for an estimate, whose reported standard errors can be far below that tolerance.
_ESTIMATE_SCORE_RATIO, _REPLICATE_SCORE_RATIO, _MAX_SAMPLED_TOLERANCE = 1e-3, 0.1, 2e-4
_FITS_PER_BLOCK, _MIN_BLOCK_SUBSETS = 1 << 14, 1 << 8


class GlmScorer(SubsetScorer):
    """`weights` is (member, row), and each member's weights sum to 1."""

    is_thread_safe = True

    def __init__(self, batch: ModelBatch, family: GlmFamily) -> None:
        super().__init__(batch)
        self.family, moments = family, batch.model.moments
        self.sample = batch.model.require_sample(f'family="{family.name}"')
        self.design = self.sample.build_block()[1:-1]
        self.design -= moments.mean_offsets[0, :-1, None]
        self.design *= moments.inverse_deviations[0, :-1, None]
        row_weights = family.compute_row_weights(self.sample)
        weights = row_weights * (
            np.ones((1, 1)) if batch.row_weights is None else batch.row_weights.to_dense()
        )
        self._is_constant = family.find_constant_responses(self.sample, weights)
        # Such a member is reported as undefined; the data's weights keep its arithmetic finite.
        weights[self._is_constant] = row_weights
        self.weights = weights / weights.sum(axis=1, keepdims=True)
        self.problem, intercepts, self._constants = family.build_likelihood(
            self.sample, self.design, self.weights
        )
        self._column_terms = np.full(len(self.design), -1)
        for index, term in enumerate(self.terms.shared):
            self._column_terms[list(term.columns)] = index
        self._base_columns = self._column_terms < 0
        self._score_tolerance = _SCORE_TOLERANCE
        self._fit_reference_models(intercepts)

    def _fit_reference_models(self, intercepts: FloatArray) -> None:
        """Fit the null model, the model with only the `always` terms, and the full model."""
        problem, no_columns = self.problem, np.zeros(len(self.design), dtype=bool)
        tolerances = _COEFFICIENT_TOLERANCE * problem.weights.sum(axis=1)
        start = np.pad(intercepts, [(0, 0), (0, len(self.design))])
        self._base = fit_columns(problem, no_columns, start, tolerances)
        self.null_likelihoods = self._base.likelihoods + self._constants
        self._likelihood_scales = np.minimum(-self.null_likelihoods, 1)
        tolerances *= self._likelihood_scales
        if self._base_columns.any():
            self._base = fit_columns(
                problem, self._base_columns, self._base.coefficients, tolerances
            )
        self._full = fit_columns(problem, ~no_columns, self._base.coefficients, tolerances)

    @property
    def intercepts(self) -> FloatArray:
        return self._full.coefficients[:, : -len(self.design)]

    @property
    def slopes(self) -> FloatArray:
        """The full model's coefficient for one standard deviation of each column."""
        return self._full.coefficients[:, -len(self.design) :]

    @cached_property
    def is_separated(self) -> BoolArray:
        return detect_separation(self.problem, self._full.last_steps)

    @property
    def is_undefined(self) -> BoolArray:
        return self._is_constant | np.isnan(self.r2)

    @property
    def defect_counts(self) -> IntArray:
        aliased_counts = np.sum(self.batch.moments.pivots <= PIVOT_FLOOR, axis=1)
        merged_counts = np.sum(self.problem.gap_weights == 0, axis=1)
        return np.asarray(aliased_counts + merged_counts + (self.is_separated | self.is_undefined))

    def validate_fit(self) -> None:
        model = self.batch.model
        if self.is_separated[0] and len(columns := find_separating_columns(self.problem)):
            raise RelimpError(
                f"There is separation: some values of {model.response!r} are predicted perfectly "
                f"by {format_names(model.column_names[column] for column in columns)}, so the "
                f"{model.family.description} fit has no finite solution. Remove a column that is "
                "derived from the response, or merge rare levels."
            )
        self._validate_convergence(np.zeros((1, len(self.terms)), dtype=bool), self.baseline)
        self._validate_convergence(np.ones((1, len(self.terms)), dtype=bool), self.r2)

    def _validate_convergence(self, included: BoolArray, scores: FloatArray) -> None:
        if self.batch.is_single_model and (failed := np.flatnonzero(np.isnan(scores))).size:
            terms = [self.terms.shared[term].label for term in np.flatnonzero(included[failed[0]])]
            raise RelimpError(
                f"The {self.family.description} fit of {self.batch.model.response!r} on "
                f"{format_names(terms) if terms else 'no shared terms'} did not converge. Check "
                "the offset and `weights` for extreme values."
            )

    def _convert_likelihoods(self, likelihoods: FloatArray, members: slice) -> FloatArray:
        """Map the kernel's likelihoods, as (..., member), to the statistic."""
        null_likelihoods = self.null_likelihoods[members]
        likelihoods = np.maximum(likelihoods + self._constants[members], null_likelihoods)
        return compute_pseudo_r2(self.family.statistic, likelihoods, null_likelihoods)

    @cached_property
    def baseline(self) -> FloatArray:
        return self._convert_likelihoods(self._base.likelihoods, slice(None))

    @cached_property
    def r2(self) -> FloatArray:
        return self._convert_likelihoods(self._full.likelihoods, slice(None))

    def _score_members(
        self,
        included: BoolArray,
        members: slice,
        report_progress: ProgressCallback = ignore_progress,
    ) -> FloatArray:
        scores = np.tile(self.r2[members], (len(included), 1))
        subsets = np.flatnonzero(~included.all(axis=1))
        likelihoods = maximize_subset_likelihoods(
            self.problem.select_members(members),
            included[subsets][:, self._column_terms],
            self._base_columns,
            self._base.coefficients[members],
            self._score_tolerance * self._likelihood_scales[members],
            report_progress,
        )
        scores[subsets] = self._convert_likelihoods(likelihoods.T, members)
        scores[~included.any(axis=1)] = self.baseline[members]
        self._validate_convergence(included, scores)
        return scores

    def score_subsets(self, included: BoolArray) -> FloatArray:
        return self._score_members(included, slice(None))

    def _sort_masks(self, masks: IntArray) -> IntArray:
        """Sort so that most fits add a weak term to the previous one, and converge sooner."""
        strengths = np.nansum(self.slopes**2, axis=0)
        sort_keys = [
            (-len(parents), strengths[list(term.columns)].sum())
            for parents, term in zip(self.terms.parents, self.terms.shared, strict=True)
        ]
        keys = np.zeros_like(masks)
        for bit, term in enumerate(sorted(range(len(sort_keys)), key=sort_keys.__getitem__)):
            keys |= (masks >> term & 1) << bit
        return masks[np.argsort(keys)]

    def sum_gains_by_size(
        self, head: list[int], tail: list[int], report_progress: ProgressCallback
    ) -> SizeSums:
        masks = self._sort_masks(enumerate_admissible_masks(self.terms, head))
        for block in split_range(len(masks), max(_FITS_PER_BLOCK // len(self), _MIN_BLOCK_SUBSETS)):
            included = masks[block, None] >> np.arange(len(self.terms)) & 1 == 1
            report_block = scale_progress(report_progress, len(included) / len(masks))
            gains = self._score_members(included, slice(None), report_block) - self.baseline
            yield masks[block], gains[None, None]

    def compute_prefix_gains(self, member: int, orders: IntArray) -> FloatArray:
        members, term_count = slice(member, member + 1), len(self.terms)
        gains = np.empty(orders.shape)
        for block in split_range(len(orders), _FITS_PER_BLOCK // term_count):
            included = np.argsort(orders[block])[:, None] <= np.arange(term_count)[:, None]
            scores = self._score_members(included.reshape(-1, term_count), members)
            gains[block] = scores.reshape(-1, term_count) - self.baseline[member]
        return gains

    def relax_precision(self, tolerance: float) -> Self:
        if tolerance == np.inf:  # The jackknife, which takes differences between members.
            return self
        ratio = _ESTIMATE_SCORE_RATIO if self.batch.is_single_model else _REPLICATE_SCORE_RATIO
        scorer = copy(self)
        scorer._score_tolerance = min(ratio * tolerance, _MAX_SAMPLED_TOLERANCE)
        return scorer

    @property
    def control_moments(self) -> Moments:
        return self.batch.moments
