"""Every form of a model gives the same numbers."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import relimp_port as rp
from relimp_port.testing import assert_close
from tests.datasets import FIXTURES

MODEL_FORMS = {
    "fit": lambda table: [rp.lm("Murder ~ .", table)],
    "table": lambda table: [table],
    "array": lambda table: [table.to_numpy()],
    "dict": lambda table: ["Murder ~ .", table.to_dict("list")],
    "y and X": lambda table: [table.to_numpy()[:, 0], table.to_numpy()[:, 1:]],
    "series and frame": lambda table: [table["Murder"].sort_values(), table.iloc[:, 1:]],
    "polars": lambda table: ["Murder ~ .", pl.from_pandas(table)],
    "arrow": lambda table: [pa.Table.from_pandas(table)],
    "path": lambda table: [FIXTURES / "states.rda"],
    "objects": lambda table: [table.astype(object)],
    "numerals": lambda table: [table.astype(str)],
    "nullable": lambda table: [table.convert_dtypes()],
    "covariance": lambda table: [rp.from_covariance(table.cov(), n=50)],
    "correlation": lambda table: ["Murder ~ .", rp.from_covariance(table.corr())],
    "statsmodels": lambda table: [
        sm.OLS(table["Murder"], sm.add_constant(table.iloc[:, 1:])).fit()
    ],
}


@pytest.mark.parametrize("form", MODEL_FORMS)
def test_model_form_matches_formula_and_table(states, form):
    expected = rp.calc_relimp("Murder ~ Population + Illiteracy + Income + Frost", states)
    assert_close(rp.calc_relimp(*MODEL_FORMS[form](states)).lmg, expected.lmg)
    assert_close(rp.relweights(*MODEL_FORMS[form](states)).weights, rp.relweights(states).weights)


def test_statsmodels_formula_preserves_factors_weights_and_hierarchy(cars):
    fit = smf.wls("mpg ~ wt * cyl + hp", cars, weights=cars["carb"]).fit()
    expected = rp.calc_relimp("mpg ~ wt * cyl + hp", cars, weights="carb")
    pd.testing.assert_series_equal(rp.calc_relimp(fit).lmg, expected.lmg)
    assert_close(expected.r2, fit.rsquared)


def test_logit_fit_implies_binomial_family(survey):
    formula = "top ~ x0 + plan"
    logit = smf.logit(formula, survey).fit(disp=0)
    expected = rp.calc_relimp(formula, survey, family="binomial")
    for fit in (logit, smf.glm(formula, survey, family=sm.families.Binomial()).fit()):
        assert_close(rp.calc_relimp(fit).lmg, expected.lmg)
    assert expected.r2_kind == "McFadden"
    assert_close(expected.r2, logit.prsquared)
    assert list(rp.calc_relimp(logit, by="market")) == ["north", "south"]
    with pytest.raises(rp.RelimpError, match="RLM"):
        rp.calc_relimp(smf.rlm(formula, survey).fit())


def test_binary_response_coding_does_not_affect_shares(survey):
    expected = rp.calc_relimp("top ~ x0 + x1", survey, family="binomial").lmg
    for top in (survey["top"] == 1, survey["top"] + 1, survey["top"].map({0: "no", 1: "yes"})):
        assert_close(
            rp.calc_relimp("top ~ x0 + x1", survey.assign(top=top), family="binomial").lmg, expected
        )


def test_logistic_metrics_report_which_r2_each_decomposes(survey):
    importance = rp.calc_relimp(
        "top ~ x0 + x1", survey, family="binomial", type=["genizi", "lmg", "last"]
    )
    assert_close(importance.lmg.sum(), importance.r2)
    assert_close(importance.genizi.sum(), importance.estimates.get_fit_value("r2", "genizi"))
    assert_close(
        importance.last["x1"],
        importance.r2 - rp.calc_relimp("top ~ x0", survey, family="binomial").r2,
    )
    assert "genizi divides another R²" in str(importance)


def test_dot_excludes_columns_named_by_options(survey):
    table = survey[["y", "x0", "x1", "w", "cluster", "market"]]
    segments = rp.calc_relimp(
        "y ~ .", table, design=rp.SurveyDesign("cluster", weights="w"), by="market"
    )
    assert list(segments["north"].lmg.index) == ["x0", "x1"]


def test_all_subsets_use_same_complete_rows(states):
    states.iloc[[0, 1], 1] = states.iloc[[1, 2], 4] = np.nan
    predictors = list(states.columns[1:])
    gains = rp.rel_weight("Income", "Murder", predictors, states)
    assert gains.attrs == {"nobs": 47, "dropped": 3}
    assert_close(gains, rp.rel_weight("Income", "Murder", predictors, states.dropna()))
    assert rp.lm("Murder ~ . - Frost", states).dropped == 3


def test_int32_products_do_not_overflow_and_dates_convert_to_days():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(40_000, 90_000, (30, 3), dtype=np.int32), columns=list("yab"))
    formula = "y ~ a * b + I(a^2)"
    assert_close(rp.lm(formula, table).coef, rp.lm(formula, table.astype(float)).coef)
    date_table = table.assign(a=pd.Timestamp(0, unit="s") + pd.to_timedelta(table["a"], unit="D"))
    assert_close(rp.lm("y ~ a", date_table).coef, rp.lm("y ~ a", table).coef)


def test_explicit_folds_and_repeats_match_separate_fits(states):
    stream = rp.RandomStream(5)
    repeat_scores = [rp.shrinkage(states, k=5, seed=stream).r2_cv for _ in range(3)]
    repeated = rp.shrinkage(states, k=5, seed=5, repeats=3)
    assert_close(
        [repeated.r2_cv, repeated.r2_cv_sd], [np.mean(repeat_scores), np.std(repeat_scores, ddof=1)]
    )
    fold_labels, predictions = np.resize(list("abc"), 50), np.empty(50)
    for label in "abc":
        coef = rp.lm(states[fold_labels != label]).coef
        predictions[fold_labels == label] = (
            coef.iloc[0] + states[fold_labels == label].iloc[:, 1:] @ coef.iloc[1:]
        )
    expected = np.corrcoef(predictions, states["Murder"])[0, 1] ** 2
    assert_close(rp.shrinkage(states, folds=fold_labels).r2_cv, expected)
    assert_close(rp.shrinkage(states.assign(fold=fold_labels), folds="fold").r2_cv, expected)
