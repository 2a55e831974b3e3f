"""Scripts that call relaimpo itself."""

from pathlib import Path

import pytest

import relimp_port as rp
from tests.scripts.test_migration import migrate_and_check

pytestmark = [
    pytest.mark.relaimpo,
    pytest.mark.filterwarnings("ignore::relimp_port.errors.RelimpWarning"),
]


def test_help_page_examples_verify_and_migrate(write_script):
    migrate_and_check(
        write_script("""
        library(relaimpo)
        set.seed(1)
        for (topic in c("calc.relimp", "boot.relimp", "mianalyze.relimp")) {
          example(topic, "relaimpo", character.only = TRUE, echo = FALSE, ask = FALSE)
        }
        """)
    )


def test_model_forms_agree(write_script):
    script = write_script("""
        d <- transform(mtcars, f = factor(cyl))
        relaimpo::calc.relimp(cov(swiss), groups = list(3:4), groupnames = "school", always = 5)
        library(relaimpo)
        calc.relimp(lm(mpg ~ wt + f + hp + qsec + drat, d), "last", groups = list(4:5), always = 2)
        calc.relimp(lm(d$mpg ~ poly(d$wt, 2) + d[, 4] + d[["qsec"]]), always = 3)
        calc.relimp(lm(mpg ~ poly(wt, 2) + f, d))
        calc.relimp(swiss[, 1], unname(as.matrix(swiss[, 2:4])), type = "car")
        calc.relimp(airquality, always = names(which.max(calc.relimp(airquality)$lmg)))
        calc.relimp(mpg ~ wt + hp, d[sample(32, 28), ], subset = cyl > 4)
        booteval.relimp(boot.relimp(mpg ~ wt + f + hp, d, b = 20), level = c(0.8, 0.9))
        for (am in 0:1) booteval.relimp(boot.relimp(lm(mpg ~ wt + hp, d[d$am == am, ]), b = 20))
        for (gear in 3:5) calc.relimp(cov(d[d$gear == gear, c(1, 4, 6)]))
        """)
    assert "Differs from R" not in migrate_and_check(script)


def test_relaimpo_faults_are_deliberate(write_script):
    reasons = {
        "calc.relimp(lm(mpg ~ wt * hp + qsec, mtcars), always = 'qsec')": "hierarchy",
        "calc.relimp(lm(mpg ~ wt + hp + offset(qsec), mtcars))": "offset",
        "calc.relimp(replace(cov(swiss), 9, 0))": "asymmetric",
        "mianalyze.relimp(tables, b = 5, always = 'Examination')": "mislabels",
        "mianalyze.relimp(tables, no.CI = TRUE, type = 'genizi')": "genizi",
        "mianalyze.relimp(tables, b = 5, weights = 1:47)": "ignores the weights",
    }
    setup = "library(relaimpo); tables <- lapply(1:3, function(i) swiss[1:4] + rnorm(188))"
    result = rp.verify_script(write_script("\n".join([setup, *reasons])))
    for call, reason in zip(result.calls, reasons.values(), strict=True):
        assert call.verdict == "deliberate"
        assert reason in call.reason


def test_bootstrap_with_fpc_is_not_checked(write_script):
    script = write_script("""
        library(relaimpo); data(api)
        design <- svydesign(~1, strata = ~stype, weights = ~pw, fpc = ~fpc, data = apistrat)
        calc.relimp(api00 ~ ell + meals, data = apistrat, design = design)
        booteval.relimp(boot.relimp(api00 ~ ell + meals, data = apistrat, design = design, b = 9))
        """)
    calls = rp.migrate_script(script, "output").verification.calls
    assert [call.verdict for call in calls] == ["agreed", "not checked", "not checked"]
    assert all("`fpc`" in call.reason for call in calls[1:])
    assert "Not translated: boot.relimp" in Path("output/analysis.py").read_text("utf-8")
    assert list(rp.load_r_answers("output/r_answers.json")) == ["importance"]
