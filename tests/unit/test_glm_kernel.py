"""The kernel for generalised linear models, against the trust-region optimiser of SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit

from relimp_port.kernels.glm import fit_columns, maximize_subset_likelihoods
from relimp_port.kernels.glm_problem import GlmProblem


def build_problem(seed, row_count, column_count, member_count, is_poisson, effect=0.5):
    generator = np.random.default_rng(seed)
    design = generator.normal(size=(column_count, row_count)) + generator.normal(size=row_count)
    offset = generator.normal(size=row_count) * 0.3
    predictor = effect * generator.normal(size=column_count) @ design + offset
    if is_poisson:
        response = generator.poisson(np.exp(np.clip(predictor, -5, 5)))
    else:
        response = generator.random(row_count) < expit(predictor)
    weights = generator.poisson(1.5, (member_count, row_count)) / row_count
    weights[0] = 1 / row_count
    return GlmProblem(
        design=design,
        response=response.astype(float),
        offset=offset,
        weights=weights,
        segment_starts=np.array([0, row_count]),
        intercept_indices=np.zeros((member_count, 1), np.int64),
        gap_weights=np.zeros((member_count, 0)),
        is_poisson=is_poisson,
    )


def maximize_densely(problem, member, columns):
    design = np.vstack([np.ones(len(problem.response)), problem.design[columns]])
    response, weights = problem.response, problem.weights[member]

    def compute_derivatives(coefficients):
        predictor = coefficients @ design + problem.offset
        mean = np.exp(predictor) if problem.is_poisson else expit(predictor)
        cumulant = mean - response if problem.is_poisson else np.logaddexp(0, predictor)
        variance = mean if problem.is_poisson else mean * (1 - mean)
        return (
            weights @ (cumulant - response * predictor),
            design @ (weights * (mean - response)),
            design * (weights * variance) @ design.T,
        )

    return -minimize(
        lambda point: compute_derivatives(point)[:2],
        np.zeros(len(design)),
        jac=True,
        hess=lambda point: compute_derivatives(point)[2],
        method="trust-exact",
        options={"gtol": 1e-11},
    ).fun


def maximize_with_kernel(problem, included, base_columns):
    member_count = len(problem.weights)
    start = np.zeros((member_count, 1 + len(base_columns)))
    tolerances = np.full(member_count, 1e-9)
    base = fit_columns(problem, base_columns, start, tolerances)
    return maximize_subset_likelihoods(
        problem, included, base_columns, base.coefficients, tolerances
    )


@settings(max_examples=25)
@given(
    seed=st.integers(0, 1000),
    row_count=st.sampled_from([15, 16, 17, 100, 255, 256, 257, 512, 700]),
    is_poisson=st.booleans(),
    effect=st.sampled_from([0.0, 0.5, 3.0]),
)
def test_arbitrary_subsets_match_dense_fits(seed, row_count, is_poisson, effect):
    problem = build_problem(seed, row_count, 5, 2, is_poisson, effect)
    included = np.random.default_rng(seed).random((6, 5)) < 0.5
    base_columns = np.arange(5) == seed % 7
    expected = [
        [maximize_densely(problem, member, columns | base_columns) for columns in included]
        for member in range(2)
    ]
    actual = maximize_with_kernel(problem, included, base_columns)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("is_poisson", [False, True])
def test_dependent_column_does_not_change_likelihood(is_poisson):
    problem = build_problem(1, 300, 3, 1, is_poisson)
    problem.design[2] = problem.design[0] - problem.design[1]
    included = np.array([[1, 1, 0], [1, 1, 1], [0, 1, 1]], bool)
    actual = maximize_with_kernel(problem, included, np.zeros(3, bool))
    expected = maximize_densely(problem, 0, included[0])
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-10)


def test_likelihoods_do_not_depend_on_thread_count(monkeypatch):
    problem = build_problem(2, 3000, 9, 2, is_poisson=False)
    included = np.arange(512)[:, None] >> np.arange(9) & 1 == 1
    results = []
    for thread_count in "13":
        monkeypatch.setenv("RELIMP_THREADS", thread_count)
        results.append(maximize_with_kernel(problem, included, np.zeros(9, bool)))
    np.testing.assert_array_equal(*results)


def test_likelihood_is_nan_without_convergence():
    problem = build_problem(3, 50, 2, 1, is_poisson=True)
    solution = fit_columns(problem, np.ones(2, bool), np.zeros((1, 3)), np.zeros(1))
    assert np.isnan(solution.likelihoods).all()
