"""Invariants that hold for any data. They need no R."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import relimp_port as rp
from relimp_port.testing import assert_close, regression_cases
from tests import brute_force

DECOMPOSING_METRICS = ["lmg", "pmvd", "genizi", "car", "pratt"]
ALL_METRICS = [*DECOMPOSING_METRICS, "first", "last", "betasq"]


@given(regression_cases(max_predictors=15))
def test_shares_sum_to_r2_and_are_nonnegative(case):
    importance = rp.calc_relimp(case.formula, case.data, type=ALL_METRICS)
    assert_close(
        [getattr(importance, metric).sum() for metric in DECOMPOSING_METRICS], [importance.r2] * 5
    )
    assert all(
        (getattr(importance, metric) >= 0).all() for metric in ALL_METRICS if metric != "pratt"
    )
    assert importance.nobs + importance.dropped == len(case.data)


@given(regression_cases(scales=False), st.data())
def test_shares_are_invariant_to_column_order_scale_and_shift(case, data):
    column_order = [case.response, *data.draw(st.permutations(case.predictors))]
    scale_factors = st.sampled_from([-1e9, -3.0, 1e-9, 0.5, 1e7])
    scales = data.draw(
        st.lists(scale_factors, min_size=len(column_order), max_size=len(column_order))
    )
    original = rp.calc_relimp(case.data, type=ALL_METRICS).to_frame()
    transformed = rp.calc_relimp(
        (case.data[column_order] + 100) * scales, type=ALL_METRICS
    ).to_frame()
    assert_close(transformed.loc[original.index, ALL_METRICS], original[ALL_METRICS])


@given(regression_cases(scales=False, missing=False))
def test_shares_of_uncorrelated_predictors_equal_squared_correlations(case):
    table = case.data.copy()
    table[case.predictors] = np.linalg.qr(table[case.predictors] - table[case.predictors].mean())[0]
    importance, expected = rp.calc_relimp(table, type=ALL_METRICS), table.corr().iloc[0, 1:] ** 2
    for metric in ALL_METRICS:
        assert_close(getattr(importance, metric), expected)


@given(regression_cases(max_predictors=14))
def test_duplicate_columns_have_equal_shares(case):
    table = case.data.assign(duplicate=-2 * case.data[case.predictors[0]])
    with pytest.warns(rp.RelimpWarning, match="duplicate"):
        importance = rp.calc_relimp(table)
    assert_close(importance.lmg["duplicate"], importance.lmg.iloc[0])
    assert_close(importance.lmg.sum(), rp.lm(case.data).r2)
    assert importance.lmg_rank["duplicate"] == importance.lmg_rank.iloc[0]


@given(regression_cases(missing=False))
def test_integer_weights_match_repeated_rows(case):
    weights = np.arange(len(case.data)) % 4
    weighted = rp.calc_relimp(case.data, type=ALL_METRICS, weights=weights).to_frame()
    repeated = rp.calc_relimp(
        case.data.loc[case.data.index.repeat(weights)], type=ALL_METRICS
    ).to_frame()
    assert_close(weighted[ALL_METRICS], repeated[ALL_METRICS])


@given(regression_cases(min_predictors=2, scales=False, missing=False))
def test_metrics_match_brute_force(case):
    values, term_count = case.data.to_numpy(), len(case.predictors)
    score_subset = brute_force.create_r2_scorer(
        values[:, 0], values[:, 1:], [[k] for k in range(term_count)]
    )
    importance, dominance = rp.calc_relimp(case.data, type=["lmg", "pmvd"]), rp.dominance(case.data)
    assert_close(importance.lmg, brute_force.compute_lmg(score_subset, term_count))
    assert_close(importance.pmvd, brute_force.compute_pmvd(score_subset, term_count))
    assert_close(
        dominance.conditional, brute_force.compute_conditional_dominance(score_subset, term_count)
    )
    assert (
        dominance.complete.to_numpy()
        == brute_force.compute_complete_dominance(score_subset, term_count)
    ).all()


@given(regression_cases(missing=False, awkward_names=False), st.permutations("abcd"))
def test_factor_share_is_invariant_to_baseline(case, levels):
    labels = np.resize(list("abcdbb"), len(case.data))
    tables = [
        case.data.assign(f=pd.Categorical(labels, list(level_order)))
        for level_order in ("abcd", levels)
    ]
    original, releveled = (
        rp.calc_relimp(table, type=ALL_METRICS).to_frame()[ALL_METRICS] for table in tables
    )
    assert_close(releveled, original)
    assert_close(original[DECOMPOSING_METRICS].sum(), [rp.lm(tables[0]).r2] * 5)
