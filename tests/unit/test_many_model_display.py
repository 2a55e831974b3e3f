"""The printed summaries and the charts of many models and of permutation tests."""

import numpy as np
import pandas as pd
import pytest

import relimp_port as rp
from relimp_port.cli.main import run
from relimp_port.rendering.plots import render_chart
from relimp_port.rendering.terminal import format_text_table
from relimp_port.results import segment_display
from relimp_port.testing import assert_close
from tests import datasets

FORMULA = "y ~ x0 + x1 + x2"
HOTEL_FILE = datasets.FIXTURES / "hotel.sav"


def simulate_segments(segment_count, row_count=30):
    table = datasets.simulate_table(segment_count * row_count, 3)
    return table.assign(store=np.repeat(range(segment_count), row_count))


def test_sampled_models_do_not_determine_metadata(monkeypatch):
    monkeypatch.setattr(segment_display, "_MAX_MODELS_WITH_ALL_TABLES", 31)
    bootstrap = rp.boot_relimp(FORMULA, simulate_segments(32), by="store", b=20, seed=1)
    view = rp.booteval_relimp(bootstrap).build_view()
    assert not {"significant_pairs", "degenerate", "dropped", "r2_lower"} & set(view.metadata)
    assert view.metadata["b"] == 20
    assert view.notes[1:3] == [
        "Notes of the first 2 of 32 models:",
        "The bounds are the most extreme replicates. Raise b.",
    ]


def test_quantile_summary_names_its_quantity():
    result = rp.calc_relimp(FORMULA, simulate_segments(40), by="store", type=["last", "first"])
    view = result.build_view()
    [summary] = view.display_tables.values()
    assert list(summary) == ["5%", "25%", "median", "75%", "95%", "mean"]
    assert_close(summary["95%"].to_numpy(), result.last.quantile(0.95).to_numpy())
    assert "of last over the models" in view.notes[0]


def test_matrix_summary_names_its_quantity():
    result = rp.calc_relimp(FORMULA, simulate_segments(15), by="store", type=["last", "first"])
    assert "entered last" in result.build_view().notes[0]


def test_quantile_summary_matches_pairs_by_name():
    result = rp.boot_dominance(FORMULA, simulate_segments(31), by="store", b=20, seed=1)
    expected = result.to_frame().groupby(["kind", "term", "other"])["dominates"].mean()
    summary = result.build_view().display_tables["pairs"]
    assert_close(summary["mean"][expected.index.map(", ".join)].to_numpy(), expected.to_numpy())


@pytest.mark.parametrize("segment_count", [12, 40])
def test_permutation_summary_has_p_values(segment_count):
    result = rp.permutation_test(
        FORMULA, simulate_segments(segment_count), by="store", b=99, seed=1
    )
    table = result.to_frame()
    counts, smallest = result.build_view().display_tables.values()
    expected = (table["p_adjusted"] <= 0.05).groupby(table["term"]).sum()
    assert counts.set_index("term")["p_adjusted<=0.05"].to_dict() == expected.to_dict()
    assert list(smallest["p_adjusted"]) == list(table["p_adjusted"].nsmallest(20))


@pytest.mark.parametrize("kind", ["main", "heatmap"])
def test_segment_permutation_chart_has_one_row_per_term(kind):
    result = rp.permutation_test(FORMULA, simulate_segments(5), by="store", b=99, seed=1)
    chart = result.select_chart(kind)
    assert set(chart.select_keys()) == {"x0", "x1", "x2", "R²"}
    expected_mark_count = (result.to_frame()["p_adjusted"] <= 0.05).sum()
    suffixes = chart.table["suffix"] if kind == "main" else chart.suffixes.stack()
    assert suffixes.str.contains("*", regex=False).sum() == expected_mark_count > 0


def test_permutation_chart_has_labels_base_and_direction():
    result = rp.permutation_test(
        "Q1 ~ Q5_1 + Q5_4", rp.load_data(HOTEL_FILE).dropna(), b=99, seed=1
    )
    chart = result.build_chart()
    assert chart.get_label("Q5_4") == "I was disturbed by noise"
    assert chart.axis_label == "Share of R² (LMG)"
    assert chart.caption.startswith(f"Base: n = {result.nobs:,}")
    assert chart.table.set_index("label").loc["Q5_4", "direction"] == -1


@pytest.mark.parametrize("segment_count", [2, 5])
def test_commonality_of_few_models_plots(segment_count):
    result = rp.commonality(FORMULA, simulate_segments(segment_count), by="store")
    assert render_chart(result.build_chart(), "svg").startswith(b"<?xml")
    assert_close(
        result.select_chart("heatmap").table["1"].to_numpy(), result[1].coefficients.to_numpy()
    )


def test_single_model_chart_kind_error_names_the_cause():
    with pytest.raises(rp.RelimpError, match="'performance' plots a single model"):
        rp.calc_relimp(FORMULA, simulate_segments(2), by="store").plot(kind="performance")


def test_responses_are_not_called_segments():
    formula, table = "cbind(y, x0) ~ x1 + x2", simulate_segments(2)
    intervals = rp.booteval_relimp(rp.boot_relimp(formula, table, b=50, seed=1))
    for result in (rp.calc_relimp(formula, table), intervals):
        assert "\nResponses\n" in str(result)
        assert "segment" not in str(result).lower()


def test_missing_error_names_the_imputed_option():
    with pytest.raises(rp.RelimpError, match="report --imputed"):
        rp.calc_relimp("I(Q1 > 7) ~ Q5_1 + Q5_4", HOTEL_FILE, family="binomial", missing="em")


def test_split_table_keeps_labels_and_bounds_with_estimates():
    table = pd.DataFrame(
        {
            "segment": [f"{'Premier customers ' * 3}{name} with a mortgage" for name in "AB"],
            "term": "factor(app)",
            "label": "I have to wait too long at the counter",
            "direction": "-",
        }
        | dict.fromkeys(["lmg", "lower", "upper", "size_1", "size_2"], 0.25)
    )
    table["segment"] = table["segment"] + [" (north)", " (south)"]
    text = format_text_table(table, 80, 4)
    first, second = (block.splitlines() for block in text.split("\n\n"))
    assert first[0].split() == ["segment", "term", "label", "direction", "lmg", "lower", "upper"]
    assert second[0].split() == ["segment", "term", "size_1", "size_2"]
    assert first[1] != first[2]
    assert max(map(len, first + second)) <= 80


def test_list_of_further_tables_fits_the_terminal(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    simulate_segments(2).to_csv(path := tmp_path / "stores.csv", index=False)
    assert run(["boot", str(path), FORMULA, "--by", "store", "-b", "50", "--seed", "1"]) == 0
    lines = capsys.readouterr().err.splitlines()
    assert lines[0].startswith("More with --table")
    assert max(map(len, lines)) <= 80
