"""`verify` checks every option and family against R, or says why it cannot."""

import json

import numpy as np
import pandas as pd
import pytest

import relimp_port as rp
from relimp_port.cli.main import run
from relimp_port.testing import assert_matches_r
from tests import datasets

pytestmark = [
    pytest.mark.r,
    pytest.mark.filterwarnings("ignore::relimp_port.errors.RelimpWarning"),
]

INTERVAL_FUNCTIONS = {"booteval.relimp", "boot.ci"}
DESIGN = rp.SurveyDesign("cluster", "stratum", "w")


@pytest.fixture
def table(survey):
    generator, rows = np.random.default_rng(1), survey.iloc[::3].reset_index(drop=True)
    group = np.arange(len(rows)) % 12
    return rows.assign(
        y=rows["y"] + group % 3,
        group=group,
        count=generator.poisson(np.exp(rows["x0"] / 2)),
        failures=generator.poisson(2, len(rows)),
        rating=pd.qcut(rows["y"], 4, labels=list("dcba")),
        sparse=rows["x2"].mask(generator.random(len(rows)) < 0.3),
    )


def list_agreed_functions(result):
    return {check.function for check in result.checks if check.verdict == "agreed"}


def list_reasons(result, function):
    return " ".join(check.reason for check in result.checks if check.function == function)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x0 + x1 + plan", {"rela": True, "type": ["lmg", "pmvd", "car"], "level": [0.8, 0.9]}),
        ("y ~ x0 + x1 + x2 + plan", {"always": "x1", "groups": {"g": ["x2", "x0"]}, "rank": True}),
        ("y ~ x0 * x1", {"diff": True, "bty": "norm", "ave_coeffs": True}),
        ("y ~ x0 + x1", {"fixed": True, "weights": "w", "bty": "basic"}),
        ("y ~ x0 + x1", {"seed": rp.RandomStream(3, "Rounding"), "diff": True}),
        ("y ~ x0 + x1", {"bty": "bca", "b": 210, "diff": True}),
        ("y ~ x0 + plan", {"statistic": "adjusted_r2"}),
        ("y ~ x0 + sparse", {"design": DESIGN}),
        ("y ~ x0 + x1", {"design": DESIGN, "by": ["plan", "market"]}),
        ("cbind(y, z = exp(x2)) ~ x0 + x1", {"by": "market"}),
        ("y ~ x0 + x1 + sparse", {"missing": "pairwise", "weights": "w"}),
        ("sparse ~ x0 + plan", {"missing": "em", "weights": "w"}),
        ("y ~ x0 + x1 + (1 | group)", {"weights": "w", "b": 2}),
    ],
)
def test_option_matches_r(table, formula, options):
    result = assert_matches_r(formula, table, **{"b": 5, "seed": 1} | options)
    functions = list_agreed_functions(result)
    assert {"lmg", "dominance"} <= functions
    assert functions & INTERVAL_FUNCTIONS
    assert ("ave_coeffs" in functions) == ("ave_coeffs" in options)


@pytest.mark.parametrize("statistic", ["mcfadden", "cox_snell", "nagelkerke"])
@pytest.mark.parametrize(
    ("formula", "family", "fitter"),
    [
        ("top ~ x0 + plan", "binomial", "glm"),
        ("cbind(count, failures) ~ x0 + x1", "binomial", "glm"),
        ("count ~ x0 + x1 + offset(log(w))", "poisson", "glm"),
        ("rating ~ x0 + x1", "ordinal", "polr"),
    ],
)
def test_family_matches_r(table, formula, family, fitter, statistic):
    options = {"family": family, "statistic": statistic, "weights": "w", "b": 2, "seed": 1}
    functions = list_agreed_functions(assert_matches_r(formula, table, **options))
    assert {fitter, "lmg", "first", "last", "dominance", "boot.ci"} <= functions


def test_covariance_matrix_matches_r(states):
    result = assert_matches_r(rp.from_covariance(states.cov(), 50), ave_coeffs=True)
    assert {"lm", "lmg", "genizi", "ave_coeffs"} <= list_agreed_functions(result)


def test_sampled_lmg_is_within_its_standard_errors(states):
    result = assert_matches_r(states, method="sample", tol=1e-3, type="lmg", seed=1)
    assert "lmg" in list_agreed_functions(result)
    assert 'method="sample"' in list_reasons(result, "booteval.relimp")


def test_unverifiable_options_are_reported(table):
    result = rp.verify("y ~ x0 + x1", table, statistic=lambda data, terms: len(terms))
    assert result.status == 2
    assert "no counterpart" in list_reasons(result, "models")
    result = rp.verify("y ~ x0 + x1", table, bty="bca", b=5, seed=1)
    assert "at least the 200 rows" in list_reasons(result, "booteval.relimp")


def test_unfitted_segment_is_reported(cars):
    result = assert_matches_r("mpg ~ wt + hp", cars, by="carb", b=2, seed=1)
    assert "Too few rows" in list_reasons(result, "models")


def test_times_within_one_day_are_distinct_segments(cars):
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta(cars["am"], "h")
    assert "models" in list_agreed_functions(assert_matches_r("mpg ~ wt", cars, by=times, b=2))


def test_fault_in_dominance_is_detected(monkeypatch, states):
    correct = rp.Dominance.complete.fget
    monkeypatch.setattr(rp.Dominance, "complete", property(lambda result: correct(result).T))
    failures = rp.verify(states, b=2, seed=1).to_frame().query("verdict == 'differed'")
    assert set(failures["function"]) == {"dominance"}


def test_command_takes_options_of_calc_and_boot(capsys):
    options = "--rela --type lmg,last --rank --diff --bty norm --level 0.8 -b 5 --ids store "
    options += "--strata region --weights weight --sample-kind Rounding --seed 1 --format json"
    path = str(datasets.FIXTURES / "survey.csv")
    assert run(["verify", path, "recommend ~ price + market", *options.split()]) == 0
    checks = json.loads(capsys.readouterr().out)["checks"]
    agreed = {check["quantity"] for check in checks if check["verdict"] == "agreed"}
    assert {"market: equal levels", "last price - market, upper 80% bound"} <= agreed
