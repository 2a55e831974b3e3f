"""The pairwise and EM kernels against direct definitions."""

import numpy as np
import pandas as pd
import pytest

from relimp_port.kernels import em_covariance
from relimp_port.kernels.em_covariance import EMEstimator, EMStatus
from relimp_port.kernels.pairwise_covariance import PairwiseEstimator
from relimp_port.testing import assert_close


def create_columns(column_count=5, row_count=120, missing_rate=0.2):
    rng = np.random.default_rng(7)
    columns = rng.normal(size=(column_count, row_count)) + rng.normal(size=row_count)
    return np.where(rng.random(columns.shape) < missing_rate, np.nan, columns)


def create_frequencies(weighting_count, row_count=120):
    return np.random.default_rng(8).poisson(1.5, size=(weighting_count, row_count))


def compute_score_equations(columns, weights, means, covariance):
    """Return the gradient of the observed-data log-likelihood for the mean and the covariance."""
    mean_gradient, covariance_gradient = np.zeros_like(means), np.zeros_like(covariance)
    for row, weight in zip(columns.T, weights / weights.sum(), strict=True):
        observed = np.flatnonzero(~np.isnan(row))
        precision = np.linalg.inv(covariance[np.ix_(observed, observed)])
        residual = precision @ (row - means)[observed]
        mean_gradient[observed] += weight * residual
        gradient = np.outer(residual, residual) - precision
        covariance_gradient[np.ix_(observed, observed)] += weight * gradient
    return np.append(mean_gradient, covariance_gradient)


@pytest.mark.parametrize("weighting_count", [1, 6])
def test_pairwise_estimate_matches_pandas_on_repeated_rows(weighting_count):
    columns, weightings = create_columns(), create_frequencies(weighting_count)
    estimate = PairwiseEstimator(columns).estimate(weightings)
    for index, frequencies in enumerate(weightings):
        table = pd.DataFrame(columns.T.repeat(frequencies, axis=0))
        assert_close(estimate.correlation[index], table.corr().to_numpy())
        assert_close(estimate.means[index], table.mean().to_numpy())
        assert_close(np.diag(estimate.covariance[index]), table.var(ddof=0).to_numpy())


@pytest.mark.parametrize("missing_rate", [0, 0.1, 0.35])
def test_em_estimate_solves_the_weighted_score_equations(missing_rate):
    columns, weightings = create_columns(missing_rate=missing_rate), create_frequencies(19) / 3
    estimate = EMEstimator(columns).estimate(weightings)
    assert np.all(estimate.status == EMStatus.CONVERGED)
    for index in (0, 15, 18):
        arguments = weightings[index], estimate.means[index], estimate.covariance[index]
        assert np.abs(compute_score_equations(columns, *arguments)).max() < 1e-7


def test_em_estimate_is_equivariant_under_shifts_and_scales():
    columns, weights = create_columns(), np.ones((1, 120))
    scales = np.array([1e-8, 1, 1e7, 3, 5])
    expected = EMEstimator(columns).estimate(weights).covariance
    actual = EMEstimator((columns + 1e4) * scales[:, None]).estimate(weights).covariance
    assert_close(actual / np.outer(scales, scales), expected)


def test_em_estimate_is_independent_of_threads_and_task_size(monkeypatch):
    columns, weightings, results = create_columns(), create_frequencies(40), set()
    for thread_count, cost_budget in [("1", 1 << 24), ("3", 50)]:
        monkeypatch.setenv("RELIMP_THREADS", thread_count)
        monkeypatch.setattr(em_covariance, "_COST_BUDGET", cost_budget)
        results.add(EMEstimator(columns).estimate(weightings).covariance.tobytes())
    assert len(results) == 1


def test_em_failure_affects_only_its_own_weighting():
    columns, weightings = create_columns(), np.ones((4, 120))
    is_missing = np.isnan(columns)
    weightings[0] = is_missing[0] | is_missing[1]
    weightings[1] = is_missing[0]
    weightings[1, np.flatnonzero(~is_missing.any(axis=0))[:4]] = 1  # Too few rows for column 0.
    weightings[2] = 0
    estimator = EMEstimator(columns)
    estimate = estimator.estimate(weightings)
    assert list(map(EMStatus, estimate.status)) == [
        EMStatus.UNIDENTIFIED,
        EMStatus.SINGULAR,
        EMStatus.UNIDENTIFIED,
        EMStatus.CONVERGED,
    ]
    assert np.isnan(estimate.covariance[:3]).all()
    assert_close(estimate.covariance[3], estimator.estimate(weightings[3:]).covariance[0])


def test_em_returns_no_estimate_without_convergence(monkeypatch):
    monkeypatch.setattr(em_covariance, "MAX_ITERATIONS", 3)
    estimate = EMEstimator(create_columns()).estimate(np.ones((1, 120)))
    assert estimate.status[0] == EMStatus.NOT_CONVERGED
    assert np.isnan(estimate.covariance).all()
