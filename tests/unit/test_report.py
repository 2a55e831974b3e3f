"""The report's findings, page and workbook."""

import base64
import io
import re
import sys
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor, wait

import matplotlib
import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib.figure import Figure

import relimp_port as rp
from relimp_port.rendering.plots import PerformanceMatrix, render_chart
from relimp_port.testing import assert_close
from tests import datasets

FORMULA = 'Q1 ~ starts_with("Q5_")'
OPTIONS = {"weights": "weight", "missing": "em"}


@pytest.fixture(scope="module")
def hotel():
    return rp.load_data(datasets.FIXTURES / "hotel.sav")


@pytest.fixture(scope="module")
def hotel_report(hotel):
    return rp.report(FORMULA, hotel, by="S1", b=300, seed=1, **OPTIONS)


def compute_negative_error(data, terms):
    design = np.column_stack([np.ones(len(data)), data[list(terms)]])
    return -float(np.linalg.lstsq(design, data["y"])[1][0]) / len(data)


def test_findings_match_simulated_effects(hotel, hotel_report):
    expected = rp.calc_relimp(FORMULA, hotel, **OPTIONS)
    leaders, _, segments, fit = hotel_report.findings
    percent = 100 * expected.lmg["Q5_4"] / expected.r2
    assert f"“I was disturbed by noise” ({percent:.0f}% of R², negative)" in leaders
    assert "“The Wi-Fi was reliable” matters more for Business" in segments
    assert "value for money” matters more for Families" in segments
    assert f"R² is {expected.r2:.3f}" in fit
    assert "holds up well" in fit


def test_page_has_labels_and_no_external_resource(hotel_report):
    page = hotel_report.html
    assert page.index("Leading drivers") < page.index("<img") < page.index("<table")
    assert all(text in page for text in ["n = 1,800, weighted", "(EM)", "Importance and perf"])
    assert "Q5_1<" not in page
    assert "://" not in page
    assert hotel_report.to_frame().index[0] == "Q5_4"


def test_random_segments_are_not_reported_as_different(hotel):
    segments = np.random.default_rng(0).integers(4, size=len(hotel))
    result = rp.report(FORMULA, hotel, by=segments, b=200, seed=1, missing="pairwise")
    assert result.findings[2].startswith("No driver's share differs between the 4 segments")


def test_segment_that_does_not_predict_is_marked_and_not_compared():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 3)), columns=["y", "a", "b"])
    table["g"] = np.resize(["first", "second", "noise"], 600)
    table["y"] += (table["a"] + table["b"]) * (table["g"] != "noise")
    result = rp.report("y ~ a + b", table, by="g", b=100, seed=1)
    assert "between the 2 segments" in result.findings[2]
    assert "For noise, the model does not predict out of sample" in result.findings[2]
    assert "noise\N{NO-BREAK SPACE}†" in result.html


def test_model_that_does_not_predict_is_first_finding():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 6))).add_prefix("x")
    assert "Do not rely on the shares" in rp.report(table, b=50, seed=1).findings[0]


def test_factor_direction_names_its_level():
    result = rp.report(
        "mpg ~ factor(am) + factor(cyl)", datasets.load_fixture("mtcars"), b=50, seed=1
    )
    assert "positive for “1”" in result.findings[0]
    assert "factor(am): 1" in result.html
    assert result.to_frame().loc["factor(cyl)", ["correlation", "standardized_coef"]].isna().all()


