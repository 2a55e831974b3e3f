"""Cross-products of one sample's predictors with many responses."""

import numpy as np
lazy from scipy.sparse import csc_array

from relimp_port.arrays import FloatArray
from relimp_port.model.coded_columns import list_sparse_terms
from relimp_port.model.sample import Sample


class WeightedDesign:
    """Ones and the predictors of `sample`, times its weights. A large factor stays sparse."""

    def __init__(self, sample: Sample) -> None:
        self._weights, self.product_count = sample.weights, len(sample.columns) + 1
        dense_sample, indices = sample.select_dense_columns()
        block = (dense_sample if sample.has_sparse_columns else sample).build_weighted_block()
        self._dense_block, self._dense_indices = block[:-1] * block[0], indices[:-1]
        self._sparse_terms = []
        for term, (targets, sources) in list_sparse_terms(sample.columns):
            entries = term.apply_multiplier(block[0] ** 2), term.codes, np.arange(len(sample) + 1)
            indicators = csc_array(entries, shape=(term.values.shape[1], len(sample)))
            self._sparse_terms.append((targets, term.values[sources], indicators))

    @np.errstate(over="ignore", invalid="ignore")
    def sum_response_products(self, centred_responses: FloatArray) -> FloatArray:
        """Return the `response_products` of `ResponseMoments` for (row, response) values."""
        products = np.empty((centred_responses.shape[1], self.product_count))
        products[:, self._dense_indices] = (self._dense_block @ centred_responses).T
        for targets, values, indicators in self._sparse_terms:
            products[:, targets] = (values @ (indicators @ centred_responses)).T
        weights = self._weights
        weighted = centred_responses if weights is None else centred_responses * weights[:, None]
        products[:, -1] = np.einsum("rm,rm->m", weighted, centred_responses)
        return products
