"""The logistic model, of a two-valued response or of `cbind(successes, failures)`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.special import gammaln

from relimp_port.arrays import BoolArray, FloatArray
from relimp_port.errors import RelimpError, format_names
from relimp_port.families.base import EncodedResponse, require_numeric
from relimp_port.families.glm_family import GlmFamily, encode_offset, get_offset, require_counts
from relimp_port.families.glm_scorer import GlmScorer
from relimp_port.families.likelihood import Likelihood
from relimp_port.families.scorer import LinearForm
from relimp_port.families.statistics import SQUARED_CORRELATION, Statistic
from relimp_port.formula.algebra import format_label
from relimp_port.formula.variables import Factor, Numeric, format_level
from relimp_port.kernels.products import RowProducts
from relimp_port.model.batch import ModelBatch
from relimp_port.model.frame import ModelFrame
from relimp_port.model.least_squares import LinearSystem
from relimp_port.model.moments import Moments
from relimp_port.model.sample import Sample


class BinomialScorer(GlmScorer):
    def _compute_log_odds_moments(self, weights: FloatArray) -> Moments:
        """Return the moments of the columns, with the fitted log-odds as their response."""
        block, size = np.vstack([np.ones(len(self.sample)), self.design]), len(self.design) + 1
        transform = np.tile(np.eye(size + 1, size), (len(self), 1, 1))
        transform[:, -1, 1:] = self.slopes
        products = transform @ RowProducts(block).sum_weighted_products(weights) @ transform.mT
        return Moments(np.zeros(size), products, 0.0)

    @cached_property
    def linear_form(self) -> LinearForm:
        """The fitted log-odds, scaled by the squared correlation of response and probability."""
        if "offset" in self.sample.auxiliary:
            raise RelimpError(
                "Relative weights (genizi) are not defined for a logistic model with an offset. "
                'Use type="lmg", or put the offset\'s column in `always`.'
            )
        weights = self.weights * self.family.get_trial_counts(self.sample)
        weights /= weights.sum(axis=1, keepdims=True)
        probabilities = 0.5 + 0.5 * np.tanh((self.intercepts + self.slopes @ self.design) / 2)
        probabilities -= np.vecdot(probabilities, weights)[:, None]
        proportions = self.sample.columns[-1]
        rates = weights @ proportions
        variances = np.vecdot(probabilities**2, weights) * rates * (1 - rates)
        covariances = np.vecdot(probabilities * proportions, weights)
        r2 = covariances**2 / np.where(variances > 0, variances, np.inf)
        system = LinearSystem(self._compute_log_odds_moments(weights), self.terms)
        return LinearForm(system, np.where(self.is_separated, np.nan, r2), r2)


def _compute_log_binomial_coefficients(sample: Sample) -> FloatArray:
    if (trials := sample.auxiliary.get("trials")) is None:
        return np.zeros(len(sample))
    successes = np.round(sample.columns[-1] * trials)
    return np.asarray(
        gammaln(trials + 1) - gammaln(successes + 1) - gammaln(trials - successes + 1)
    )


def _are_proportions(values: FloatArray, trials: FloatArray) -> bool:
    """Whether `values` are whole successes over whole `trials`, which R's `glm` takes as counts."""
    counts = np.array([trials, values * trials])
    return bool(
        ((values >= 0) & (values <= 1)).all() and np.allclose(counts, counts.round(), 0, 1e-6)
    )


@dataclass(frozen=True)
class BinomialFamily(GlmFamily):
    """The sample's response is the proportion of successes."""

    name = "binomial"
    description = "logistic"
    has_matrix_response = True

    @property
    def linear_statistic(self) -> Statistic:
        return SQUARED_CORRELATION

    def encode_response(self, frame: ModelFrame) -> EncodedResponse:
        if len(frame.responses) > 1:
            return self._encode_counts(frame)
        label, variable = format_label(frame.formula.response), frame.responses[0]
        if isinstance(variable, Numeric):
            values = require_numeric(f"The response {label!r}", variable)
            if ((values == 0) | (values == 1)).all():
                return EncodedResponse(values, frame.weights, encode_offset(frame))
            if frame.weights is not None and _are_proportions(values, frame.weights):
                auxiliary = encode_offset(frame) | {"trials": frame.weights}
                return EncodedResponse(values, frame.weights, auxiliary)
        factor = Factor.from_variable(variable).without_unused_levels()
        if len(factor.levels) > 2:
            raise RelimpError(
                f'With family="binomial" the response needs two values, but {label!r} has '
                f"{format_names(map(format_level, factor.levels), 5)}. Compare it, as in "
                f"I({label} >= 9), or give counts as cbind(successes, failures), or as "
                "proportions with their trials as `weights`."
            )
        return EncodedResponse(factor.codes.astype(float), frame.weights, encode_offset(frame))

    def _encode_counts(self, frame: ModelFrame) -> EncodedResponse:
        if len(frame.responses) > 2:
            raise RelimpError(
                'With family="binomial", cbind() takes 2 columns, the successes and the '
                f"failures; got {len(frame.responses):,}. Fit one response at a time."
            )
        successes, failures = (
            require_counts(node, variable, self.name)
            for node, variable in zip(frame.formula.response_nodes, frame.responses, strict=True)
        )
        trials = successes + failures
        return EncodedResponse(
            successes / np.maximum(trials, 1),
            trials if frame.weights is None else trials * frame.weights,
            encode_offset(frame) | {"trials": trials},
        )

    def get_trial_counts(self, sample: Sample) -> FloatArray | float:
        return sample.auxiliary.get("trials", 1.0)

    def find_constant_responses(self, sample: Sample, weights: FloatArray) -> BoolArray:
        proportions = sample.columns[-1]
        return np.asarray((weights @ proportions == 0) | (weights @ (1 - proportions) == 0))

    def build_likelihood(
        self, sample: Sample, design: FloatArray, weights: FloatArray
    ) -> Likelihood:
        proportions, offset = sample.columns[-1], get_offset(sample)
        trial_weights = weights * self.get_trial_counts(sample)
        log_odds = np.log(trial_weights @ proportions) - np.log(trial_weights @ (1 - proportions))
        return Likelihood.from_single_intercept(
            design,
            proportions,
            offset,
            trial_weights,
            initial_intercepts=log_odds - weights @ offset,
            constants=weights @ _compute_log_binomial_coefficients(sample),
        )

    def compute_row_likelihoods(
        self, sample: Sample, intercepts: FloatArray, predictor: FloatArray
    ) -> FloatArray:
        log_odds = intercepts[:, 0] + predictor + get_offset(sample)
        trial_likelihoods = sample.columns[-1] * log_odds - np.logaddexp(0, log_odds)
        constants = _compute_log_binomial_coefficients(sample)
        return np.asarray(self.get_trial_counts(sample) * trial_likelihoods + constants)

    def build_scorer(self, batch: ModelBatch) -> BinomialScorer:
        return BinomialScorer(batch, self)
