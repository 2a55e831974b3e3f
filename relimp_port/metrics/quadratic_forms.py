"""Evaluate metrics for many responses on the same predictors, without enumerating subsets.

For fixed predictors, each gain in R² is a quadratic form in the response's whitened
correlations. Polarisation recovers the forms from the metrics of a few probe responses.
"""

from collections.abc import Callable

import numpy as np

from relimp_port.arrays import FloatArray, MemberArrays
from relimp_port.kernels.threads import map_in_threads, split_range
from relimp_port.model.batch import ModelBatch
from relimp_port.model.model import Model
from relimp_port.model.moments import Moments
from relimp_port.model.response_moments import ResponseMoments

# Keeps each probe's R² below 1.
_PROBE_LENGTH = 0.5
_BLOCK_ENTRIES = 1 << 18
_ROUNDING_ERROR = 1e-14


def count_probes(column_count: int) -> int:
    return 1 + column_count * (column_count + 1) // 2


class QuadraticForms:
    """The forms of `compute_arrays` for the predictors of `model`, which must be of full rank."""

    def __init__(self, model: Model, compute_arrays: Callable[[ModelBatch], MemberArrays]) -> None:
        correlation = model.moments.correlation[0]
        size = len(correlation) - 1
        factor = np.linalg.cholesky(correlation[:-1, :-1])
        self._whitening = np.linalg.inv(factor)
        rows, columns = np.triu_indices(size)
        # The first probe is the zero vector, which gives the constant of an adjusted R².
        probes = np.zeros((count_probes(size), size))
        probes[np.arange(1, len(probes)), rows] = _PROBE_LENGTH
        probes[np.arange(1, len(probes)), columns] = _PROBE_LENGTH
        matrices = np.repeat(correlation[None], len(probes), axis=0)
        matrices[:, -1, :-1] = matrices[:, :-1, -1] = probes @ factor.T
        matrices[:, -1, -1] = 1
        arrays = compute_arrays(ModelBatch(model, None, Moments.from_covariance(matrices)))
        self._shapes = {name: array.shape[1:] for name, array in arrays.items()}
        values = np.hstack([array.reshape(len(probes), -1) for array in arrays.values()])
        self._constants, gains = values[0], (values[1:] - values[0]) / _PROBE_LENGTH**2
        diagonal = gains[rows == columns]
        is_cross = (rows != columns)[:, None]
        self._coefficients = np.where(is_cross, gains - diagonal[rows] - diagonal[columns], gains).T

    def _evaluate_block(self, whitened: FloatArray) -> FloatArray:
        monomials = np.empty((self._coefficients.shape[1], whitened.shape[1]))
        start = 0
        for index, row in enumerate(whitened):
            stop = start + len(whitened) - index
            np.multiply(whitened[index:], row, out=monomials[start:stop])
            start = stop
        values: FloatArray = self._coefficients @ monomials + self._constants[:, None]
        values[(values < 0) & (values > -_ROUNDING_ERROR)] = 0
        return values

    def evaluate_responses(self, moments: ResponseMoments) -> MemberArrays:
        values = np.empty((len(self._constants), len(moments)))

        def fill_values(members: slice) -> None:
            correlations = moments.select_members(members).compute_correlations()
            values[:, members] = self._evaluate_block(self._whitening @ correlations.T)

        step = max(_BLOCK_ENTRIES // self._coefficients.shape[1], 64)
        list(map_in_threads(fill_values, split_range(len(moments), step)))
        arrays, start = {}, 0
        for name, shape in self._shapes.items():
            stop = start + int(np.prod(shape))
            arrays[name], start = values[start:stop].T.reshape(-1, *shape), stop
        return arrays
