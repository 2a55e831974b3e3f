"""`statistic="adjusted_r2"` against explicit least-squares fits."""

from math import comb

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import relimp_port as rp
from relimp_port.testing import assert_close
from tests import brute_force
from tests.datasets import simulate_survey, simulate_table

ADJUSTED = {"statistic": "adjusted_r2"}


def create_scorer(table, term_labels, always=(), weights=1.0):
    """Return a function from term indices to statsmodels' adjusted R²."""
    scores = {}

    def score_subset(subset):
        if (key := frozenset(subset)) not in scores:
            formula = " + ".join(["y ~ 1", *always, *(term_labels[term] for term in key)])
            scores[key] = smf.wls(formula, table, weights=weights).fit().rsquared_adj
        return scores[key]

    return score_subset


@pytest.mark.parametrize(
    ("term_labels", "always", "parents", "weights"),
    [
        (["x0", "x1", "x2"], [], {}, None),
        (["x0", "plan", "stratum"], [], {}, "w"),
        (["x0", "x1", "stratum"], ["plan", "x2"], {}, None),
        (["x0", "plan", "x2", "x0:plan"], ["x1"], {3: [0, 1]}, None),
    ],
    ids=["numeric", "weighted factors", "always", "interaction"],
)
def test_shares_match_explicit_fits(term_labels, always, parents, weights):
    table, term_count = simulate_survey(60), len(term_labels)
    score_subset = create_scorer(table, term_labels, always, table[weights] if weights else 1.0)
    formula = "y ~ " + " + ".join([*always, *term_labels])
    options = {"always": always, "weights": weights, **ADJUSTED}
    importance = rp.calc_relimp(formula, table, **options)
    full_score = score_subset(range(term_count))
    assert importance.r2_kind == "adjusted"
    assert_close([importance.r2, importance.r2_decomp], [full_score, full_score - score_subset([])])
    assert_close(importance.lmg, brute_force.compute_lmg(score_subset, term_count, parents))
    assert_close(
        rp.dominance(formula, table, **options).conditional,
        brute_force.compute_conditional_dominance(score_subset, term_count, parents),
    )


def test_first_and_last_match_explicit_fits():
    table, term_labels = simulate_survey(60), ["x0", "plan", "x2"]
    score_subset, all_terms = create_scorer(table, term_labels, ["x1"]), {0, 1, 2}
    importance = rp.calc_relimp(
        "y ~ x1 + x0 + plan + x2", table, always="x1", type=["first", "last"], **ADJUSTED
    )
    assert_close(importance.first, [score_subset([k]) - score_subset([]) for k in range(3)])
    assert_close(
        importance.last, [score_subset(all_terms) - score_subset(all_terms - {k}) for k in range(3)]
    )


def compute_lmg_from_all_subsets(response, always_columns, term_columns):
    term_count, row_count = len(term_columns), len(response)
    matrix = np.column_stack([np.ones(row_count), always_columns, *term_columns])
    column_terms = np.repeat(range(term_count), [columns.shape[1] for columns in term_columns])
    gram, products = matrix.T @ matrix, matrix.T @ response
    masks, scores = np.arange(2**term_count), np.empty(2**term_count)
    for mask in masks:
        is_used = np.r_[np.ones(1 + always_columns.shape[1], bool), mask >> column_terms & 1 == 1]
        slopes = np.linalg.solve(gram[is_used][:, is_used], products[is_used])
        residual_variance = (response @ response - slopes @ products[is_used]) / (
            row_count - is_used.sum()
        )
        scores[mask] = 1 - residual_variance / response.var(ddof=1)
    size_weights = np.array([1 / term_count / comb(term_count - 1, k) for k in range(term_count)])
    shares = []
    for bit in 1 << np.arange(term_count):
        subsets = masks[masks & bit == 0]
        gains = scores[subsets | bit] - scores[subsets]
        shares.append(size_weights[np.bitwise_count(subsets)] @ gains)
    return np.array(shares)


@pytest.fixture(scope="module")
def wide_case():
    """15 terms, enough for the enumeration kernel, of which one is a factor."""
    table = simulate_table(50, 15).assign(f=np.resize(list("abcd"), 50))
    term_columns = [table[[f"x{k}"]].to_numpy() for k in range(1, 15)]
    term_columns.append(pd.get_dummies(table["f"], drop_first=True).to_numpy(float))
    always_columns = table[["x0"]].to_numpy()
    return table, compute_lmg_from_all_subsets(table["y"].to_numpy(), always_columns, term_columns)


def test_enumeration_kernel_matches_explicit_fits(wide_case):
    table, expected = wide_case
    assert expected.min() < 0  # A negative share must not be clipped.
    assert_close(rp.calc_relimp(table, always="x0", method="exact", **ADJUSTED).lmg, expected)


def test_sampled_orders_match_explicit_fits_within_standard_error(wide_case):
    table, expected = wide_case
    sampled = rp.calc_relimp(table, always="x0", method="sample", tol=1e-3, seed=1, **ADJUSTED)
    assert sampled.method == "sampled"
    assert sampled.lmg_se.max() <= 1e-3
    assert (abs(sampled.lmg - expected) < 4 * sampled.lmg_se).all()
    assert_close(sampled.lmg.sum(), expected.sum())


def test_segments_and_replicates_use_their_row_counts():
    table, formula = simulate_survey(90), "y ~ x0 + plan"
    segments = rp.calc_relimp(formula, table, by="market", **ADJUSTED)
    for key, segment in table.groupby("market"):
        score_subset = create_scorer(segment, ["x0", "plan"])
        assert_close(segments[key].lmg, brute_force.compute_lmg(score_subset, 2))
    run = rp.boot_relimp(formula, table, b=3, seed=1, **ADJUSTED)
    resamples = rp.RandomStream(1).draw_indices(90, 90 * 3).reshape(90, 3).T
    for replicate, row_indices in zip(run.replicates["lmg"].to_numpy(), resamples, strict=True):
        score_subset = create_scorer(table.iloc[row_indices], ["x0", "plan"])
        assert_close(replicate, brute_force.compute_lmg(score_subset, 2))


def test_perfect_fit_does_not_exceed_one():
    table = simulate_table(400, 2).eval("y = x1")
    segments = rp.calc_relimp(table, by=np.arange(400) % 40, **ADJUSTED)
    assert_close(segments.r2, np.ones(40))
    assert segments.r2.max() <= 1
