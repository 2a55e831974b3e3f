"""Separators, headers, notes and summary rows in text files and spreadsheets."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest

import relimp_port as rp
from tests.io.routes import assert_routes_match, assert_routes_refuse, write_file

_rng = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "y": _rng.normal(size=130).round(2),
        "größe": _rng.integers(900, 9000, 130).astype(float),
        "wind": _rng.uniform(0, 20, 130).round(1),
        "kind": _rng.choice(["café", "bar, pub", "inn"], 130),
    }
)
CLEAN.loc[[3, 7], "wind"] = np.nan
TEXT = CLEAN.to_csv(index=False)
HEADER, BODY = TEXT.split("\n", 1)
GERMAN = CLEAN.to_csv(index=False, sep=";", decimal=",")
QUESTIONS = "Overall rating,Your height,Wind speed,Type of venue\n"
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{k}""}}"' for k in range(4)) + "\n"
LAYOUTS = {
    "clean": TEXT,
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "pipes": CLEAN.to_csv(index=False, sep="|"),
    "decimal commas": GERMAN,
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "sep line": "sep=;\n" + GERMAN,
    "thousands": re.sub(r";(\d)(\d{3}),0;", r";\1.\2,0;", GERMAN),
    "quoted thousands": re.sub(r",(\d)(\d{3})\.0,", r',"\1,\2",', TEXT),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "windows": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "carriage returns": TEXT.replace("\n", "\r"),
    "utf-16": TEXT.encode("utf-16"),
    "blank rows": "\n" + TEXT.replace("\n", "\n\n,,,\n", 5) + "\n,,,\n",
    "title": "Survey of 2026;;;\nExported;1 May;;\n;;;\n" + GERMAN,
    "numeric metadata": "Year,2026,Wave,2\n\n" + TEXT,
    "comments": "# made by a tool, version 2\n" + TEXT,
    "commented header": "# " + TEXT,
    "commented header, spaces": "# " + CLEAN.to_csv(sep=" ", na_rep="NA", index=False),
    "footnote": TEXT + "\nSource: our own survey\n",
    "padded footnote": TEXT + "Source: our own survey,,,\n",
    "one-word footer": TEXT + "\nConfidential\n",
    "late header": TEXT.replace(BODY.splitlines()[120], f"{HEADER}\n{BODY.splitlines()[120]}"),
    "qualtrics": f"{HEADER}\n{QUESTIONS}{IMPORT_IDS}{BODY}",
    "question row": f"{HEADER}\n{QUESTIONS}{BODY}",
    "stray spaces": CLEAN.to_csv(index=False, sep=";").replace(";", " ; "),
    "spaces before quotes": TEXT.replace(',"', ', "'),
    "trailing separator": TEXT.replace("\n", ",\n"),
    "row names": CLEAN.to_csv(na_rep="NA"),
    "write.table": CLEAN.to_csv(sep=" ", na_rep="NA", index_label=False),
    "write.table, commas": CLEAN.to_csv(sep=" ", na_rep="NA", index_label=False, decimal=","),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_gives_clean_table(tmp_path, layout):
    path = write_file(tmp_path, LAYOUTS[layout])
    pd.testing.assert_frame_equal(rp.load_data(path), CLEAN)
    assert_routes_match(path, CLEAN, "y ~ .", byte_count=700)


def test_question_row_becomes_variable_labels(tmp_path):
    labels = rp.load_data(write_file(tmp_path, LAYOUTS["qualtrics"])).attrs["variable_labels"]
    assert labels["wind"] == "Wind speed"


def test_surveymonkey_header_names_each_option(tmp_path):
    header = "Respondent ID,Collector ID,Overall,Rate us,\n,,Response,Price,Staff\n"
    loaded = rp.load_data(write_file(tmp_path, header + "101,7,5,3,4\n102,7,2,1,3\n"))
    assert list(loaded.columns[2:]) == ["Overall", "Rate us - Price", "Rate us - Staff"]
    assert loaded["Rate us - Staff"].tolist() == [4, 3]


@pytest.mark.parametrize("quote", ['"', ""])
def test_checkbox_answers_do_not_change_separator(tmp_path, table, quote):
    table["g"] = np.resize(["Email;Phone", "Phone;Web"], len(table))
    text = re.sub(r"(\w+;\w+)", rf"{quote}\1{quote}", table.to_csv(index=False))
    assert_routes_match(write_file(tmp_path, text), table, "y ~ .")


@pytest.mark.parametrize("header", ['"","sex","town"', '"sex","town"'])
def test_text_table_with_row_names(tmp_path, header):
    loaded = rp.load_data(write_file(tmp_path, f'{header}\n"p","f","Bern"\n"q","m","Genf"\n'))
    assert loaded.to_dict() == {"sex": {"p": "f", "q": "m"}, "town": {"p": "Bern", "q": "Genf"}}


def test_first_row_with_one_stray_word_is_data(tmp_path):
    loaded = rp.load_data(write_file(tmp_path, "y,g\nrefused,east\n1,south\n3,north\n"))
    assert loaded["g"].tolist() == ["east", "south", "north"]


def test_long_run_of_spaces_separates_two_cells(tmp_path):
    loaded = rp.load_data(write_file(tmp_path, f"y a\n1{' ' * 300_000}2\n"))
    assert loaded.to_dict("list") == {"y": [1], "a": [2]}


def test_numeric_column_names_below_title(tmp_path):
    loaded = rp.load_data(write_file(tmp_path, "Exports\nland,2020,2021\nPeru,1,2\nChad,3,5\n"))
    assert list(loaded.columns) == ["land", "2020", "2021"]


@pytest.mark.parametrize(
    "text",
    ['"","1940","1945"\n"Food",22,44\n"Health",3,5\n', '"1940" "1945"\n"1" 22 44\n"2" 3 5\n'],
)
def test_numeric_column_names_beside_row_names(tmp_path, text):
    loaded = rp.load_data(write_file(tmp_path, text))
    assert loaded.to_dict("list") == {"1940": [22, 3], "1945": [44, 5]}


def test_comma_in_every_quoted_cell_is_not_separator(tmp_path):
    text = '"y" "city"\n"1" 4 "Paris, TX"\n"2" 7 "Rome, GA"\n"3" 5 "Troy, NY"\n'
    loaded = rp.load_data(write_file(tmp_path, text))
    assert loaded["city"].tolist() == ["Paris, TX", "Rome, GA", "Troy, NY"]


@pytest.mark.parametrize("offset", [1, 10])
def test_monotonic_series_with_repeated_row_loads(tmp_path, offset):
    x = np.linspace(0.013, 9.876, 500)
    x = np.insert(x, -offset, x[-offset])
    text = pd.DataFrame({"x": x, "y": x**2}).to_csv(index=False)
    assert rp.load_data(write_file(tmp_path, text)).shape == (501, 2)


def test_multiline_cells_and_literal_quotes_are_kept(tmp_path, table):
    table["note"] = np.resize(["fine", 'two\n\nlines, "quoted"', "ok"], len(table))
    path = write_file(tmp_path, table.to_csv(index=False))
    assert_routes_match(path, table, "y ~ a + b")
    assert rp.load_data(path)["note"].tolist() == table["note"].tolist()
    path = write_file(tmp_path, 'y,size\n1,5" nail\n2,pin\n')
    assert rp.load_data(path)["size"].tolist() == ['5" nail', "pin"]


@pytest.mark.parametrize("cells", [{5: '"big'}, {140: '"big'}, {130: '"big', 134: 'one"'}])
def test_unclosed_quote_is_refused(tmp_path, table, cells):
    lines = table.to_csv(index=False).splitlines()
    text = "".join(f"{line},{cells.get(index, 'ok')}\n" for index, line in enumerate(lines))
    assert_routes_refuse(write_file(tmp_path, text), "quote that opens the cell '\"big'")


def insert_rows(table, index, rows):
    return pd.concat([table[:index], pd.DataFrame(rows).round(2), table[index:]])


SUMMARIES = {
    "total last": lambda t: insert_rows(t, len(t), [t.sum()]),
    "total first": lambda t: insert_rows(t, 0, [t.sum()]),
    "total in the middle": lambda t: insert_rows(pd.concat([t, t]), 250, [2 * t.sum()]),
    "subtotal": lambda t: insert_rows(t, 40, [t[:40].sum()]),
    "mean then deviation": lambda t: insert_rows(t, len(t), [t.mean(), t.std()]),
    "outdated total": lambda t: insert_rows(t + 50, len(t), [(t + 50)[2:].sum().round()]),
    "describe": lambda t: insert_rows(t, len(t), t.describe()),
    "count": lambda t: insert_rows(t, len(t), [t.count()]),
    "median": lambda t: insert_rows(t**2, len(t), [(t**2).median()]),
    "maximum": lambda t: pd.concat([t, t.max().to_frame().T]),
    "minimum": lambda t: pd.concat([t, t.min().to_frame().T]),
    "one-decimal mean": lambda t: insert_rows(10 * t, len(t), [(10 * t).mean().round(1)]),
    "deviation then mean": lambda t: insert_rows(t, len(t), [t.std(), t.mean()]),
}


@pytest.mark.parametrize("summary", SUMMARIES)
def test_unlabelled_summary_row_is_refused(tmp_path, table, summary):
    table = SUMMARIES[summary](table)
    path = write_file(tmp_path, table.to_csv(index=False) + "Quelle: Umfrage,,\n")
    assert_routes_refuse(path, "totals or means")
    table.to_excel(tmp_path / "data.xlsx", index=False)
    assert_routes_refuse(tmp_path / "data.xlsx", "totals or means")


def test_centre_point_of_designed_experiment_loads(tmp_path):
    levels = [(0.125, 0.875), (10.25, 40.75), (1.05, 9.45)]
    design = pd.DataFrame(itertools.product(*levels), columns=["a", "b", "c"])
    design.loc[8] = design.mean()
    design.insert(0, "y", design @ [3.3, 0.7, 1.1])
    design = design.round(4)
    pd.testing.assert_frame_equal(rp.load_data(write_file(tmp_path, design.to_csv())), design)


def test_random_tables_have_no_summary_row(tmp_path):
    rng = np.random.default_rng(1)
    for index in range(150):
        shape = rng.integers(5, 80), rng.integers(2, 8)
        values = [rng.integers(1, 6, shape), rng.normal(size=shape), rng.lognormal(2, 1, shape)]
        text = pd.DataFrame(values[index % 3].round(index % 4)).add_prefix("x").to_csv()
        assert rp.load_data(write_file(tmp_path, text)).shape == shape


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("y,a,a\n1,2,3\n4,5,6\n", "named 'a'"),
        ("y,a\n1,2\n3,4,5\n6,7\n", "row 3 has 3 cell"),
        ("y,a\n" + "1,2\n" * 150 + "3,4,5\n", "has 3 cell"),
        ("id,y,a\nu,1,2\nv,3,4\nTotal,4,6\n", "starts with 'Total'"),
        ("id,y,a\nu,1,2\nv,3,4\nTotal,5,7\n\nSource: survey\n", "starts with 'Total'"),
        (",2,3\n7,5,6\n4,1,2\n", "no header"),
        ("y;a;time\n3;950;9.30\n5;1.200;10.15\n", "decimals or thousands"),
        ("y;a;start;end\n" + "3;950;9.30;9.45\n" * 150 + "5;1.200;9.15;9.50\n", "or thousands"),
        ("1,2\n3,4\n", "no header"),
        ("y,a\n", "no rows"),
        ("", "no header"),
    ],
)
def test_malformed_table_is_refused(tmp_path, content, message):
    assert_routes_refuse(write_file(tmp_path, content), message, "y ~ a")


def test_workbook_with_title_and_several_sheets(tmp_path):
    path, dated = tmp_path / "book.xlsx", CLEAN.assign(day=pd.date_range("2026-03-01", periods=130))
    with pd.ExcelWriter(path, engine="openpyxl") as workbook:
        CLEAN.to_excel(workbook, sheet_name="wave 1", startrow=3, startcol=1, index=False)
        workbook.sheets["wave 1"]["A1"] = "Results for 2026"
        dated.to_excel(workbook, sheet_name="wave 2")
    with pytest.raises(rp.RelimpError, match="'wave 1', 'wave 2'"):
        rp.load_data(path)
    pd.testing.assert_frame_equal(rp.load_data(path, "wave 1"), CLEAN)
    pd.testing.assert_frame_equal(rp.load_data(path, name="wave 2"), dated, check_dtype=False)