@pytest.mark.parametrize(
    ("formula", "options", "expected_text"),
    [
        ("top ~ x0 + x1 + plan", {"family": "binomial", "weights": "w"}, "McFadden"),
        ("count ~ x0 + x1", {"family": "poisson", "statistic": "nagelkerke"}, "Nagelkerke"),
        ("count ~ x0 + x1", {"family": "ordinal"}, "Model: cumulative logit"),
        ("y ~ x0 + x1 + (1 | cluster)", {}, "Marginal R²"),
        ("y ~ x0 + noise", {"statistic": "adjusted_r2"}, "Some shares are negative"),
        (
            "y ~ x0 + x1",
            {"statistic": compute_negative_error},
            "could not be checked on held-out rows",
        ),
        ("y ~ x0 + x1", {"design": rp.SurveyDesign("cluster", "stratum")}, "of whole clusters"),
        ("y ~ x0 * x1 + x2", {"always": "x2"}, "Adjusted for x2"),
        ("y ~ x0", {"bty": "bca"}, "The only driver"),
    ],
)
def test_report_supports_family_and_statistic(survey, tmp_path, formula, options, expected_text):
    predictors, noise = survey[["y", "x0"]].assign(one=1), np.random.default_rng(2).normal(size=600)
    noise -= predictors @ np.linalg.lstsq(predictors, noise)[0]  # It adds nothing to R².
    table = survey.assign(count=pd.qcut(survey["y"], 4, labels=False), noise=noise)
    path = tmp_path / "report.xlsx"
    result = rp.report(formula, table, by="market", b=20, seed=1, output=path, **options)
    fit_options = {name: value for name, value in options.items() if name != "bty"}
    expected = rp.calc_relimp(formula, table, **fit_options).lmg
    assert_close(result.to_frame()["lmg"][expected.index], expected)
    assert expected_text in result.html
    assert "Segments" in openpyxl.load_workbook(path).sheetnames


def test_type_rela_and_title(survey):
    options = {"type": ["last", "lmg"], "rela": True}
    result = rp.report("y ~ x0 + x1", survey, title="<i>Wave 1", b=20, seed=1, **options)
    expected = rp.calc_relimp("y ~ x0 + x1", survey, **options)
    for metric in options["type"]:
        assert_close(result.to_frame()[metric].sort_index(), getattr(expected, metric))
    assert "<bdi>&lt;i&gt;Wave 1</bdi>" in result.html


def test_imputed_tables_match_mianalyze(survey):
    rng = np.random.default_rng(0)
    tables = [survey.assign(x0=survey["x0"] + rng.normal(0, 0.2, 600)) for _ in range(3)]
    result = rp.report("y ~ x0 + x1", tables, by="market", b=30, seed=1)
    expected = rp.mianalyze_relimp(tables, "y ~ x0 + x1", b=30, seed=1).to_frame()
    actual = result.to_frame().sort_index()[["lmg", "lower", "upper"]]
    assert_close(actual.to_numpy(), expected[["estimate", "lower", "upper"]].to_numpy())
    assert "Pooled over 3 imputations" in result.html
    assert "from 30 resamples of the rows for each imputation" in result.html
    expected_r2_cv = np.mean([rp.shrinkage("y ~ x0 + x1", table, seed=1).r2_cv for table in tables])
    assert f"{expected_r2_cv:.3f} on held-out rows" in result.findings[-1]


def test_undefined_relative_weights_become_a_note():
    table = datasets.simulate_table(80, 3)
    with pytest.warns(rp.RelimpWarning):
        page = rp.report(table.assign(duplicate=table["x0"]), b=40, seed=1).html
    assert "No relative weights" in page


def test_rotation_design_has_cross_validated_verdict(hotel):
    table = hotel.copy()
    for index in range(3):
        table.loc[index::3, f"Q5_{index + 1}"] = np.nan
    assert "holds up well" in rp.report(FORMULA, table, b=20, seed=1, **OPTIONS).findings[-1]


def test_page_has_no_error_message_or_parameter_advice(survey):
    segments = np.where(np.arange(600) < 2, "tiny", survey["market"].astype(str))
    options = {"statistic": compute_negative_error, "b": 20, "seed": 1}
    with pytest.warns(rp.RelimpWarning, match="tiny"):
        page = rp.report("y ~ x0 + x1", survey, by=segments, b=20, seed=1).html
    assert page.count("too little usable data for a model of their own: tiny.") == 1
    unchecked_page = rp.report("y ~ x0 + x1", survey, by="market", **options).html
    assert unchecked_page.count("could not be checked") == 1
    assert not re.search("`|Raise b", page + unchecked_page)


def test_nominal_driver_has_no_direction_and_is_named_below_performance_heading(hotel):
    result = rp.report(f"{FORMULA} + factor(S1)", hotel, b=20, seed=1, **OPTIONS)
    assert result.html.count("<bdi>Not applicable</bdi>") == 1
    assert result.html.count("Not shown, having no rating on the same scale: “") == 1


def decode_charts(page, attribute):
    pattern = f'{attribute}="data:image/svg\\+xml;base64,([^"]+)"'
    return [base64.b64decode(data).decode() for data in re.findall(pattern, page)]


