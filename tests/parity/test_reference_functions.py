"""The three functions against live R: the bundled scripts, and any file passed as --r-source."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import relimp_port as rp
from r_reference import Code, evaluate, format_call
from relimp_port.testing import assert_close, assert_matches_r, regression_cases
from tests import datasets, recording

FUNCTION_NAMES = {"rel_weight", "relweights", "shrinkage"}


@pytest.mark.parametrize("name", recording.LISTING_CASES)
def test_recorded_listings(name):
    table, formula, options = recording.LISTING_CASES[name]
    table, expected = datasets.load_fixture(table), recording.load_recording("listings")[name]
    fit = rp.lm(formula, table)
    names, result = list(fit.metadata.term_labels), rp.shrinkage(fit, **options)
    gains = [rp.rel_weight(name, fit.metadata.response, names, table) for name in names]
    assert_close(np.concatenate(gains), expected["rel_weight"])
    assert_close(rp.relweights(fit).weights, expected["relweights"])
    assert_close([result.r2, result.r2_cv, result.change], expected["shrinkage"])


@pytest.mark.r
@given(
    case=regression_cases(max_predictors=4),
    seed=st.integers(-(2**31) + 1, 2**31 - 1),
    data=st.data(),
)
def test_generated_data_matches_live_r(r_source, case, seed, data):
    k = data.draw(st.integers(2, len(case.data.dropna())))
    result = assert_matches_r(case.formula, case.data, r_source=r_source, k=k, seed=seed, b=5)
    assert set(result.to_frame().query("verdict != 'not checked'")["function"]) >= FUNCTION_NAMES


@pytest.mark.r
@pytest.mark.parametrize(
    ("table", "formula"), [case[:2] for case in recording.LISTING_CASES.values()][:2]
)
def test_published_examples_agree_without_known_differences(r_source, table, formula):
    checks = assert_matches_r(
        formula, datasets.load_fixture(table), r_source=r_source, seed=1, b=5
    ).to_frame()
    assert set(checks.loc[checks["function"].isin(FUNCTION_NAMES), "verdict"]) == {"agreed"}


@pytest.mark.r
@pytest.mark.parametrize(
    ("formula", "weights"),
    [
        ("mpg ~ wt + cyl + gear", None),
        ("mpg ~ wt * hp + qsec", None),
        ("mpg ~ wt + hp", "carb"),
        ("log(mpg) ~ wt + sqrt(hp)", None),
        ("mpg ~ wt + hp + offset(qsec)", None),
        ("mpg ~ wt + hp + qsec - qsec", None),
        ("mpg ~ poly(wt, 2) + hp", None),
        ("mpg ~ wt + I(carb == 8) + I(carb == 6)", None),
    ],
)
@pytest.mark.filterwarnings("ignore::relimp_port.errors.RelimpWarning")
def test_models_unsupported_by_listings_match_r(r_source, cars, formula, weights):
    assert assert_matches_r(formula, cars, r_source=r_source, weights=weights, seed=3, b=5)


@pytest.mark.r
@pytest.mark.parametrize("k", [2, 5, 20, 32])
def test_predictive_r2_with_weights_and_rare_level_matches_r(cars, k):
    formula = "mpg ~ wt + factor(carb)"
    fit = format_call("fit_lm", formula, cars, cars["qsec"])
    expected = evaluate(format_call("with_seed", 9, Code(f"unlist(shrinkage({fit}, {k}))")))
    result = rp.shrinkage(formula, cars, weights="qsec", k=k, seed=9)
    assert_close(
        [result.r2_cv, result.predictive_r2], [expected["r2_cv"], expected["predictive_r2"]]
    )
