"""Saved and live R objects as models and tables, and `lm` against `summary.lm`."""

import subprocess
import sys

import numpy as np
import pytest

import relimp_port as rp
from r_reference import evaluate, format_call, to_r
from relimp_port.cli.main import run
from relimp_port.parity.tolerances import DEFAULT, ITERATIVE
from relimp_port.testing import assert_close, assert_matches_r
from tests import datasets

FITS = datasets.FIXTURES / "fits.rda"
SETUP = """
d <- transform(mtcars, cyl = factor(cyl), gear = ordered(gear), heavy = wt > 3,
               make = rep(c("b", "a", "c", "a"), 8), day = as.Date("2020-01-01") + qsec * 10)
d$`horse power` <- d$hp
d$disp[c(2, 9)] <- NA
"""


@pytest.fixture
def save_fit(tmp_path):
    """Return a function that saves `fit <- code`, and returns its path and an R value."""

    def save(code, expression="NULL"):
        path = tmp_path / "fit.rds"
        value = evaluate(f"""
            fit <- local(envir = new.env(parent = globalenv()), {{ {SETUP}; {code} }})
            saveRDS(fit, {to_r(str(path))})
            {expression}""")
        return path, value

    return save


@pytest.mark.r
@pytest.mark.filterwarnings("ignore::relimp_port.errors.RelimpWarning")
@pytest.mark.parametrize(
    "code",
    [
        "lm(log(mpg) ~ poly(wt, 2) + splines::ns(hp, 3) + day, d)",
        "lm(mpg ~ make + heavy + gear + `horse power`, d)",
        "lm(mpg ~ cyl * poly(wt, 2) + make:qsec, d, contrasts = list(cyl = 'contr.sum'))",
        "lm(mpg ~ C(cyl, contr.helmert, 1) + scale(wt), d)",
        "lm(mpg ~ disp + cyl + offset(qsec / 9), d, weights = carb - 1, offset = drat)",
        "lm(mpg ~ disp + cyl + qsec - qsec, d, subset = cyl != 6, na.action = na.exclude)",
        "lm(mpg ~ wt + I(2 * wt) + hp, d)",
        "aov(d$mpg ~ d[, 2] + d$wt)",
        "glm(mpg ~ wt + cyl, gaussian, d)",
    ],
)
def test_linear_fit_matches_summary(save_fit, code):
    path, expected = save_fit(
        code,
        """table <- coef(summary.lm(fit))
        list(names = rownames(table), table = as.numeric(t(table)), nobs = nobs(fit),
             labels = attr(terms(fit), "term.labels"), dropped = length(fit$na.action),
             design = extract_design(fit)[c("y", "w")], rss = deviance(fit),
             df = df.residual(fit))""",
    )
    fit = rp.load_model(path)
    y, weights = map(np.array, expected["design"].values())
    total = weights @ (y - np.average(y, weights=weights)) ** 2
    assert [fit.nobs, fit.dropped] == expected["nobs"] + expected["dropped"]
    assert list(fit.metadata.term_labels) == [label.strip("`") for label in expected["labels"]]
    assert list(fit.coef_table.index) == [name.strip("`") for name in expected["names"]]
    assert_close(fit.coef_table.to_numpy().ravel(), expected["table"], 1e-8)
    unexplained = expected["rss"][0] / total
    assert_close(fit.r2, 1 - unexplained)
    assert_close(fit.adj_r2, 1 - unexplained * (fit.nobs - 1) / expected["df"][0])


@pytest.mark.r
@pytest.mark.parametrize(
    ("code", "formula", "options"),
    [
        ("lm(mpg ~ cyl * wt + hp, d)", "mpg ~ factor(cyl) * wt + hp", {}),
        ("glm(factor(vs) ~ mpg + wt, binomial, d)", "vs ~ mpg + wt", {"family": "binomial"}),
        (
            "glm(cbind(carb, 8 - carb) ~ wt + hp, binomial, d)",
            "cbind(carb, 8 - carb) ~ wt + hp",
            {"family": "binomial"},
        ),
        (
            "glm(carb / 8 ~ wt + hp, binomial, d, weights = rep(8, 32))",
            "cbind(carb, 8 - carb) ~ wt + hp",
            {"family": "binomial"},
        ),
        (
            "glm(carb ~ wt + cyl, poisson, d, weights = drat, offset = log(qsec))",
            "carb ~ wt + factor(cyl) + offset(log(qsec))",
            {"family": "poisson", "weights": "drat"},
        ),
    ],
)
def test_saved_fit_matches_formula_and_r(save_fit, code, formula, options):
    path, coefficients = save_fit(code, "unname(coef(fit))")
    fit, expected = (
        rp.load_model(path),
        rp.calc_relimp(formula, datasets.load_fixture("mtcars"), **options),
    )
    assert_close(fit.coef, coefficients)
    assert_close(fit.r2, expected.r2, ITERATIVE if options else DEFAULT)
    assert_close(rp.calc_relimp(path).lmg, expected.lmg, ITERATIVE if options else DEFAULT)
    checks = assert_matches_r(path, b=2, seed=1).to_frame()
    assert list(checks.query("function == 'lmg'")["quantity"]) == list(fit.metadata.term_labels)


