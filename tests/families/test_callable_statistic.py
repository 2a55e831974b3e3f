"""A function as `statistic`, against the built-in linear model."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import relimp_port as rp

FORMULA = "y ~ a + b + c + f"


@pytest.fixture
def table():
    rng, row_count = np.random.default_rng(5), 80
    data = pd.DataFrame(rng.normal(size=(row_count, 3)) + rng.normal(size=(row_count, 1)))
    data.columns = ["a", "b", "c"]
    data["f"] = pd.Categorical(rng.choice(["p", "q", "r"], row_count))
    data["y"] = data.a - 0.5 * data.b + (data.f == "q") + rng.normal(size=row_count)
    data["cluster"], data["segment"] = np.arange(row_count) // 8, np.arange(row_count) % 2
    data.loc[3, "a"] = np.nan
    return data


def score_r2(data, terms):
    columns = [pd.get_dummies(data[t]) if t == "f" else data[t] for t in terms]
    design = np.column_stack([np.ones(len(data)), *columns]).astype(float)
    residuals = data.y - design @ np.linalg.lstsq(design, data.y)[0]
    return 1 - residuals.var() / data.y.var()


@pytest.mark.parametrize("options", [{}, {"always": "c"}, {"groups": {"pair": ["a", "f"]}}])
def test_metrics_match_linear_model(table, options):
    options = options | {"type": ["lmg", "first", "last"]}
    actual = rp.calc_relimp(FORMULA, table, statistic=score_r2, **options)
    expected = rp.calc_relimp(FORMULA, table, **options)
    for name in ["lmg", "first", "last", "r2", "r2_decomp", "nobs"]:
        assert_allclose(getattr(actual, name), getattr(expected, name), atol=1e-12)
    assert actual.r2_kind == "score_r2"


def test_dominance_matches_linear_model(table):
    actual = rp.dominance(FORMULA, table, statistic=score_r2)
    assert_allclose(actual.conditional, rp.dominance(FORMULA, table).conditional, atol=1e-12)


@pytest.mark.parametrize("method", ["exact", "sample"])
def test_each_subset_is_scored_once(table, method):
    call_counts = Counter()

    def score_and_count(data, terms):
        call_counts[terms] += 1
        return score_r2(data, terms)

    options = {"type": ["lmg", "first", "last"], "method": method, "tol": 5e-3, "seed": 1}
    result = rp.calc_relimp(FORMULA, table, statistic=score_and_count, **options)
    assert len(call_counts) == 16
    assert set(call_counts.values()) == {1}
    assert_allclose(result.lmg, rp.calc_relimp(FORMULA, table).lmg, atol=0.015)


def test_negative_shares_and_baseline_are_kept(table):
    effects = {"a": 2.0, "b": -3.0, "c": 0.5, "f": 0.0}
    result = rp.calc_relimp(
        FORMULA, table, statistic=lambda data, terms: sum(map(effects.get, terms)) - 10
    )
    assert result.lmg.to_dict() == pytest.approx(effects)
    assert (result.r2, result.r2_decomp) == pytest.approx((-10.5, -0.5))


def test_segments_receive_all_columns(table):
    def score_segment(data, terms):
        assert data.segment.nunique() == 1
        assert list(data.columns) == list(table.columns)
        return score_r2(data, terms)

    actual = rp.calc_relimp(FORMULA, table, statistic=score_segment, by="segment")
    assert_allclose(actual[1].lmg, rp.calc_relimp(FORMULA, table, by="segment")[1].lmg)


@pytest.mark.parametrize("design", [None, rp.SurveyDesign(ids="cluster")])
def test_bootstrap_matches_linear_model(table, design):
    options = {"b": 40, "seed": 2, "design": design}
    actual = rp.boot_relimp("y ~ a + b", table, statistic=score_r2, **options)
    expected = rp.boot_relimp("y ~ a + b", table, **options)
    assert_allclose(actual.to_frame()["se"], expected.to_frame()["se"], atol=1e-12)


def test_mutation_does_not_reach_other_calls(table):
    def score_and_mutate(data, terms):
        score = score_r2(data, terms)
        data.loc[:, "y"] = 0.0
        return score

    actual = rp.calc_relimp(FORMULA, table, statistic=score_and_mutate)
    assert_allclose(actual.lmg, rp.calc_relimp(FORMULA, table).lmg, atol=1e-12)


@pytest.mark.parametrize(
    "get_invalid_score, message",
    [
        (lambda: np.nan, "got nan"),
        (lambda: None, "got None"),
        (lambda: np.ones(2), "got array"),
        (lambda: 1 / 0, "raised ZeroDivisionError"),
    ],
)
def test_failure_names_subset(table, get_invalid_score, message):
    def score(data, terms):
        return get_invalid_score() if terms == ("a", "c") else 0.0

    with pytest.raises(rp.RelimpError, match=rf"{message}.* for the subset \('a', 'c'\)"):
        rp.calc_relimp(FORMULA, table, statistic=score)


@pytest.mark.parametrize(
    "formula, options, message",
    [
        (FORMULA, {"weights": "cluster"}, "`weights` must be None"),
        (FORMULA, {"type": "genizi"}, "genizi is not defined"),
        ("y ~ a + (1 | cluster)", {}, "no random terms"),
    ],
)
def test_unsupported_option_raises(table, formula, options, message):
    with pytest.raises(rp.RelimpError, match=message):
        rp.calc_relimp(formula, table, statistic=score_r2, **options)


def test_noise_test_raises(table):
    with pytest.raises(rp.RelimpError, match="must not be a function"):
        rp.noise_test(FORMULA, table, statistic=score_r2, type="lmg", b=10, seed=1)
