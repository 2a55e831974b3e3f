"""The random stream, survey replicates and pooling against live R."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import relimp_port as rp
from r_reference import evaluate, to_r
from relimp_port.parity.tolerances import INTERVALS
from relimp_port.testing import assert_close

pytestmark = pytest.mark.r
sizes = st.integers(1, 3000) | st.integers(32_760, 32_775) | st.integers(65_530, 65_545)


@given(st.integers(-(2**31) + 1, 2**31 - 1), sizes, st.sampled_from(["Rejection", "Rounding"]))
@example(1, 32_768, "Rejection")
@example(2, 32_769, "Rejection")
@example(3, 65_536, "Rejection")
@example(4, 65_537, "Rejection")
def test_consecutive_draws_match_r(seed, size, kind):
    expected = evaluate(f"""
        set.seed({seed}, "Mersenne-Twister", "Inversion", "{kind}")
        draws <- list(sample.int({size}, 300, TRUE), sample.int({size}),
                      sample.int(7, 9, TRUE))
        RNGkind(sample.kind = "Rejection"); draws""")
    stream = rp.RandomStream(seed, kind)
    assert (stream.draw_indices(size, 300) + 1).tolist() == expected[0]
    assert (stream.permutation(size) + 1).tolist() == expected[1]
    assert (stream.draw_indices(7, 9) + 1).tolist() == expected[2]


@pytest.mark.parametrize("bty", ["perc", "basic", "norm", "bca"])
def test_intervals_match_boot_for_a_model_that_relaimpo_refuses(cars, bty):
    formula = "mpg ~ wt * hp * qsec"
    result = rp.booteval_relimp(rp.boot_relimp(formula, cars, b=60, seed=4), bty=bty, level=0.8)
    expected = evaluate(f"""
        compute_shares <- function(rows, i) {{
            compute_lmg(score_subsets(set_units(build_model("{formula}", rows[i, ]))))
        }}
        run <- with_seed(4, boot::boot({to_r(cars)}, compute_shares, 60))
        c(sapply(1:7, function(j) tail(c(boot::boot.ci(run, 0.8, "{bty}", j)[[4]]), 2)))""")
    assert_close(result.to_frame()[["lower", "upper"]].to_numpy().ravel(), expected, INTERVALS)


@pytest.mark.parametrize("ids", ["cluster", None])
def test_rao_wu_replicates_match_survey_subbootstrap(survey, ids):
    survey.loc[survey["cluster"] == 1, "x0"] = np.nan
    formula, design = "y ~ x0 + exp(x1/3) + plan + x2", rp.SurveyDesign(ids, "stratum", "w")
    run = rp.boot_relimp(formula, survey, design=design, always=["x2"], b=12, seed=8)
    expected = evaluate(f"""
        rows <- {to_r(survey)}
        design <- survey::svydesign(~{ids or 1}, strata = ~stratum, weights = ~w, data = rows)
        replicated <- with_seed(8, survey::as.svrepdesign(design, "subbootstrap", replicates = 12))
        c(apply(weights(replicated, "analysis"), 2,
                function(w) {{
            compute_lmg(score_subsets(set_units(build_model("{formula}", rows, w), as.list(1:3))))
        }}))""")
    assert_close(run.replicate_arrays["lmg"].ravel(), expected)


def test_pooling_matches_mitools(survey):
    tables = [survey.assign(x0=survey["x0"].clip(upper=maximum)) for maximum in (0.5, 1, 2)]
    design = rp.SurveyDesign("cluster", "stratum", "w")
    result = rp.mianalyze_relimp(
        tables, "y ~ x0 + plan + x1 + x2", always=["x1"], design=design, seed=1, level=0.9
    )
    estimates = ", ".join(to_r(run.estimate.lmg.to_numpy()) for run in result.runs)
    variances = ", ".join(
        f"cov(matrix({to_r(run.replicate_arrays['lmg'].ravel('F'))}, 50))" for run in result.runs
    )
    expected = evaluate(f"""
        pooled <- mitools::MIcombine(list({estimates}), list({variances}))
        capture.output(table <- summary(pooled, alpha = 0.1))
        unname(c(unlist(table[1:4]), pooled$df))""")
    actual = result.to_frame()[["estimate", "se", "lower", "upper", "df"]]
    assert_close(actual.to_numpy().ravel("F"), expected, INTERVALS)
    assert list(result.lmg.index) == ["x0", "plan", "x2"]
    assert_close(
        result.r2, np.mean([rp.lm("y ~ x0 + plan + x1 + x2", t, weights="w").r2 for t in tables])
    )
