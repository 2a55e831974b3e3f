"""statsmodels likelihood fits against explicit refits of every subset."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import relimp_port as rp
from tests.families.shapley import compute_expected_lmg

TERMS = ["a", "f"]
FAMILIES, LINKS = sm.families, sm.families.links
TIGHT = {"disp": False, "maxiter": 500, "gtol": 1e-7}


@pytest.fixture(scope="module")
def table():
    rng, row_count = np.random.default_rng(3), 240
    a, level = rng.normal(size=row_count), rng.integers(3, size=row_count)
    predictor = 0.5 * a + 0.4 * level + 0.3 * a * (level == 1)
    exposure, probability = rng.uniform(1, 3, row_count), 1 / (1 + np.exp(-predictor))
    successes = rng.binomial(6, probability)
    return pd.DataFrame(
        {
            "a": a,
            "f": np.array(["p", "q", "r"])[level],
            "exposure": exposure,
            "frequency": rng.integers(1, 4, row_count),
            "segment": np.arange(row_count) % 2,
            "binary": rng.binomial(1, probability),
            "successes": successes,
            "failures": 6 - successes,
            "count": rng.poisson(exposure * np.exp(predictor) * rng.gamma(2, 0.5, row_count)),
            "positive": rng.gamma(3, np.exp(predictor)),
            "share": rng.beta(8 * probability, 8 * (1 - probability)),
            "choice": np.digitize(predictor + rng.logistic(size=row_count), [0, 1]),
        }
    )


DISCRETE_MODELS = {
    "probit": lambda terms, d: smf.probit(f"binary ~ {terms}", d).fit(disp=False),
    "multinomial": lambda terms, d: smf.mnlogit(f"choice ~ {terms}", d).fit(disp=False),
    "negative_binomial": lambda terms, d: smf.negativebinomial(
        f"count ~ {terms}", d, exposure=d.exposure, loglike_method="nb1"
    ).fit(**TIGHT),
    "negative_binomial_p": lambda terms, d: sm.NegativeBinomialP.from_formula(
        f"count ~ {terms}", d, p=1.5
    ).fit(**TIGHT),
    "generalized_poisson": lambda terms, d: sm.GeneralizedPoisson.from_formula(
        f"count ~ {terms}", d
    ).fit(**TIGHT),
    "fixed_dispersion": lambda terms, d: smf.glm(
        f"count ~ {terms}", d, family=FAMILIES.NegativeBinomial(alpha=0.5), freq_weights=d.frequency
    ).fit(),
    "cloglog_counts": lambda terms, d: smf.glm(
        f"successes + failures ~ {terms}", d, family=FAMILIES.Binomial(LINKS.CLogLog())
    ).fit(),
}
CONTINUOUS_MODELS = {
    "gamma": lambda terms, d: smf.glm(
        f"positive ~ {terms}", d, family=FAMILIES.Gamma(LINKS.Log()), var_weights=d.exposure
    ).fit(scale="dev"),
    "beta": lambda terms, d: BetaModel.from_formula(
        f"share ~ {terms}", d, exog_precision_formula="~ exposure", link=LINKS.Probit()
    ).fit(**TIGHT),
}


def compute_log_likelihood(fit_model, terms, table):
    return fit_model(" + ".join(["1", *terms]), table).llf


@pytest.mark.parametrize("fit_model", DISCRETE_MODELS.values(), ids=DISCRETE_MODELS)
def test_discrete_model_divides_mcfadden_r2(table, fit_model):
    null = compute_log_likelihood(fit_model, [], table)
    expected = compute_expected_lmg(
        lambda terms: 1 - compute_log_likelihood(fit_model, terms, table) / null, TERMS
    )
    result = rp.calc_relimp(fit_model("a + f", table))
    assert result.r2_kind == "McFadden"
    assert_allclose(result.lmg[TERMS], expected, atol=1e-7)


@pytest.mark.parametrize("fit_model", CONTINUOUS_MODELS.values(), ids=CONTINUOUS_MODELS)
def test_continuous_model_divides_cox_snell_r2(table, fit_model):
    null = compute_log_likelihood(fit_model, [], table)

    def compute_cox_snell(terms):
        gain = compute_log_likelihood(fit_model, terms, table) - null
        return 1 - np.exp(-2 * gain / len(table))

    fit = fit_model("a + f", table)
    expected = compute_expected_lmg(compute_cox_snell, TERMS)
    assert_allclose(rp.calc_relimp(fit).lmg[TERMS], expected, atol=1e-6)
    with pytest.raises(rp.RelimpError, match="must be one of 'cox_snell'"):
        rp.calc_relimp(fit, statistic="mcfadden")


def test_ordered_probit_divides_mcfadden_r2(table):
    def fit_model(terms):
        exog = table[terms] if terms else None
        return OrderedModel(table.choice, exog, distr="probit").fit(method="bfgs", **TIGHT)

    terms, null = ["a", "exposure"], fit_model([]).llf
    expected = compute_expected_lmg(lambda subset: 1 - fit_model(subset).llf / null, terms)
    assert_allclose(rp.calc_relimp(fit_model(terms)).lmg, expected, atol=1e-7)


def test_nagelkerke_r2_matches_definition(table):
    fit = DISCRETE_MODELS["probit"]("a + f", table)
    cox_snell = 1 - np.exp(2 * (fit.llnull - fit.llf) / len(table))
    expected = cox_snell / (1 - np.exp(2 * fit.llnull / len(table)))
    assert rp.calc_relimp(fit, statistic="nagelkerke").r2 == pytest.approx(expected, abs=1e-7)


def test_segments_keep_row_arrays_aligned(table):
    fit_model = CONTINUOUS_MODELS["beta"]
    actual = rp.calc_relimp(fit_model("a + f", table), by="segment")[1]
    expected = rp.calc_relimp(fit_model("a + f", table[table.segment == 1]))
    assert_allclose(actual.lmg, expected.lmg, atol=1e-9)


def test_result_is_invariant_to_column_scale(table):
    rescaled = table.assign(a=table.a * 1e6 + 1e9)
    models = [smf.negativebinomial("count ~ a + f", data) for data in (table, rescaled)]
    assert_allclose(*(rp.calc_relimp(model).lmg for model in models), atol=1e-8)


def test_report_has_intervals_and_coefficients(table):
    fit = DISCRETE_MODELS["probit"]("a + f", table)
    row = rp.report(fit, b=20, seed=1).to_frame().loc["a"]
    assert row["lower"] < row["lmg"] < row["upper"]
    assert row["standardized_coef"] == pytest.approx(fit.params["a"] * table.a.std(ddof=0))


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.PerfectSeparationWarning")
def test_separation_raises_with_subset(table):
    model = smf.probit("binary ~ a + f", table.assign(binary=(table.a > 0) * 1))
    with pytest.raises(rp.RelimpError, match=r"subset \('a', 'f'\) did not converge"):
        rp.calc_relimp(model)


def test_weights_raise_for_unweighted_model_class(table):
    with pytest.raises(rp.RelimpError, match="`weights` must be None"):
        rp.calc_relimp(DISCRETE_MODELS["probit"]("a + f", table), weights="exposure")
