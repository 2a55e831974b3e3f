"""Column types, the decimal mark and the encoding hold for a whole text file."""

import numpy as np
import pandas as pd
import pytest

import relimp_port as rp
from tests.io.routes import (
    assert_routes_match,
    assert_routes_refuse,
    assert_same_result,
    use_small_blocks,
    write_file,
)

TEXT_COLUMNS = {
    "padded codes": ["01", "02", "03"] * 50 + ["X9"] * 10,
    "plain codes": ["1", "2", "3"] * 50 + ["X"] * 10,
    "logical letters": ["F"] * 120 + ["T"] * 30 + ["U"] * 10,
    "signs": ["-"] * 120 + ["+", "++"] * 20,
    "missing words": ["NULL", "na", "."] * 40 + ["other"] * 40,
    "empty at first": [None] * 120 + ["u", "v"] * 20,
}


@pytest.mark.parametrize("name", TEXT_COLUMNS)
def test_late_text_keeps_original_cells(tmp_path, table, name):
    table["g"] = TEXT_COLUMNS[name]
    path = write_file(tmp_path, table.to_csv(index=False))
    assert_routes_match(path, table, "y ~ a + factor(g)")
    with use_small_blocks():
        pd.testing.assert_frame_equal(rp.load_data(path), table)


def test_late_text_gives_same_segments(tmp_path, table):
    table["g"] = TEXT_COLUMNS["plain codes"]
    with use_small_blocks():
        actual = rp.calc_relimp("y ~ a + b", write_file(tmp_path, table.to_csv()), by="g")
    expected = rp.calc_relimp("y ~ a + b", table, by="g")
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame())


@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_chunk_of_numerals_in_text_column_stays_text(tmp_path, table, name):
    table["g"] = np.repeat(["1", "2", "A", "B"], [50, 55, 25, 30])
    table.to_csv(tmp_path / "data.csv", index=False)
    table.to_parquet(tmp_path / "data.parquet")
    assert_routes_match(tmp_path / name, table, "y ~ a + g")


def test_sorted_logicals(tmp_path, table):
    table["g"] = table.index >= 130
    text = table.assign(g=np.where(table["g"], "T", "F")).to_csv(index=False)
    assert_routes_match(write_file(tmp_path, text), table, "y ~ a + g")
    with use_small_blocks():
        pd.testing.assert_frame_equal(rp.load_data(tmp_path / "data.csv"), table)


def test_late_decimal_commas(tmp_path, table):
    table = (table * 10).round()
    table.loc[[140, 150], "a"] = 27.125, 31.5
    text = table.to_csv(index=False, sep=";", decimal=",", float_format="%g")
    assert_routes_match(write_file(tmp_path, text), table, "y ~ a + b")
    assert_routes_refuse(write_file(tmp_path, text.replace("31,5", "31")), "decimals or thousands")


@pytest.mark.parametrize("separator", ";\t")
def test_version_column_does_not_fix_decimal_mark(tmp_path, table, separator):
    table[:120] = table[:120].round()
    table["g"] = ["1.1", "1.10"] * 80
    text = table.to_csv(index=False, sep=separator, decimal=",", float_format="%g")
    assert_routes_match(write_file(tmp_path, text), table, "y ~ a + factor(g)")


def test_unused_column_determines_decimal_mark(tmp_path, table):
    table = (table * 10).round()
    table.loc[140, "a"], table.loc[150, "b"] = 27.125, 31.5
    text = table.to_csv(index=False, sep=";", decimal=",", float_format="%g")
    assert_routes_match(write_file(tmp_path, text), table, "y ~ a")


@pytest.mark.parametrize("offset", [0, 0.125])
def test_multiple_answers_do_not_change_decimal_mark(tmp_path, table, offset):
    table = table.round().assign(a=table["a"].round() + offset, g=["2,3", "1", "1,3", "2"] * 40)
    path = write_file(tmp_path, table.to_csv(index=False, float_format="%g"))
    pd.testing.assert_frame_equal(rp.load_data(path), table)


