"""Input past a limit in `limits` is refused before it is processed."""

import numpy as np
import pandas as pd
import pytest

import relimp_port as rp
from relimp_port import limits
from tests.datasets import simulate_table


def simulate_binary_table(term_count):
    return simulate_table(400, term_count).eval("y = y > 0")


def simulate_factor_table(row_count, level_counts):
    rng = np.random.default_rng(0)
    factors = {
        f"f{index}": pd.Categorical.from_codes(rng.permutation(row_count) % count, range(count))
        for index, count in enumerate(level_counts)
    }
    return simulate_table(row_count, 1).assign(**factors)


def simulate_responses(row_count, response_count):
    """Return a table with the predictor x0, and responses that match "r*"."""
    values = np.random.default_rng(0).normal(size=(row_count, response_count + 1))
    return pd.DataFrame(values, columns=["x0", *(f"r{k}" for k in range(response_count))])


def join_predictors(count):
    return " + ".join(f"x{index}" for index in range(count))


SMALL_TABLE, WIDE_TABLE = simulate_table(40, 3), simulate_table(120, 45)


# Each case has the name of a limit, text in its error, and a call that exceeds it.
CASES = [
    (
        "FORMULA_CHARACTERS",
        "characters",
        lambda: rp.calc_relimp("y ~ x0" + " + x1" * 10**5, SMALL_TABLE),
    ),
    (
        "FORMULA_NESTING",
        "nesting",
        lambda: rp.calc_relimp(f"y ~ {'(' * 5000}x0{')' * 5000}", SMALL_TABLE),
    ),
    (
        "FORMULA_NESTING",
        "levels of nesting",
        lambda: rp.calc_relimp("y ~ x0" + " * x0" * 5000, SMALL_TABLE),
    ),
    ("FORMULA_CONSTANTS", "constants", lambda: rp.calc_relimp("y ~ I(x0 %in% 1:1e9)", SMALL_TABLE)),
    ("FORMULA_PRODUCTS", "Too many products", lambda: rp.calc_relimp("y ~ .^45", WIDE_TABLE)),
    ("TERMS", "Too many terms", lambda: rp.calc_relimp("y ~ .^3", WIDE_TABLE)),
    (
        "COLUMNS",
        "columns in the design",
        lambda: rp.calc_relimp(simulate_factor_table(9000, [900] * 6)),
    ),
    (
        "INCOMPLETE_COLUMNS",
        "columns",
        lambda: rp.calc_relimp(simulate_table(400, 301).mask(np.eye(400, 302) > 0), missing="em"),
    ),
    (
        "LEVELS",
        "levels in 'factor",
        lambda: rp.calc_relimp("y ~ factor(x0)", simulate_table(3000, 1)),
    ),
    ("DESIGN_CELLS", "cells", lambda: rp.calc_relimp(simulate_factor_table(300_000, [900] * 4))),
    (
        "POLYNOMIAL_DEGREE",
        "degree` must be",
        lambda: rp.calc_relimp("y ~ poly(x0, 1e9)", SMALL_TABLE),
    ),
    (
        "COVARIANCE_PARAMETERS",
        "covariance parameters",
        lambda: rp.calc_relimp(
            f"y ~ x0 + ({join_predictors(8)} | g)", WIDE_TABLE.assign(g=np.arange(120) % 4)
        ),
    ),
    (
        "CROSSED_EFFECTS",
        "crossed random effects",
        lambda: rp.calc_relimp(
            "y ~ x0 + (1 | f0) + (1 | f1)", simulate_factor_table(10**5, [30_000] * 2)
        ),
    ),
    (
        "RANDOM_EFFECT_CELLS",
        "nested random effects",
        lambda: rp.calc_relimp(
            "y ~ x0 + (1 | f0) + (1 | f1)", simulate_factor_table(10**5, [40_000, 1400])
        ),
    ),
    ("EXACT_TERMS", "exact LMG: 45", lambda: rp.calc_relimp(WIDE_TABLE, method="exact")),
    (
        "EXACT_GLM_TERMS",
        "LMG: 21",
        lambda: rp.calc_relimp(simulate_binary_table(21), family="binomial", method="exact"),
    ),
    (
        "EXACT_REFITTED_TERMS",
        "LMG: 45",
        lambda: rp.calc_relimp(WIDE_TABLE, statistic=lambda _, terms: len(terms), method="exact"),
    ),
    (
        "EXACT_REFITTED_TERMS",
        "LMG: 45",
        lambda: rp.calc_relimp(
            f"y ~ {join_predictors(45)} + (1 | g)",
            WIDE_TABLE.assign(g=np.arange(120) % 9),
            method="exact",
        ),
    ),
    (
        "HIERARCHY_STATES",
        "admissible sets",
        lambda: rp.calc_relimp("y ~ .^2", WIDE_TABLE.iloc[:, :9], method="exact"),
    ),
    ("PMVD_TERMS", "pmvd: 45", lambda: rp.calc_relimp(WIDE_TABLE, type="pmvd")),
    (
        "COMPLETE_DOMINANCE_TERMS",
        "complete dominance: 45",
        lambda: rp.dominance(WIDE_TABLE, tol=0.1).complete,
    ),
    ("AVE_COEFFS_TERMS", "ave_coeffs: 45", lambda: rp.calc_relimp(WIDE_TABLE, tol=0.1).ave_coeffs),
    ("COMMONALITY_TERMS", "commonality: 45", lambda: rp.commonality(WIDE_TABLE)),
    ("COMMONALITY_TERMS", "commonality: 45", lambda: rp.commonality(WIDE_TABLE, b=1000)),
    ("SAMPLED_ORDERS", "orders needed", lambda: rp.calc_relimp(WIDE_TABLE, tol=1e-12)),
    ("REPLICATES", "b` must be", lambda: rp.boot_relimp(SMALL_TABLE, b=10**9)),
    ("REPLICATES", "b` must be", lambda: rp.permutation_test(SMALL_TABLE, b=10**9)),
    (
        "REPLICATES",
        "permutations",
        lambda: rp.permutation_test(
            SMALL_TABLE, permutations=np.broadcast_to(np.arange(40), (10**8, 40))
        ),
    ),
    (
        "RESAMPLED_ROWS",
        "rows times replicates",
        lambda: rp.boot_relimp(simulate_table(10**4, 1), b=10**6),
    ),
    (
        "REPLICATE_VALUES",
        "replicates times combinations",
        lambda: rp.commonality(WIDE_TABLE.iloc[:, :20], b=1000),
    ),
    (
        "REPLICATE_VALUES",
        "replicates times terms",
        lambda: rp.boot_relimp(simulate_table(300, 101), b=10**6, type="first"),
    ),
    (
        "REPLICATE_VALUES",
        "replicates times terms",
        lambda: rp.boot_relimp("~ x0", simulate_responses(20, 2000), responses="r*", b=10**5),
    ),
    ("REPEATS", "repeats` must be", lambda: rp.shrinkage(SMALL_TABLE, repeats=10**5)),
    (
        "SEGMENTS",
        "Too many segments",
        lambda: rp.calc_relimp("y ~ x0", simulate_table(10**6 + 1, 2), by="x1"),
    ),
    (
        "SEGMENTS",
        "Too many segments",
        lambda: rp.calc_relimp(
            "y ~ x0", simulate_factor_table(12 * 10**5, [10**4] * 2), by=["f0", "f1"]
        ),
    ),
    (
        "SEGMENTS",
        "segments",
        lambda: rp.calc_relimp(
            "~ x0", simulate_responses(4000, 1001), responses="r*", by=np.arange(4000) // 4
        ),
    ),
    (
        "RESPONSES",
        "responses",
        lambda: rp.calc_relimp(np.eye(5, 10**6 + 1), np.arange(5.0)[:, None]),
    ),
    (
        "PERMUTED_MODELS",
        "permuted models",
        lambda: rp.permutation_test("~ x0", simulate_responses(20, 2001), responses="r*", b=10**6),
    ),
]


@pytest.mark.parametrize(
    ("name", "message", "call"),
    CASES,
    ids=[f"{case[0]}-{index}" for index, case in enumerate(CASES)],
)
def test_input_past_limit_is_refused(name, message, call):
    with pytest.raises(rp.RelimpError, match=message) as error:
        call()
    # A product of terms is bounded before it is expanded, by a multiple of the limit.
    assert name == "TERMS" or f"{getattr(limits, name):,}" in str(error.value)


def test_every_model_limit_is_covered():
    """The limits on R scripts need R, so tests/scripts covers them."""
    names = {name for name in vars(limits) if name.isupper() and not name.startswith("SCRIPT_")}
    assert names == {case[0] for case in CASES}
