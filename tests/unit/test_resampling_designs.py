"""Clustered cross-validation, pooling over imputations, and the grouped jackknife."""

import numpy as np
import pandas as pd
import pytest

import relimp_port as rp
from relimp_port.resampling import influence
from relimp_port.testing import assert_close
from tests.datasets import simulate_table

FORMULA = "y ~ x0 + x1"


@pytest.fixture
def cluster_noise():
    """Independent columns that are nearly constant within each of 24 clusters."""
    rng, cluster_indices = np.random.default_rng(1), np.arange(480) % 24
    values = rng.normal(size=(24, 11))[cluster_indices] + 0.1 * rng.normal(size=(480, 11))
    names = ["y", *(f"x{k}" for k in range(10))]
    return pd.DataFrame(values, columns=names).assign(cluster=cluster_indices)


def test_shrinkage_holds_out_whole_clusters(cluster_noise):
    design = rp.SurveyDesign("cluster")
    assert rp.shrinkage(cluster_noise.drop(columns="cluster"), seed=1).r2_cv > 0.3
    clustered = rp.shrinkage(cluster_noise, design=design, seed=1)
    assert clustered.r2_cv < 0.05
    assert clustered.predictive_r2 < 0
    assert_close(
        rp.shrinkage(cluster_noise, design=design, k="loo").to_frame(),
        rp.shrinkage(cluster_noise, folds="cluster").to_frame(),
    )


def test_report_holds_out_whole_clusters(cluster_noise):
    by_row = rp.report(cluster_noise.drop(columns="cluster"), b=20, seed=1)
    by_cluster = rp.report(cluster_noise, design=rp.SurveyDesign("cluster"), b=20, seed=1)
    assert "holds up well" in " ".join(by_row.findings)
    assert "does not predict out of sample" in " ".join(by_cluster.findings)
    assert "folds of whole clusters" in by_cluster.html


@pytest.fixture
def imputations(survey):
    noise = np.random.default_rng(0).normal(size=(3, len(survey)))
    return [survey.assign(x0=survey["x0"] + 0.3 * values) for values in noise]


def test_imputations_can_have_different_zero_weights(imputations):
    for index, table in enumerate(imputations):
        table.loc[: 10 * index, "w"] = 0
    pooled = rp.mianalyze_relimp(imputations, FORMULA, weights="w", b=20, seed=1)
    shares = [
        rp.calc_relimp(FORMULA, table.query("w > 0"), weights="w").lmg for table in imputations
    ]
    assert_close(pooled.lmg, np.mean(shares, axis=0))
    assert pooled.to_frame().eval("lower < estimate < upper").all()


def test_pooled_segments_match_separate_calls(imputations):
    imputations[1].loc[:20, "market"] = "north"  # The segment itself can be imputed.
    segments = rp.mianalyze_relimp(imputations, FORMULA, by="market", b=300, seed=1)
    assert list(segments) == ["north", "south"]
    for key, pooled in segments.items():
        tables = [table[table["market"] == key] for table in imputations]
        runs = [rp.boot_relimp(FORMULA, table, b=300, seed=2).to_frame() for table in tables]
        shares, errors = (np.array([run[name] for run in runs]) for name in ("estimate", "se"))
        total_variance = (errors**2).mean(axis=0) + (1 + 1 / 3) * shares.var(axis=0, ddof=1)
        assert_close(pooled.lmg, shares.mean(axis=0))
        assert pooled.to_frame()["se"].to_numpy() == pytest.approx(total_variance**0.5, rel=0.15)


@pytest.mark.parametrize("fixed", [False, True])
def test_grouped_jackknife_is_close_to_leave_one_out(monkeypatch, fixed):
    table = simulate_table(2500, 3) ** 3  # Heavy tails make the acceleration matter.

    def compute_intervals():
        run = rp.boot_relimp(table, b=1000, seed=1, fixed=fixed)
        bounds = rp.booteval_relimp(run, bty="bca", level=0.9).to_frame()[["lower", "upper"]]
        return run, bounds.to_numpy()

    grouped_run, actual = compute_intervals()
    monkeypatch.setattr(influence, "_MIN_JACKKNIFE_FOLDS", len(table))
    full_run, expected = compute_intervals()
    assert [len(run.influence.arrays["lmg"]) for run in (grouped_run, full_run)] == [1000, 2500]
    assert (abs(actual - expected) < 0.02 * np.diff(expected)).all()
