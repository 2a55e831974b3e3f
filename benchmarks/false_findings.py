"""How often a comparison of segments reports a difference that does not exist."""

import numpy as np

import relimp_port as rp
from benchmarks.measure import print_header, print_row

_SEGMENT_COUNT = 4


def run(split_count=200):
    table = rp.load_data("fixtures/hotel.sav").dropna()
    formula, rng = 'Q1 ~ starts_with("Q5_")', np.random.default_rng(1)
    flag_counts = np.zeros(3)
    for seed in range(split_count):
        segments = rng.integers(_SEGMENT_COUNT, size=len(table))
        runs = rp.boot_relimp(formula, table, weights="weight", by=segments, b=500, seed=seed)
        intervals = rp.booteval_relimp(runs)
        differences = intervals.differences
        flag_counts += [
            (differences["lower"] * differences["upper"] > 0).any(),
            differences["significant"].any(),
            intervals.percent_differences["significant"].any(),
        ]
    print_header(
        "Random splits into four segments",
        "Any per-comparison interval excludes 0",
        "Any `significant` share",
        "Any `significant` percentage",
    )
    print_row(f"{split_count}", *(f"{count / split_count:.1%}" for count in flag_counts))
