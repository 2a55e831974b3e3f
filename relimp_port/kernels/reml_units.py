"""The scale on which the REML criterion responds to each term's covariance factor."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from relimp_port.kernels.random_effects import RandomEffect, RandomEffectsSystem
from relimp_port.kernels.reml_optimizer import Factors
from relimp_port.kernels.threads import split_range

_BATCH_CELLS = 1 << 17
_MIN_PRECISION = 1e-12


class FactorUnits:
    """A term's unit is a factor of the error covariance of one level's estimated effects.

    For whitened effects that is the identity, plus the contribution of each term nested in this
    one. Under a large inner variance, the criterion is flat on the scale of the identity.
    """

    def __init__(self, effects: Sequence[RandomEffect]) -> None:
        row_counts = np.ones((1, len(effects[0].level_indices)))
        self._systems = {
            (inner_index, outer_index): RandomEffectsSystem(
                [inner], [], outer.columns / np.sqrt(outer.level_count), row_counts
            )
            for (inner_index, inner), (outer_index, outer) in permutations(enumerate(effects), 2)
            if inner.is_nested_in(outer)
        }

    def compute_units(self, factors: Factors) -> Factors:
        covariances = [np.zeros(factor.shape) + np.eye(factor.shape[1]) for factor in factors]
        for (inner_index, outer_index), system in self._systems.items():
            identity = np.eye(factors[outer_index].shape[1])
            for part in split_range(len(factors[0]), _BATCH_CELLS // system.cell_count):
                inner_factor = factors[inner_index][part]
                members = np.zeros(len(inner_factor), dtype=np.intp)
                precision, _ = system.eliminate_effects([inner_factor], members, identity)
                error_covariance = np.linalg.inv(precision + _MIN_PRECISION * identity)
                covariances[outer_index][part] += error_covariance - identity
        return [np.linalg.cholesky(covariance) for covariance in covariances]
