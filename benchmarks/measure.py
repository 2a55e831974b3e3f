"""Time Python calls, R code and subprocesses, and print Markdown tables."""

import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from r_reference import evaluate, to_r

REPEAT_BUDGET_SECONDS = 1.0  # Seconds spent on repeats after the first call.
MAX_REPEATED_SECONDS = 5.0  # A call that takes this long is not repeated.

# Minimal R counterparts of relweights and shrinkage, without plotting or printing.
R_PEERS = """
johnson <- function(fit) {
  r <- cor(fit$model); e <- eigen(r[-1, -1]); root <- e$vectors %*% (sqrt(e$values) * t(e$vectors))
  root^2 %*% solve(root, r[-1, 1])^2
}
cross_validate <- function(fit, k) {
  result <- bootstrap::crossval(fit$model[-1], fit$model[[1]], lsfit,
                              function(f, x) cbind(1, x) %*% f$coef, ngroup = k)
  cor(fit$model[[1]], result$cv.fit)^2
}
"""


def create_table(row_count, predictor_count, seed=0):
    """Return y and x1, x2, ..., which share three common factors."""
    rng = np.random.default_rng([seed, row_count, predictor_count])
    x = rng.normal(size=(row_count, predictor_count)) + rng.normal(
        size=(row_count, 3)
    ) @ rng.uniform(0, 0.7, (3, predictor_count))
    y = x @ rng.normal(size=predictor_count) / np.sqrt(predictor_count) + rng.normal(size=row_count)
    return pd.DataFrame({"y": y} | {f"x{k + 1}": x[:, k] for k in range(predictor_count)})


def time_call(call):
    """Return the minimum duration of `call`, in seconds."""
    durations, repeat_seconds = [], 0
    while not durations or (
        durations[0] < MAX_REPEATED_SECONDS and repeat_seconds < REPEAT_BUDGET_SECONDS
    ):
        start = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start)
        repeat_seconds += durations[-1] * (len(durations) > 1)
    return min(durations)


@cache
def has_relaimpo():
    return "relaimpo" in evaluate("list_versions()")


def time_r_code(code, table, setup=""):
    """Time `code` as `time_call` does, with `table` as `d`; None if relaimpo is missing."""
    if ".relimp" in code and not has_relaimpo():
        return None
    with tempfile.TemporaryDirectory() as directory:
        table.to_numpy(dtype=float).T.tofile(path := Path(directory, "table"))
        return evaluate(f"""{R_PEERS}
            if ({to_r(has_relaimpo())}) suppressMessages(library(relaimpo))
            d <- as.data.frame(matrix(readBin({to_r(str(path))}, 0, {table.size}), {len(table)}))
            names(d) <- {to_r(list(table.columns))}; {setup}
            times <- c()
            while (length(times) < 2 || sum(times[-1]) < {REPEAT_BUDGET_SECONDS}) {{
              start <- Sys.time(); {code}
              times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
              if (times[1] > {MAX_REPEATED_SECONDS}) break
            }}
            min(times)""")[0]


# A minimal intermediate process, because a child inherits its parent's peak memory.
_MEASUREMENT_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def time_process(*command, repeats=3, **environment):
    """Return the minimum duration of `command`, and its peak memory in MB."""
    # An installed package has bytecode, so a checkout must be allowed to cache its own.
    samples, environment = [], {"PYTHONDONTWRITEBYTECODE": ""} | environment
    for _ in range(repeats):
        wrapper_command = [sys.executable, "-c", _MEASUREMENT_SCRIPT, *map(str, command)]
        completed = subprocess.run(
            wrapper_command, capture_output=True, text=True, env=os.environ | environment
        )
        if completed.returncode:
            raise RuntimeError(completed.stderr)
        samples.append([float(value) for value in completed.stdout.split()])
    return min(sample[0] for sample in samples), max(sample[1] for sample in samples) / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def time_python(code, **options):
    return time_process(sys.executable, "-c", code, **options)


def time_command(*arguments, **options):
    return time_process(Path(sys.executable).with_name("relimp"), *arguments, **options)


def format_duration(seconds):
    if seconds is None:
        return "-"
    if seconds >= 999.5:
        return f"{seconds:,.0f} s"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def print_header(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def format_speedup(peer_seconds, our_seconds):
    if peer_seconds is None:
        return "-"
    return (
        f"{peer_seconds / our_seconds:,.0f}×"
        if peer_seconds > 20 * our_seconds
        else f"{peer_seconds / our_seconds:.2g}×"
    )


def print_comparison(description, our_seconds, peer_name, peer_seconds, target):
    status = (
        "no peer"
        if peer_seconds is None
        else "met"
        if peer_seconds / our_seconds >= target
        else "MISSED"
    )
    print_row(
        description,
        format_duration(our_seconds),
        peer_name,
        format_duration(peer_seconds),
        format_speedup(peer_seconds, our_seconds),
        f"{format_speedup(target, 1)}, {status}",
    )


def format_timing(our_seconds, peer_seconds):
    speedup = f" ({format_speedup(peer_seconds, our_seconds)})" if peer_seconds else ""
    return format_duration(our_seconds) + speedup


def print_shape_table(title, shapes, cells_by_name):
    print_header(
        title, *(f"{name}, {rows:,} × {predictors}" for name, (rows, predictors) in shapes.items())
    )
    for name, cells in cells_by_name.items():
        print_row(name, *cells)
