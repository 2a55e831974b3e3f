"""The headline targets, each beside its peer."""

import tempfile

import numpy as np
from threadpoolctl import threadpool_limits
lazy import pingouin
lazy from ls_spa import ls_spa

import relimp_port as rp
from benchmarks.measure import (
    create_table,
    print_comparison,
    print_header,
    time_call,
    time_command,
    time_python,
    time_r_code,
)


def time_calc_relimp(*model, **options):
    return time_call(lambda: rp.calc_relimp(*model, **options).lmg)


def time_python_peer(call):
    """Return the minimum over both BLAS settings, because BLAS threads can slow a peer down."""
    with threadpool_limits(1):
        single_thread_seconds = time_call(call)
    return min(single_thread_seconds, time_call(call))


def time_pingouin(table):
    return time_python_peer(
        lambda: pingouin.linear_regression(table.iloc[:, 1:], table["y"], relimp=True)
    )


def benchmark_all_subsets():
    table, narrow_table = create_table(2000, 18), create_table(2000, 15)
    print_comparison(
        "LMG, 2,000 × 18", time_calc_relimp(table), "pingouin", time_pingouin(table), 2000
    )
    print_comparison(
        "LMG, 30 predictors",
        time_calc_relimp(create_table(2000, 30)),
        "pingouin on 15",
        time_pingouin(narrow_table),
        1,
    )
    peer_seconds = time_r_code("calc.relimp(d)", narrow_table)
    print_comparison(
        "LMG, 32 predictors",
        time_calc_relimp(create_table(2000, 32)),
        "relaimpo on 15",
        peer_seconds,
        1,
    )
    mixed = create_table(2000, 17)
    for k in range(1, 6):
        mixed[f"x{k}"] = np.array(list("abcd"))[np.digitize(mixed[f"x{k}"], [-1, 0, 1])]
    our_seconds, limit_seconds = (
        time_calc_relimp("y ~ . + x1:x6 + x7:x8 + x9:x10", mixed),
        max(20 * time_calc_relimp(create_table(2000, 20)), 0.05),
    )
    print_comparison(
        "20 terms: 5 factors, 3 interactions", our_seconds, "20 × plain, or 50 ms", limit_seconds, 1
    )


def benchmark_sampled_orders():
    table = create_table(1000, 100)
    table -= table.mean()
    x, y = table.iloc[:, 1:].to_numpy(), table["y"].to_numpy()
    reference_lmg = rp.calc_relimp(table, tol=1e-5, seed=0).lmg.to_numpy()

    def compute_rms_error(estimates):
        return np.sqrt(np.mean([np.sum((estimate - reference_lmg) ** 2) for estimate in estimates]))

    peer_error = compute_rms_error(ls_spa(x, x, y, y, seed=seed).attribution for seed in range(5))
    tol = 0.01
    while (
        our_error := compute_rms_error(
            rp.calc_relimp(table, tol=tol, seed=s).lmg for s in range(1, 21)
        )
    ) > peer_error:
        tol /= 1.5
    peer_seconds = time_python_peer(lambda: ls_spa(x, x, y, y))
    description = f"sampled LMG, 1,000 × 100, L2 error {our_error:.2g}"
    print_comparison(
        description,
        time_calc_relimp(table, tol=tol, seed=1),
        f"ls-spa, error {peer_error:.2g}",
        peer_seconds,
        50,
    )


def benchmark_row_counts():
    small, tall = create_table(47, 5), create_table(10**6, 12)
    formula = "y ~ x1 + x2 + x3 + x4 + x5"
    print_comparison(
        "a formula, 47 × 5",
        time_calc_relimp(formula, small),
        "relaimpo",
        time_r_code(f"calc.relimp({formula}, d)", small),
        2,
    )
    print_comparison(
        "a DataFrame, 1,000,000 × 12",
        frame_seconds := time_calc_relimp(tall),
        "relaimpo",
        time_r_code("calc.relimp(d)", tall),
        10,
    )
    print_comparison(
        "the same by formula",
        time_calc_relimp("y ~ .", tall),
        "the row above",
        frame_seconds,
        1 / 1.5,
    )
    table = create_table(10**5, 20)
    fit, peer_seconds = (
        rp.lm(table),
        time_r_code("cross_validate(fit, 10)", table, "fit <- lm(y ~ ., d)"),
    )
    print_comparison(
        "shrinkage, 100,000 × 20",
        k_fold_seconds := time_call(lambda: rp.shrinkage(fit, seed=1)),
        "crossval",
        peer_seconds,
        15,
    )
    print_comparison(
        "leave-one-out",
        time_call(lambda: rp.shrinkage(fit, k="loo")),
        "the row above",
        k_fold_seconds,
        1 / 3,
    )


def compute_intervals(table):
    intervals = rp.booteval_relimp(rp.boot_relimp(table, b=1000, seed=1))
    return intervals.to_frame(), intervals.differences, intervals.ranks


def benchmark_bootstrap():
    for table, target in [(create_table(47, 5), 300), (create_table(1000, 10), 1000)]:
        peer_seconds = time_r_code("booteval.relimp(boot.relimp(d, b = 1000))", table)
        description = f"bootstrap, {len(table):,} × {table.shape[1] - 1}, b = 1000"
        print_comparison(
            description,
            time_call(lambda table=table: compute_intervals(table)),
            "relaimpo",
            peer_seconds,
            target,
        )


def benchmark_start_up():
    command = "calc", "fixtures/FirstYearGPA.rda", "GPA ~ SATV + SATM + HSGPA"
    peer_seconds = time_python("import pandas", repeats=7)[0]
    print_comparison(
        "the README's command",
        time_command(*command, repeats=7)[0],
        "import pandas",
        peer_seconds,
        0.8,
    )
    with tempfile.TemporaryDirectory() as empty_directory:
        cold_seconds = time_command(
            *command,
            repeats=1,
            PYTHONPYCACHEPREFIX=empty_directory,
            NUMBA_CACHE_DIR=empty_directory,
        )[0]
    print_comparison("the same with no caches at all", cold_seconds, "5 s", 5, 1)


def run():
    print_header("Work", "Ours", "Peer", "Its time", "Speed-up", "Target")
    for benchmark in (
        benchmark_all_subsets,
        benchmark_sampled_orders,
        benchmark_row_counts,
        benchmark_bootstrap,
        benchmark_start_up,
    ):
        benchmark()
