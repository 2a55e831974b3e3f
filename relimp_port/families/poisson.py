"""The Poisson model of counts, with a log link."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import gammaln, logsumexp

from relimp_port.arrays import BoolArray, FloatArray
from relimp_port.families.base import EncodedResponse
from relimp_port.families.glm_family import GlmFamily, encode_offset, get_offset, require_counts
from relimp_port.families.likelihood import Likelihood
from relimp_port.model.frame import ModelFrame
from relimp_port.model.sample import Sample


@dataclass(frozen=True)
class PoissonFamily(GlmFamily):
    name = "poisson"
    description = "Poisson"

    def encode_response(self, frame: ModelFrame) -> EncodedResponse:
        counts = require_counts(frame.formula.response, frame.responses[0], self.name)
        return EncodedResponse(counts, frame.weights, encode_offset(frame))

    def find_constant_responses(self, sample: Sample, weights: FloatArray) -> BoolArray:
        return np.asarray(weights @ sample.columns[-1] == 0)

    def build_likelihood(
        self, sample: Sample, design: FloatArray, weights: FloatArray
    ) -> Likelihood:
        """Divide each row by its count, so that large counts cancel no digits."""
        counts, offset = sample.columns[-1], get_offset(sample)
        scales = np.maximum(counts, 1)
        log_exposures = logsumexp(offset, b=weights, axis=1) if offset.any() else 0
        return Likelihood.from_single_intercept(
            design,
            counts / scales,
            offset - np.log(scales),
            weights * scales,
            initial_intercepts=np.log(weights @ counts) - log_exposures,
            constants=weights @ (counts * (np.log(scales) - 1) - gammaln(counts + 1)),
            is_poisson=True,
        )

    @np.errstate(over="ignore")
    def compute_row_likelihoods(
        self, sample: Sample, intercepts: FloatArray, predictor: FloatArray
    ) -> FloatArray:
        counts, log_means = sample.columns[-1], intercepts[:, 0] + predictor + get_offset(sample)
        return np.asarray(counts * log_means - np.exp(log_means) - gammaln(counts + 1))
