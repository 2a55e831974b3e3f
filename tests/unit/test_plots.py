"""What the charts draw, and the labels and directions that they show."""

from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import relimp_port as rp
from relimp_port.model.annotations import Annotations
from relimp_port.rendering.plots import DistributionChart, HeatMap, render_chart
from relimp_port.rendering.view import format_table
from relimp_port.testing import assert_close
from tests import datasets

FORMULA = 'Q1 ~ starts_with("Q5_")'


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def hotel():
    return rp.load_data(datasets.FIXTURES / "hotel.sav").dropna()


def list_row_labels(ax):
    return [" ".join(label.get_text().split()) for label in ax.get_yticklabels()]


def collect_text(ax):
    return " ".join(" ".join(text.get_text().split()) for text in ax.figure.findobj(Text))


def test_bars_show_labels_values_base_and_direction(hotel):
    result = rp.calc_relimp(FORMULA, hotel, weights="weight")
    ax = result.plot()
    width, height = ax.figure.get_size_inches()
    assert width > height
    assert list_row_labels(ax)[0] == "I was disturbed by noise"
    assert_close([bar.get_width() for bar in ax.patches], result.lmg.to_numpy())
    assert [bool(bar.get_hatch()) for bar in ax.patches] == [
        term == "Q5_4" for term in result.lmg.index
    ]
    share = result.lmg["Q5_4"]
    assert f"{share:.3f} ({share / result.r2:.1%}) (−)" in collect_text(ax)
    assert f"Base: n = {len(hotel):,}, weighted. R² = {result.r2:.3f}" in collect_text(ax)


def test_relweights_plots_percentages(states):
    result = rp.relweights(states)
    ax = result.plot()
    assert_close([bar.get_width() for bar in ax.patches], result.weights.to_numpy())
    assert ax.get_xlabel().startswith("% of R²")
    assert "R² = 0.567" in collect_text(ax)


def test_title_sort_and_top(states):
    result = rp.relweights(states)
    ax = plt.subplots()[1]
    assert result.plot(ax, title="$5 and $6", top=2) is ax
    assert (ax.get_title(), list_row_labels(ax)) == ("$5 and $6", ["Illiteracy", "Frost"])
    assert list_row_labels(result.plot(sort=False, top=3)) == ["Population", "Illiteracy", "Frost"]


@pytest.mark.parametrize("options", [{"top": 0}, {"sort": "no"}, {"title": 1}, {"kind": "pie"}])
def test_invalid_plot_option_is_named(states, options):
    with pytest.raises(rp.RelimpError, match=next(iter(options))):
        rp.relweights(states).plot(**options)


def test_plot_differences_shows_adjacent_ranks(hotel):
    hotel = pd.DataFrame(dict(hotel))
    hotel.attrs = {}
    result = rp.booteval_relimp(rp.boot_relimp(FORMULA, hotel, b=100, seed=1))
    shares, ax = result.lmg.sort_values(ascending=False), result.plot_differences(top=9)
    assert list_row_labels(ax) == [f"{a} − {b}" for a, b in pairwise(shares.index)]
    assert_close(ax.collections[2].get_offsets()[:, 0].data, -np.diff(shares))
    pair = result.differences.set_index(["term", "other"]).loc[("Q5_2", "Q5_4")]
    assert list_row_labels(ax)[0] == "Q5_4 − Q5_2"
    assert_close(ax.collections[1].get_segments()[0][:, 0], [-pair["upper"], -pair["lower"]])


def test_segment_plot_differences_fills_only_significant_points(hotel):
    result = rp.booteval_relimp(rp.boot_relimp(FORMULA, hotel, by="S1", b=100, seed=1))
    ax, count = result.plot_differences(), result.differences["significant"].sum()
    is_filled = (ax.collections[2].get_facecolors()[:, 0] < 1).tolist()
    assert count > 0
    assert is_filled == [True] * count + [False] * (15 - count)
    assert "Business − " in list_row_labels(ax)[0]


def test_plot_differences_needs_two_terms(states):
    result = rp.booteval_relimp(rp.boot_relimp("Murder ~ Frost", states, b=20, seed=1))
    with pytest.raises(rp.RelimpError, match="one term"):
        result.plot_differences()


