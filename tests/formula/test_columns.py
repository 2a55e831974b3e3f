"""In-memory columns keep their meaning, and their rows pair up with the table's."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import relimp_port as rp
from relimp_port.formula.collation import find_locale_dependent_pair
from relimp_port.formula.labelled_codes import find_non_response_codes
from relimp_port.formula.variables import get_level_sort_key
from relimp_port.io.tables import convert_to_table
from relimp_port.testing import assert_close
from tests.datasets import simulate_table

ROW_COUNT = 60
TABLE = simulate_table(ROW_COUNT, 2).assign(
    w=np.linspace(0.5, 3, ROW_COUNT), k=np.resize([1, 2, 5], ROW_COUNT)
)
SORTED = TABLE.sort_values("y")
PREDICTORS = ["x0", "x1"]
FORMULA = "y ~ x0 + x1"


def compute_lmg(*arguments, **options):
    return rp.calc_relimp(*arguments, **options).lmg.to_numpy()


@pytest.mark.parametrize(
    "convert", [np.asarray, pl.from_pandas, lambda table: table.to_dict("list")]
)
def test_series_pairs_by_position_with_unlabelled_predictors(convert):
    predictors = convert(SORTED[PREDICTORS])
    assert_close(compute_lmg(SORTED["y"], predictors), compute_lmg(FORMULA, TABLE))
    # `weights` is labelled and so is `y`, so those two pair by label.
    actual = compute_lmg(SORTED["y"], predictors, weights=TABLE["w"][::-1])
    assert_close(actual, compute_lmg(FORMULA, TABLE, weights="w"))


PAIRINGS = {
    "by label": (TABLE, SORTED),
    "by label, sorted table": (SORTED, TABLE),
    "unlabelled table": (pl.from_pandas(SORTED), SORTED),
    "default index with names": (TABLE.rename(index="r{}".format), TABLE),
    "default index with repeats": (TABLE.set_axis(TABLE.index % 7), TABLE),
}


@pytest.mark.parametrize(("table", "source"), PAIRINGS.values(), ids=PAIRINGS)
def test_column_arguments_pair_with_their_rows(table, source):
    assert_close(
        compute_lmg(FORMULA, table, weights=source["w"]), compute_lmg(FORMULA, TABLE, weights="w")
    )
    assert_close(
        rp.calc_relimp(FORMULA, table, by=source["k"])[5].lmg,
        rp.calc_relimp(FORMULA, TABLE, by="k")[5].lmg,
    )
    assert_close(
        rp.shrinkage(FORMULA, table, folds=source["k"]).r2_cv,
        rp.shrinkage(FORMULA, TABLE, folds="k").r2_cv,
    )


COLUMN_CALLS = pytest.mark.parametrize(
    "call",
    [
        lambda column: rp.calc_relimp(column, TABLE[PREDICTORS]),
        lambda column: rp.calc_relimp(FORMULA, TABLE, weights=column),
        lambda column: rp.calc_relimp(FORMULA, TABLE, by=column),
        lambda column: rp.shrinkage(FORMULA, TABLE, folds=column),
        lambda column: rp.boot_relimp(FORMULA, TABLE, b=5, design=rp.SurveyDesign(column)),
        lambda column: rp.calc_relimp({"y": TABLE["y"], "k": column}),
    ],
    ids=["y", "weights", "by", "folds", "design", "dict"],
)


@COLUMN_CALLS
def test_default_index_beside_its_permutation_is_rejected(call):
    with pytest.raises(rp.RelimpError, match=r"ambiguous.*to_numpy\(\).*sort_index\(\)"):
        call(SORTED["k"].rename(None))


def test_default_index_is_accepted_if_pairing_is_unambiguous():
    with pytest.raises(rp.RelimpError, match="ambiguous"):
        rp.lm(FORMULA, SORTED, weights=SORTED["w"].reset_index(drop=True))
    constant_weights = pd.Series(np.ones(ROW_COUNT))
    assert_close(
        compute_lmg(FORMULA, SORTED, weights=constant_weights), compute_lmg(FORMULA, TABLE)
    )
    assert_close(
        compute_lmg(SORTED["y"].sort_index(), TABLE[PREDICTORS]), compute_lmg(FORMULA, TABLE)
    )


@COLUMN_CALLS
def test_partly_overlapping_labels_are_rejected(call):
    with pytest.raises(rp.RelimpError, match="row labels.*55 of the 60 match"):
        call(TABLE["k"].set_axis(TABLE.index + 5))


def test_masked_values_are_missing():
    is_masked = np.arange(ROW_COUNT) < 4
    y, weights = (np.ma.array(TABLE[name], mask=is_masked) for name in ("y", "k"))
    predictors = TABLE[PREDICTORS].to_numpy()
    masked_predictors = np.ma.array(predictors, mask=np.c_[is_masked, [False] * ROW_COUNT])
    expected = compute_lmg(FORMULA, TABLE[~is_masked])
    assert_close(compute_lmg(y, predictors), expected)
    assert_close(compute_lmg(y[:, None], predictors), expected)
    assert_close(compute_lmg(y.data, masked_predictors), expected)
    assert_close(compute_lmg(FORMULA, TABLE.to_dict("list") | {"y": y}), expected)
    assert rp.lm(FORMULA, TABLE, weights=weights).dropped == 4


def test_integer_dictionary_column_is_a_factor():
    expected = compute_lmg("y ~ x0 + factor(k)", TABLE)
    encoded = pa.array(TABLE["k"]).dictionary_encode()
    arrow_table = pa.table({"y": TABLE["y"], "x0": TABLE["x0"], "k": encoded})
    for table in (
        arrow_table,
        arrow_table.to_pandas(types_mapper=pd.ArrowDtype),
        {name: arrow_table[name] for name in arrow_table.column_names},
        pl.from_pandas(TABLE).with_columns(pl.col("k").cast(pl.String).cast(pl.Categorical)),
    ):
        assert_close(compute_lmg("y ~ x0 + k", table), expected)


def test_unconvertible_column_does_not_block_the_table():
    expected = compute_lmg("y ~ x0 + k", TABLE)
    polars_table = pl.from_pandas(TABLE).with_columns(
        wide=pl.col("k").cast(pl.Int128), far=pl.col("k").cast(pl.Int32).mul(10**8).cast(pl.Date)
    )
    assert_close(compute_lmg("y ~ x0 + k", polars_table), expected)
    assert_close(compute_lmg("y ~ x0 + wide", polars_table), expected)
    union = pa.UnionArray.from_sparse(pa.array([0] * ROW_COUNT, pa.int8()), [pa.array(TABLE["k"])])
    arrow_table = pa.table(TABLE).append_column("union", union)
    assert_close(compute_lmg("y ~ x0 + k", arrow_table), expected)
    with pytest.raises(rp.RelimpError, match="'union' holds values that are neither"):
        rp.lm("y ~ union", arrow_table)


def test_converted_table_is_isolated_from_later_changes():
    original = TABLE.copy()
    original.attrs["variable_labels"] = {"y": "Outcome"}
    table = convert_to_table(original)
    original.iloc[0, 0] = 1e9
    original.attrs["variable_labels"]["y"] = "Other"
    assert table.equals(TABLE)
    assert table[["y"]].attrs == {"variable_labels": {"y": "Outcome"}}


@pytest.mark.parametrize(
    ("values", "labels", "expected"),
    [
        ([*range(1, 8), 98], {1: "Poor", 7: "Great", 98: "Don't know", 99: "Refused"}, [98]),
        ([*range(1, 9)], {8: "Don\u2019t know"}, [8]),
        ([*range(1, 6), 99], {99: "En osaa sanoa"}, [99]),
        ([*range(1, 6), 9], {1: "Huono", 5: "Hyvä", 9: "Tyhjä"}, [9]),
        ([-1, *range(11)], {-1: "Puuttuu"}, [-1]),
        ([*range(18, 90), 98, 999], {98: "Refused", 999: "Puuttuu"}, [98, 999]),
        ([*range(18, 70), 98], {98: "Ninety-eight"}, []),
        ([*range(18, 30), 98], {98: "98 years"}, []),
        ([*range(8), 99], {99: "Ninety-nine or more"}, []),
        ([20, 35, 80, 999_999], {999_999: "Top-coded"}, []),
        ([1, 2, 3, 9], {1: "Poor", 9: "Great"}, []),
        ([*range(1, 10)], dict(enumerate("abcdefghi", 1)), []),
        ([*range(1, 6)], {1: "No", 3: "Not sure", 5: "Yes"}, []),
        ([-2, -1, 1, 2], {-2: "Far left", -1: "Left", 1: "Right", 2: "Far right"}, []),
        ([*range(1, 8)], {98: "Don't know"}, []),
        ([1, 2, 3, 4], {1: "Know well", 4: "Don't know at all"}, []),
        ([0, 1], {0: "Accepted", 1: "Refused"}, []),
        ([0, 1], {0: "Not missing", 1: "Missing"}, []),
        ([0, 1, 9], {0: "Accepted", 1: "Refused", 9: "Don't know"}, [9]),
        ([0, 1, 2], {0: "No", 1: "Yes", 2: "Don't know"}, [2]),
    ],
)
def test_non_response_codes(values, labels, expected):
    assert find_non_response_codes(np.array(values, dtype=float), labels) == expected


def test_labelled_code_is_rejected_until_na_values_covers_it():
    table = TABLE.assign(k=np.resize([1, 2, 3, 4, 5, 98], ROW_COUNT))
    expected = compute_lmg("y ~ x0 + k", table)
    table.attrs["value_labels"] = {"k": {1: "Poor", 5: "Great", 98: "Don't know"}}
    for arguments in (("y ~ x0 + k", table), (table["k"], table[PREDICTORS].to_numpy())):
        with pytest.raises(rp.RelimpError, match="'k'.*98 \"Don't know\".*na_values"):
            rp.calc_relimp(*arguments)
    assert rp.lm(FORMULA, table).nobs == ROW_COUNT
    table.attrs["na_values"] = {"k": []}
    assert_close(compute_lmg("y ~ x0 + k", table), expected)


@pytest.mark.parametrize(
    ("term", "label", "is_accepted"),
    [
        ("factor(k)", "Other", True),
        ("ordered(k)", "Other", False),
        ("factor(k)", "Refused", False),
        ("factor(k, levels = 1:5)", "Refused", True),
        ("ifelse(k > 10, NA, k)", "Refused", True),
        ("scale(ifelse(k > 10, NA, k))", "Refused", True),
        ("ifelse(k > 99, NA, k)", "Refused", False),
        ("ifelse(k > 10, NA, k > mean(k))", "Refused", False),
        ("I(k == 1)", "Refused", False),
    ],
)
def test_labelled_code_is_rejected_only_if_it_counts_as_a_value(term, label, is_accepted):
    unlabelled = TABLE.assign(k=np.resize([1, 2, 3, 4, 5, 97], ROW_COUNT))
    table, formula = unlabelled.copy(), f"y ~ x0 + {term}"
    table.attrs["value_labels"] = {"k": {1: "Poor", 5: "Great", 97: label}}
    if is_accepted:
        assert_close(compute_lmg(formula, table), compute_lmg(formula, unlabelled))
    else:
        with pytest.raises(rp.RelimpError, match=f"97 '{label}'"):
            rp.lm(formula, table)


@pytest.mark.parametrize("term", ["I(v == 1.1)", "I(1.1 != v)", "I(v %in% 1.1)"])
def test_numerals_in_text_are_compared_with_numbers_as_text(term):
    table = TABLE.assign(v=np.resize(["1.1", "1.10", "2"], ROW_COUNT))
    expected = compute_lmg("y ~ x0 + v", table.assign(v=table["v"] == "1.1"))
    assert_close(compute_lmg(f"y ~ x0 + {term}", table), expected)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["$ -", *(f"$ {k}.00" for k in range(2, 7))], r"such as '\$ -'\. "),
        ([f"CHF 2'{k}.40" for k in range(100, 160)], "a currency or a unit"),
        ([f"ID{k}" for k in range(60)], "identifier"),
    ],
)
def test_error_names_the_cause_of_a_text_column(values, message):
    with pytest.raises(rp.RelimpError, match=message):
        rp.lm("y ~ v", TABLE.assign(v=np.resize(values, ROW_COUNT)))


@pytest.mark.parametrize(
    "levels", [["a", "B"], ["<18", "18-24"], ["É", "F"], ["a b", "aa"], ["yes", "Yes"]]
)
@pytest.mark.parametrize(
    "term",
    [
        "as.numeric(factor({}))",
        "ordered({})",
        "relevel(factor({}), 2)",
        "as.numeric(interaction({}, x1 > 0))",
    ],
)
def test_locale_dependent_order_requires_levels(levels, term):
    table = TABLE.assign(g=np.resize(levels, ROW_COUNT))
    with pytest.raises(rp.RelimpError, match=r"locales disagree.*levels = c\("):
        rp.lm(f"y ~ {term.format('g')}", table)
    declared = term.format("factor(g, levels = c({!r}, {!r}))".format(*levels))
    categorical = table.assign(g=pd.Categorical(table["g"], levels))
    assert_close(
        rp.lm(f"y ~ {declared}", table).coef, rp.lm(f"y ~ {term.format('g')}", categorical).coef
    )


def test_text_levels_sort_as_in_an_english_locale():
    expected = ["<18", "18-24", "a", "A", "e", "É", "F"]
    assert sorted(set(expected), key=get_level_sort_key) == expected
    assert find_locale_dependent_pair(["18-24", "65+", "High", "Low", "Low cost"]) is None
