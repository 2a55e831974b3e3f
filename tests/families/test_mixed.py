"""Linear mixed models against closed forms, explicit resamples, statsmodels and lme4."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import relimp_port as rp
from r_reference import evaluate, to_r
from relimp_port import limits
from relimp_port.design.resolution import resolve_data_source
from relimp_port.kernels import reml_optimizer
from relimp_port.model.batch import ModelBatch
from relimp_port.model.row_weights import ResampledWeights
from relimp_port.spec import ModelSpec
from tests.families.shapley import compute_expected_lmg

NESTED_TERMS = [
    "(1 | g)",
    "(a | g)",
    "(a || g)",
    "(0 + a | g)",
    "(flag | g)",
    "(1 | g/h)",
    "(a | g) + (1 | g:h)",
    "(1 | g/h/flag)",
    "(1 | g) + (1 | g:h) + (1 | g:flag)",
]
CROSSED_TERMS = ["(1 | g) + (1 | h)", "(1 | g) + (a | h)", "(1 | g/flag) + (1 | h)"]

# lmer searches locally, so each restart adds a random start, and the lowest criterion counts.
R_SCORE_FUNCTION = """
score_lmer <- function(formula, d, restart_count) {
  d <- d[d$w > 0, ]; d$w <- d$w / mean(d$w)
  control <- lme4::lmerControl("bobyqa", calc.derivs = FALSE, optCtrl = list(rhoend = 1e-9))
  fit_from <- function(start) suppressWarnings(suppressMessages(
    lme4::lmer(formula, d, weights = w, start = start, control = control)))
  best <- fit_from(NULL); set.seed(1)
  for (restart in seq_len(restart_count)) {
    lower <- lme4::getME(best, "lower")
    start <- rnorm(length(lower)) * exp(rnorm(1))
    fit <- fit_from(list(theta = unname(ifelse(lower == 0, abs(start), start))))
    if (lme4::REMLcrit(fit) < lme4::REMLcrit(best)) best <- fit
  }
  as.numeric(suppressWarnings(MuMIn::r.squaredGLMM(best)))
}
"""


def create_table(seed=0, group_count=12, row_count=200, deviations=(1.0, 0.5, 0.7, 0.5)):
    rng = np.random.default_rng(seed)
    g, h = np.arange(row_count) % group_count, rng.integers(5, size=row_count)
    g[row_count // 2 :] = rng.integers(group_count, size=row_count - row_count // 2)
    a, b = rng.normal(size=(2, row_count)) + rng.normal(size=(2, group_count))[:, g]
    level = rng.integers(3, size=row_count)
    effects = [
        rng.normal(size=group_count)[g],
        rng.normal(size=group_count)[g] * a,
        rng.normal(size=5)[h],
        rng.normal(size=(group_count, 5))[g, h],
    ]
    noise = np.dot(deviations, effects) + rng.normal(size=row_count)
    return pd.DataFrame(
        {
            "y": 0.8 * a - 0.4 * b + 0.5 * level + noise,
            "a": a,
            "b": b,
            "f": np.array(["p", "q", "r"])[level],
            "flag": np.array(["no", "yes"])[rng.integers(2, size=row_count)],
            "g": [f"g{index:05}" for index in g],
            "h": [f"h{index}" for index in h],
            "w": rng.choice([0, 0.5, 1, 4], row_count, p=[0.05, 0.35, 0.3, 0.3]),
        }
    )


def build_model(formula, table, **options):
    return resolve_data_source(formula, table, ModelSpec.from_options(**options)).build_model()


def assert_matches_lmer(random_terms, table, offset=""):
    result = rp.calc_relimp(f"y ~ a + f{offset} + {random_terms}", table, weights="w")
    actual = [*result.lmg, result.r2, result.r2_conditional]
    subsets = ["a", "f", "a + f"]
    formulas = [f"y ~ {subset}{offset} + {random_terms}" for subset in subsets]
    for restart_count in 0, 10:
        scores = evaluate(f"""{R_SCORE_FUNCTION}
            d <- {to_r(table)}
            for (name in c("f", "flag", "g", "h")) d[[name]] <- factor(d[[name]])
            as.numeric(sapply({to_r(formulas)}, score_lmer, d, {restart_count}))""")
        marginal = {"": 0} | dict(zip(subsets, scores[::2], strict=True))
        lmg = compute_expected_lmg(lambda terms, r2=marginal: r2[" + ".join(terms)], ["a", "f"])
        expected = [*lmg, *scores[-2:]]
        if np.allclose(actual, expected, rtol=0, atol=2e-6):
            break
    assert_allclose(actual, expected, rtol=0, atol=2e-6)


@pytest.mark.r
@pytest.mark.parametrize("random_terms", NESTED_TERMS + CROSSED_TERMS)
def test_each_structure_matches_lmer(random_terms):
    assert_matches_lmer(random_terms, create_table(), " + offset(b)")


@pytest.mark.r
@settings(max_examples=settings().max_examples * 2 // 3)
@given(
    random_terms=st.sampled_from(NESTED_TERMS + CROSSED_TERMS),
    seed=st.integers(0, 2**32),
    group_count=st.integers(4, 15),
    deviations=st.tuples(*[st.sampled_from([0, 0.3, 1, 5])] * 4),
    is_weighted=st.booleans(),
)
def test_generated_data_matches_lmer(random_terms, seed, group_count, deviations, is_weighted):
    table = create_table(seed, group_count, 160, deviations)
    assert_matches_lmer(random_terms, table if is_weighted else table.assign(w=1.0))


@pytest.mark.parametrize("group_deviation", [1, 30, 3000])
def test_balanced_design_matches_anova_estimates(group_deviation):
    rng, group_count, size = np.random.default_rng(1), 3000, 4
    a = np.tile(np.arange(size) - 1.5, (group_count, 1))
    y = a + rng.normal(size=a.shape) + group_deviation * rng.normal(size=(group_count, 1))
    slope = np.sum(a * y) / np.sum(a * a)
    within = y - y.mean(axis=1, keepdims=True) - slope * a
    residual_variance = np.sum(within**2) / (group_count * (size - 1) - 1)
    group_variance = y.mean(axis=1).var(ddof=1) - residual_variance / size
    fixed_variance = np.var(slope * a, ddof=1)
    total = fixed_variance + group_variance + residual_variance
    table = pd.DataFrame({"y": y.ravel(), "a": a.ravel(), "g": np.arange(a.size) // size})
    result = rp.calc_relimp("y ~ a + (1 | g)", table)
    assert result.r2 == pytest.approx(fixed_variance / total, rel=1e-3, abs=0)
    assert result.r2 == pytest.approx(fixed_variance / total, abs=1e-7)
    assert result.r2_conditional == pytest.approx(1 - residual_variance / total, abs=1e-7)
    assert result.r2_kind == "marginal"


@pytest.mark.parametrize("outer_deviation", [0, 300])
@pytest.mark.parametrize("seed", range(4))
def test_dominant_inner_variance_matches_anova_estimates(seed, outer_deviation):
    rng, shape = np.random.default_rng(seed), (8, 5, 4)
    a = np.broadcast_to(np.arange(4) - 1.5, shape)
    y = 300 * (a + rng.normal(size=(8, 5, 1))) + outer_deviation * rng.normal(size=(8, 1, 1))
    y += rng.normal(size=shape)
    slope, means = np.sum(a * y) / np.sum(a * a), y.mean(axis=2)
    residual_variance = np.sum((y - means[:, :, None] - slope * a) ** 2) / (8 * 5 * 3 - 1)
    inner_variance = means.var(axis=1, ddof=1).mean()
    outer_variance = means.mean(axis=1).var(ddof=1) - inner_variance / 5
    mean_variance = inner_variance + outer_variance if outer_variance > 0 else means.var(ddof=1)
    fixed_variance = np.var(slope * a, ddof=1)
    expected = fixed_variance / (fixed_variance + mean_variance + residual_variance * 3 / 4)
    g, h, _ = np.indices(shape).reshape(3, -1)
    table = pd.DataFrame({"y": y.ravel(), "a": a.ravel(), "g": g, "h": h})
    assert rp.calc_relimp("y ~ a + (1 | g/h)", table).r2 == pytest.approx(expected, abs=1e-6)


def test_zero_variance_gives_least_squares_fit():
    table = create_table()
    table[["y", "a"]] -= table.groupby("g")[["y", "a"]].transform("mean")
    fit = smf.ols("y ~ a", table).fit()
    expected = fit.fittedvalues.var() / (fit.fittedvalues.var() + fit.scale)
    result = rp.calc_relimp("y ~ a + (1 | g)", table)
    assert (result.r2, result.r2_conditional) == pytest.approx((expected, expected), abs=1e-10)


@pytest.mark.parametrize("random_terms", NESTED_TERMS)
def test_group_drawn_twice_counts_as_two_groups(random_terms):
    table, formula = create_table(), f"y ~ a + f + {random_terms}"
    model = build_model(formula, table, weights="w")
    clusters = model.family.get_cluster_indices(model)
    counts = np.array([[2, 0, 1, 3, 0, 1, 1, 0, 2, 1, 0, 1], [1] * 12], dtype=np.uint8)
    scorer = ModelBatch(model, ResampledWeights(counts, clusters)).build_scorer()
    copies = [table[counts[0, clusters] > k].assign(g=table.g + str(k)) for k in range(3)]
    for member, data in enumerate([pd.concat(copies, ignore_index=True), table]):
        expected = rp.calc_relimp(formula, data, weights="w", type="first")
        assert_allclose(scorer.compute_first_gains()[member], expected.first, atol=1e-6)
        assert scorer.r2_conditional[member] == pytest.approx(expected.r2_conditional, abs=1e-6)


def test_options_are_differences_of_marginal_r2():
    table = create_table()

    def compute_r2(*terms):
        return rp.calc_relimp(f"y ~ {' + '.join(terms)} + (1 | g)", table).r2

    formula = "y ~ a + b + f + flag + (1 | g)"
    options = {"always": "b", "groups": {"pair": ["a", "flag"]}}
    result = rp.calc_relimp(formula, table, type=["lmg", "first", "last"], **options)
    first = compute_r2("b", "a", "flag") - compute_r2("b")
    last = compute_r2("a", "b", "f", "flag") - compute_r2("b", "f")
    actual = result.first["pair"], result.last["pair"], result.lmg["pair"]
    assert actual == pytest.approx((first, last, (first + last) / 2), abs=1e-7)
    assert_allclose(rp.dominance(formula, table, **options).general, result.lmg, atol=1e-9)


def test_sampled_orders_approximate_exact_lmg():
    table, formula = create_table(), "y ~ a * b + f + flag + (1 | g)"
    sampled = rp.calc_relimp(formula, table, method="sample", tol=1e-3, seed=1)
    assert_allclose(sampled.lmg, rp.calc_relimp(formula, table).lmg, atol=4e-3)


def test_segment_matches_single_call():
    table, formula = create_table(), "y ~ a + f + (1 | g)"
    expected = rp.calc_relimp(formula, table[table.flag == "yes"])
    assert_allclose(rp.calc_relimp(formula, table, by="flag")["yes"].lmg, expected.lmg)


def test_result_is_invariant_to_units():
    table, formula = create_table(), "y ~ a + b + (a | g)"
    rescaled = table.assign(y=table.y * 1e-9, a=table.a * 1e6 + 1e11, w=table.w * 1e5)
    assert_allclose(*(rp.calc_relimp(formula, d, weights="w").lmg for d in (table, rescaled)), 1e-5)


def test_dependent_column_adds_nothing():
    table = create_table()
    with pytest.warns(rp.RelimpWarning, match="linearly dependent"):
        result = rp.calc_relimp("y ~ a + b + I(a - b) + (1 | g)", table)
    assert result.r2 == pytest.approx(rp.calc_relimp("y ~ a + b + (1 | g)", table).r2, abs=1e-7)


def test_report_has_intervals_and_reml_coefficients():
    table = create_table()
    row = rp.report("y ~ a + f + (1 | g)", table, b=50, seed=1).to_frame().loc["a"]
    slope = smf.mixedlm("y ~ a + f", table, groups="g").fit().fe_params["a"]
    assert row["lower"] < row["lmg"] < row["upper"]
    assert row["standardized_coef"] == pytest.approx(slope * table.a.std() / table.y.std(), 1e-4)


@pytest.mark.parametrize(
    "random_terms, keywords",
    [
        ("(1 | g)", {}),
        ("(a | g)", {"re_formula": "~ a"}),
        ("(a || g)", {"re_formula": "1", "vc_formula": {"a": "0 + a"}}),
        ("(1 | g/h)", {"re_formula": "1", "vc_formula": {"h": "0 + C(h)"}}),
        ("(1 | g) + (1 | h)", {"groups": "one", "vc_formula": {"g": "0 + g", "h": "0 + h"}}),
    ],
)
def test_statsmodels_fit_matches_formula(random_terms, keywords):
    table = create_table().assign(one=1)
    fit = smf.mixedlm("y ~ a + f", table, **({"groups": "g"} | keywords)).fit()
    expected = rp.calc_relimp(f"y ~ a + f + {random_terms}", table)
    assert_allclose(rp.calc_relimp(fit).lmg[["a", "f"]], expected.lmg, atol=1e-7)


def test_maximum_likelihood_fit_raises():
    fit = smf.mixedlm("y ~ a", create_table(), groups="g").fit(reml=False)
    with pytest.raises(rp.RelimpError, match="reml=False"):
        rp.calc_relimp(fit)


def test_iteration_limit_raises_with_subset(monkeypatch):
    monkeypatch.setattr(reml_optimizer, "_MAX_ITERATIONS", 1)
    with pytest.raises(rp.RelimpError, match=r"subset \('a', 'b'\) did not converge"):
        rp.calc_relimp("y ~ a + b + (a | g)", create_table())


@pytest.mark.parametrize(
    "formula, options, message",
    [
        ("I(a + as.numeric(factor(g))) ~ a + (1 | g)", {}, "did not converge"),
        ("y ~ a + g + (1 | g)", {}, "not identifiable"),
        ("y ~ a + (1 | factor(b))", {}, "200 random effects for 200 rows"),
        ("y ~ a + (1 | I(w < 9))", {}, "has 1 level"),
        ("y ~ a + (0 + I(0 * a) | g)", {}, "is 0 in every row"),
        ("y ~ a + (a * f + b + w | g)", {}, "Too many covariance parameters"),
        ("flag ~ a + (1 | g)", {"family": "binomial"}, "must be 'gaussian'"),
        ("y ~ a + (1 | g)", {"statistic": "adjusted_r2"}, "`statistic` must be"),
        ("y ~ a + (1 | g)", {"missing": "em"}, "missing"),
    ],
)
def test_invalid_model_raises(formula, options, message):
    with pytest.raises(rp.RelimpError, match=message):
        rp.calc_relimp(formula, create_table(), **options)


def test_too_many_crossed_levels_raises():
    level_count = limits.CROSSED_EFFECTS + 1
    table = create_table(group_count=level_count, row_count=4 * level_count)
    with pytest.raises(rp.RelimpError, match="Too many crossed random effects"):
        rp.calc_relimp("y ~ a + (1 | g) + (1 | h)", table.assign(h=table.g.to_numpy()[::-1]))


@pytest.mark.parametrize(
    "random_terms, options, message",
    [
        ("(1 | g) + (1 | h)", {}, "are crossed"),
        ("(1 | g)", {"fixed": True}, "`fixed` must be False"),
        ("(1 | g)", {"design": rp.SurveyDesign(ids="h")}, "split the groups"),
    ],
)
def test_unsound_resampling_raises(random_terms, options, message):
    with pytest.raises(rp.RelimpError, match=message):
        rp.boot_relimp(f"y ~ a + b + {random_terms}", create_table(), b=20, seed=1, **options)
