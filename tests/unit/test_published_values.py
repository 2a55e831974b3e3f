"""Figures that were printed in books, papers and manuals, to their printed digits."""

import numpy as np

import relimp_port as rp


def test_first_year_gpa_shares_match_published_values(gpa):
    gains = rp.rel_weight("HSGPA", "GPA", ["SATV", "SATM", "HSGPA"], gpa)
    assert gains.round(7).to_dict() == {3: 0.1521946, 2: 0.1657953, 1: 0.1997083}
    importance = rp.calc_relimp("GPA ~ SATV + SATM + HSGPA", gpa)
    assert round(importance.lmg["HSGPA"], 7) == 0.1725661
    assert importance.to_frame()["lmg_percent"].round(2).tolist() == [23.59, 6.37, 70.04]


def test_states_weights_and_shrinkage_match_published_values(states):
    fit = rp.lm("Murder ~ Population + Illiteracy + Income + Frost", states)
    assert [float(f"{slope:.4g}") for slope in fit.standardized_coef] == [
        0.2705,
        0.6840,
        0.01072,
        0.008185,
    ]
    assert rp.relweights(fit).weights.round(2).tolist() == [14.72, 59.00, 5.49, 20.79]
    shrinkage = rp.shrinkage(fit, seed=1300)
    assert np.round([shrinkage.r2, shrinkage.r2_cv, shrinkage.change], 4).tolist() == [
        0.567,
        0.4481,
        0.1188,
    ]
    assert round(rp.shrinkage(fit, k=50).r2_cv, 7) == 0.4603655


def test_swiss_pmvd_matches_relaimpo_vignette(swiss):
    expected = [0.04478517, 0.04446868, 0.37981877, 0.13433174, 0.10333064]
    assert rp.calc_relimp(swiss, type="pmvd").pmvd.round(8).tolist() == expected


def test_conditional_dominance_matches_domir_readme(cars):
    dominance = rp.dominance("mpg ~ am + vs + cyl", cars.astype({"cyl": int}))
    assert dominance.conditional.round(7).to_numpy().tolist() == [
        [0.3597989, 0.1389842, 0.0336844],
        [0.4409477, 0.1641982, 0.0029637],
        [0.7261800, 0.3432799, 0.0758948],
    ]


def test_logistic_relative_weights_match_published_values(cars):
    weights = rp.relweights("vs ~ mpg + wt + disp", cars, family="binomial")
    assert weights.raw.round(7).tolist() == [0.2402380, 0.1219117, 0.2589210]
    assert weights.r2_kind.startswith("squared correlation")
