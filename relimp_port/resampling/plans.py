"""Resampling plans. Each turns a range of its replicates into a `ModelBatch`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from relimp_port import limits
from relimp_port.arrays import FloatArray, IntArray
from relimp_port.errors import RelimpError
from relimp_port.kernels.threads import split_range
from relimp_port.model.batch import ModelBatch
from relimp_port.model.least_squares import compute_residuals, solve_residual_coefficients
from relimp_port.model.model import Model
from relimp_port.model.moments import Moments
from relimp_port.model.response_moments import ResponseMoments
from relimp_port.model.row_weights import DrawCounts, HoldoutWeights, RowWeights
from relimp_port.resampling.r_random import RandomStream, create_generator, resolve_seed

CASE, FIXED_DESIGN, NORMAL_THEORY = "case", "fixed-design", "normal-theory"

_MAX_DRAWS_PER_BLOCK, _MIN_DRAWS_PER_BLOCK = 1 << 21, 1 << 17


class Plan(Protocol):
    @property
    def name(self) -> str: ...

    def __len__(self) -> int: ...

    def build_batch(self, model: Model, members: slice) -> ModelBatch: ...


def allocate_counts(b: int, unit_count: int, row_count: int) -> DrawCounts:
    advice = "Lower `b`."
    limits.enforce_limit(b * row_count, limits.RESAMPLED_ROWS, "rows times replicates", advice)
    return np.zeros((b, unit_count), dtype=np.uint8)


def _draw_resamples(stream: RandomStream, counts: DrawCounts) -> Iterator[tuple[slice, IntArray]]:
    """Draw as R's `boot` does, position by position for all replicates, and fill `counts`."""
    b, size = counts.shape
    row_starts = np.arange(b)[:, None] * size
    step = max(_MIN_DRAWS_PER_BLOCK // b, min(size // 100, _MAX_DRAWS_PER_BLOCK // b))
    for positions in split_range(size, step):
        indices = stream.draw_indices(size, (positions.stop - positions.start) * b).reshape(-1, b).T
        np.add.at(counts.reshape(-1), np.add(indices, row_starts, order="C").ravel(), np.uint8(1))
        yield positions, indices


def draw_counts(b: int, unit_count: int, row_count: int, stream: RandomStream) -> DrawCounts:
    counts = allocate_counts(b, unit_count, row_count)
    for _ in _draw_resamples(stream, counts):
        pass
    return counts


@dataclass(frozen=True, eq=False)
class ReweightingPlan:
    """Replicates that reweight the rows. `variance_factor` corrects their variance."""

    name: str
    row_weights: RowWeights
    variance_factor: float = 1.0

    def __len__(self) -> int:
        return len(self.row_weights)

    def build_batch(self, model: Model, members: slice) -> ModelBatch:
        return ModelBatch(model, self.row_weights.select_members(members))


@dataclass(frozen=True, eq=False)
class ResidualPlan:
    """Replicates whose response is the fitted values plus a vector of errors.

    `error_products` has each vector's products with the columns of the sample's block, and
    last with itself. `counts` has the draws of each residual.
    """

    error_products: FloatArray
    counts: DrawCounts | None = None
    name: str = FIXED_DESIGN

    def __len__(self) -> int:
        return len(self.error_products)

    def build_batch(self, model: Model, members: slice) -> ModelBatch:
        error_products = self.error_products[members]
        origins = np.zeros(len(error_products))
        products = ResponseMoments(model.moments, error_products, origins).to_dense().products
        transform = np.eye(products.shape[1])
        transform[-1, :-1] = -solve_residual_coefficients(model.moments)[0, :-1]
        moments = model.moments.with_products(transform @ products @ transform.T)
        return ModelBatch(model, stacked_moments=moments)


def _compute_model_residuals(model: Model) -> FloatArray:
    if not model.family.uses_moments:
        raise RelimpError(
            f"`fixed` must be False for a {model.family.description} model, which has no "
            "exchangeable residuals to resample."
        )
    sample = model.require_sample("fixed=True")
    return compute_residuals(sample, solve_residual_coefficients(model.moments)[0])


def plan_fixed_design(model: Model, b: int, stream: RandomStream) -> ResidualPlan:
    """Keep the predictors, and resample the raw residuals."""
    residuals, sample = _compute_model_residuals(model), model.require_sample("fixed=True")
    counts = allocate_counts(b, len(sample), len(sample))
    error_products = np.zeros((b, len(sample.columns) + 1))
    for positions, indices in _draw_resamples(stream, counts):
        block = sample.build_weighted_block(positions)
        errors = residuals[indices] * block[0]
        error_products[:, :-1] += errors @ block[:-1].T
        error_products[:, -1] += np.vecdot(errors, errors)
    return ResidualPlan(error_products, counts)


def plan_jackknife(model: Model, fold_indices: IntArray, is_fixed_design: bool) -> Plan:
    """Leave out each fold of the rows, or of the residuals."""
    if not is_fixed_design:
        return ReweightingPlan("jackknife", HoldoutWeights.from_fold_indices(fold_indices))
    # Any residual can be drawn for any row, so leaving some out changes only their variance.
    squares = _compute_model_residuals(model) ** 2
    fold_squares, fold_sizes = np.bincount(fold_indices, squares), np.bincount(fold_indices)
    variances = (squares.sum() - fold_squares) / (len(squares) - fold_sizes)
    error_products = np.zeros((len(variances), len(model.column_names) + 2))
    error_products[:, -1] = variances * model.moments.products[0, 0, 0]
    return ResidualPlan(error_products, name="jackknife")


class NormalTheoryPlan:
    """Replicates of a covariance matrix: those of normal samples of the same size."""

    name = NORMAL_THEORY

    def __init__(self, model: Model, b: int, stream: RandomStream) -> None:
        if model.nobs is None:
            raise RelimpError(
                "Intervals need the number of observations: from_covariance(matrix, n=...)."
            )
        self._b, self._degrees_of_freedom = b, model.nobs - 1
        self._generator = create_generator(resolve_seed(stream))

    def __len__(self) -> int:
        return self._b

    def build_batch(self, model: Model, members: slice) -> ModelBatch:
        eigenvalues, eigenvectors = np.linalg.eigh(model.moments.correlation[0])
        size, member_count = len(eigenvalues), members.stop - members.start
        # The Bartlett factor of a Wishart matrix.
        factor = np.tril(self._generator.standard_normal((member_count, size, size)), -1)
        degrees_of_freedom = self._degrees_of_freedom - np.arange(size)
        squares = self._generator.chisquare(degrees_of_freedom, (member_count, size))
        np.einsum("mii->mi", factor)[:] = np.sqrt(squares)
        factor = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))) @ factor
        return ModelBatch(model, stacked_moments=Moments.from_covariance(factor @ factor.mT))
