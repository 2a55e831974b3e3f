"""Time every command end to end, beside an equivalent Rscript."""

import tempfile
from pathlib import Path

from benchmarks.functions import SHAPES
from benchmarks.measure import (
    R_PEERS,
    create_table,
    format_timing,
    has_relaimpo,
    print_shape_table,
    time_command,
    time_process,
)
from r_reference import to_r


def build_command_cases(path, b):
    r_bootstrap = f"boot.relimp(d, b = {b}"
    return {
        "calc": ([], "calc.relimp(d)"),
        "relweights": ([], "johnson(lm(y ~ ., d))"),
        "shrinkage": ([], "cross_validate(lm(y ~ ., d), 10)"),
        "dominance": ([], "calc.relimp(d)"),
        "commonality": ([], "calc.relimp(d)"),
        "permute": (["-b", b], f"x <- replicate({b}, calc.relimp(transform(d, y = sample(y))))"),
        "boot": (["-b", b], f"booteval.relimp({r_bootstrap}))"),
        "noise": (
            ["-b", b],
            f"d$z <- rnorm(nrow(d)); booteval.relimp({r_bootstrap}, type = 'genizi'))",
        ),
        "mianalyze": ([path], "mianalyze.relimp(list(d, d))" * (b > 100)),
        "report": (["-b", b, "-o", path.with_suffix(".html")], ""),
        "verify": (["-b", 10], ""),
    }


def time_rscript(path, code):
    if not code or (".relimp" in code and not has_relaimpo()):
        return None
    lines = [
        R_PEERS,
        "library(relaimpo)" * (".relimp" in code),
        f"d <- read.csv({to_r(str(path))})",
        code,
    ]
    path.with_suffix(".R").write_text("\n".join(lines))
    return time_process(
        "Rscript",
        path.with_suffix(".R"),
        repeats=1 if "boot." in code or "mian" in code or "sample" in code else 3,
    )[0]


def run():
    cells = {}
    for row_count, predictor_count in SHAPES.values():
        with tempfile.TemporaryDirectory() as directory:
            create_table(row_count, predictor_count).to_csv(
                path := Path(directory, "d.csv"), index=False
            )
            for name, (options, code) in build_command_cases(
                path, 200 if row_count < 10**4 else 50
            ).items():
                our_seconds, peer_seconds = (
                    time_command(name, path, *options, repeats=2)[0],
                    time_rscript(path, code),
                )
                cells.setdefault(name, []).append(format_timing(our_seconds, peer_seconds))
    print_shape_table("Command", SHAPES, cells)
