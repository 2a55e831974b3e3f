"""Metrics on the orthogonal variables closest to the predictors: Johnson's weights and CAR."""

import numpy as np

from relimp_port.arrays import FloatArray
from relimp_port.families.scorer import SubsetScorer
from relimp_port.metrics.base import Metric, MetricContext
from relimp_port.model.least_squares import LinearSystem


def _compute_root_and_scores(system: LinearSystem) -> tuple[FloatArray, FloatArray]:
    """Return Λ = R^½, and Λ⁻¹r: the response's correlations with the orthogonal variables."""
    eigenvalues, eigenvectors = np.linalg.eigh(system.predictor_correlation)
    roots = np.sqrt(np.maximum(eigenvalues, np.finfo(float).tiny))
    scores = np.matvec(eigenvectors, np.vecmat(system.response_correlations, eigenvectors) / roots)
    return (eigenvectors * roots[:, None]) @ eigenvectors.mT, scores


def compute_genizi(scorer: SubsetScorer, context: MetricContext) -> FloatArray:
    """Term g gets the sum over terms h of ‖Λ_gh β_h‖²: for single columns, Johnson's weight."""
    system, scale, _ = scorer.linear_form
    root, scores = _compute_root_and_scores(system)
    column_shares = np.sum(system.sum_by_term(root * scores[:, None]) ** 2, axis=2)
    return system.sum_by_term(column_shares) * scale[:, None]


def compute_car(scorer: SubsetScorer, context: MetricContext) -> FloatArray:
    system = scorer.linear_form.system
    return system.sum_by_term(_compute_root_and_scores(system)[1] ** 2)


GENIZI = Metric(
    "genizi", compute_genizi, sums_to_r2=True, allows_hierarchy=True, needs_linear_form=True
)
CAR = Metric("car", compute_car, sums_to_r2=True, needs_least_squares=True)
