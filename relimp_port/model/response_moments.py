"""The moments of many responses on the same predictors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.model.moments import Moments


@dataclass(frozen=True, eq=False)
class ResponseMoments:
    """A stack that stores the predictors' moments once, in `shared`.

    `response_products` has each member's last row of `Moments.products`.
    """

    shared: Moments
    response_products: FloatArray
    response_origins: FloatArray

    def __len__(self) -> int:
        return len(self.response_products)

    def select_members(self, members: slice | IntArray) -> Self:
        return replace(
            self,
            response_products=self.response_products[members],
            response_origins=self.response_origins[members],
        )

    def to_dense(self, predictor_products: FloatArray | None = None) -> Moments:
        """`predictor_products` replaces the shared products, for members that lack some rows."""
        products = predictor_products
        if products is None:
            products = np.repeat(self.shared.products, len(self), axis=0)
        products[:, -1, :] = products[:, :, -1] = self.response_products
        origins = np.tile(self.shared.origin, (len(self), 1))
        origins[:, -1] = self.response_origins
        return Moments(origins, products, self.shared.squared_weight_sum)

    def extract_response_moments(self) -> Moments:
        """Return the moments of the responses alone."""
        products = np.empty((len(self), 2, 2))
        products[:, 0, 0] = self.shared.products[0, 0, 0]
        products[:, 0, 1] = products[:, 1, 0] = self.response_products[:, 0]
        products[:, 1, 1] = self.response_products[:, -1]
        return Moments(self.response_origins[:, None], products, self.shared.squared_weight_sum)

    def compute_correlations(self) -> FloatArray:
        """Return each response's correlations with the predictors; 0 for a constant one."""
        mean_products = self.response_products / self.shared.products[0, 0, 0]
        covariances = (
            mean_products[:, 1:-1] - mean_products[:, :1] * self.shared.mean_offsets[:, :-1]
        )
        covariances *= self.shared.inverse_deviations[:, :-1]
        return np.asarray(covariances * self.extract_response_moments().inverse_deviations)
