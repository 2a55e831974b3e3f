"""Time default calls at the sizes where `method="auto"` changes its algorithm."""

from functools import partial

import numpy as np
import pandas as pd

import relimp_port as rp
from benchmarks.measure import create_table, format_duration, print_header, print_row, time_call

TERM_COUNTS = (18, 20, 21, 22, 23, 24, 26, 28, 30)


def create_factor_table(row_count, factor_count, level_count):
    rng, table = np.random.default_rng(0), create_table(row_count, 4)
    for index in range(factor_count):
        codes = rng.integers(level_count, size=row_count)
        table[f"f{index + 1}"] = pd.Categorical(codes)
        table["y"] += 0.15 * rng.normal(size=level_count)[codes]
    return table


def benchmark_term_counts():
    durations = [
        time_call(partial(rp.boot_relimp, create_table(1000, term_count), seed=1))
        for term_count in TERM_COUNTS
    ]
    print_header("Terms", *TERM_COUNTS)
    print_row("bootstrap, 1,000 rows, b = 1000", *map(format_duration, durations))


def benchmark_large_models():
    table = create_table(20_000, 24)
    bootstrap_seconds = time_call(partial(rp.boot_relimp, table, seed=1))
    total_seconds = time_call(
        lambda: rp.booteval_relimp(rp.boot_relimp(table, seed=1), bty="bca").to_frame()
    )
    print_header("Work", "Time")
    print_row("bootstrap, 20,000 × 24, b = 1000", format_duration(bootstrap_seconds))
    print_row("the same, and its BCa intervals", format_duration(total_seconds))
    for description, shape in {
        "LMG, 5,000 rows, 4 numeric predictors and 26 factors of 30 levels": (5000, 26, 30),
        "LMG, 900,000 rows, 4 numeric predictors and a factor of 1,000 levels": (900_000, 1, 1000),
    }.items():
        call = partial(rp.calc_relimp, create_factor_table(*shape), seed=1)
        print_row(description, format_duration(time_call(call)))


def run():
    benchmark_term_counts()
    print()
    benchmark_large_models()
