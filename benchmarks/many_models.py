"""Many responses, groups and permutations, beside a loop of relaimpo calls."""

import tracemalloc
from functools import partial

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

MODEL_COUNT, PERMUTATION_COUNT, TIMED_R_CALLS = 100_000, 10_000, 300


def create_response_call(row_count, predictor_count, response_count):
    rng = np.random.default_rng(0)
    x = create_table(row_count, predictor_count).iloc[:, 1:].to_numpy()
    y = x @ rng.normal(size=(predictor_count, response_count)) / predictor_count
    y += rng.normal(size=y.shape)
    return lambda: rp.calc_relimp(y, x).lmg


def create_group_call(group_count):
    table = create_table(30 * group_count, 5)
    table["pixel"] = np.random.default_rng(0).permutation(len(table)) % group_count
    return lambda: rp.calc_relimp("y ~ .", table, by="pixel").lmg


def create_permutation_call(permutation_count):
    table = create_table(146, 6)
    return lambda: rp.permutation_test(table, b=permutation_count, seed=1).to_frame()


def time_r_loop(row_count, predictor_count, call_count):
    code = f"for (i in 1:{TIMED_R_CALLS}) calc.relimp(y ~ ., data = d)"
    seconds = time_r_code(code, create_table(row_count, predictor_count))
    return seconds and seconds * call_count / TIMED_R_CALLS


def measure_peak_megabytes(call):
    tracemalloc.start()
    call()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak_bytes / 1e6:.0f} MB"


def print_false_positive_rates(simulation_count=1000):
    """The terms have no effect beyond two strong `always` terms that they correlate with."""
    print_header(
        "Null model, 30 rows", "A share's p < 0.05", "Any adjusted p < 0.05", "R²'s p < 0.05"
    )
    for name, always in (("no `always`", []), ("two `always` terms", ["x1", "x2"])):
        rates = []
        for seed in range(simulation_count):
            table, rng = create_table(30, 6, seed), np.random.default_rng([1, seed])
            responses = rng.standard_t(5, size=(30, 5)) + table[always].to_numpy().sum(1)[:, None]
            test = rp.permutation_test(
                responses, table.iloc[:, 1:], always=always, b=199, seed=seed
            )
            result = test.to_frame()
            is_r2 = result["term"] == "R²"
            plain, adjusted = result["p_value"] <= 0.05, result["p_adjusted"] <= 0.05
            rates.append([plain[~is_r2].mean(), adjusted[~is_r2].any(), plain[is_r2].mean()])
        print_row(f"5 responses, {name}", *(f"{rate:.1%}" for rate in np.mean(rates, axis=0)))


def run():
    loop_seconds = time_r_loop(146, 6, MODEL_COUNT)
    cases = {
        "100,000 responses, 146 × 6": (
            partial(create_response_call, 146, 6),
            MODEL_COUNT,
            loop_seconds,
            5000,
        ),
        "100,000 responses, 100 × 19, beside one with 15": (
            partial(create_response_call, 100, 19),
            MODEL_COUNT,
            time_r_code("calc.relimp(y ~ ., data = d)", create_table(100, 15)),
            4,
        ),
        "100,000 groups of 30 × 5": (
            create_group_call,
            MODEL_COUNT,
            time_r_loop(30, 5, MODEL_COUNT),
            1000,
        ),
        "10,000 permutations, 146 × 6": (
            create_permutation_call,
            PERMUTATION_COUNT,
            loop_seconds and loop_seconds * PERMUTATION_COUNT / MODEL_COUNT,
            1000,
        ),
    }
    print_header("Work", "Ours", "relaimpo", "Speed-up", "Target", "Over a tenth", "Peak memory")
    for name, (create_call, count, peer_seconds, target) in cases.items():
        call = create_call(count)
        seconds, tenth_seconds = time_call(call), time_call(create_call(count // 10))
        print_row(
            name,
            format_duration(seconds),
            format_duration(peer_seconds),
            format_speedup(peer_seconds, seconds),
            f"{target:,}×",
            f"{seconds / tenth_seconds:.1f}×",
            measure_peak_megabytes(call),
        )
    print()
    print_false_positive_rates()
