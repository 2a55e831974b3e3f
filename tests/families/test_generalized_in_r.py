"""Logistic, Poisson and ordinal models against explicit fits by `glm` and `MASS::polr`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import r_reference
import relimp_port as rp
from r_reference import to_r
from tests.families.generalized_data import RESPONSES, compute_lmg, create_table

pytestmark = pytest.mark.r

LOG_LIKELIHOODS = """local({{
  d <- {table}
  sapply({formulas}, USE.NAMES = FALSE, function(text) {{
    formula <- as.formula(text)
    as.numeric(logLik({fit}))
  }})
}})"""
GLM = "glm(formula, {family}, d, weights = w, control = list(epsilon = 1e-13, maxit = 100))"
POLR = "MASS::polr(formula, d, weights = w, control = list(reltol = 1e-15, maxit = 1000))"


@pytest.mark.parametrize("case", RESPONSES)
@settings(max_examples=10)
@given(
    seed=st.integers(0, 10_000),
    row_count=st.integers(150, 400),
    statistic=st.sampled_from(["mcfadden", "cox_snell", "nagelkerke"]),
    structure=st.sampled_from(["plain", "interaction", "group", "always"]),
    has_offset=st.booleans(),
    is_weighted=st.booleans(),
)
def test_lmg_matches_explicit_fits(
    case, seed, row_count, statistic, structure, has_offset, is_weighted
):
    table, (family, response) = create_table(seed, row_count), RESPONSES[case]
    if not is_weighted:
        table["w"] = 1
    terms, parents, options = {
        "plain": (["a", "b", "f"], {}, {}),
        "interaction": (["a", "f", "a:f"], {2: [0, 1]}, {}),
        "group": (["a + b", "f"], {}, {"groups": {"a + b": ["a", "b"]}}),
        "always": (["a", "f"], {}, {"always": ["b"]}),
    }[structure]
    null_formula = f"{response} ~ {'offset(z)' if has_offset else '1'}"
    formulas = [
        " + ".join(
            [null_formula, *options.get("always", [])]
            + [term for index, term in enumerate(terms) if mask >> index & 1]
        )
        for mask in range(1 << len(terms))
    ]
    code = LOG_LIKELIHOODS.format(
        table=to_r(table),
        formulas=to_r([null_formula, *formulas]),
        fit=POLR if family == "ordinal" else GLM.format(family=family),
    )
    null_likelihood, *likelihoods = r_reference.evaluate(code)
    likelihoods, weight_sum = np.array(likelihoods), table["w"].sum()
    cox_snell = 1 - np.exp(2 * (null_likelihood - likelihoods) / weight_sum)
    scores = {
        "mcfadden": 1 - likelihoods / null_likelihood,
        "cox_snell": cox_snell,
        "nagelkerke": cox_snell / (1 - np.exp(2 * null_likelihood / weight_sum)),
    }[statistic]

    result = rp.calc_relimp(
        formulas[-1], table, family=family, statistic=statistic, weights="w", **options
    )
    np.testing.assert_allclose(result.lmg[terms], compute_lmg(scores, parents), rtol=0, atol=1e-8)
    assert result.r2 == pytest.approx(scores[-1], abs=1e-8)
