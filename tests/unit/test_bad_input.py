"""Errors for invalid input, and accuracy on ill-conditioned input."""

import numpy as np
import pandas as pd
import pytest

import relimp_port as rp
from relimp_port.parity.tolerances import ILL_CONDITIONED
from relimp_port.testing import assert_close
from tests import brute_force
from tests.datasets import load_fixture, simulate_table

TABLE = simulate_table(40, 3)
WIDE_TABLE = simulate_table(120, 45)
TEXT_COLUMN = np.resize(["a", "b"], 40)


def compute_importance(formula="y ~ .", table=TABLE, /, **options):
    return rp.calc_relimp(formula, table, **options)


INVALID_CALLS = [
    ("'X1'. Did you mean 'x1'", lambda: compute_importance("y ~ X1")),
    ("response 'y' is constant", lambda: compute_importance("y ~ .", TABLE.assign(y=0.1))),
    ("predictor 'x1' is constant", lambda: compute_importance("y ~ .", TABLE.assign(x1=7))),
    ("'x1' has 40 infinite", lambda: compute_importance("y ~ .", TABLE.assign(x1=np.inf))),
    (r"'log\(x0 \* 0\)' has 40 infinite", lambda: compute_importance("y ~ log(x0 * 0)")),
    ("no values in 'x2'", lambda: compute_importance("y ~ .", TABLE.assign(x2=np.nan))),
    ("has 3 usable rows", lambda: compute_importance("y ~ .", TABLE.head(3))),
    ("has 30 usable rows", lambda: compute_importance("y ~ .", WIDE_TABLE.head(30))),
    ("too large or small", lambda: compute_importance("y ~ .", TABLE * 1e200)),
    ("not negative; got -1", lambda: compute_importance(weights=np.r_[-1, np.ones(39)])),
    ("weights` are all zero", lambda: compute_importance(weights=np.zeros(40))),
    ("one value for each of the 40 rows", lambda: compute_importance(weights=[1, 2])),
    ("no intercept", lambda: compute_importance("y ~ x0 - 1")),
    ("no predictors", lambda: compute_importance("y ~ 1")),
    ("character 9", lambda: compute_importance("y ~ x0 +")),
    (
        "named 'x0'",
        lambda: compute_importance("y ~ .", TABLE.set_axis(["y", "x0", "x0", "x2"], axis=1)),
    ),
    (
        "'x0' is nearly all numbers.*'oops'",
        lambda: compute_importance("y ~ .", TABLE.assign(x0=[*TABLE["x0"][1:], "oops"])),
    ),
    (
        "'id' has 40 different values",
        lambda: compute_importance("y ~ .", TABLE.assign(id=[f"r{k}" for k in range(40)])),
    ),
    (
        "differ only in case",
        lambda: compute_importance("y ~ .", TABLE.assign(f=np.resize(["Yes", "yes", "no"], 40))),
    ),
    (
        "or form",
        lambda: compute_importance("y ~ .", TABLE.assign(f=np.resize(["é", "e\u0301", "no"], 40))),
    ),
    ("weights must be numbers.*'2 kg'", lambda: compute_importance(weights=["2 kg", *["1"] * 39])),
    ("must be numeric", lambda: compute_importance("y ~ .", TABLE.assign(y=TEXT_COLUMN))),
    ("from_covariance", lambda: rp.calc_relimp(TABLE.corr())),
    ("no finite number", lambda: rp.from_covariance(np.array([[1, np.nan], [0.3, 1]]))),
    ("not symmetric", lambda: rp.from_covariance([[1, 0.2], [0.3, 1]])),
    ("not positive semi-definite", lambda: rp.from_covariance([[1, 2], [2, 1]])),
    ("needs the rows", lambda: rp.shrinkage(rp.from_covariance(TABLE.cov(), 40))),
    ("number of observations", lambda: rp.boot_relimp(rp.from_covariance(TABLE.cov()))),
    ("value 'lgm'", lambda: compute_importance(type="lgm")),
    ('last cannot.*"lmg"', lambda: compute_importance("y ~ x0 * x1", type="last")),
    (
        "'x0', 'duplicate' are linearly dependent",
        lambda: rp.relweights(TABLE.assign(duplicate=TABLE["x0"])),
    ),
    ("Add 'x1'", lambda: compute_importance("y ~ x0 * x1", always=["x0", "x0:x1"])),
    ("more than once", lambda: compute_importance(always=["x0"], groups={"g": ["x0", "x1"]})),
    (
        "no order lets",
        lambda: compute_importance("y ~ x0 * x1 * x2", groups={"g": ["x0", "x0:x1:x2"]}),
    ),
    ("from 2 to 40; got 41", lambda: rp.shrinkage(TABLE, k=41)),
    ("got 2.5", lambda: rp.shrinkage(TABLE, k=2.5)),
    ("seed` must be", lambda: rp.shrinkage(TABLE, seed="one")),
    ("vars` called 'x2'", lambda: rp.rel_weight("x2", "y", ["x0", "x1"], TABLE)),
    ("level` must be", lambda: rp.booteval_relimp(rp.boot_relimp(TABLE, b=5), level=95)),
    ("needs two values", lambda: compute_importance(family="binomial")),
    (
        "separation.* by 'x1',",
        lambda: compute_importance("I(x1 > 0) ~ x0 + x1 + x2", family="binomial"),
    ),
    (
        "separation.* by 'fb',",
        lambda: compute_importance(
            "I(y > 0 | f == 'b') ~ x0 + f", TABLE.assign(f=TEXT_COLUMN), family="binomial"
        ),
    ),
    (
        "stratum 'b' has only one",
        lambda: rp.boot_relimp(TABLE, design=rp.SurveyDesign(strata=["a"] * 39 + ["b"])),
    ),
    ("at least two imputed", lambda: rp.mianalyze_relimp([TABLE])),
    ("imputation 2: The table differs", lambda: rp.mianalyze_relimp([TABLE, TABLE.head(30)])),
    ("No model can be fitted", lambda: compute_importance("y ~ x0", TABLE, by="x1")),
]


