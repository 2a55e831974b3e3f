"""The empirical influence values that BCa's acceleration is computed from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from relimp_port.arrays import FloatArray, MemberArrays
from relimp_port.errors import RelimpError
from relimp_port.metrics.request import MetricRequest
from relimp_port.model.model import Model
from relimp_port.model.row_weights import DrawCounts, ResampledWeights
from relimp_port.resampling.bootstrap import compute_replicate_shares
from relimp_port.resampling.plans import (
    CASE,
    FIXED_DESIGN,
    Plan,
    ResidualPlan,
    ReweightingPlan,
    plan_jackknife,
)
from relimp_port.resampling.r_random import create_generator

# Regressing on more counts than this would take gigabytes.
_MAX_REGRESSION_COUNTS = 10**8
_MIN_JACKKNIFE_FOLDS = 500
_FOLD_SPAWN_KEY = 2


class Influence(NamedTuple):
    """`method` is "regression" or "jackknife". `arrays` has a row for each row or fold."""

    method: str
    arrays: Mapping[str, FloatArray]


def get_regression_counts(plan: Plan) -> DrawCounts | None:
    """Return the draws of each row, if there are enough replicates to regress on them."""
    counts = plan.counts if isinstance(plan, ResidualPlan) else None
    if isinstance(plan, ReweightingPlan) and isinstance(plan.row_weights, ResampledWeights):
        counts = plan.row_weights.counts if plan.name == CASE else None
    if counts is None or counts.shape[1] > len(plan) or counts.size > _MAX_REGRESSION_COUNTS:
        return None
    return counts


def _regress_on_counts(counts: DrawCounts, replicates: FloatArray) -> FloatArray | None:
    """Regress the replicates on each row's frequency, as R does; None if they are too few."""
    is_usable, row_count = ~np.isnan(replicates).any(axis=1), counts.shape[1]
    if is_usable.sum() < row_count:
        return None
    system = np.hstack([counts[is_usable] / row_count, replicates[is_usable]])
    system[:, 0] = 1  # The intercept replaces the first row's frequency.
    triangle = np.linalg.qr(system, mode="r")[:row_count]
    if np.abs(np.diagonal(triangle)).min() < 1e-10:
        return None
    slopes = np.linalg.solve(triangle[:, :row_count], triangle[:, row_count:])
    slopes[0] = 0
    return np.asarray(slopes - slopes.mean(axis=0))


@dataclass(frozen=True, eq=False)
class InfluenceEstimator:
    """What a bootstrap run keeps in order to compute its influence values on demand."""

    model: Model
    request: MetricRequest
    tolerance: float | None
    plan_name: str
    counts: DrawCounts | None
    seed: int

    def estimate_influence(self, replicates: MemberArrays) -> Influence:
        if self.plan_name not in {CASE, FIXED_DESIGN}:
            raise RelimpError(
                f'bty="bca" needs rows that are resampled independently; got {self.plan_name} '
                'resampling. Use bty="perc".'
            )
        if self.counts is not None:
            matrices = [array.reshape(len(array), -1) for array in replicates.values()]
            if (slopes := _regress_on_counts(self.counts, np.hstack(matrices))) is not None:
                parts = np.hsplit(slopes, np.cumsum([matrix.shape[1] for matrix in matrices])[:-1])
                arrays = {
                    name: part.reshape(-1, *array.shape[1:])
                    for (name, array), part in zip(replicates.items(), parts, strict=True)
                }
                return Influence("regression", arrays)
        return Influence("jackknife", self._run_jackknife(len(replicates["r2"])))

    def _run_jackknife(self, b: int) -> MemberArrays:
        """With many rows, leave out random folds, so that this costs what the bootstrap did."""
        row_count = len(self.model.require_sample("The jackknife"))
        fold_indices = np.arange(row_count)
        if row_count > max(2 * b, _MIN_JACKKNIFE_FOLDS):
            order = create_generator(self.seed, _FOLD_SPAWN_KEY).permutation(row_count)
            fold_indices = order % max(b, _MIN_JACKKNIFE_FOLDS)
        plan = plan_jackknife(self.model, fold_indices, self.plan_name == FIXED_DESIGN)
        # Every fold must use the same sampled orders, or their error would exceed its effect.
        tolerance = self.tolerance and np.inf
        arrays, _ = compute_replicate_shares(
            plan, self.model, self.request, tolerance, lambda: create_generator(self.seed)
        )
        return {
            name: np.nan_to_num((len(plan) - 1) * (np.nanmean(array, axis=0) - array))
            for name, array in arrays.items()
        }
