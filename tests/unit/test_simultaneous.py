"""Simultaneous intervals, and the intervals for R² and for percentages."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import relimp_port as rp
from relimp_port.resampling.simultaneous import ReplicatedStatistics, compute_simultaneous_bounds
from relimp_port.testing import assert_close


@pytest.mark.parametrize(("independent_count", "copy_count"), [(1, 1), (1, 8), (20, 2)])
def test_critical_value_matches_sidak(independent_count, copy_count):
    replicates = np.random.default_rng(0).normal(size=(1, 1000, independent_count))
    block = ReplicatedStatistics(np.zeros((1, independent_count)), replicates)
    bounds = compute_simultaneous_bounds([block] * copy_count, [0.95])
    expected = stats.norm.ppf((1 + 0.95 ** (1 / independent_count)) / 2)
    # The quantile of 2,000 draws has a standard error of up to 0.04.
    assert bounds[0][1, 0] / replicates[0].std(axis=0) == pytest.approx(expected, abs=0.1)


def test_single_block_of_deficient_rank_matches_sidak():
    replicates = np.tile(np.random.default_rng(0).normal(size=(1, 1000, 5)), 3)
    block = ReplicatedStatistics(np.zeros((1, 15)), replicates)
    upper = compute_simultaneous_bounds(block, [0.95])[0][1, 0]
    expected = stats.norm.ppf((1 + 0.95 ** (1 / 5)) / 2)
    assert upper / replicates[0].std(axis=0) == pytest.approx(expected, abs=0.1)


def test_random_splits_rarely_have_significant_difference(survey):
    rng, counts = np.random.default_rng(0), np.zeros(2)
    for seed in range(40):
        segments = rng.integers(4, size=len(survey))
        runs = rp.boot_relimp("y ~ x0 + x1 + x2", survey, by=segments, b=100, seed=seed)
        table = rp.booteval_relimp(runs).differences
        counts += [table["significant"].any(), (table["lower"] * table["upper"] > 0).any()]
    assert counts[0] <= 5 < 10 <= counts[1]


def test_single_segment_has_no_differences(survey):
    run = rp.boot_relimp("y ~ x0 + x1", survey, by=np.ones(len(survey)), b=20, seed=1)
    result = rp.booteval_relimp(run)
    assert result.differences["significant"].empty
    assert "0 of 0 differences" in str(result)


def test_each_metric_and_level_is_its_own_family(survey):
    def compute_differences(metrics, levels):
        runs = rp.boot_relimp("y ~ x0 + x1", survey, by="market", type=metrics, b=50, seed=1)
        return rp.booteval_relimp(runs, level=levels).differences

    table = compute_differences(["first", "lmg"], [0.8, 0.95])
    actual = table.query("metric == 'lmg' and level == 0.95").reset_index(drop=True)
    pd.testing.assert_frame_equal(actual, compute_differences("lmg", 0.95))


@pytest.mark.parametrize("bty", ["perc", "basic", "norm"])
def test_percentages_match_rela(survey, bty):
    raw, relative = (
        rp.booteval_relimp(
            rp.boot_relimp("y ~ x0 + x1", survey, by="market", rela=rela, b=50, seed=1), bty=bty
        )
        for rela in (False, True)
    )
    columns = ["estimate", "lower", "upper"]
    assert_close(raw["north"].percentages[columns], 100 * relative["north"].to_frame()[columns])
    assert_close(raw.percent_differences[columns], 100 * relative.differences[columns])


def test_r2_interval_covers_population_value_despite_overfitting():
    rng, covered_count = np.random.default_rng(0), 0
    for seed in range(60):
        predictors = rng.normal(size=(100, 15))
        response = predictors[:, 0] + np.sqrt(2) * rng.normal(size=100)
        run = rp.boot_relimp(response, predictors, type="first", b=100, seed=seed)
        _, lower, upper = rp.booteval_relimp(run).r2_interval.iloc[0]
        covered_count += lower < 1 / 3 < upper
    assert covered_count >= 50