def test_decimal_option_resolves_ambiguous_file(tmp_path):
    path = write_file(tmp_path, "y;a\n1;1.234\n2;980\n")
    assert_routes_refuse(path, "'a' has numbers of the form 1.234", "y ~ a")
    assert [rp.load_data(path, decimal=mark)["a"][0] for mark in ".,"] == [1.234, 1234]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,234.50", "($3)", "-$2", "7"], [1234.5, -3, -2, 7]),
        (["12%", "−0.5 %"], [0.12, -0.005]),
        (["1 234", "1'000.5", "1e3", "Inf"], [1234, 1000.5, 1000, np.inf]),
        (["02139", "1.10", "1.1"], [2139, 1.1, 1.1]),  # As in read.csv.
        (["1", "-", ".", "NULL", "na", "#N/A"], [1, *[np.nan] * 5]),
        (["1.25-", "3"], [-1.25, 3]),
        (["2-", "2"], ["2-", "2"]),
        (["2", "3", "1\0002"], ["2", "3", "1\0002"]),
        (["12%", "3"], ["12%", "3"]),
        (["$1", "€2"], ["$1", "€2"]),
        (["012 345", "7"], ["012 345", "7"]),
    ],
)
def test_cell_formats(tmp_path, cells, expected):
    text = pd.DataFrame({"y": 0.5, "a": cells}).to_csv(index=False)
    np.testing.assert_array_equal(rp.load_data(write_file(tmp_path, text))["a"].tolist(), expected)


def test_blank_rows_among_missing_values_are_not_counted(tmp_path, table):
    table.loc[::7, ["a", "b"]] = np.nan
    lines = table.assign(note="ok").to_csv(index=False).splitlines()
    lines[130:130] = [',"", ,', "Source: us,,,"]
    assert_routes_match(write_file(tmp_path, "\n".join(lines)), table, "y ~ a")


def test_unnamed_column_with_late_values(tmp_path, table):
    table["V4"] = table["a"].where(table.index > 110) ** 2
    path = write_file(tmp_path, table.rename(columns={"V4": ""}).to_csv(index=False))
    assert_routes_match(path, table, "y ~ .")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_late_non_ascii_text(tmp_path, table, encoding):
    table["g"] = ["east", "west"] * 70 + ["€€€€"] * 20
    path = write_file(tmp_path, table.to_csv(index=False).encode(encoding))
    with use_small_blocks():
        pd.testing.assert_frame_equal(rp.load_data(path), table)
        assert_same_result(rp.calc_relimp(path), rp.calc_relimp(table))


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16-be", "shift_jis"])
def test_encoding_option(tmp_path, table, encoding):
    table["город"] = ["Омск", "Тула"] * 80
    path = write_file(tmp_path, table.to_csv(index=False).encode(encoding))
    assert_routes_match(path, table, "y ~ .", encoding=encoding)
    with pytest.raises(rp.RelimpError, match="Set `encoding`"):
        rp.load_data(path, encoding="utf-8")


@pytest.mark.parametrize("na_values", [[-9, "refused"], {"a": ["refused"], "b": -9}])
def test_na_values_option(tmp_path, table, na_values):
    coded = table.astype(object)
    coded.loc[[4, 150], "a"], coded.loc[140, "b"] = "refused", -9.0
    table.loc[[4, 150], "a"] = table.loc[140, "b"] = np.nan
    coded.to_excel(tmp_path / "data.xlsx", index=False)
    for path in (write_file(tmp_path, coded.to_csv(index=False)), tmp_path / "data.xlsx"):
        assert_routes_match(path, table, "y ~ a + b", na_values=na_values)


def test_codes_stored_as_text_in_workbook_stay_text(tmp_path):
    codes = pd.DataFrame({"zip": ["02139", "10001"], "v": ["1.1", "1.10"], "y": ["1.5", "2"]})
    codes.to_excel(tmp_path / "data.xlsx", index=False)
    pd.testing.assert_frame_equal(rp.load_data(tmp_path / "data.xlsx"), codes.astype({"y": float}))


def test_loaded_table_is_writable(tmp_path, table):
    loaded = rp.load_data(write_file(tmp_path, table.to_csv(index=False)))
    loaded.loc[0, "y"] = -1
    assert loaded["y"][0] == -1


def test_na_level_is_last_on_every_route(tmp_path, table):
    table["s"] = np.resize([None, "x", "z"], len(table))
    path, formula = write_file(tmp_path, table.to_csv(index=False)), "y ~ factor(s, exclude = NULL)"
    expected = rp.lm("y ~ s", table.fillna("zz")).coef.to_numpy()
    assert rp.lm(formula, table).coef.to_numpy() == pytest.approx(expected)
    with use_small_blocks():
        assert rp.lm(formula, path).coef.to_numpy() == pytest.approx(expected)