def test_performance_matrix_has_weighted_means(hotel):
    result = rp.calc_relimp(FORMULA, hotel, weights="weight")
    table = result.select_chart("performance").table
    assert_close(table["mean"].to_numpy(), np.average(hotel[table.index], 0, hotel["weight"]))
    assert "1 I was disturbed by noise (−)" in collect_text(result.plot(kind="performance"))
    with pytest.raises(rp.RelimpError, match="needs the means"):
        rp.calc_relimp(rp.from_covariance(hotel.iloc[:, :3].cov(), 99)).plot(kind="performance")


def test_dominance_charts_match_tables(states):
    result = rp.dominance(states)
    assert_close(
        result.plot(kind="gains").lines[0].get_ydata(), result.conditional.loc["Illiteracy"]
    )
    symbols = [text.get_text() for text in result.plot(kind="relations").texts]
    assert symbols.count("●") == result.complete.sum(axis=None)
    assert len(symbols) == len(result.pairs)


def test_chart_type_depends_on_model_count(hotel):
    def compute_shares(count):
        return rp.calc_relimp(FORMULA, hotel, by=np.arange(len(hotel)) % count)

    few, many = compute_shares(5), compute_shares(35)
    heat_map, distribution = few.build_chart(), many.build_chart()
    assert isinstance(heat_map, HeatMap)
    assert_close(heat_map.table.to_numpy(), few.lmg.to_numpy().T)
    assert isinstance(distribution, DistributionChart)
    assert_close(distribution.table.to_numpy(), many.lmg.to_numpy())
    assert render_chart(distribution, "png").startswith(b"\x89PNG")
    assert len(str(many).splitlines()) < 30


def test_direction_follows_adjustment_and_marks_reversal():
    rng = np.random.default_rng(0)
    z, noise, error = rng.normal(size=(3, 2000))
    table = pd.DataFrame({"z": z, "x": z + 0.5 * noise, "y": 2 * z - 0.7 * noise + error})
    for always, expected in [(None, "±"), ("z", "-")]:
        profile = rp.calc_relimp("y ~ z + x", table, always=always).metadata.profile
        assert profile.format_directions()["x"] == expected


def test_mixed_model_direction_is_within_groups():
    rng, groups = np.random.default_rng(0), np.arange(400) % 20
    within = rng.normal(size=400)
    table = pd.DataFrame({"g": groups, "x": groups + within})
    table["y"] = groups - 0.2 * within + rng.normal(0, 0.1, 400)
    assert rp.calc_relimp("y ~ x + (1 | g)", table).metadata.profile.format_directions() == {
        "x": "-"
    }


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("a", "Age"),
        ("factor(a)", "Age"),
        ("a:b", "Age × b"),
        ("I(a >= 9)", "Age ≥ 9"),
        ("log(a)", "log(Age)"),
        ("I(b^2)", "I(b^2)"),
    ],
)
def test_term_label_substitutes_variable_labels(term, expected):
    assert Annotations(variable_labels={"a": "Age", "log": "Diary"}).format_term(term) == expected


def test_shared_stem_is_shown_once_and_duplicates_stay_distinct():
    table, stem = datasets.simulate_table(50, 3), "How satisfied are you with the quality of our"
    table.attrs["variable_labels"] = {
        "x0": f"{stem} food",
        "x1": f"{stem} bar",
        "x2": f"{stem} bar",
    }
    ax = rp.calc_relimp(table).plot(sort=False)
    assert list_row_labels(ax) == ["…food", "…bar [x1]", "…bar [x2]"]
    assert collect_text(ax).count(stem) == 1


def test_column_has_one_number_format():
    table = pd.DataFrame({"lmg": [0.5, 2e-6], "coef": [0.5, 2e-9], "lmg_rank": [1, 2.5]})
    assert format_table(table).to_dict("list") == {
        "lmg": ["0.5000000", "0.0000020"],
        "coef": ["5.000000e-01", "2.000000e-09"],
        "lmg_rank": ["1.0", "2.5"],
    }
