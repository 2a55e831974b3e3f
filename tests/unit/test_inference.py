"""The bootstrap behaviour that has no counterpart in R."""

import numpy as np
import pytest

import relimp_port as rp
from relimp_port.testing import assert_close
from tests.datasets import simulate_table


def draw_resample_indices(row_count, b, seed):
    return rp.RandomStream(seed).draw_indices(row_count, row_count * b).reshape(row_count, b).T


def test_default_seed_is_recorded_and_reused_stream_advances(swiss):
    run = rp.boot_relimp(swiss, b=20)
    stream = rp.RandomStream(run.seed)
    first, second = (
        rp.boot_relimp(swiss, b=20, seed=stream).replicate_arrays["lmg"] for _ in range(2)
    )
    assert np.array_equal(first, run.replicate_arrays["lmg"])
    assert not np.array_equal(first, second)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x0 + x1 + x2 + plan", {"type": ["pmvd", "genizi", "car", "last"], "always": ["x1"]}),
        ("top ~ x0 + x1 + plan", {"type": ["lmg", "first", "genizi"], "family": "binomial"}),
    ],
)
def test_replicate_matches_refit_of_resample(survey, formula, options):
    run = rp.boot_relimp(formula, survey, b=6, seed=3, weights="w", **options)
    for index, row_indices in enumerate(draw_resample_indices(len(survey), 6, 3)):
        expected = rp.calc_relimp(formula, survey.iloc[row_indices], weights="w", **options)
        for metric, replicates in run.replicates.items():
            assert_close(replicates.iloc[index], getattr(expected, metric))


def test_resamples_without_rare_level_are_counted_and_retained():
    table = simulate_table(40, 2).assign(f=["rare", *np.resize(["a", "b"], 39)])
    with pytest.warns(rp.RelimpWarning, match="of 50 resamples were degenerate"):
        run = rp.boot_relimp(table, b=50, seed=1, type=["lmg", "genizi"])
    resamples = draw_resample_indices(40, 50, 1)
    degenerate_indices = np.flatnonzero((resamples != 0).all(axis=1))
    assert run.degenerate == len(degenerate_indices) > 0
    expected = rp.calc_relimp(table.iloc[resamples[degenerate_indices[0]]], type="genizi")
    assert_close(run.replicate_arrays["genizi"][degenerate_indices[0]], expected.genizi)
    assert "degenerate" in str(rp.booteval_relimp(run))


def test_singular_resamples_are_excluded_only_for_undefined_metrics():
    table = simulate_table(30, 2).assign(duplicate=lambda t: t["x0"] + (t.index == 0))
    with pytest.warns(rp.RelimpWarning, match="for genizi"):
        run = rp.boot_relimp(table, b=60, seed=1, type=["lmg", "genizi"])
    assert run.replicates["genizi"]["x0"].isna().sum() == run.degenerate > 0
    assert run.replicates["lmg"].notna().all(axis=None)
    assert rp.booteval_relimp(run, bty="bca").to_frame().notna().all(axis=None)


def test_bca_falls_back_to_percentile_when_all_replicates_exceed_estimate(swiss):
    noise = np.random.default_rng(0).normal(size=len(swiss))
    slope, intercept = np.polyfit(swiss["Fertility"], noise, 1)
    table = swiss.assign(uncorrelated=noise - intercept - slope * swiss["Fertility"])
    run = rp.boot_relimp("Fertility ~ Education + uncorrelated", table, type="first", b=200, seed=1)
    bca, perc = (rp.booteval_relimp(run, bty=bty) for bty in ("bca", "perc"))
    assert bca.first_upper["uncorrelated"].equals(perc.first_upper["uncorrelated"])
    assert not bca.first_upper["Education"].equals(perc.first_upper["Education"])
    assert "For 'uncorrelated', all replicates lie on one side" in " ".join(bca.notes)


def test_bca_notes_bound_at_most_extreme_replicate(swiss):
    notes = rp.booteval_relimp(rp.boot_relimp(swiss, b=60, seed=1), bty="bca").notes
    assert "is the most extreme replicate" in " ".join(notes)
    assert not rp.booteval_relimp(rp.boot_relimp(swiss, b=2000, seed=1), bty="bca").notes


