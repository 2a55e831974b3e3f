"""The cumulative logit model of ordered categories, as in R's `MASS::polr`.

With F the logistic function, a category between two thresholds has the probability
F(upper) - F(lower) = F(upper) F(-lower) (1 - exp(lower - upper)). So each row is a success at
one threshold and a failure at the other, and the last factor depends only on their gap.
"""

from dataclasses import dataclass

import numpy as np

from relimp_port.arrays import BoolArray, FloatArray, IntArray
from relimp_port.errors import RelimpError, format_names
from relimp_port.families.base import EncodedResponse, require_numeric
from relimp_port.families.glm_family import GlmFamily, encode_offset, get_offset
from relimp_port.families.likelihood import Likelihood
from relimp_port.formula.algebra import format_label
from relimp_port.formula.variables import (
    Factor,
    Numeric,
    format_level,
    validate_level_count,
    validate_level_order,
)
from relimp_port.kernels.glm_problem import GlmProblem
from relimp_port.model.frame import ModelFrame
from relimp_port.model.model import Model
from relimp_port.model.sample import Sample


def _get_ranks(sample: Sample) -> IntArray:
    """Number the categories from the highest, so that a positive slope raises the response."""
    return sample.auxiliary["rank"]


def _sum_category_weights(ranks: IntArray, weights: FloatArray) -> FloatArray:
    return np.array([np.bincount(ranks, member_weights) for member_weights in weights])


@dataclass(frozen=True)
class OrdinalFamily(GlmFamily):
    """The sample's response is the index of the category."""

    name = "ordinal"
    description = "cumulative logit"

    def encode_response(self, frame: ModelFrame) -> EncodedResponse:
        label, variable = format_label(frame.formula.response), frame.responses[0]
        if isinstance(variable, Numeric):
            variable = Numeric(require_numeric(f"The response {label!r}", variable))
        factor = Factor.from_variable(variable).without_unused_levels()
        validate_level_count(label, len(factor.levels))
        is_text = any(isinstance(level, str) for level in factor.levels)
        if is_text and factor.is_sorted and not factor.is_declared and len(factor.levels) > 2:
            raise RelimpError(
                f'With family="ordinal" the response needs an order, but {label!r} is text: '
                f"{format_names(map(format_level, factor.levels), 5)}. State the order with "
                f"factor({label}, levels = c(...))."
            )
        validate_level_order(label, factor)
        codes = factor.codes
        is_used = np.bincount(codes, frame.weights, minlength=1) > 0
        # A category with no weight has no threshold; its rows take a neighbour's rank.
        ranks = np.maximum(np.cumsum(is_used[::-1])[::-1] - 1, 0)[codes]
        auxiliary = encode_offset(frame) | {"rank": ranks}
        return EncodedResponse(codes.astype(float), frame.weights, auxiliary)

    def find_constant_responses(self, sample: Sample, weights: FloatArray) -> BoolArray:
        category_weights = _sum_category_weights(_get_ranks(sample), weights)
        return np.asarray(np.count_nonzero(category_weights, axis=1) < 2)

    def build_likelihood(
        self, sample: Sample, design: FloatArray, weights: FloatArray
    ) -> Likelihood:
        """Segment j has the rows of rank j as successes and those of rank j + 1 as failures.

        If a member lacks a category, the thresholds on both sides of it are one intercept.
        """
        ranks, offset = _get_ranks(sample), get_offset(sample)
        totals = _sum_category_weights(ranks, weights)
        threshold_count = totals.shape[1] - 1
        successes, failures = np.flatnonzero(ranks < threshold_count), np.flatnonzero(ranks > 0)
        segments = np.concatenate([ranks[successes], ranks[failures] - 1])
        order = np.argsort(segments, kind="stable")
        rows, segments = np.concatenate([successes, failures])[order], segments[order]
        # Move each member's absent categories to the end.
        present_totals = np.take_along_axis(totals, np.argsort(totals == 0, stable=True), axis=1)
        lower_totals = np.cumsum(present_totals, axis=1)[:, :-1]
        upper_totals = np.cumsum(present_totals[:, ::-1], axis=1)[:, -2::-1]
        is_intercept_used = upper_totals > 0
        log_odds = np.log(lower_totals) - np.log(np.where(is_intercept_used, upper_totals, 1))
        present_counts = np.cumsum(totals > 0, axis=1)
        indices = present_counts[:, :-1] - 1
        # A threshold beyond the member's extreme categories is infinite, and adds nothing.
        is_finite = (indices >= 0) & (indices < present_counts[:, -1:] - 1)
        problem = GlmProblem(
            design=design.take(rows, axis=1),
            response=(order < len(successes)).astype(float),
            offset=offset[rows],
            weights=weights.take(rows, axis=1) * is_finite.take(segments, axis=1),
            segment_starts=np.searchsorted(segments, np.arange(threshold_count + 1)),
            intercept_indices=np.maximum(indices, 0),
            gap_weights=present_totals[:, 1:-1] * is_intercept_used[:, 1:],
            is_poisson=False,
        )
        return Likelihood(problem, log_odds - (weights @ offset)[:, None], np.zeros(len(weights)))

    def compute_row_likelihoods(
        self, sample: Sample, intercepts: FloatArray, predictor: FloatArray
    ) -> FloatArray:
        thresholds = np.pad(intercepts, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        rows, ranks = np.arange(len(sample)), _get_ranks(sample)
        lower, upper = thresholds[rows, [ranks, ranks + 1]] + predictor + get_offset(sample)
        gap_terms = np.log(-np.expm1(lower - upper))
        return np.asarray(gap_terms - np.logaddexp(0, -upper) - np.logaddexp(0, lower))

    def estimate_problem_rows(self, model: Model) -> float:
        return 1.7 * (model.nobs or 0)
