"""Parquet, SPSS, Stata and SAS files, and the options of `load_data`."""

import datetime
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest

import relimp_port as rp
from relimp_port.io.na_values import parse_na_arguments
from tests.datasets import FIXTURES
from tests.io.routes import assert_routes_match, use_small_blocks, write_file

SCALE_LABELS = {1: "poor", 5: "good", 98: "Don't know"}


def test_parquet_integer_categorical_stays_factor(tmp_path, table):
    table["g"] = pd.Categorical(np.repeat([30, 10, 20, 70], 40))
    table.set_axis(range(160, 0, -1)).to_parquet(tmp_path / "DATA.PQ", row_group_size=50)
    assert_routes_match(tmp_path / "DATA.PQ", table, "y ~ .")
    arrow_table = pa.table({name: pa.array(table[name]) for name in table})
    pyarrow.parquet.write_table(arrow_table, tmp_path / "arrow.parquet")
    assert_routes_match(tmp_path / "arrow.parquet", table, "y ~ .")


def test_unused_parquet_columns_do_not_block_file(tmp_path, table):
    table["g"] = pd.Categorical(["1", "2", "7", "9"] * 40)
    pl.from_pandas(table).with_columns(
        time=pl.lit(1).cast(pl.Time),
        wide=pl.lit(2**100, pl.Int128),
        far=pl.lit(10**8).cast(pl.Date),
        items=pl.concat_list("a"),
    ).write_parquet(path := tmp_path / "data.parquet")
    assert_routes_match(path, table, "y ~ a + g")
    with pytest.raises(rp.RelimpError, match="'wide'"):
        rp.calc_relimp("y ~ a + wide", path)


@pytest.mark.parametrize("suffix", ["sav", "dta", "xpt"])
def test_variable_labels_are_kept(tmp_path, table, suffix):
    write = getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")
    table["zip"] = ["02139", "2139", None, "10001"] * 40
    write(table, path := tmp_path / f"data.{suffix}", column_labels={"a": "Price"})
    loaded = rp.load_data(path)
    pd.testing.assert_frame_equal(loaded, table)
    assert loaded.attrs == {"variable_labels": {"a": "Price"}}


@pytest.fixture
def coded_file(tmp_path, table):
    """An SPSS file with an undeclared missing code, which is missing in `table`."""
    table.loc[[2, 9], "b"] = np.nan
    path = tmp_path / "data.sav"
    pyreadstat.write_sav(table.fillna(98), path, variable_value_labels={"b": SCALE_LABELS})
    return path


@pytest.mark.parametrize("na_values", [[98], ["Don't know"], {"b": ["98"]}])
def test_na_values_masks_labelled_code(coded_file, table, na_values):
    assert_routes_match(coded_file, table, "y ~ a + b", na_values=na_values)
    assert rp.load_data(coded_file, na_values=na_values).attrs == {
        "value_labels": {"b": SCALE_LABELS},
    } | ({"na_values": {"b": [98]}} if isinstance(na_values, dict) else {})


def test_labelled_code_is_refused_until_na_values_covers_it(coded_file, table):
    with pytest.raises(rp.RelimpError, match="Don't know"):
        rp.calc_relimp("y ~ a + b", coded_file)  # Emits no warning, which pytest would raise.
    for na_values in (None, {"a": []}, [999]):
        with pytest.warns(rp.RelimpWarning, match="'b' .98 .Don't know.*na_values=") as caught:
            loaded = rp.load_data(coded_file, na_values=na_values)
        assert len(caught) == 1
        with pytest.raises(rp.RelimpError, match="Don't know"):
            rp.calc_relimp(loaded)
    assert_routes_match(coded_file, table.fillna(98), "y ~ a + b", na_values=[])


def test_declared_missing_code_is_missing(tmp_path, table):
    table.loc[3, "b"] = np.nan
    pyreadstat.write_sav(table.fillna(99), tmp_path / "data.sav", missing_ranges={"b": [99]})
    assert_routes_match(tmp_path / "data.sav", table, "y ~ .")


def test_unused_spss_columns_do_not_block_file(tmp_path, table):
    extended = table.assign(far=1e13, day=datetime.date(2026, 3, 1), town="Ost")
    pyreadstat.write_sav(extended, path := tmp_path / "data.sav", variable_format={"far": "DATE11"})
    path.write_bytes(path.read_bytes().replace(b"Ost", b"\xd6st"))
    assert_routes_match(path, table, "y ~ a + b")
    assert rp.load_data(path)["day"][0] == datetime.date(2026, 3, 1)
    assert rp.load_data(path, encoding="latin1")["town"][0] == "Öst"
    with pytest.raises(rp.RelimpError, match="'far'"):
        rp.calc_relimp("y ~ a + far", path)


def test_na_values_applies_to_streamed_parquet(tmp_path, table):
    table["g"] = pd.Categorical(["u", "v", "w", "skipped"] * 40)
    table.to_parquet(path := tmp_path / "data.parquet")
    expected = table.mask(table.isin([5, "skipped"]))
    assert_routes_match(path, expected, "y ~ .", na_values=[5, "skipped"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"na_values": {"bb": [98]}}, "`na_values` column 'bb'"),
        ({"na_values": ["Dont know"]}, "'Dont know', which matches no value"),
        ({"na_values": [None]}, "`na_values` must be"),
        ({"encoding": "klingon"}, "`encoding` must be"),
        ({"encoding": "zlib"}, "`encoding` must be"),
        ({"decimal": ";"}, "`decimal`"),
        ({"name": "other"}, "no table 'other'"),
    ],
)
def test_invalid_option_is_refused(coded_file, options, message):
    with pytest.raises(rp.RelimpError, match=message):
        rp.load_data(coded_file, **options)


def test_parse_na_arguments():
    assert parse_na_arguments(["98, 99", "Don't know"]) == ["98", "99", "Don't know"]
    assert parse_na_arguments(['q1=-9,"No, never"', "q2="]) == {"q1": ["-9", "No, never"], "q2": []}
    assert parse_na_arguments([""]) == []
    with pytest.raises(rp.RelimpError, match="in every argument or in none"):
        parse_na_arguments(["98", "q1=99"])


@pytest.mark.parametrize("suffix", "rda rds xlsx parquet sav dta sas7bdat xpt csv.gz json".split())
def test_damaged_file_is_refused(tmp_path, suffix):
    path = write_file(tmp_path, b"\x1f\x8b damaged", f"data.{suffix}")
    for read in (rp.load_data, rp.calc_relimp):
        with use_small_blocks(), pytest.raises(rp.RelimpError, match=f"Cannot .*'data.{suffix}'"):
            read(path)


def test_concurrent_loads_leave_warning_filters_unchanged():
    paths = [FIXTURES / f"{name}.rda" for name in ("FirstYearGPA", "states", "swiss")] * 10
    rp.load_data(paths[0])
    filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert all(len(loaded) for loaded in pool.map(rp.load_data, paths))
    assert warnings.filters == filters
