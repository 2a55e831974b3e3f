"""The R² of a linear model as a control variate for the LMG of a costlier one.

On the same order, the two models' gains deviate from their means almost in proportion, and
the linear model's mean gains are cheap to compute.
"""

from dataclasses import replace

import numpy as np

from relimp_port.arrays import FloatArray, IntArray
from relimp_port.families.cost_model import is_exact_within_budget
from relimp_port.families.gaussian import GaussianFamily
from relimp_port.families.gaussian_scorer import GaussianScorer
from relimp_port.families.statistics import R2
from relimp_port.kernels.threads import raise_if_cancelled, split_range
from relimp_port.model.batch import ModelBatch
from relimp_port.model.least_squares import LinearSystem
from relimp_port.model.model import Model
from relimp_port.model.moments import Moments

# If the control's LMG is sampled too: its tolerance, and its largest contribution to a
# standard error, both relative to the requested tolerance.
_TOLERANCE_RATIO, _MAX_ERROR_RATIO = 0.25, 0.5
_RIDGE = 1e-10  # Gives dependent columns a Cholesky factor.
# Below this sum of squares the deviations are rounding error, as in an orthogonal design.
_MIN_SQUARED_DEVIATION = 1e-14
_BLOCK_ENTRIES = 1 << 20


def build_linear_scorer(model: Model, moments: Moments) -> GaussianScorer:
    linear_model = replace(model, family=GaussianFamily(R2))
    return GaussianScorer(ModelBatch(linear_model, stacked_moments=moments))


def choose_control_tolerance(
    batch: ModelBatch, linear_model: Model, tolerance: float
) -> float | None:
    """Return None if the LMG of the control for `batch` should be exact."""
    control_tolerance = _TOLERANCE_RATIO * tolerance
    member_count = 1 if batch.is_single_model else np.inf  # A batch may be one block of many.
    is_exact = is_exact_within_budget(linear_model, control_tolerance, member_count)
    return None if is_exact else control_tolerance


class ControlVariate:
    """`shares` is the linear model's LMG, as (member, term), with its `standard_errors`."""

    def __init__(
        self, system: LinearSystem, shares: FloatArray, standard_errors: FloatArray
    ) -> None:
        self._matrices = system.whitened_matrices + _RIDGE * np.eye(
            system.whitened_matrices.shape[1]
        )
        self._matrices[:, -1, -1] = 2  # Keeps a perfect fit positive definite.
        self._column_terms = np.repeat(np.arange(shares.shape[1]), np.diff(system.term_starts))
        self._system, self._shares, self.standard_errors = system, shares, standard_errors

    def compute_deviations(self, member: int, orders: IntArray) -> FloatArray:
        """Return each term's gain in each order minus its LMG, as (order, term)."""
        matrix = self._matrices[member]
        columns = np.argsort(np.argsort(orders)[:, self._column_terms])
        rows = np.column_stack([columns, np.full(len(orders), -1)])
        gains = np.empty(columns.shape)
        for block in split_range(len(orders), _BLOCK_ENTRIES // matrix.size):
            raise_if_cancelled()
            factors = np.linalg.cholesky(matrix[rows[block, :, None], rows[block, None]])
            np.put_along_axis(gains[block], columns[block], factors[:, -1, :-1] ** 2, axis=1)
        return np.asarray(self._system.sum_by_term(gains) - self._shares[member])

    def fit_slope(
        self, member: int, gains: FloatArray, deviations: FloatArray, tolerance: float
    ) -> float:
        """Regress `gains` on `deviations`, with one slope for all terms."""
        centered = deviations - deviations.mean(axis=0)
        if (squares := np.vdot(centered, centered)) < _MIN_SQUARED_DEVIATION:
            return 0.0
        slope = max(float(np.vdot(centered, gains) / squares), 0.0)
        largest_error = float(self.standard_errors[member].max())
        return min(slope, _MAX_ERROR_RATIO * tolerance / largest_error) if largest_error else slope