@pytest.mark.r
@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("lm(mpg ~ wt, d, model = FALSE)", "model = FALSE"),
        ("lm(mpg ~ 0 + wt, d)", "no intercept"),
        ("lm(mpg ~ 1, d)", "no predictors"),
        ("lm(cbind(mpg, hp) ~ wt, d)", "got 'mlm', 'lm'"),
        ("MASS::rlm(mpg ~ wt, d)", "got 'rlm', 'lm'"),
        ("MASS::polr(gear ~ wt, d)", "got 'polr'"),
        ("glm(vs ~ wt, binomial('probit'), d)", r"got 'binomial\(probit\)'"),
        ("changed <- lm(mpg ~ wt, d); changed$model$wt <- rev(d$wt); changed", "was changed"),
        ("d", "no lm or glm fit"),
    ],
)
def test_unsupported_fit_is_refused(save_fit, code, message):
    with pytest.raises(rp.RelimpError, match=message):
        rp.load_model(save_fit(code)[0])


@pytest.mark.r
@pytest.mark.parametrize("options", ["ascii = TRUE", "version = 2", "compress = 'xz'"])
def test_workspace_with_glm_yields_table_and_fit(save_fit, tmp_path, options):
    path = tmp_path / "workspace.RData"
    _, coefficients = save_fit(
        "glm(am ~ wt, binomial, d)",
        f"""cars <- datasets::mtcars; fits <- list(best = fit)
        save(cars, fits, file = {to_r(str(path))}, {options}); unname(coef(fit))""",
    )
    assert rp.load_data(path).shape == (32, 11)
    assert_close(rp.load_model(path, "fits$best").coef, coefficients)
    assert rp.lm(path).metadata.response == "mpg"


def test_name_selects_fit():
    with pytest.raises(rp.RelimpError, match="several fits: 'spline', 'logistic'"):
        rp.load_model(FITS)
    with pytest.raises(rp.RelimpError, match="Did you mean 'spline'"):
        rp.load_model(FITS, "splines")
    with pytest.raises(rp.RelimpError, match="`coef_table` needs a linear model"):
        _ = rp.load_model(FITS, "logistic").coef_table


def test_command_takes_saved_fit(capsys):
    assert run(["calc", str(FITS), "--name", "spline", "--format", "csv"]) == 0
    share = rp.calc_relimp(rp.load_model(FITS, "spline")).lmg["factor(gear)"]
    assert f"factor(gear),{share}" in capsys.readouterr().out
    assert run(["calc", str(FITS)]) == 2
    assert "several fits" in capsys.readouterr().err


@pytest.mark.r
def test_coef_table_of_nearly_exact_fit_matches_r(cars):
    table = cars.assign(y=cars["wt"] + 1e-6 * cars["mpg"])
    fit = format_call("fit_lm", "y ~ wt + hp", table)
    expected = evaluate(f"unname(coef(summary({fit}))[, 2])")
    assert_close(rp.lm("y ~ wt + hp", table).coef_table["se"] / expected, np.ones(3), 1e-7)


def test_coef_table_from_covariance_matches_rows(states):
    expected, actual = rp.lm(states), rp.lm(rp.from_covariance(states.cov(), len(states)))
    assert_close(actual.coef_table[1:], expected.coef_table[1:])
    assert_close(actual.adj_r2, expected.adj_r2)
    with pytest.raises(rp.RelimpError, match="`adj_r2` needs the row count"):
        _ = rp.lm(rp.from_covariance(states.cov())).adj_r2


LIVE_PROGRAM = """
from rpy2.robjects import r
import pytest
import relimp_port as rp
from relimp_port.testing import assert_close

frame = r("d <- transform(mtcars, cyl = factor(cyl), hp = replace(as.integer(hp), 3, NA)); d")
fit = r("lm(mpg ~ wt + cyl + hp, d)")
for result in [rp.lm(fit), rp.lm("mpg ~ wt + cyl + hp", frame)]:
    assert (result.nobs, result.dropped) == (31, 1)
    assert_close(result.coef, list(r["coef"](fit)))
segments = rp.calc_relimp("mpg ~ wt", frame, by=r("d$cyl"), weights=r("d$qsec"))
assert list(segments) == ["4", "6", "8"]
expected = rp.calc_relimp("mpg ~ wt + qsec", frame).lmg
assert_close(rp.calc_relimp(r("d$mpg"), r("as.matrix(d[c('wt', 'qsec')])")).lmg, expected)
assert_close(rp.calc_relimp(rp.from_covariance(r("cov(d[c('mpg', 'wt', 'qsec')])"))).lmg, expected)
assert rp.mianalyze_relimp(r("list(d, d)"), "mpg ~ wt + qsec", b=5, seed=1).nobs == 32
with pytest.raises(rp.RelimpError, match="got 'formula'"):
    rp.calc_relimp(r("mpg ~ wt"), frame)
"""


@pytest.mark.r
def test_live_rpy2_objects_are_accepted():
    """This runs in a new process, because rpy2 must load R before NumPy is imported."""
    process = subprocess.run(
        [sys.executable, "-c", LIVE_PROGRAM], capture_output=True, text=True, cwd=datasets.ROOT
    )
    assert process.returncode == 0, process.stderr


@pytest.mark.r
def test_saved_fit_with_formula_names_the_cause(tmp_path, capsys):
    path = tmp_path / "fit.rds"
    subprocess.run(["Rscript", "-e", f"saveRDS(lm(mpg ~ wt + hp, mtcars), '{path}')"], check=True)
    assert run(["calc", str(path), "mpg ~ wt"]) == 2
    assert "A saved fit takes no formula" in capsys.readouterr().err
