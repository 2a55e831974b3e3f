"""relaimpo's recorded output, always; and relaimpo itself, where R has it."""

import warnings
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import relimp_port as rp
from r_reference import RError, evaluate, to_r
from relimp_port.parity.tolerances import INTERVALS
from relimp_port.testing import assert_close, regression_cases
from tests import datasets, recording

requires_relaimpo = pytest.mark.relaimpo
plain_cases = regression_cases(min_predictors=4, scales=False, awkward_names=False)


def assert_calc_matches(table, formula, options, expected):
    result, terms = rp.calc_relimp(formula, table, **options), expected["terms"]
    fit_values = [expected[key][0] for key in ("R2", "R2.decomp", "var.y", "nobs")]
    assert_close([result.r2, result.r2_decomp, result.var_y, result.nobs], fit_values)
    for metric in options["type"]:
        values = getattr(result, metric)
        assert_close(values[terms], expected[metric])
        assert_close(getattr(result, f"{metric}_rank")[terms], expected[f"{metric}.rank"])
        if list(values.index) == terms:  # relaimpo lists factors and groups first.
            assert_close(getattr(result, f"{metric}_diff"), expected[f"{metric}.diff"])
    if expected["ave.coeffs"]:
        r_values = np.array(expected["ave.coeffs"], dtype=float)
        assert_close(result.ave_coeffs.loc[expected["columns"]].to_numpy().ravel(), r_values)


def assert_boot_matches(table, formula, options, expected):
    options = dict(options)
    interval_options = {key: options.pop(key) for key in ("bty", "level")}
    result = rp.booteval_relimp(rp.boot_relimp(formula, table, **options), **interval_options)
    terms = expected["terms"]
    for metric in options["type"]:
        for side in ("lower", "upper"):
            for part in ("", "rank"):
                actual = getattr(result, "_".join(filter(None, [metric, part, side])))[terms]
                r_values = expected[".".join(filter(None, [metric, part, side]))]
                assert_close(actual.to_numpy().ravel(), r_values, INTERVALS)
            if list(result.metadata.term_labels) == terms:
                actual = getattr(result, f"{metric}_diff_{side}")
                assert list(actual) == [f"{a}-{b}" for a, b in combinations(terms, 2)]
                assert_close(
                    actual.to_numpy().ravel(), expected[f"{metric}.diff.{side}"], INTERVALS
                )


@pytest.mark.parametrize("name", recording.CALC_CASES)
def test_recorded_relaimpo_metrics(name):
    table, *rest = recording.CALC_CASES[name]
    assert_calc_matches(
        datasets.load_fixture(table), *rest, recording.load_recording("calc_relimp")[name]
    )


@pytest.mark.parametrize("name", recording.BOOT_CASES)
def test_recorded_relaimpo_intervals(name):
    table, *rest = recording.BOOT_CASES[name]
    assert_boot_matches(
        datasets.load_fixture(table), *rest, recording.load_recording("booteval_relimp")[name]
    )


@st.composite
def relaimpo_inputs(draw):
    """Draw a table, a formula and options, among those that relaimpo handles correctly."""
    case = draw(plain_cases)
    table, formula, names = case.data.copy(), case.formula, case.predictors
    options = {"type": recording.ALL_METRICS, "rela": draw(st.booleans())}
    if draw(st.booleans()):
        table["w"], options["weights"] = np.arange(len(table)) % 3 + 0.5, "w"
    features = draw(st.sets(st.sampled_from(["always", "groups", "factor", "interaction"])))
    if "always" in features:
        options |= {"type": recording.ALL_METRICS[:5], "always": names[-1:]}
    if "groups" in features:
        options |= {"type": recording.ALL_METRICS[:3], "groups": {"pair": names[:2]}}
    if "factor" in features:
        table["f"] = pd.Categorical(np.resize(list("abccba"), len(table)))
        formula, options["type"] = f"{formula} + f", recording.ALL_METRICS[:3]
    if "interaction" in features and not features & {"always", "groups"}:
        formula, options["type"] = f"{formula} + {names[0]}:{names[2]}", ["lmg"]
    return table, formula, options


@requires_relaimpo
@given(relaimpo_inputs())
def test_metrics_match_live_relaimpo(inputs):
    assert_calc_matches(*inputs, recording.run_calc_in_r(*inputs))


