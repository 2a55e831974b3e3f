"""Simulate the coverage of 95% intervals, and the rejection rate of the noise test."""

import numpy as np
import pandas as pd

import relimp_port as rp
from benchmarks.measure import print_header, print_row

SIMULATION_COUNT = 1000
SLOPES = np.array([0.5, 0.3, 0.15])
CORRELATION = np.full((3, 3), 0.3) + 0.7 * np.eye(3)
MIXING_MATRIX = np.block([[np.ones((1, 1)), np.zeros((1, 3))], [SLOPES[:, None], np.eye(3)]])
COVARIANCE = (
    MIXING_MATRIX.T
    @ np.block([[1, np.zeros((1, 3))], [np.zeros((3, 1)), CORRELATION]])
    @ MIXING_MATRIX
)


def simulate_independent_rows(rng, row_count):
    return pd.DataFrame(
        rng.multivariate_normal(np.zeros(4), COVARIANCE, row_count), columns=list("yabc")
    )


def simulate_clustered_rows(rng, stratum_count):
    """Return two clusters of 10 rows in each stratum. The intraclass correlation is 0.3."""
    cluster = np.arange(20 * stratum_count) // 10
    cluster_effects = (
        simulate_independent_rows(rng, 2 * stratum_count).iloc[cluster].reset_index(drop=True)
    )
    table = np.sqrt(0.3) * cluster_effects + np.sqrt(0.7) * simulate_independent_rows(
        rng, len(cluster)
    )
    return table.assign(cluster=cluster, stratum=cluster // 2)


def estimate_coverage(simulate, size, bty="perc", resampling=None):
    true_lmg, rng, outcomes = (
        rp.calc_relimp(rp.from_covariance(COVARIANCE)).lmg.to_numpy(),
        np.random.default_rng(1),
        [],
    )
    design = resampling and rp.SurveyDesign("cluster", "stratum", resampling=resampling)
    for seed in range(SIMULATION_COUNT):
        run = rp.boot_relimp(simulate(rng, size), design=design, seed=seed)
        table = rp.booteval_relimp(run, bty=bty).to_frame()
        outcomes.append((table["lower"] <= true_lmg) & (true_lmg <= table["upper"]))
    return [f"{rate:.1%}" for rate in np.mean(outcomes, axis=0)]


def estimate_rejection_rates(row_count):
    rng, outcomes = np.random.default_rng(2), []
    for seed in range(SIMULATION_COUNT):
        outcomes.append(
            rp.noise_test(
                simulate_independent_rows(rng, row_count).assign(null=rng.normal(size=row_count)),
                seed=seed,
            ).significant
        )
    return [f"{rate:.1%}" for rate in np.mean(outcomes, axis=0)]


def run():
    print_header("Coverage of 95% intervals for LMG", "Strong", "Medium", "Weak")
    for row_count in (50, 200):
        for bty in ("perc", "bca"):
            print_row(
                f"{row_count} rows, {bty}",
                *estimate_coverage(simulate_independent_rows, row_count, bty),
            )
    for resampling in ("rao-wu", "naive"):
        print_row(
            f"30 strata of 2 clusters, perc, {resampling}",
            *estimate_coverage(simulate_clustered_rows, 30, "perc", resampling),
        )
    print()
    print_header("Rejection rate of the noise test", "Strong", "Medium", "Weak", "Null")
    for row_count in (50, 200, 1000):
        print_row(f"{row_count:,} rows", *estimate_rejection_rates(row_count))
