"""Inputs and defaults that depend on the family."""

import numpy as np
import pytest

import relimp_port as rp
from relimp_port.testing import assert_close


@pytest.fixture
def counts(survey):
    rng = np.random.default_rng(0)
    trials = rng.integers(1, 9, len(survey))
    successes = rng.binomial(trials, 1 / (1 + np.exp(-survey["x0"])))
    return survey.assign(trials=trials, successes=successes, proportion=successes / trials)


@pytest.mark.parametrize("statistic", ["mcfadden", "nagelkerke"])
def test_proportions_with_trials_as_weights_match_counts(counts, statistic):
    options = {"family": "binomial", "statistic": statistic}
    actual = rp.calc_relimp("proportion ~ x0 + x1", counts, weights="trials", **options)
    expected = rp.calc_relimp("cbind(successes, trials - successes) ~ x0 + x1", counts, **options)
    assert_close(actual.lmg, expected.lmg)


def test_proportions_with_other_weights_raise(counts):
    with pytest.raises(rp.RelimpError, match="trials as `weights`"):
        rp.calc_relimp("proportion ~ x0 + x1", counts, weights="w", family="binomial")


def test_family_without_relative_weights_uses_lmg(counts):
    result = rp.noise_test("successes ~ x0 + x1", counts, family="poisson", b=50, seed=1)
    assert set(result.to_frame()["metric"]) == {"lmg"}
    with pytest.raises(rp.RelimpError, match="Use calc_relimp"):
        rp.relweights("successes ~ x0 + x1", counts, family="poisson")


def test_callable_with_several_responses_raises(counts):
    with pytest.raises(rp.RelimpError, match="chooses its own response"):
        rp.calc_relimp("~ x0", counts, responses=["y", "top"], statistic=lambda data, terms: 0.0)


def test_segmented_mixed_models_report_conditional_r2(survey):
    many = rp.calc_relimp("y ~ x0 + x1 + (1 | cluster)", survey, by="market")
    assert many.to_frame()["r2_conditional"].iloc[0] == many["north"].r2_conditional


@pytest.mark.r
def test_proportions_match_glm(counts):
    options = {"family": "binomial", "weights": "trials", "statistic": "nagelkerke"}
    assert rp.verify("proportion ~ x0 + x1", counts, b=10, seed=1, **options).passed
