"""Logistic, Poisson and ordinal models beside R, and the coverage of their intervals."""

import numpy as np

import relimp_port as rp
from benchmarks.measure import (
    create_table,
    print_comparison,
    print_header,
    print_row,
    time_call,
    time_r_code,
)

SUBSET_COUNT, TIMED_SUBSET_COUNT = 4095, 40
REPLICATE_COUNT = 1000
SETUP = "x <- cbind(1, as.matrix(d[-1])); bits <- 2^(0:11); levels <- factor(d$y)"
GLM_FIT = "glm.fit(x[, c(TRUE, bitwAnd(s, bits) > 0)], d$y, family = link)"
POLR = "MASS::polr(levels ~ x[, c(FALSE, bitwAnd(s, bits) > 0)])"


def create_logistic_table(row_count, predictor_count):
    return create_table(row_count, predictor_count).assign(y=lambda table: table["y"] > 0)


def benchmark_exact_lmg():
    """R fits a random sample of the subsets, and its time is scaled to all of them."""
    table, generator = create_table(2000, 12), np.random.default_rng(0)
    masks = ", ".join(map(str, 1 + generator.choice(SUBSET_COUNT, TIMED_SUBSET_COUNT, False)))
    latent = table["y"]
    counts = generator.poisson(np.exp(0.4 * latent))
    categories = np.digitize(latent, latent.quantile([0.2, 0.4, 0.6, 0.8]))
    for work, family, response, code, setup, target in [
        ("logistic", "binomial", latent > 0, GLM_FIT, "link <- binomial()", 200),
        ("Poisson", "poisson", counts, GLM_FIT, "link <- poisson()", 200),
        ("ordinal (5 levels)", "ordinal", categories, POLR, "library(MASS)", 1000),
    ]:
        data = table.assign(y=response)
        sample_seconds = time_r_code(f"for (s in c({masks})) {code}", data, f"{SETUP}; {setup}")
        print_comparison(
            f"{work} LMG, 2,000 × 12",
            time_call(lambda data=data, family=family: rp.calc_relimp(data, family=family)),
            f"a loop of {'polr' if code == POLR else 'glm.fit'}",
            sample_seconds * SUBSET_COUNT / TIMED_SUBSET_COUNT,
            target,
        )


def benchmark_bootstrap():
    table = create_logistic_table(2000, 20)
    loop = "for (s in 1:50) glm.fit(x, d$y, family = link)"
    print_comparison(
        "logistic bootstrap, 2,000 × 20, b = 1000",
        time_call(lambda: rp.boot_relimp(table, family="binomial", b=REPLICATE_COUNT, seed=1)),
        "1,000 glm.fit calls",
        time_r_code(loop, table, f"{SETUP}; link <- binomial()") * REPLICATE_COUNT / 50,
        1,
    )


def simulate_coverage(simulation_count=25, row_count=500, predictor_count=8, b=200):
    """Bootstrap the same resamples with exact and with sampled orders."""
    population = create_logistic_table(200_000, predictor_count)
    true_shares = rp.calc_relimp(population, family="binomial", method="exact").lmg.to_numpy()
    bounds = {"exact": [], "sample": []}
    for seed in range(simulation_count):
        table = population.sample(row_count, random_state=seed)
        for method, intervals in bounds.items():
            run = rp.boot_relimp(table, family="binomial", b=b, seed=seed, method=method)
            frame = rp.booteval_relimp(run).to_frame()
            intervals.append(frame[["lower", "upper"]].to_numpy().T)
    print(
        f"\n95% percentile intervals of logistic LMG: {simulation_count} samples of {row_count} × "
        f"{predictor_count}, b = {b}.\n"
    )
    print_header("Orders", "Coverage", "Width over exact", "Largest ratio of a term")
    exact_widths = np.diff(bounds["exact"], axis=1)[:, 0].mean(axis=0)
    for method, intervals in bounds.items():
        lower, upper = np.swapaxes(intervals, 0, 1)
        coverage = np.mean((lower <= true_shares) & (true_shares <= upper))
        ratios = (upper - lower).mean(axis=0) / exact_widths
        print_row(method, f"{coverage:.1%}", f"{ratios.mean():.3f}", f"{ratios.max():.3f}")


def run():
    print_header("Work", "Ours", "Peer", "Its time", "Speed-up", "Target")
    rp.boot_relimp(create_logistic_table(2000, 20), family="binomial", b=20)  # Compiles.
    benchmark_exact_lmg()
    benchmark_bootstrap()
    simulate_coverage()