def test_close_calls_are_in_percent(hotel_report):
    [chart] = [svg for svg in decode_charts(hotel_report.html, "src") if "Close calls" in svg]
    first, second = hotel_report.to_frame()["percent"].iloc[:2]
    assert f">{first - second:.1f}%<" in chart
    assert "% of R² (LMG): difference" in chart


def test_main_chart_has_variant_for_narrow_screens(hotel_report):
    [chart] = decode_charts(hotel_report.html, "srcset")
    assert float(re.search(r'width="([\d.]+)pt"', chart)[1]) < 400
    assert "I was disturbed by noise" in chart


def test_performance_markers_do_not_overlap():
    values = np.r_[np.full(8, 3.0), np.linspace(3, 3.1, 10), 1, 9]
    table = pd.DataFrame({"estimate": values, "mean": values, "direction": 1})
    chart = PerformanceMatrix(table, "Title", "Share", page_width=8.8)
    figure = Figure(figsize=chart.figure_size, dpi=72)
    ax = chart.draw_figure(figure)
    figure.draw_without_rendering()
    markers = [line for line in ax.lines if line.get_marker() == "o"]
    centers = ax.transData.transform([line.get_xydata()[0] for line in markers])
    distances = np.linalg.norm(centers[:, None] - centers, axis=2)[np.triu_indices(20, 1)]
    assert distances.min() >= markers[0].get_markersize()
    assert_close(np.sort(np.asarray(ax.collections[0].get_offsets())[:, 0]), np.sort(values))


def test_method_sheet_fits_landscape_page_without_scaling(hotel_report, tmp_path):
    hotel_report.save(path := tmp_path / "drivers.xlsx")
    sheet = openpyxl.load_workbook(path)["Method"]
    # A character is at most 0.1 inches wide, and Letter paper has 9.6 between the margins.
    assert sheet.page_setup.orientation == "landscape"
    assert sheet.column_dimensions["A"].width < 96


def test_workbook_has_numbers_and_native_chart(hotel_report, tmp_path):
    hotel_report.save(path := tmp_path / "drivers.xlsx")
    sheet = openpyxl.load_workbook(path)["Drivers"]
    rank, label, direction, percent = sheet[4][:4]
    assert (rank.value, label.value, direction.value) == (1, "I was disturbed by noise", "Negative")
    assert_close(100 * percent.value, hotel_report.to_frame()["percent"].iloc[0])
    assert percent.number_format == "0.0%"
    with zipfile.ZipFile(path) as archive:
        assert b"'Chart data'!$B$4:$B$13" in archive.read("xl/charts/chart1.xml")


def test_workbook_keeps_formula_like_labels_as_text(tmp_path):
    table = datasets.simulate_table(80, 2).rename(columns={"x0": "=x", "x1": "{=1+1}"})
    segments = np.resize(["=A1", "mailto:a"], 80)
    rp.report(table, by=segments, title="=title", b=20, seed=1, output=tmp_path / "r.xlsx")
    workbook = openpyxl.load_workbook(io.BytesIO((tmp_path / "r.xlsx").read_bytes()))
    cells = [cell for sheet in workbook for row in sheet for cell in row if cell.value]
    assert {"=x", "{=1+1}", "=title"} <= {cell.value for cell in cells}
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in cells)


def test_missing_xlsxwriter_gives_install_command(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    with pytest.raises(rp.RelimpError, match="pip install XlsxWriter"):
        rp.report("y ~ absent", pd.DataFrame(), output=tmp_path / "drivers.xlsx")


def test_concurrent_reports_are_identical_and_keep_global_state():
    table = datasets.simulate_table(80, 3).rename(columns={"x0": "価格"})

    def render_outputs(_):
        result = rp.report(table, b=30, seed=1)
        return result.html, render_chart(result.build_chart(), "svg")

    def get_global_state():
        return dict.copy(matplotlib.rcParams), list(warnings.filters)

    expected, expected_state = render_outputs(None), get_global_state()
    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(render_outputs, index) for index in range(3)]
        while not futures[-1].done():
            assert get_global_state() == expected_state
            wait(futures[-1:], timeout=0.002)
    assert [future.result() for future in futures] == [expected] * 3
    assert get_global_state() == expected_state
