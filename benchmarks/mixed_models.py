"""Time exact LMG of linear mixed models, beside a loop of `lmer` over the subsets."""

import numpy as np

import relimp_port as rp
from benchmarks.measure import (
    create_table,
    format_duration,
    format_speedup,
    print_header,
    print_row,
    time_call,
    time_r_code,
)

PREDICTOR_COUNT = 8
SUBSET_COUNT = 2**PREDICTOR_COUNT - 1
# R fits every 15th subset, which covers the sizes evenly; its time is scaled to all of them.
SUBSET_STEP = 15
R_SETUP = "loadNamespace('lme4'); d$g <- factor(d$g); d$h <- factor(d$h)"
R_LOOP = """for (mask in seq({step} %/% 2 + 1, {count}, {step})) suppressMessages(lme4::lmer(
    reformulate(c(paste0('x', which(intToBits(mask) == 1)), '{random_terms}'), 'y'), d))"""
# The description, the random terms, the row count, the level count of g, and the target.
CASES = [
    ("one intercept, 60 levels", "(1 | g)", 1700, 60, "200×"),
    ("crossed intercepts, 60 and 40 levels", "(1 | g) + (1 | h)", 1700, 60, "20×"),
    ("nested intercepts, 60 and about 1,200 levels", "(1 | g/h)", 1700, 60, "2×"),
    ("correlated intercept and slope, 60 levels", "(x1 | g)", 1700, 60, "2×"),
    ("one intercept, 5,000 levels", "(1 | g)", 25_000, 5000, "2×"),
]


def create_grouped_table(row_count, level_count):
    rng, table = np.random.default_rng(1), create_table(row_count, PREDICTOR_COUNT)
    g, h = rng.integers(level_count, size=row_count), rng.integers(40, size=row_count)
    intercepts, slopes = rng.normal(size=(2, level_count))[:, g]
    effects = intercepts + 0.3 * slopes * table.x1 + 0.7 * rng.normal(size=40)[h]
    return table.assign(y=table.y + effects, g=g, h=h)


def run():
    print_header("Exact LMG, 8 terms", "Rows", "Ours", "Loop of lmer", "Speed-up", "Target")
    for description, random_terms, row_count, level_count, target in CASES:
        table = create_grouped_table(row_count, level_count)
        formula = f"y ~ {' + '.join(table.columns[1:-2])} + {random_terms}"
        our_seconds = time_call(lambda f=formula, d=table: rp.calc_relimp(f, d, method="exact"))
        code = R_LOOP.format(step=SUBSET_STEP, count=SUBSET_COUNT, random_terms=random_terms)
        peer_seconds = SUBSET_STEP * time_r_code(code, table, R_SETUP)
        durations = format_duration(our_seconds), format_duration(peer_seconds)
        speedup = format_speedup(peer_seconds, our_seconds)
        print_row(description, f"{row_count:,}", *durations, speedup, target)
