"""Logistic, Poisson and ordinal models: equivalent forms, resampling, sampling and errors."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import relimp_port as rp
from relimp_port.families import glm_scorer
from relimp_port.model.batch import ModelBatch
from relimp_port.model.row_weights import ResampledWeights
from tests.families.generalized_data import RESPONSES, create_table

TABLE = create_table()
each_case = pytest.mark.parametrize(("family", "response"), RESPONSES.values(), ids=RESPONSES)


def assert_equal_shares(actual, expected, tolerance=1e-9):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def create_wide_table(predictor_count):
    generator = np.random.default_rng(1)
    columns = generator.normal(size=(600, predictor_count)) + generator.normal(size=(600, 1))
    latent = columns @ generator.normal(size=predictor_count) / predictor_count**0.5
    return pd.DataFrame(np.c_[latent + generator.logistic(size=600) > 0, columns]).add_prefix("x")


@each_case
def test_integer_weights_equal_repeated_rows(family, response):
    formula = f"{response} ~ a + b + f + offset(z)"
    options = {"family": family, "statistic": "nagelkerke", "type": ["lmg", "last", "pmvd"]}
    repeated = TABLE.loc[TABLE.index.repeat(TABLE["w"])].reset_index(drop=True)
    actual = rp.calc_relimp(formula, TABLE, weights="w", **options)
    expected = rp.calc_relimp(formula, repeated, **options)
    assert_equal_shares(actual.to_frame(), expected.to_frame(), 1e-8)


@each_case
def test_segments_equal_separate_calls(family, response):
    formula = f"{response} ~ a + b + offset(z)"
    segments = rp.calc_relimp(formula, TABLE, family=family, by="f")
    for level, rows in TABLE.groupby("f"):
        assert_equal_shares(segments[level].lmg, rp.calc_relimp(formula, rows, family=family).lmg)


@each_case
def test_bootstrap_replicates_equal_refits(family, response):
    formula, row_count = f"{response} ~ a + b + f + offset(z)", len(TABLE)
    run = rp.boot_relimp(formula, TABLE, family=family, b=3, seed=5)
    indices = rp.RandomStream(5).draw_indices(row_count, 3 * row_count).reshape(row_count, 3).T
    for actual, rows in zip(run.replicate_arrays["lmg"], indices, strict=True):
        resample = TABLE.iloc[rows].reset_index(drop=True)
        assert_equal_shares(actual, rp.calc_relimp(formula, resample, family=family).lmg)


@pytest.mark.parametrize(
    "absent", [["poor"], ["fair"], ["best"], ["fair", "good"], ["poor", "best"]]
)
def test_replicate_without_category_equals_refit(absent):
    is_kept = ~TABLE["rating"].isin(absent).to_numpy()
    model = rp.boot_relimp("rating ~ a + f", TABLE, family="ordinal", b=2, seed=1).fitted_model
    counts = np.array([np.ones(len(TABLE)), is_kept], np.uint8)
    scorer = ModelBatch(model, ResampledWeights(counts)).build_scorer()
    expected = rp.calc_relimp("rating ~ a + f", TABLE[is_kept], family="ordinal", type="first")
    assert_equal_shares(scorer.compute_first_gains()[1], expected.first)
    assert scorer.r2[1] == pytest.approx(expected.r2, abs=1e-10)
    assert scorer.defect_counts[1] > scorer.defect_counts[0]


def test_two_category_ordinal_model_equals_logistic_model():
    formula = "binary ~ a + b + f + offset(z)"
    actual = rp.calc_relimp(formula, TABLE, family="ordinal")
    assert_equal_shares(actual.lmg, rp.calc_relimp(formula, TABLE, family="binomial").lmg)


def test_relative_weights_of_counts_equal_those_of_single_trials():
    table = TABLE.assign(successes=TABLE["successes"] * (TABLE.index > 0))
    table.loc[0, "failures"] = 0
    trials = pd.concat(
        [table.assign(y=1, n=table["successes"]), table.assign(y=0, n=table["failures"])],
        ignore_index=True,
    )
    options = {"family": "binomial", "type": "genizi"}
    actual = rp.calc_relimp("cbind(successes, failures) ~ a + b + f", table, **options)
    expected = rp.calc_relimp("y ~ a + b + f", trials, weights="n", **options)
    assert_equal_shares(actual.genizi, expected.genizi)
    assert actual.nobs == len(table) - 1


def test_large_counts_keep_their_precision():
    counts = np.random.default_rng(0).poisson(1e9 * np.exp(1e-4 * TABLE["a"]))
    fit = smf.glm("y ~ a + b", TABLE.assign(y=counts), family=sm.families.Poisson()).fit()
    likelihoods = [stats.poisson.logpmf(counts, mean).sum() for mean in (fit.mu, counts.mean())]
    actual = rp.calc_relimp("y ~ a + b", TABLE.assign(y=counts), family="poisson")
    assert actual.r2 == pytest.approx(1 - likelihoods[0] / likelihoods[1], abs=1e-6)


def fit_statsmodels(case, table):
    options = {"data": table, "offset": table["z"]}
    if case == "ordinal":
        model = OrderedModel.from_formula("rating ~ a + b + f", distr="logit", **options)
        return model.fit(method="newton", disp=False)
    response = "successes + failures" if case == "trials" else RESPONSES[case][1]
    family = sm.families.Poisson() if case == "poisson" else sm.families.Binomial()
    return smf.glm(f"{response} ~ a + b + f", family=family, **options).fit()


@pytest.mark.parametrize("case", RESPONSES)
def test_statsmodels_fit_implies_its_family(case):
    family, response = RESPONSES[case]
    expected = rp.calc_relimp(f"{response} ~ a + b + f + offset(z)", TABLE, family=family)
    assert_equal_shares(rp.calc_relimp(fit_statsmodels(case, TABLE)).lmg, expected.lmg)


def test_statsmodels_poisson_exposure_is_an_offset():
    fit = smf.poisson("count ~ a + f", TABLE, exposure=np.exp(TABLE["z"])).fit(disp=False)
    expected = rp.calc_relimp("count ~ a + f + offset(z)", TABLE, family="poisson")
    assert_equal_shares(rp.calc_relimp(fit).lmg, expected.lmg)
    assert expected.r2 == pytest.approx(fit.prsquared, abs=1e-7)


@pytest.mark.parametrize("case", RESPONSES)
def test_cross_validation_matches_statsmodels_predictions(case):
    (family, response), folds = RESPONSES[case], np.arange(len(TABLE)) % 3
    likelihood = 0
    for fold in range(3):
        parameters = fit_statsmodels(case, TABLE[folds != fold]).params.to_numpy()
        likelihood += fit_statsmodels(case, TABLE[folds == fold]).model.loglike(parameters)
    formula = f"{response} ~ a + b + f + offset(z)"
    result = rp.shrinkage(formula, TABLE, family=family, folds=folds)
    null_likelihood = fit_statsmodels(case, TABLE).llf / (1 - result.r2)
    assert result.r2_cv == pytest.approx(1 - likelihood / null_likelihood, abs=1e-7)


@each_case
def test_sampled_lmg_is_within_its_standard_errors(family, response):
    formula = f"{response} ~ a * f + b + w + offset(z)"
    exact = rp.calc_relimp(formula, TABLE, family=family)
    sampled = rp.calc_relimp(formula, TABLE, family=family, method="sample", tol=1e-4, seed=1)
    assert sampled.lmg_se.max() <= 1e-4
    assert (abs(sampled.lmg - exact.lmg) < 4 * sampled.lmg_se).all()
    assert sampled.lmg.sum() == pytest.approx(exact.r2, abs=1e-12)


@pytest.mark.parametrize("predictor_count", [12, 45])
def test_control_variate_reduces_standard_errors(predictor_count, monkeypatch):
    table = create_wide_table(predictor_count)
    options = {"family": "binomial", "method": "sample", "tol": 0.004, "seed": 1}
    controlled = rp.calc_relimp(table, **options)
    reference = rp.calc_relimp(table, family="binomial", tol=4e-5, seed=2).lmg
    assert np.sqrt(np.mean(((controlled.lmg - reference) / controlled.lmg_se) ** 2)) < 2
    monkeypatch.setattr(glm_scorer.GlmScorer, "control_moments", None)
    plain = rp.calc_relimp(table, **options)
    assert controlled.lmg_se.mean() < plain.lmg_se.mean() / 2


def test_sampled_bootstrap_is_close_to_exact_for_any_thread_count(monkeypatch):
    table, options = create_wide_table(8), {"family": "binomial", "b": 40, "seed": 1}
    exact = rp.boot_relimp(table, method="exact", **options).replicate_arrays["lmg"]
    replicates = []
    for thread_count in "13":
        monkeypatch.setenv("RELIMP_THREADS", thread_count)
        replicates.append(rp.boot_relimp(table, method="sample", **options).replicate_arrays["lmg"])
    np.testing.assert_array_equal(*replicates)
    assert (np.std(replicates[0] - exact, axis=0) < 0.2 * exact.std(axis=0)).all()


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("I(count * (f != 'q')) ~ a + f", "poisson", "separation.* by 'fq',"),
        ("I((a > 0) + (a > 1)) ~ a + b", "ordinal", "separation.* by 'a',"),
        ("cbind(successes * (f != 'r'), failures) ~ a + f", "binomial", "separation.* by 'fr',"),
        ("I(count - 1) ~ a", "poisson", "must be counts.*got -1"),
        ("I(count / 2) ~ a", "poisson", r"must be counts.*got \d\.5"),
        ("cbind(successes, z) ~ a", "binomial", "'z' must be counts"),
        ("cbind(successes, failures, count) ~ a", "binomial", "takes 2 columns.*got 3"),
        ("text ~ a", "ordinal", "needs an order, but 'text' is text"),
        ("count ~ a + offset(f)", "poisson", "offset .* must be numeric"),
    ],
)
def test_invalid_response_is_refused(formula, family, message):
    with pytest.raises(rp.RelimpError, match=message):
        rp.calc_relimp(formula, TABLE.assign(text=TABLE["rating"].astype(str)), family=family)


def test_relative_weights_with_offset_are_refused():
    with pytest.raises(rp.RelimpError, match="with an offset"):
        rp.relweights("binary ~ a + b + offset(z)", TABLE, family="binomial")


def test_fold_with_only_row_of_category_is_refused():
    table = TABLE.assign(y=np.where(TABLE.index == 0, 0.5, TABLE["binary"]))
    with pytest.raises(rp.RelimpError, match="without fold 1,"):
        rp.shrinkage("y ~ a + b", table, family="ordinal", folds=np.arange(len(table)) % 3)


def test_submodel_without_convergence_is_an_error(monkeypatch):
    monkeypatch.setattr(glm_scorer, "_SCORE_TOLERANCE", 0.0)
    with pytest.raises(rp.RelimpError, match="fit of 'count' on '[ab]' did not converge"):
        rp.calc_relimp("count ~ a + b", TABLE, family="poisson")


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.filterwarnings("ignore::relimp_port.RelimpWarning")
def test_separated_replicates_equal_fits_from_the_null_model(seed):
    generator = np.random.default_rng(seed)
    table = pd.DataFrame(generator.normal(size=(30, 3)), columns=list("abc"))
    table["f"] = np.repeat(list("pqr"), [18, 9, 3])
    table["y"] = 2 * table["a"] + generator.logistic(size=30) > 0
    # Pairs of rows that differ only in the response prevent separation in the data itself.
    rows = np.array([0, 2, 4, 6, 18, 27])
    table.iloc[rows + 1] = table.iloc[rows].assign(y=lambda pairs: ~pairs["y"])
    model = rp.boot_relimp("y ~ a + b + c + f", table, family="binomial", b=2, seed=1).fitted_model
    counts = generator.multinomial(30, np.full(30, 1 / 30), 100).astype(np.uint8)
    scorer = ModelBatch(model, ResampledWeights(counts)).build_scorer()
    included = np.arange(16)[:, None] >> np.arange(4) & 1 == 1
    expected = [scorer.score_subsets(subset[None])[0] for subset in included]
    assert scorer.is_separated.sum() > 20
    np.testing.assert_allclose(scorer.score_subsets(included), expected, atol=1e-7, equal_nan=False)
