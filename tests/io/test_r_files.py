"""Files that R saves keep the meaning of each column."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadr
import pyreadstat
import pytest

import relimp_port as rp
from r_reference import evaluate, to_r

pytestmark = [pytest.mark.r, pytest.mark.filterwarnings("error")]


@pytest.fixture
def save_in_r(tmp_path):
    """Return a function that runs R code with `path` defined, and returns that path."""

    def run_code(code, name="d.RData"):
        evaluate(f"path <- {to_r(str(tmp_path / name))}; {code}; NULL")
        return tmp_path / name

    return run_code


@pytest.fixture
def load_column(save_in_r):
    """Return a function that loads a table whose column `x` is an R expression of length 3."""

    def load(expression, **options):
        code = f"d <- data.frame(y = c(1, 2, 4)); d$x <- {expression}; saveRDS(d, path)"
        return rp.load_data(save_in_r(code), **options)

    return load


@pytest.mark.parametrize(
    "code",
    [
        "save(d, file = path)",
        "saveRDS(d, path)",
        "saveRDS(d, path, compress = FALSE)",
        "saveRDS(d, path, compress = 'bzip2')",
        "save(d, file = path, ascii = TRUE)",
        "save(d, file = path, version = 2, compress = 'xz')",
        "f <- file(path, 'wb'); serialize(d, f, xdr = FALSE); close(f)",
        "saveRDS(list(survey = d, wave = 3), path)",
        "study <- list(list(d), 3); save(study, file = path)",
        "fit <- lm(y ~ a, d); r <- raw(3); f <- compiler::cmpfun(function(x) paste(x, 'a'));"
        "environment(f) <- environment(fit$terms) <- globalenv(); save(d, fit, r, f, file = path)",
        "d$a <- scale(d$a, FALSE, FALSE); save(d, file = path)",
        "d$b <- as.integer(d$b); save(d, file = path)",
    ],
)
def test_saved_table_is_unchanged(save_in_r, table, code):
    table["größe"] = ["café", None, "inn", "NA"] * 40
    table.loc[3, ["a", "b"]] = np.nan
    pd.testing.assert_frame_equal(rp.load_data(save_in_r(f"d <- {to_r(table)}; {code}")), table)


def test_zstd_compression(save_in_r, table):
    zstd = pytest.importorskip("compression.zstd")
    path = save_in_r(f"saveRDS({to_r(table)}, path, compress = FALSE)")
    path.write_bytes(zstd.compress(path.read_bytes()))
    pd.testing.assert_frame_equal(rp.load_data(path), table)


def test_pyreadr_reads_plain_table(save_in_r, monkeypatch):
    calls, read_r = [], pyreadr.read_r
    monkeypatch.setattr(pyreadr, "read_r", lambda *args: calls.append(args) or read_r(*args))
    code = (
        "d <- data.frame(i = 1:2, s = c('é', '02'), row.names = c('p', 'q')); save(d, file = path)"
    )
    assert rp.load_data(save_in_r(code)).to_dict("index")["q"] == {"i": 2, "s": "02"}
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("c(1L, NA, 3L)", [1, np.nan, 3]),
        ("c(NA, TRUE, FALSE)", pd.array([None, True, False])),
        ("c('1.1', '1.10', '02139')", ["1.1", "1.10", "02139"]),
        ("I(as.character(c(1e5, NA, 1/3)))", ["1e+05", None, "0.333333333333333"]),
        ("bit64::as.integer64(c(-5, NA, 2^40))", [-5, np.nan, 2.0**40]),
        (
            "haven::labelled_spss(c(1, 8, 99), na_values = 8, na_range = c(90, Inf))",
            [1, None, None],
        ),
        ("haven::labelled_spss(c('a', 'z', 'b'), na_values = 'z')", ["a", None, "b"]),
        ("factor(3:1, levels = 3:1)", pd.Categorical(list("321"), list("321"))),
        (
            "ordered(c('b', NA, 'a'), c('b', 'a'))",
            pd.Categorical(["b", None, "a"], ["b", "a"], True),
        ),
        ("addNA(factor(c('u', NA, 'u')))", pd.Categorical(["u", "NA", "u"], ["u", "NA"])),
        ("iconv(c('Süd', 'a', NA), 'UTF-8', 'latin1')", ["Süd", "a", None]),
        ("c(rawToChar(as.raw(c(0x53, 0xfc, 0x64))), 'a', 'b')", ["Süd", "a", "b"]),
        (".Date(c(18262L, NA, 4000000L))", np.array([18262, "NaT", 4000000], "datetime64[D]")),
        (".Date(c(1, Inf, 2))", np.array([1, "NaT", 2], "datetime64[D]")),
        (
            "as.POSIXlt(c('2020-02-03 04:05:06', NA, '1969-01-01 00:00:00'))",
            np.array(["2020-02-03T04:05:06", "NaT", "1969-01-01"], "datetime64[us]"),
        ),
    ],
)
def test_column_keeps_meaning(load_column, expression, expected):
    pd.testing.assert_series_equal(load_column(expression)["x"], pd.Series(expected, name="x"))


def test_unmarked_text_follows_encoding_option_or_declaration(load_column, save_in_r):
    expression = "rep(rawToChar(as.raw(c(0xc4, 0xe0))), 3)"
    assert load_column(expression, encoding="cp1251")["x"][0] == "Да"
    path = save_in_r(f"saveRDS(data.frame(y = 1, x = {expression}), path, compress = FALSE)")
    data = path.read_bytes()
    path.write_bytes(data[:14] + b"\0\0\0\x06CP1251" + data[18 + data[17] :])
    assert rp.load_data(path)["x"][0] == "Да"


@pytest.mark.parametrize("expression", ["list(1, 'a', sum)", "as.raw(1:3)", "c(1i, 2i, 3i)"])
def test_unsupported_column_is_refused_only_when_used(load_column, expression):
    loaded = load_column(expression)
    assert loaded["y"].tolist() == [1, 2, 4]
    with pytest.raises(rp.RelimpError, match="'x'"):
        rp.calc_relimp("y ~ x", loaded)


def test_haven_labels_are_kept(load_column):
    column = "haven::labelled(c(1, 5, 98), c(low = 1, Unsure = 98), label = 'Price')"
    with pytest.warns(rp.RelimpWarning, match="98 'Unsure'"):
        loaded = load_column(column)
    assert loaded.attrs == {
        "variable_labels": {"x": "Price"},
        "value_labels": {"x": {1: "low", 98: "Unsure"}},
    }


@pytest.mark.parametrize(
    "contrasts",
    ["contr.poly(3)[, 1, drop = FALSE]", "cbind(c(1, 0, -1), c(0, 2, 1))"]
    + [f"'contr.{name}'" for name in ("sum", "helmert", "poly", "SAS", "treatment")],
)
def test_contrasts_match_r(load_column, contrasts):
    factor = f"structure(factor(c('u', 'v', 'w')), contrasts = {contrasts})"
    actual = load_column(factor).attrs["contrasts"]["x"]
    design = f"model.matrix(~x, list(x = {factor}))[, -1, drop = FALSE]"
    np.testing.assert_allclose(np.ravel(actual["matrix"]), evaluate(f"c(t({design}))"), atol=1e-12)
    assert [f"x{name}" for name in actual["names"]] == list(evaluate(f"colnames({design})"))


def test_table_selection(save_in_r):
    path = save_in_r("""d <- data.frame(a = 1:2, b = 3:4); twice <- setNames(d, c("a", "a"))
        study <- list(survey = d * 2); save(d, twice, study, file = path)""")
    with pytest.raises(rp.RelimpError, match="several tables: 'd', 'twice'"):
        rp.load_data(path)
    with pytest.raises(rp.RelimpError, match="named 'a'"):
        rp.load_data(path, "twice")
    assert rp.load_data(path, "study$survey")["b"].tolist() == [6, 8]


def test_matrix_keeps_dimension_names(save_in_r):
    loaded = rp.load_data(save_in_r("saveRDS(cov(cars), path)"))
    assert loaded.loc["speed", "dist"] == pytest.approx(evaluate("cov(cars)[1, 2]")[0])


def test_sas7bdat(save_in_r, table):
    code = f"d <- {to_r(table)}; attr(d$a, 'label') <- 'Price'"
    path = save_in_r(f"{code}; suppressWarnings(haven::write_sas(d, path))", "d.sas7bdat")
    pd.testing.assert_frame_equal(loaded := rp.load_data(path), table)
    assert loaded.attrs["variable_labels"] == {"a": "Price"}


def test_sas_catalog_supplies_value_labels(save_in_r, monkeypatch):
    code = "d <- data.frame(y = 1, b = structure(5, format.sas = 'RATING'))"
    path = save_in_r(f"{code}; suppressWarnings(haven::write_sas(d, path))", "d.sas7bdat")
    path.with_name("formats.sas7bcat").touch()
    # Only SAS itself writes catalogs.
    catalog = SimpleNamespace(value_labels={"RATING": {5.0: "good"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda *args, **options: (None, catalog))
    assert rp.load_data(path).attrs["value_labels"] == {"b": {5: "good"}}
