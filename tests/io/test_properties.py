"""One generated table gives the in-memory result in every format and layout, on every route."""

import csv
import gzip
import tempfile
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import relimp_port as rp
from r_reference import evaluate, to_r
from tests.io.routes import assert_routes_match, assert_same_result, use_small_blocks, write_file

FORMULA = "y ~ a + factor(g) + k"
LEVEL_SETS = [
    ["01", "02", "03", "X9"],
    ["1.1", "1.10", "2", "next"],
    ["-", "+", "++", "."],
    ["F", "T", "U", "na"],
    ["Email;Phone", "Email", "Web;Phone", "Post, fax"],
    ["east", "west", 'the "hub"', "süd"],
]


@st.composite
def generate_tables(draw):
    """Generate a table whose fractions, missing values and last level may all appear late."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    row_count = draw(st.integers(110, 170))
    codes = rng.integers(0, 4, row_count)
    codes = np.sort(codes) if draw(st.booleans()) else codes
    a = rng.normal(40, 900, row_count)
    table = pd.DataFrame({"y": rng.normal(9 * codes + a / 99, 9), "a": a}).round(
        draw(st.integers(1, 4))
    )
    integer_count = draw(st.sampled_from([0, row_count - 9]))
    table[:integer_count] = table[:integer_count].round()
    table["g"] = np.array(draw(st.sampled_from(LEVEL_SETS)))[codes]
    table["k"] = rng.integers(1, 8, row_count).astype(float)
    for name in draw(st.sets(st.sampled_from(list(table)))):
        table.loc[rng.choice(row_count, 4), name] = np.nan
    return table[draw(st.permutations(list(table)))]


@st.composite
def generate_texts(draw, table):
    separator = draw(st.sampled_from(",;\t|"))
    header, *lines = table.to_csv(
        sep=separator,
        decimal="." if separator == "," else draw(st.sampled_from(".,")),
        float_format="%.10g",
        na_rep=draw(st.sampled_from(["", "NA", "#N/A"])),
        index=draw(st.booleans()),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    ).splitlines()
    padding = separator * header.count(separator)
    for line in draw(st.lists(st.sampled_from([header, "", padding, "\nEnd of wave"]), max_size=3)):
        lines.insert(draw(st.integers(0, len(lines))), line)
    title = draw(st.sampled_from(["", "Survey of 2026\n\n", f"Export{padding}\n"]))
    footer = draw(st.sampled_from(["", "\n", "\n\nConfidential\n", f"\n\nSource: us{padding}\n"]))
    text = title + "\n".join([header, *lines]) + footer
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n"]))).encode(encoding)


def assert_all_routes_match(path, table, byte_count):
    assert_routes_match(path, table, FORMULA, byte_count)
    with use_small_blocks(byte_count), dask.config.set(scheduler="synchronous"):
        partitioned = dd.from_pandas(rp.load_data(path), npartitions=4)
        assert_same_result(rp.calc_relimp(FORMULA, partitioned), rp.calc_relimp(FORMULA, table))


@given(generate_tables(), st.data(), st.integers(40, 900), st.booleans())
def test_text_layouts_match_memory(table, data, byte_count, is_compressed):
    content = data.draw(generate_texts(table))
    with tempfile.TemporaryDirectory() as directory:
        arguments = (gzip.compress(content), "data.csv.gz") if is_compressed else (content,)
        assert_all_routes_match(write_file(Path(directory), *arguments), table, byte_count)


WRITERS = {
    "parquet": lambda table, path: table.to_parquet(path, row_group_size=37),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "sav": pyreadstat.write_sav,
    "dta": pyreadstat.write_dta,
    "xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("suffix", WRITERS)
@settings(max_examples=6)
@given(generate_tables(), st.integers(40, 200))
def test_binary_formats_match_memory(suffix, table, byte_count):
    with tempfile.TemporaryDirectory() as directory:
        WRITERS[suffix](table, path := Path(directory, f"data.{suffix}"))
        assert_all_routes_match(path, table, byte_count)


R_ROUND_TRIPS = {
    "d.rds": "saveRDS(d, path); d <- readRDS(path)",
    "d.rda": "d$g <- addNA(d$g); d$k <- bit64::as.integer64(d$k); save(d, file = path)",
    "d.csv": "write.csv(d, path); d <- read.csv(path)",
    "d2.csv": "write.csv2(d, path, row.names = FALSE); d <- read.csv2(path)",
    "d.txt": "write.table(d, path, qmethod = 'double'); d <- read.csv(path, sep = ' ')",
    "d.sav": "d$g[is.na(d$g)] <- 'none'; haven::write_sav(d, path); d <- haven::read_sav(path)",
}


@pytest.mark.r
@pytest.mark.parametrize("name", R_ROUND_TRIPS)
@settings(max_examples=6)
@given(generate_tables(), st.booleans())
def test_rows_levels_and_r2_match_r(name, table, has_only_numerals):
    if has_only_numerals:  # Only R's own files keep these as four levels.
        numerals = dict(enumerate(["1.1", "1.10", "02139", "7"]))
        table["g"] = pd.Series(pd.factorize(table["g"])[0]).map(numerals)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, name)
        row_count, rank, r2 = evaluate(f"""d <- {to_r(table)}; path <- {to_r(str(path))}
            {R_ROUND_TRIPS[name]}; d$k <- as.numeric(d$k); fit <- lm({FORMULA}, d)
            c(nobs(fit), fit$rank, summary(fit)$r.squared)""")
        assert len(rp.lm(FORMULA, path).coef) == rank
        with use_small_blocks():
            for data in (path, rp.load_data(path)):
                actual = rp.calc_relimp(FORMULA, data)
                assert (actual.nobs, actual.r2) == (row_count, pytest.approx(r2, abs=1e-10))


FRAGMENTS = [
    *',,,;\t| """\n\n\n\r#-.%',
    *"y a 1 2.5 1,234 0x1A NA T Total é sep=; 1e999 nan".split(),
    *["\ufeff", "\0", "y,a,b\n", "1,2,3\n", "u,4.5,\n", ",,\n", "1;2,5;3\n"],
]
_fragments = st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join)


def load_or_refuse(path):
    try:
        return rp.load_data(path)
    except rp.RelimpError as error:
        # Only a deliberate refusal has no cause; a crash is wrapped with its exception.
        assert error.__cause__ is None
        return None


@settings(max_examples=300)
@given(_fragments)
def test_arbitrary_text_loads_or_is_refused(text):
    with tempfile.TemporaryDirectory() as directory:
        table = load_or_refuse(write_file(Path(directory), text))
        assert table is None or table.size > 0


@settings(max_examples=100)
@given(st.sampled_from(["1,2,3", "1.5,u,3", "u,2,3"]), _fragments, st.integers(1, 60))
def test_block_size_does_not_change_table(row, ending, byte_count):
    with tempfile.TemporaryDirectory() as directory:
        path = write_file(Path(directory), "y,a,b\n" + f"{row}\n" * 101 + ending)
        expected = load_or_refuse(path)
        with use_small_blocks(101 * (len(row) + 1) - 30 + byte_count):
            actual = load_or_refuse(path)
    assert (actual is None) == (expected is None)
    if expected is not None:
        pd.testing.assert_frame_equal(actual, expected)
