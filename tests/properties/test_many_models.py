"""Each model of a call with many segments or responses equals a single call."""

import pickle
import warnings
from collections.abc import Mapping

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import relimp_port as rp
from relimp_port.testing import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::relimp_port.errors.RelimpWarning")

ALL_METRICS = ["lmg", "pmvd", "last", "first", "betasq", "pratt", "genizi", "car"]
RIGHT_SIDES = ["a + b + c", "a + b + c + kind", "a * b + c", "a + log(w) + c + offset(b)"]
ANALYSES = [
    (rp.calc_relimp, {}),
    (rp.calc_relimp, {"type": ALL_METRICS}),
    (rp.calc_relimp, {"type": ALL_METRICS[2:], "weights": "w", "rela": True, "always": "c"}),
    (rp.calc_relimp, {"statistic": "adjusted_r2", "type": ["lmg", "last"]}),
    (rp.calc_relimp, {"method": "sample", "seed": 3, "tol": 0.5}),
    (rp.relweights, {"groups": {"ac": ["a", "c"]}}),
    (rp.dominance, {"weights": "w"}),
]


def create_predictors(rng, row_count, noise_scale):
    """`b` is `a` plus noise of `noise_scale`, so a small scale is ill conditioned."""
    a, noise, c = rng.normal(size=(3, row_count))
    table = pd.DataFrame({"a": a, "b": a + noise * noise_scale, "c": 1e6 + c})
    table["kind"] = rng.choice(["p", "q", "r"], row_count, p=[0.6, 0.3, 0.1])
    table["w"] = rng.uniform(0.5, 2, row_count)
    table.loc[rng.random(row_count) < 0.03, "a"] = np.nan
    return table


def assert_members_match(analyze, many, single_arguments, options, tolerance=1e-10):
    for key, arguments in single_arguments.items():
        try:
            expected = analyze(*arguments, **options)
        except rp.RelimpError:
            assert many is None or key in many.skipped
            continue
        actual = many[key]
        assert_close(actual.to_frame(), expected.to_frame(), tolerance)
        assert_close([actual.r2, many.r2[key]], [expected.r2] * 2, tolerance)
        assert (actual.nobs, actual.dropped) == (expected.nobs, expected.dropped)
        assert actual.metadata.response == expected.metadata.response


def analyze_or_none(analyze, *arguments, **options):
    try:
        return analyze(*arguments, **options)
    except rp.RelimpError:
        return None


@given(st.integers(0, 999), st.sampled_from(RIGHT_SIDES), st.sampled_from(ANALYSES))
def test_segments_match_single_calls(seed, right_side, analysis):
    rng, (analyze, options) = np.random.default_rng(seed), analysis
    segments = rng.permutation(np.repeat(np.arange(12), rng.integers(1, 40, 12)))
    table = create_predictors(rng, len(segments), 10.0 ** -(segments % 6))
    table["y"] = table["b"] * rng.normal(size=12)[segments] + rng.normal(size=len(table))
    table.loc[segments == 7, "y"], table.loc[segments == 8, "y"] = 2.5, np.nan
    formula = f"y ~ {right_side}"
    many = analyze_or_none(analyze, formula, table, by=segments, **options)
    singles = {key: (formula, rows) for key, rows in table.groupby(segments)}
    assert_members_match(analyze, many, singles, options)


@given(
    st.integers(0, 999),
    st.sampled_from(RIGHT_SIDES),
    st.sampled_from(ANALYSES),
    st.sampled_from([1, 1, 0.1, 0.02, 1e-4, 0]),
)
def test_responses_match_single_calls(seed, right_side, analysis, noise_scale):
    rng, (analyze, options) = np.random.default_rng(seed), analysis
    table = create_predictors(rng, 50, noise_scale)
    values = np.outer(table["b"].fillna(0), rng.normal(size=110)) + rng.normal(size=(50, 110))
    values[:, 1] += 1e9
    values[:, 2], values[:, 3], values[4, 4], values[:3, 40:] = 7, np.nan, np.inf, np.nan
    values[:, 5:8] = np.where(rng.random((50, 3)) < 0.2, np.nan, values[:, 5:8])
    table = pd.concat([table, pd.DataFrame(values).add_prefix("y")], axis=1)
    formula = f'cbind(starts_with("y")) ~ {right_side}'
    many = analyze_or_none(analyze, formula, table, **options)
    singles = {f"y{k}": (f"y{k} ~ {right_side}", table) for k in [*range(10), 40, 109]}
    assert_members_match(analyze, many, singles, options)


@pytest.fixture
def table():
    rng = np.random.default_rng(1)
    table = create_predictors(rng, 3000, 1)
    table["site"], table["year"] = rng.choice(list("xyz"), 3000), rng.integers(2000, 2020, 3000)
    for name in ("gene_1", "gene_2"):
        table[name] = table["b"] * rng.normal() + rng.normal(size=3000)
    return table


