"""Time the estimators for incomplete data, beside lavaan and R's pairwise correlations."""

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

REPLICATE_COUNT = 1000
LAVAAN_SETUP, LAVAAN_CODE = "loadNamespace('lavaan')", "lavaan::lavCor(d, missing = 'fiml')"


def run():
    table = create_table(2000, 20)
    table = table.mask(np.random.default_rng(1).random(table.shape) < 0.1)
    lavaan_seconds = time_r_code(LAVAAN_CODE, table, LAVAAN_SETUP)
    cor_seconds = time_r_code("cor(d[sample(2000, replace = TRUE), ], use = 'pairwise')", table)

    def time_bootstrap(missing, metric):
        options = {"b": REPLICATE_COUNT, "seed": 1, "missing": missing, "type": metric}
        return time_call(lambda: rp.boot_relimp(table, **options))

    cases = [
        (
            "EM and LMG",
            time_call(lambda: rp.calc_relimp(table, missing="em")),
            "lavCor",
            lavaan_seconds,
        ),
        (
            "EM bootstrap of LMG, b = 1000",
            time_bootstrap("em", "lmg"),
            "5 calls of lavCor",
            5 * lavaan_seconds,
        ),
        (
            "pairwise bootstrap of relative weights, b = 1000",
            time_bootstrap("pairwise", "genizi"),
            "1,000 calls of cor",
            REPLICATE_COUNT * cor_seconds,
        ),
    ]
    print_header("2,000 × 20, 10% missing", "Ours", "Peer", "Its time", "Speed-up")
    for description, our_seconds, peer_name, peer_seconds in cases:
        durations = format_duration(our_seconds), peer_name, format_duration(peer_seconds)
        print_row(description, *durations, format_speedup(peer_seconds, our_seconds))