def test_bca_with_few_replicates_uses_jackknife(swiss):
    run = rp.boot_relimp(swiss, b=40, seed=1)
    jackknife_shares = np.array([rp.calc_relimp(swiss.drop(row)).lmg for row in swiss.index])
    assert_close(run.influence[1]["lmg"], 46 * (jackknife_shares.mean(axis=0) - jackknife_shares))
    assert "jackknife" in str(rp.booteval_relimp(run, bty="bca"))


def test_normal_theory_intervals_are_labelled_and_match_simulation():
    correlation, rng = simulate_table(500, 3).corr(), np.random.default_rng(0)
    run = rp.boot_relimp(rp.from_covariance(correlation, n=60), b=4000, seed=1)
    samples = (rng.multivariate_normal(np.zeros(4), correlation, 60) for _ in range(1000))
    simulated_shares = np.array([rp.calc_relimp(sample).lmg for sample in samples])
    assert run.to_frame()["se"].to_numpy() == pytest.approx(simulated_shares.std(axis=0), rel=0.1)
    assert "Normal-theory" in str(rp.booteval_relimp(run))
    with pytest.raises(rp.RelimpError, match="bca"):
        rp.booteval_relimp(run, bty="bca")


def test_noise_test_separates_true_predictor_from_null_predictor():
    table = simulate_table(300, 1).assign(null=np.random.default_rng(9).normal(size=300))
    table["y"] += table["x0"]
    assert rp.noise_test(table, seed=1).significant.to_dict() == {"x0": True, "null": False}
    assert (rp.booteval_relimp(rp.boot_relimp(table, seed=1)).lmg_lower > 0).all(axis=None)


def test_null_factor_with_many_levels_is_not_significant():
    table = simulate_table(400, 1).assign(store=np.random.default_rng(9).integers(20, size=400))
    table["y"] += table["x0"]
    result = rp.noise_test("y ~ x0 + factor(store)", table, seed=1)
    assert result.significant.to_dict() == {"x0": True, "factor(store)": False}


def test_boot_dominance_matches_relations_of_refitted_resamples(states):
    table = rp.boot_dominance(states, b=25, seed=2).to_frame()
    refits = [
        rp.dominance(states.iloc[row_indices]) for row_indices in draw_resample_indices(50, 25, 2)
    ]
    assert set(table["kind"]) == {"general", "conditional", "complete"}
    for row in table.itertuples():
        pair = tuple(states.columns[1:].get_indexer([row.term, row.other]))
        assert_close(
            row.dominates, np.mean([refit.compute_relations()[row.kind][pair] for refit in refits])
        )
        assert_close(row.dominates + row.dominated + row.neither, 1)


def test_segments_match_separate_calls_and_invalid_segments_are_skipped(survey):
    survey.loc[:2, "market"], survey.loc[3:40, ["market", "x1"]] = "small", ("constant", 1.0)
    survey.loc[41, "market"] = None
    with pytest.warns(rp.RelimpWarning, match="was left out"):
        segments = rp.calc_relimp("y ~ x0 + x1", survey, by="market", weights="w")
    assert "Too few rows" in segments.skipped["small"]
    assert "'x1' is constant" in segments.skipped["constant"]
    assert segments.unassigned == 1
    expected = rp.calc_relimp("y ~ x0 + x1", survey[survey["market"] == "south"], weights="w")
    assert_close(segments.to_frame().query("segment == 'south'")["lmg"], expected.lmg)


@pytest.mark.parametrize("bty", ["perc", "norm", "bca"])
def test_intervals_detect_true_difference_between_segments(survey, bty):
    survey["y"] += 3 * survey["x2"] * (survey["market"] == "north")
    run = rp.boot_relimp("y ~ x0 + x2", survey, by="market", b=200, seed=1)
    row = rp.booteval_relimp(run, bty=bty).differences.set_index("term").loc["x2"]
    assert (row["segment"], row["other"]) == ("north", "south")
    assert_close(row["estimate"], run["north"].estimate.lmg["x2"] - run["south"].estimate.lmg["x2"])
    assert 0 < row["lower"] < row["estimate"] < row["upper"]


def test_survey_segment_is_resampled_as_domain_of_full_design(survey):
    options = {"design": rp.SurveyDesign("cluster", "stratum", "w"), "b": 20, "seed": 1}
    run = rp.boot_relimp("y ~ x0 + x1", survey, by="market", **options)
    domain = survey.assign(y=survey["y"].where(survey["market"] == "south"))
    assert_close(
        run["south"].replicate_arrays["lmg"],
        rp.boot_relimp("y ~ x0 + x1", domain, **options).replicate_arrays["lmg"],
    )