def test_response_forms_are_equivalent(table):
    expected = rp.calc_relimp("cbind(gene_1, gene_2) ~ a + b", table)
    responses, predictors = table[["gene_1", "gene_2"]], table[["a", "b"]]
    for actual in (
        rp.calc_relimp(responses, predictors),
        rp.calc_relimp(responses.rename(index=str).iloc[::-1], predictors.rename(index=str)),
        rp.calc_relimp("~ a + b", table, responses="gene_*"),
        rp.calc_relimp(pd.concat([predictors, responses], axis=1), responses=["gene_1", "gene_2"]),
        pickle.loads(pickle.dumps(expected)),
    ):
        pd.testing.assert_frame_equal(actual.lmg, expected.lmg, atol=1e-12)
    from_arrays = rp.calc_relimp(responses.to_numpy(), predictors.to_numpy())
    assert list(from_arrays) == ["y1", "y2"]
    assert_close(from_arrays["y2"].ave_coeffs, rp.calc_relimp("gene_2 ~ a + b", table).ave_coeffs)


def test_result_is_mapping_with_arrays(table):
    many = rp.calc_relimp("gene_1 ~ a + b", table, by=["site", "year"])
    assert isinstance(many, Mapping)
    assert many.lmg.shape == (60, 2)
    assert many.lmg.index.names == ["site", "year"]
    assert many.nobs.sum() + many.dropped.sum() == len(table)
    assert ("x", 2003) in many
    assert "x" not in many
    assert_close(many.lmg_rank.loc["x", 2003], many["x", 2003].lmg_rank)
    assert many.to_frame().columns[:4].tolist() == ["site", "year", "term", "lmg"]


@pytest.mark.parametrize("by", ["year", ["site", "year"]])
@pytest.mark.parametrize("route", ["chunks", "dask"])
def test_chunked_segments_match_memory(table, by, route):
    table.loc[table["year"] == 2001, "gene_1"] = np.nan
    table.loc[(table["year"] == 2002) & (table["kind"] == "p"), "kind"] = "q"
    table.loc[::50, "year"] = np.nan
    data = [table.iloc[start : start + 170] for start in range(0, len(table), 170)]
    data = dd.from_pandas(table, npartitions=11) if route == "dask" else data
    actual, expected = (
        rp.calc_relimp("gene_1 ~ a * b + kind + c", each, by=by, weights="w")
        for each in (data, table)
    )
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame(), atol=1e-10, rtol=0)
    assert (actual.skipped, actual.unassigned) == (expected.skipped, expected.unassigned)


def test_more_than_65536_segments_stay_separate():
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.normal(size=(350_000, 2)), columns=["y", "a"])
    table["pixel"] = rng.permutation(np.arange(350_000) % 70_000) * 3 - 10
    expected = rp.calc_relimp("y ~ a", table[table["pixel"] == 200_000]).r2
    for data in (table, [table.iloc[:100_000], table.iloc[100_000:]]):
        many = rp.calc_relimp("y ~ a", data, by="pixel")
        assert len(many) == 70_000
        assert_close(many.r2[200_000], expected)


def test_failed_models_give_one_warning(table):
    table.loc[table["year"] < 2010, "gene_1"] = 1.0
    with warnings.catch_warnings(record=True, action="always") as caught:
        many = rp.calc_relimp("gene_1 ~ a + b", table, by="year")
    assert len(caught) == 1
    assert list(many.skipped) == list(range(2000, 2010))
    assert "'gene_1' is constant" in many.skipped[2004]


def test_responses_combine_with_segments(table):
    many = rp.calc_relimp("cbind(gene_1, gene_2) ~ a + b", table, by="site")
    expected = rp.calc_relimp("gene_2 ~ a + b", table[table["site"] == "y"])
    assert_close(many["y", "gene_2"].lmg, expected.lmg)


def test_bootstrap_of_responses_matches_single_calls(table):
    runs = rp.boot_relimp("cbind(gene_1, gene_2) ~ a + b", table, b=20, seed=1)
    expected = rp.boot_relimp("gene_2 ~ a + b", table, b=20, seed=1)
    assert_close(runs["gene_2"].replicates["lmg"], expected.replicates["lmg"])


def test_logistic_responses_match_single_calls(table):
    table = table.assign(p=table["gene_1"] > 0, q=np.where(table["gene_2"] > 0, "yes", "no"))
    many = rp.calc_relimp("~ a + b", table, responses=["p", "q"], family="binomial")
    assert_close(many["q"].lmg, rp.calc_relimp("q ~ a + b", table, family="binomial").lmg)
