"""The kernel's time for each subset, and how time and memory grow with the input."""

import os
import tracemalloc
from functools import partial
from unittest import mock

import relimp_port as rp
from benchmarks.measure import (
    create_table,
    format_duration,
    print_header,
    print_row,
    time_call,
    time_python,
)

SCALING_CASES = {
    "calc_relimp": (100_000, rp.calc_relimp),
    "shrinkage": (100_000, partial(rp.shrinkage, seed=1)),
    "logistic LMG, 6 predictors": (
        20_000,
        lambda t: rp.calc_relimp(t["y"] > 0, t.iloc[:, 1:7], family="binomial"),
    ),
    "bootstrap with BCa, b = 1000": (
        10_000,
        lambda t: rp.booteval_relimp(rp.boot_relimp(t, seed=1), bty="bca").build_view(),
    ),
}
PROCESS_CASES = {
    "exact LMG, 2,000 × 30": "rp.calc_relimp(create_table(2000, 30))",
    "sampled LMG, 5,000 × 1,000": "rp.calc_relimp(create_table(5000, 1000), seed=1)",
    "bootstrap with BCa, 100,000 × 15": (
        "rp.booteval_relimp(rp.boot_relimp(create_table(10**5, 15)), bty='bca').build_view()"
    ),
}


def measure_time_and_memory(call):
    duration = time_call(call)
    tracemalloc.start()
    call()
    peak_memory = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return duration, peak_memory


def run():
    print_header("Threads", "Nanoseconds for each subset, 30 predictors")
    for thread_count in "12":
        with mock.patch.dict(os.environ, RELIMP_THREADS=thread_count):
            print_row(
                thread_count,
                f"{time_call(partial(rp.calc_relimp, create_table(200, 30))) / 2**30 * 1e9:.2f}",
            )
    print()
    print_header(
        "Work on 15 predictors",
        "Rows",
        "Time",
        "Time with 10 times the rows",
        "Memory with 10 times the rows",
    )
    for name, (row_count, call) in SCALING_CASES.items():
        small, large = (
            measure_time_and_memory(partial(call, create_table(count, 15)))
            for count in (row_count, 10 * row_count)
        )
        print_row(
            name,
            f"{row_count:,}",
            format_duration(small[0]),
            *(f"{b / a:.1f}×" for a, b in zip(small, large, strict=True)),
        )
    print()
    print_header("A whole process", "Time", "Peak memory")
    for name, code in PROCESS_CASES.items():
        duration, peak_memory = time_python(
            f"import relimp_port as rp; from benchmarks.measure import create_table; {code}",
            repeats=1,
        )
        print_row(name, format_duration(duration), f"{peak_memory:.0f} MB")
