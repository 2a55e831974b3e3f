"""The cases whose R output is kept in fixtures/recorded. `python run.py record` writes it."""

import json

from r_reference import Code, evaluate, format_call, to_r
from tests import datasets

RECORDING_DIRECTORY = datasets.FIXTURES / "recorded"
ALL_METRICS = ["lmg", "last", "first", "betasq", "pratt", "genizi", "car"]
SWISS_FORMULA = "Fertility ~ Agriculture + Examination + Education + Catholic + Infant.Mortality"
SCHOOL_GROUPS = {"school": ["Examination", "Education"]}

# Each case is a data set, a formula, and options under their Python names.
LISTING_CASES = {
    "gpa": ("FirstYearGPA", "GPA ~ SATV + SATM + HSGPA", {"k": 10, "seed": 1}),
    "states": ("states", "Murder ~ .", {"k": 10, "seed": 1300}),
    "states-uneven": ("states", "Murder ~ .", {"k": 17, "seed": 7}),
    "states-leave-one-out": ("states", "Murder ~ .", {"k": 50, "seed": 1}),
    "cars-factor": ("cars", "mpg ~ wt + cyl + hp", {"k": 4, "seed": 2}),
}
CALC_CASES = {
    "swiss": ("swiss", SWISS_FORMULA, {"type": ALL_METRICS}),
    "rela": ("swiss", SWISS_FORMULA, {"type": ALL_METRICS, "rela": True}),
    "weights": ("swiss_w", SWISS_FORMULA, {"type": ALL_METRICS, "weights": "w"}),
    "always": (
        "swiss",
        SWISS_FORMULA,
        {"type": ALL_METRICS[:5], "always": ["Catholic", "Agriculture"]},
    ),
    "always-rela": (
        "swiss",
        SWISS_FORMULA,
        {"type": ALL_METRICS[:5], "always": ["Catholic"], "rela": True},
    ),
    "groups": ("swiss", SWISS_FORMULA, {"type": ALL_METRICS[:3], "groups": SCHOOL_GROUPS}),
    "longley": ("longley", "Employed ~ .", {"type": ALL_METRICS}),
    "factors": ("cars", "mpg ~ wt + cyl + hp + gear", {"type": ALL_METRICS[:3]}),
    "transforms": ("cars", "log(mpg) ~ sqrt(disp) + I(hp^2) + wt", {"type": ALL_METRICS}),
    "interaction": ("cars", "mpg ~ wt * hp + qsec", {"type": ["lmg"]}),
    "factor-interaction": ("cars", "mpg ~ wt * cyl + hp", {"type": ["lmg"]}),
}
BOOT_CASES = {
    f"{name}-{bty}": (
        table,
        SWISS_FORMULA,
        {"b": 120, "seed": seed, "bty": bty, "level": [0.8, 0.95]} | options,
    )
    for seed, (name, table, options) in enumerate(
        [
            ("case", "swiss", {"type": ["lmg", "genizi"]}),
            ("fixed", "swiss", {"type": ["lmg"], "fixed": True}),
            ("weights", "swiss_w", {"type": ["last"], "weights": "w", "rela": True}),
            ("groups", "swiss", {"type": ["lmg"], "groups": SCHOOL_GROUPS}),
        ]
    )
    for bty in ["perc", "basic", "norm", "bca"]
}


def _format_fit_code(table, formula, weights=None):
    fit = format_call("fit_lm", formula, table, None if weights is None else table[weights])
    return f"fit <- {fit}\n"


def run_listings_in_r(table, formula, options):
    bundled, fit = Code("bundled_functions"), Code("fit")
    values = {
        "rel_weight": format_call("run_rel_weight", bundled, Code("fit$model")),
        "relweights": format_call("run_relweights", bundled, fit),
        "shrinkage": format_call("run_shrinkage", bundled, fit, options["k"], options["seed"]),
    }
    return evaluate(_format_fit_code(table, formula) + to_r(values))


def _format_relaimpo_code(function, table, formula, options):
    options = dict(options)
    setup = _format_fit_code(table, formula, options.pop("weights", None))
    if groups := options.pop("groups", None):
        options |= {"groups": format_call("list", *groups.values()), "groupnames": list(groups)}
    seed, interval_options = (
        options.pop("seed", 1),
        {k: options.pop(k) for k in ("bty", "level") if k in options},
    )
    result = format_call("with_seed", seed, format_call(function, Code("fit"), **options))
    result = (
        format_call("booteval.relimp", result, **interval_options) if interval_options else result
    )
    return f"suppressMessages(library(relaimpo))\n{setup}result <- {result}\n"


def run_calc_in_r(table, formula, options):
    slots = [metric + part for metric in options["type"] for part in ("", ".rank", ".diff")]
    slots += ["R2", "R2.decomp", "var.y", "nobs"]
    return evaluate(
        _format_relaimpo_code("calc.relimp", table, formula, options | {"diff": True})
        + f"""c(sapply({to_r(slots)}, function(name) as.numeric(slot(result, name)),
                        simplify = FALSE),
        list(terms = names(slot(result, {to_r(slots[0])})), columns = rownames(result@ave.coeffs),
             ave.coeffs = if (length(result@ave.coeffs)) as.numeric(t(result@ave.coeffs))))"""
    )


def run_boot_in_r(table, formula, options):
    parts = [metric + part for metric in options["type"] for part in ("", ".rank", ".diff")]
    slots = [f"{part}.{side}" for part in parts for side in ("lower", "upper")]
    return evaluate(
        _format_relaimpo_code("boot.relimp", table, formula, options)
        + f"""c(sapply({to_r(slots)}, function(name) as.numeric(t(slot(result, name))),
                        simplify = FALSE),
        list(terms = result@namen[-1]))"""
    )


def load_recording(name):
    return json.loads((RECORDING_DIRECTORY / f"{name}.json").read_text("utf-8"))["cases"]


def write_recordings():
    versions = evaluate("list_versions()")
    recorders = {"listings": (LISTING_CASES, run_listings_in_r)}
    if "relaimpo" in versions:
        recorders |= {
            "calc_relimp": (CALC_CASES, run_calc_in_r),
            "booteval_relimp": (BOOT_CASES, run_boot_in_r),
        }
    else:
        print("This R has no relaimpo, so its recorded output is unchanged.")
    for name, (cases, run_in_r) in recorders.items():
        outputs = {
            key: run_in_r(datasets.load_fixture(table), *rest)
            for key, (table, *rest) in cases.items()
        }
        lines = ",\n".join(
            f"{json.dumps(key)}: {json.dumps(value)}" for key, value in outputs.items()
        )
        text = f'{{"versions": {json.dumps(versions)}, "cases": {{\n{lines}\n}}}}\n'
        (RECORDING_DIRECTORY / f"{name}.json").write_text(text, "utf-8")
        print(f"Recorded {len(outputs)} cases in fixtures/recorded/{name}.json")


if __name__ == "__main__":
    write_recordings()
