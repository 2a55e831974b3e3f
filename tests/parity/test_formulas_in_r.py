"""Design matrices, labels and LMG against `model.matrix` and explicit fits in live R."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

import relimp_port as rp
from r_reference import Code, evaluate, format_call, to_r
from relimp_port.design.frame import build_model_frame
from relimp_port.design.matrix import build_model
from relimp_port.design.resolution import resolve_data_source
from relimp_port.formula.algebra import expand_formula
from relimp_port.spec import ModelSpec
from relimp_port.testing import assert_close, assert_matches_r, formula_cases

pytestmark = [pytest.mark.r, pytest.mark.filterwarnings("ignore::relimp_port.errors.RelimpWarning")]


def check_design(formula, table):
    expected = evaluate(f"""fit <- {format_call("fit_lm", formula, table)}; x <- model.matrix(fit)
        list(labels = attr(terms(fit), "term.labels"), names = colnames(x)[-1],
             x = as.numeric(x[, -1]), y = extract_design(fit)$y)""")
    if not expected["labels"]:
        with pytest.raises(rp.RelimpError, match="no predictors"):
            resolve_data_source(formula, table, ModelSpec())
        return
    source = resolve_data_source(formula, table, ModelSpec())
    parsed = source.formula
    built = build_model(build_model_frame(parsed, table, None, source.family), source.family)
    assert parsed.r_labels == expected["labels"]
    assert [name.replace("`", "") for name in built.column_names] == [
        name.replace("`", "") for name in expected["names"]
    ]
    assert_close(np.concatenate(built.sample.columns), expected["x"] + expected["y"])


@settings(max_examples=settings().max_examples * 4)
@given(formula_cases())
def test_generated_formulas_match_model_matrix(case):
    check_design(case.formula, case.data)


@pytest.mark.parametrize(
    "formula",
    [
        "mpg ~ (wt + hp + cyl + qsec)^3",
        "mpg ~ hp:wt + wt + cyl:gear",
        "log(`mpg`) ~ . - disp",
        "mpg ~ factor(ifelse(carb > 3, NA, carb), exclude = NULL) + factor(gear, exclude = 5)",
        "mpg ~ wt + hp %in% cyl + 1",
        "mpg ~ wt**2 + I(hp ** 2L) + I(-qsec^-2) + I(disp/1e5 + 0.0001) + I(drat %/% 0.25)",
        "mpg ~ factor(carb, levels = c(4, 2, 1)) + relevel(cyl, ref = '6') + ordered(gear)",
        "mpg ~ poly(wt, 3) + poly(hp, degree = 2, raw = TRUE) + scale(qsec, center = FALSE)",
        "mpg ~ ifelse(am == 1, wt, 0) + pmin(hp, 150) + round(drat, 1) + abs(qsec - mean(qsec))",
        "mpg ~ I(cyl == 4 & !vs) + I(gear != '3') + log10(disp) + as.numeric(cyl) + cos(pi * wt)",
        "mpg ~ log(wt - 2) + factor(am, levels = 0:1, labels = c('auto', 'manual'))",
        "mpg ~ wt - 1 + 1 + wt:cyl",
        "mpg ~ wt * (hp - hp) + qsec / 1 + drat %in% (hp - hp) + disp:1",
        "mpg ~ 1 * wt + (hp - hp) / qsec + (hp - hp) %in% disp + drat",
    ],
)
def test_written_formulas_match_model_matrix(cars, formula):
    check_design(formula, cars)


@pytest.mark.parametrize(
    "term",
    [
        "cut(hp, 3) + cut(wt, c(2, 3.14159, 6), right = FALSE)",
        "cut(hp, c(-Inf, 110, 175, Inf)) + cut(disp * 100, c(0, 15000, Inf))",
        "cut(carb, c(8, 1, 2), include.lowest = TRUE) + cut(qsec, 4, labels = FALSE)",
        "cut(carb, c(1, 3, 8), right = FALSE, include.lowest = TRUE, ordered_result = TRUE)",
        "cut(wt, c(1, 3.4399, 3.4401, 6)) + cut(hp, 2, dig.lab = 5)",
        "cut(hp, c(0, 100, 200, 400), labels = c('end', 'middle', 'end'))",
        "interaction(cyl, am) + as.numeric(interaction(gear, vs > 0))",
        "interaction(gear, am, vs, sep = '_', lex.order = TRUE)",
        "as.numeric(interaction(gear, am, drop = TRUE))",
        "ifelse(carb == 4, NA, carb) + I(gear %in% 5:4)",
        "ifelse(hp > 200, NA_character_, ifelse(hp > 100, 'high', 'low'))",
        "I(ifelse(carb > 3, NA, carb) %in% c(1, NA)) + is.na(vs == 1 | NA)",
        "I((am == 1) %in% TRUE) + I((vs == 1) %in% 0) + I((carb > 2) %in% 'TRUE')",
        "factor(am == 1, levels = c(TRUE, FALSE)) + I(gear %in% TRUE | vs %in% TRUE)",
        "factor(ifelse(am == 1, 0.1 + 0.2, ifelse(vs == 1, 0.3, 1)))",
        "as.numeric(factor(factor(gear, levels = c(3, 9, 4, 5))))",
        "as.numeric(as.factor(factor(gear, levels = c(3, 9, 4, 5))))",
    ],
)
def test_functions_match_model_matrix(cars, term):
    check_design(f"mpg ~ {term}", cars)


@pytest.mark.parametrize(
    "term",
    [
        "factor(code)",
        "as.numeric(code) + as.numeric(factor(code))",
        "I(code %in% c('02139', '1.1')) + I(code == '1.10')",
        "factor(ifelse(y > 1, NA, code))",
        "I(day == '2020-01-03') + I(day >= '2020/1/4') + I(day + 1 < '2020-01-03')",
        "I(day %in% c('2020-01-02', '2020-01-05')) + I(day > as.Date('2020-01-03'))",
        "factor(day)",
    ],
)
def test_text_and_date_columns_match_lm(term):
    codes, days = np.resize(["1.1", "1.10", "02139", "2139"], 40), np.arange(40) % 5
    table = pd.DataFrame({"y": np.random.default_rng(0).normal(size=40), "code": codes})
    expected = evaluate(f"""table <- {to_r(table)}; table$code <- as.character(table$code)
        table$day <- as.Date("2020-01-01") + 0:39 %% 5; coef(lm(y ~ {term}, table))""")
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    actual = rp.lm(f"y ~ {term}", table).coef
    assert list(actual.index) == list(expected)
    assert_close(actual, list(expected.values()))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("mpg ~ wt * hp * qsec", {}),
        ("mpg ~ (wt + hp + qsec + drat)^2", {}),
        ("mpg ~ wt * hp + qsec", {"always": ["qsec"]}),
        ("mpg ~ wt * hp + qsec", {"always": ["wt"], "weights": "carb"}),
        ("mpg ~ wt * hp + qsec + drat", {"groups": {"g": ["hp", "drat"]}}),
        ("mpg ~ wt * cyl + hp", {"groups": {"g": ["cyl", "cyl:wt"]}}),
        ("mpg ~ cyl * gear + wt", {}),
        ("mpg ~ wt + hp + I(wt + hp) + qsec", {}),
        ("mpg ~ wt + hp", {"weights": "vs"}),
        ("mpg ~ I(wt + 1e8) + hp", {}),
    ],
)
def test_lmg_matches_explicit_fits(cars, formula, options):
    checks = assert_matches_r(formula, cars, seed=1, b=5, **options).to_frame()
    assert set(checks.query("function == 'lmg'")["verdict"]) == {"agreed"}


@pytest.mark.parametrize(
    "options",
    [{}, {"weights": "w"}, {"always": ["plan"]}, {"groups": {"g": ["x0", "x2"]}, "weights": "w"}],
)
@pytest.mark.parametrize("formula", ["top ~ x0 + x1 + x2 + plan", "I(y > 1) ~ x0 * x1 + x2 + plan"])
def test_logistic_models_match_glm(survey, formula, options):
    checks = assert_matches_r(formula, survey, family="binomial", seed=1, b=3, **options).to_frame()
    assert set(checks.query("verdict == 'agreed'")["function"]) >= {"glm", "genizi", "lmg"}


def test_coefficients_match_lm(cars):
    formula = "mpg ~ wt * cyl + I(2 * wt) + ordered(gear)"
    expected = evaluate(format_call("coef", format_call("fit_lm", formula, cars, Code("1:32"))))
    actual = rp.lm(formula, cars, weights=np.arange(1, 33)).coef
    assert list(actual.index) == list(expected)
    assert_close(actual, np.array(list(expected.values()), dtype=float))


@pytest.mark.parametrize("term", ["(1 | a/b/c)", "(1 + x * z || a/b)", "(0 + x | a:b)"])
def test_random_terms_match_lme4(term):
    expected = evaluate(f"sapply(suppressWarnings(lme4::findbars(y ~ x + {term})), deparse)")
    formula = expand_formula(f"y ~ x + {term}", tuple("yxzabc"))
    assert [random_term.label for random_term in formula.random_terms] == expected