@requires_relaimpo
@settings(max_examples=settings().max_examples // 2)
@given(
    relaimpo_inputs(),
    st.integers(1, 10**9),
    st.sampled_from(["perc", "basic", "norm", "bca"]),
    st.booleans(),
)
def test_intervals_match_live_relaimpo(inputs, seed, bty, fixed):
    table, formula, options = inputs
    fixed = fixed and ":" not in formula and "weights" not in options  # relaimpo refuses those.
    options = options | {"type": options["type"][:2], "seed": seed, "bty": bty, "fixed": fixed}
    options |= {"b": len(table) + 20 if bty == "bca" else 30, "level": [0.9]}
    try:
        expected = recording.run_boot_in_r(table, formula, options)
    except RError as error:  # Where relaimpo stops, Python must name the same cause.
        del options["bty"], options["level"]
        with warnings.catch_warnings(action="ignore"):
            result = rp.booteval_relimp(rp.boot_relimp(formula, table, **options), bty=bty)
        cause = "one side" if "'w' is infinite" in str(error) else "degenerate"
        assert cause in " ".join(result.notes)
    else:
        assert_boot_matches(table, formula, options, expected)


@requires_relaimpo
@pytest.mark.parametrize(
    "parts", [{"ids": "cluster"}, {"strata": "stratum"}, {"ids": "cluster", "strata": "stratum"}]
)
def test_naive_survey_resample_replays_relaimpo(survey, parts):
    design = rp.SurveyDesign(weights="w", resampling="naive", **parts)
    run = rp.boot_relimp("y ~ x0 + x1 + x2", survey, design=design, b=30, seed=5)
    strata = f", strata = ~{parts['strata']}" if "strata" in parts else ""
    expected = evaluate(f"""
        suppressMessages(library(relaimpo)); rows <- {to_r(survey)}
        design <- svydesign(~{parts.get("ids", 1)}{strata}, weights = ~w, data = rows)
        run <- with_seed(5, boot.relimp(y ~ x0 + x1 + x2, rows, design = design, b = 30))
        list(t = as.numeric(t(run@boot$t[, 4:6])), se = unname(sqrt(diag(run@vcov))[4:6]))""")
    assert_close(run.replicate_arrays["lmg"].ravel(), expected["t"])
    assert_close(run.to_frame()["se"], expected["se"])


@requires_relaimpo
def test_imputation_replays_relaimpo(swiss):
    tables = [
        swiss.assign(Education=swiss["Education"].clip(upper=maximum)) for maximum in (20, 30, 40)
    ]
    with warnings.catch_warnings(action="error"):
        result = rp.mianalyze_relimp(tables, b=40, seed=2)
    expected = evaluate(f"""
        suppressMessages(library(relaimpo))
        result <- with_seed(2, mianalyze.relimp(list({", ".join(map(to_r, tables))}), b = 40))
        as.numeric(c(result@lmg.lower, result@lmg.upper, result@lmg.diff.lower))""")
    actual = [result.lmg_lower, result.lmg_upper, result.lmg_diff_lower]
    assert_close(np.hstack(actual)[0], expected, INTERVALS)


@requires_relaimpo
@pytest.mark.filterwarnings("ignore::relimp_port.errors.RelimpWarning")
@pytest.mark.parametrize(
    ("formula", "options", "reason"),
    [
        ("mpg ~ wt * hp + qsec", {"always": ["qsec"]}, "ignores the hierarchy"),
        ("mpg ~ (wt - drat) * (hp + qsec)", {}, "removes a variable"),
        ("mpg ~ wt", {}, "single predictor"),
        ("mpg ~ wt + hp + offset(qsec)", {}, "ignores offsets"),
        ("mpg ~ poly(wt, 2) + hp", {}, "splits a poly"),
        ("mpg ~ wt + I(2 * wt) + hp", {}, "dependent columns"),
        ("mpg ~ I(wt/1e8) + I(hp * 1e7)", {}, "different scales"),
    ],
)
def test_verify_reports_known_relaimpo_differences(cars, formula, options, reason):
    result = rp.verify(formula, cars, b=20, seed=1, **options)
    checks = result.to_frame().query("function == 'calc.relimp' and verdict == 'deliberate'")
    assert result.passed
    assert checks["reason"].str.contains(reason).any()


@requires_relaimpo
def test_verify_covers_relaimpo_with_groups_factors_and_always(cars):
    options = {"always": ["drat"], "groups": {"power": ["hp", "qsec"]}, "weights": "carb"}
    result = rp.verify("mpg ~ wt + cyl + hp + qsec + drat", cars, b=20, seed=1, **options)
    agreed = result.to_frame().query("verdict == 'agreed'")
    assert result.passed
    assert {"calc.relimp", "booteval.relimp"} <= set(agreed["function"])


@requires_relaimpo
def test_verify_matches_relaimpo_labels_of_logical_interaction(cars):
    result = rp.verify("mpg ~ I(wt > 3) * hp", cars, type="lmg", b=5, seed=1)
    assert set(result.to_frame().query("function == 'calc.relimp'")["verdict"]) == {"agreed"}