@pytest.mark.parametrize(
    ("message", "call"), INVALID_CALLS, ids=[message for message, _ in INVALID_CALLS]
)
def test_invalid_call_raises_error_that_names_cause(message, call):
    with pytest.raises(rp.RelimpError, match=message):
        call()


@pytest.mark.parametrize(
    "code",
    [
        "__import__('os').mkdir('{}')",
        "I(open('{}', 'w'))",
        "system('touch {}')",
        "{{open('{}', 'w')}}",
    ],
)
def test_formulas_and_column_names_are_not_executed(tmp_path, code):
    code = code.format(tmp_path / "executed")
    with pytest.raises(rp.RelimpError):
        compute_importance(f"y ~ x0 + {code}")
    assert code in compute_importance("y ~ . + x1:x2", TABLE.rename(columns={"x0": code})).lmg
    assert not list(tmp_path.iterdir())


def compute_lmg_by_qr(table):
    """Return LMG from fits that, like R's lm, drop a column of relative residual norm <= 1e-7."""
    y, x = table.to_numpy()[:, 0], table.to_numpy()[:, 1:]

    def compute_r2(subset):
        design_matrix = np.ones((len(y), 1))
        for column in (x[:, k] for k in sorted(subset)):
            residual_norm = abs(np.linalg.qr(np.c_[design_matrix, column], mode="r")[-1, -1])
            if residual_norm > 1e-7 * np.linalg.norm(column):
                design_matrix = np.c_[design_matrix, column]
        return np.sum((np.linalg.qr(design_matrix)[0].T @ (y - y.mean())) ** 2) / (len(y) * y.var())

    return brute_force.compute_lmg(compute_r2, x.shape[1])


@pytest.mark.filterwarnings("ignore::relimp_port.errors.RelimpWarning")
@pytest.mark.parametrize("exponent", np.arange(4, 12.5, 0.5))
def test_near_duplicate_columns_match_qr_fits_or_raise(exponent):
    noise = np.random.default_rng(1).normal(size=40)
    table = TABLE.assign(y=TABLE["y"] + 3 * noise, duplicate=TABLE["x0"] + 10**-exponent * noise)
    if 4 < exponent <= 7:
        with pytest.raises(rp.RelimpError, match="'x0', 'duplicate' are nearly collinear"):
            compute_importance("y ~ .", table)
    else:
        assert_close(
            compute_importance("y ~ .", table).lmg, compute_lmg_by_qr(table), ILL_CONDITIONED
        )


def test_raw_square_of_year_is_accurate_and_raw_cube_raises():
    table = load_fixture("longley")[["Employed", "Year"]].assign(square=lambda t: t["Year"] ** 2)
    assert_close(rp.calc_relimp(table).lmg, compute_lmg_by_qr(table), ILL_CONDITIONED)
    with pytest.raises(rp.RelimpError, match="poly"):
        rp.calc_relimp(table.assign(cube=table["Year"] ** 3))


def test_perfect_fit_has_r2_of_one():
    table = TABLE.assign(y=TABLE["x0"] - 2 * TABLE["x1"])
    importance = compute_importance("y ~ .", table, type=["lmg", "pmvd", "genizi"])
    assert_close(importance.lmg, compute_lmg_by_qr(table))
    assert_close(
        [importance.r2, importance.pmvd["x2"], rp.shrinkage(table, seed=1).r2_cv], [1, 0, 1]
    )


@pytest.mark.parametrize("k", [5, "loo"])
def test_shrinkage_with_outlier_matches_refit(k):
    table = TABLE.copy()
    table.loc[0, "x0"] = 999_999_999
    folds = np.arange(40) % (40 if k == "loo" else k)
    design_matrix, predictions = np.c_[np.ones(40), table.iloc[:, 1:]], pd.Series(0.0, table.index)
    for fold in set(folds):
        q, r = np.linalg.qr(design_matrix[folds != fold])
        predictions[folds == fold] = design_matrix[folds == fold] @ np.linalg.solve(
            r, q.T @ table["y"][folds != fold]
        )
    expected = 1 - np.mean((table["y"] - predictions) ** 2) / table["y"].var(ddof=0)
    assert_close(rp.shrinkage(table, folds=folds).predictive_r2, expected)
