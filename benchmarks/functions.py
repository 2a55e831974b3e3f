"""Every public function on small, tall and wide data, beside its R counterpart."""

import tempfile
from pathlib import Path

import numpy as np

import relimp_port as rp
from benchmarks.measure import (
    create_table,
    format_timing,
    print_shape_table,
    time_call,
    time_r_code,
)
from r_reference import to_r

SHAPES = {"small": (63, 4), "tall": (120_000, 6), "wide": (400, 11)}
METRICS = ["lmg", "last", "first", "betasq", "pratt", "genizi", "car"]


def build_function_cases(table, directory):
    """Return each function's Python call and R code. Both start from `table`."""
    names, b = list(table.columns[1:]), 20 if len(table) > 10**4 else 100
    csv_path, rds_path = directory / "d.csv", directory / "d.rds"
    table.to_csv(csv_path, index=False)
    time_r_code(f"saveRDS(d, {to_r(str(rds_path))})", table)
    fit_path, segments = directory / "fit.rds", np.arange(len(table)) % 3
    r_fit = "lm(as.formula('y ~ .', globalenv()), d)"  # R saves any other environment too.
    time_r_code(f"saveRDS({r_fit}, {to_r(str(fit_path))})", table)
    r_bootstrap, imputations = (
        f"boot.relimp(d, b = {b}",
        [table, table.assign(x1=table["x1"].round())],
    )
    return {
        "load_data, .rds": (lambda: rp.load_data(rds_path), f"readRDS({to_r(str(rds_path))})"),
        "load_data, .csv": (lambda: rp.load_data(csv_path), f"read.csv({to_r(str(csv_path))})"),
        "lm": (lambda: rp.lm("y ~ .", table).coef, "summary(lm(y ~ ., d))"),
        "rel_weight": (
            lambda: rp.rel_weight("x1", "y", names, table),
            "rel_weight('x1', 'y', names(d)[-1], d)",
        ),
        "relweights": (lambda: rp.relweights("y ~ .", table).weights, "johnson(lm(y ~ ., d))"),
        "shrinkage": (
            lambda: rp.shrinkage("y ~ .", table, seed=1),
            "cross_validate(lm(y ~ ., d), 10)",
        ),
        "calc_relimp": (
            lambda: rp.calc_relimp(table, type=METRICS),
            f"calc.relimp(d, type = {to_r(METRICS)})",
        ),
        "from_covariance": (
            lambda: rp.calc_relimp(rp.from_covariance(table.cov())),
            "calc.relimp(cov(d))",
        ),
        "dominance": (lambda: rp.dominance(table).complete, "calc.relimp(d)"),
        "commonality": (lambda: rp.commonality(table).coefficients, "calc.relimp(d)"),
        "calc_relimp, by 3 segments": (
            lambda: rp.calc_relimp(table, by=segments).lmg,
            "lapply(split(d, seq_len(nrow(d)) %% 3), calc.relimp)",
        ),
        "calc_relimp, 2 responses": (
            lambda: rp.calc_relimp("cbind(y, x1) ~ .", table).lmg,
            "calc.relimp(d[-2]); calc.relimp(d[-1])",
        ),
        "permutation_test": (
            lambda: rp.permutation_test(table, b=b, seed=1).to_frame(),
            f"replicate({b}, calc.relimp(transform(d, y = sample(y))))",
        ),
        "load_model": (lambda: rp.load_model(fit_path), f"readRDS({to_r(str(fit_path))})"),
        "boot_relimp, booteval_relimp": (
            lambda: rp.booteval_relimp(rp.boot_relimp(table, b=b, seed=1)).build_view(),
            f"booteval.relimp({r_bootstrap}))",
        ),
        "boot_dominance": (lambda: rp.boot_dominance(table, b=b, seed=1), f"{r_bootstrap})"),
        "noise_test": (
            lambda: rp.noise_test(table, b=b, seed=1),
            f"booteval.relimp(boot.relimp(cbind(d, z = rnorm(nrow(d))), b = {b}, type = 'genizi'))",
        ),
        "mianalyze_relimp": (
            lambda: rp.mianalyze_relimp(imputations, b=10, seed=1).to_frame(),
            # relaimpo takes many minutes to set up its design on tall data.
            "mianalyze.relimp(list(d, transform(d, x1 = round(x1))), b = 10)"
            * (len(table) < 10**4),
        ),
        "report": (lambda: rp.report(table, b=b, seed=1), ""),
        "verify": (lambda: rp.verify(table, b=10, seed=1), ""),
    }


def run():
    cells = {}
    for shape in SHAPES.values():
        table = create_table(*shape)
        with tempfile.TemporaryDirectory() as directory:
            for name, (call, code) in build_function_cases(table, Path(directory)).items():
                our_seconds, peer_seconds = (
                    time_call(call),
                    time_r_code(code, table) if code else None,
                )
                cells.setdefault(name, []).append(format_timing(our_seconds, peer_seconds))
    print_shape_table("Function", SHAPES, cells)
