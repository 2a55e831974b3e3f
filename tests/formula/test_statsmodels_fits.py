"""A statsmodels fit is analysed as the model that it says it is."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import relimp_port as rp
from relimp_port.testing import assert_close
from tests.datasets import simulate_table

FORMULA = "y ~ x0 + x1"
TABLE = simulate_table(60, 2).assign(
    cluster=np.arange(60) % 10, k=np.arange(60) % 3, count=np.resize([1, 4, 0, 2], 60)
)


def compute_intervals(*arguments, **options):
    run = rp.boot_relimp(*arguments, b=40, seed=1, **options)
    return rp.booteval_relimp(run, level=0.8).to_frame().select_dtypes("number")


def test_cluster_robust_fit_is_resampled_by_cluster():
    design = rp.SurveyDesign("cluster")
    options = {"cov_type": "cluster", "cov_kwds": {"groups": TABLE["cluster"]}}
    for fit in (smf.ols(FORMULA, TABLE).fit(**options), smf.glm(FORMULA, TABLE).fit(**options)):
        assert_close(compute_intervals(fit), compute_intervals(FORMULA, TABLE, design=design))
        assert_close(
            rp.shrinkage(fit, k=5, seed=1).r2_cv,
            rp.shrinkage(FORMULA, TABLE, k=5, seed=1, design=design).r2_cv,
        )


@pytest.mark.parametrize(
    ("cov_type", "cov_kwds"),
    [("HAC", {"maxlags": 2}), ("cluster", {"groups": TABLE[["cluster", "k"]].to_numpy()})],
)
def test_other_dependence_requires_a_design_for_resampling(cov_type, cov_kwds):
    fit = smf.ols(FORMULA, TABLE).fit(cov_type=cov_type, cov_kwds=cov_kwds)
    assert_close(rp.calc_relimp(fit).r2, fit.rsquared)
    with pytest.raises(rp.RelimpError, match="resampled as independent"):
        rp.boot_relimp(fit)
    assert rp.boot_relimp(fit, b=5, design=rp.SurveyDesign("cluster")).b == 5


def test_frequency_weights_are_repeated_rows():
    fit = smf.glm(FORMULA, TABLE, freq_weights=TABLE["count"]).fit()
    repeated = TABLE.loc[TABLE.index.repeat(TABLE["count"])]
    assert rp.lm(fit).nobs == len(repeated)
    assert_close(compute_intervals(fit), compute_intervals(FORMULA, repeated))
    expected = rp.calc_relimp(FORMULA, repeated, by="k")[1].lmg
    for by in ("k", TABLE["k"].to_numpy(), TABLE["k"].sort_values()):
        assert_close(rp.calc_relimp(fit, by=by)[1].lmg, expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("fit_model", "message"),
    [
        (lambda: smf.ols(FORMULA, TABLE).fit_regularized(alpha=0.1), "regularised"),
        (lambda: smf.ols(FORMULA, TABLE).fit_regularized(alpha=0.1, refit=True), "regularised"),
        (lambda: smf.logit("I(1 * (y > 0)) ~ x0", TABLE).fit_regularized(disp=0), "regularised"),
        (lambda: smf.glm(FORMULA, TABLE).fit_constrained("x0 = x1"), "constrained"),
        (lambda: smf.ols("y ~ 0 + x0 + x1", TABLE).fit(), "no intercept"),
    ],
    ids=["elastic net", "refitted", "L1 logit", "constrained", "no intercept"],
)
def test_unsupported_fit_is_rejected(fit_model, message):
    with pytest.raises(rp.RelimpError, match=message):
        rp.calc_relimp(fit_model())


def test_full_set_of_indicators_is_an_intercept():
    actual = rp.calc_relimp(smf.ols("y ~ 0 + C(k) + x0", TABLE).fit(), type=["lmg", "last"])
    expected = rp.calc_relimp("y ~ factor(k) + x0", TABLE, type=["lmg", "last"])
    assert_close([actual.lmg, actual.last], [expected.lmg, expected.last])


def test_offset_is_subtracted():
    fit = smf.glm("y ~ x0 + k", TABLE, offset=TABLE["x1"]).fit()
    assert_close(rp.calc_relimp(fit).lmg, rp.calc_relimp("y ~ x0 + k + offset(x1)", TABLE).lmg)


def test_series_pairs_by_position_with_a_fit_on_arrays():
    table = TABLE.sort_values("y")
    fit = sm.OLS(table["y"].to_numpy(), sm.add_constant(table[["x0", "x1"]].to_numpy())).fit()
    expected = rp.calc_relimp(FORMULA, table, by="k")[1].lmg
    assert_close(rp.calc_relimp(fit, by=table["k"])[1].lmg, expected)
