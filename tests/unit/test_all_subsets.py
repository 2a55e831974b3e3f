"""The subset enumeration kernel against NumPy, and sampled orders against exact LMG."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest
from scipy import stats
from threadpoolctl import threadpool_info, threadpool_limits

import relimp_port as rp
from relimp_port.design.resolution import resolve_data_source
from relimp_port.families.gaussian_scorer import GaussianScorer
from relimp_port.kernels.insertions import compute_insertion_gains
from relimp_port.model.orders import draw_order_pairs
from relimp_port.spec import ModelSpec
from relimp_port.testing import assert_close
from tests import brute_force
from tests.datasets import simulate_table

PAIRED_GROUPS = {f"g{k}": [f"x{2 * k}", f"x{2 * k + 1}"] for k in range(14)}


@pytest.mark.parametrize(
    ("predictor_count", "formula", "options"),
    [
        (13, "y ~ .", {}),
        (17, "y ~ .", {"always": ["x3"]}),
        (19, "y ~ .", {"groups": dict(list(PAIRED_GROUPS.items())[:5])}),
        (28, "y ~ .", {"groups": PAIRED_GROUPS}),
        (12, "y ~ . + x0 * x1 * x2 + x5:x6", {}),
    ],
)
def test_enumeration_kernel_matches_numpy(monkeypatch, predictor_count, formula, options):
    table = simulate_table(200, predictor_count)
    kernel_gains = rp.dominance(formula, table, **options).conditional
    monkeypatch.setattr(GaussianScorer, "choose_tail_length", lambda *_: 0)
    assert_close(kernel_gains, rp.dominance(formula, table, **options).conditional)


def test_result_is_bitwise_identical_for_any_thread_count(monkeypatch):
    table, distinct_results = simulate_table(300_000, 26), set()
    for thread_count in ("1", "2", "5"):
        monkeypatch.setenv("RELIMP_THREADS", thread_count)
        distinct_results.add(rp.dominance(table).conditional.to_numpy().tobytes())
    assert len(distinct_results) == 1


def test_blas_thread_count_is_restored_and_does_not_affect_result():
    table, distinct_results = simulate_table(3000, 300), set()
    for thread_count in (1, 2):
        with threadpool_limits(thread_count):
            shares = rp.relweights(table).raw, rp.calc_relimp(table, seed=1).lmg
            assert max(library["num_threads"] for library in threadpool_info()) >= thread_count
        distinct_results.add(np.concatenate(shares).tobytes())
    assert len(distinct_results) == 1


def test_peak_memory_is_independent_of_subset_count():
    table = simulate_table(100, 30)
    rp.calc_relimp(table.iloc[:, :16])
    tracemalloc.start()
    importance = rp.calc_relimp(table)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert importance.method == "exact"
    assert_close(importance.lmg.sum(), importance.r2)
    assert peak_bytes < 50e6


def test_dominance_with_interaction_matches_brute_force():
    table = simulate_table(60, 3)
    x = table.iloc[:, 1:].assign(product=table["x0"] * table["x1"]).to_numpy()
    score_subset = brute_force.create_r2_scorer(table["y"].to_numpy(), x, [[0], [1], [2], [3]])
    dominance = rp.dominance("y ~ x0 * x1 + x2", table)
    assert_close(
        dominance.conditional,
        brute_force.compute_conditional_dominance(score_subset, 4, {3: [0, 1]}),
    )
    assert not dominance.complete.loc["x0", "x0:x1"]


def test_sampled_orders_are_uniform_over_admissible_orders():
    terms = (
        resolve_data_source("y ~ (x0 + x1 + x2)^2", simulate_table(30, 3), ModelSpec())
        .build_model()
        .terms
    )
    admissible_orders = brute_force.list_admissible_orders(6, dict(enumerate(terms.parents)))
    order_counts = Counter(
        map(tuple, draw_order_pairs(terms, 10_000, np.random.default_rng(1)).tolist())
    )
    assert set(order_counts) == set(admissible_orders)
    assert stats.chisquare(list(order_counts.values())).pvalue > 0.01


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ .", {}), ("y ~ . + x0 * x1 * x2", {"groups": {"g": ["x3", "x4"]}, "always": ["x5"]})],
)
@pytest.mark.parametrize("tol", [0.1, 5e-4])
def test_sampling_standard_errors_have_95_percent_coverage(formula, options, tol):
    table, is_covered = simulate_table(300, 14), []
    exact = rp.calc_relimp(formula, table, **options)
    for seed in range(100):
        sampled = rp.calc_relimp(formula, table, method="sample", tol=tol, seed=seed, **options)
        assert sampled.lmg_se.max() <= tol
        assert_close(sampled.lmg.sum(), exact.r2_decomp)
        is_covered.append(abs(sampled.lmg - exact.lmg) <= 1.96 * sampled.lmg_se)
    assert 0.92 < np.mean(is_covered) < 0.98


def test_insertion_gains_match_explicit_fits():
    rng = np.random.default_rng(5)
    widths = rng.choice([1, 1, 3], 25)  # The columns fill several SIMD vectors.
    term_count, column_starts = len(widths), np.r_[0, np.cumsum(widths)]
    correlation = np.corrcoef(rng.normal(size=(column_starts[-1] + 1, 200)) + rng.normal(size=200))
    columns = np.r_[rng.permutation(column_starts[-1]), column_starts[-1]]

    def compute_r2(terms):
        term_columns = columns[
            [c for term in terms for c in range(column_starts[term], column_starts[term + 1])]
        ]
        return correlation[-1, term_columns] @ np.linalg.solve(
            correlation[np.ix_(term_columns, term_columns)], correlation[-1, term_columns]
        )

    expected = np.empty((term_count, term_count))
    for term, position in np.ndindex(term_count, term_count):
        preceding_terms = [other for other in range(term_count) if other != term][:position]
        expected[term, position] = compute_r2([*preceding_terms, term]) - compute_r2(
            preceding_terms
        )
    position_bounds = np.zeros(term_count, int), np.full(term_count, term_count - 1)
    assert_close(
        compute_insertion_gains(correlation, columns, column_starts, *position_bounds), expected
    )


def test_auto_method_samples_wide_model_and_reports_seed():
    table = simulate_table(400, 60)
    importance = rp.calc_relimp(table)
    assert importance.method == "sampled"
    assert "sampled" in str(importance)
    assert importance.lmg.equals(rp.calc_relimp(table, seed=importance.seed).lmg)
    assert not importance.lmg.equals(rp.calc_relimp(table, seed=importance.seed + 1).lmg)


def test_sampled_dominance_with_dependent_columns_matches_exact():
    table = simulate_table(200, 8).assign(total=lambda t: t["x0"] + t["x1"])
    with pytest.warns(rp.RelimpWarning):
        exact, sampled = (rp.dominance(table, method=m, seed=1) for m in ("exact", "sample"))
    assert (abs(sampled.general - exact.general) < 4 * sampled.to_frame()["general_se"]).all()
    # The tolerance covers the ridge that sampling adds to a singular matrix.
    assert_close(sampled.conditional[[1, 9]], exact.conditional[[1, 9]], 1e-7)
    assert (abs(sampled.conditional - exact.conditional) < 0.005).all(axis=None)


def test_sampled_logistic_shares_match_exact(survey):
    formula, options = "top ~ x0 + x1 + x2 + plan + w", {"family": "binomial", "seed": 2}
    exact, sampled = (
        rp.dominance(formula, survey, method=m, **options) for m in ("exact", "sample")
    )
    importance = rp.calc_relimp(formula, survey, method="sample", **options)
    assert (abs(importance.lmg - exact.general) < 4 * importance.lmg_se).all()
    assert_close(sampled.conditional[[1, 5]], exact.conditional[[1, 5]])
