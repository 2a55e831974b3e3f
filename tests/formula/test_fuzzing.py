"""Any formula text gives a model or a RelimpError, and survives printing and parsing again."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import relimp_port as rp
from relimp_port.formula.functions import FUNCTIONS
from relimp_port.formula.parser import parse_formula
from relimp_port.formula.syntax import Constant, Name, deparse
from tests.datasets import simulate_table

pytestmark = pytest.mark.filterwarnings("ignore::relimp_port.errors.RelimpWarning")

TABLE = simulate_table(30, 1).assign(
    text=np.resize(list("uvw"), 30),
    numerals=np.resize(["01", "1", "2.0", "3"], 30),
    flag=np.arange(30) % 2 == 0,
    day=pd.date_range("2020-01-01", periods=30),
    time=pd.date_range("2020-01-01", periods=30, tz="Europe/Oslo"),
    empty=np.nan,
)
CONSTANTS = ". 0 1 3 0.5 1e999 NA TRUE 'u' '2020-01-05' '2020-99-99' c() 1:3 c(1,NA)".split()
OPERATORS = "+ - * / : ^ %in% %% == < & | ||".split()


def combine_expressions(operands):
    arguments = st.tuples(st.sampled_from(["", "", "", "levels=", "labels="]), operands)
    return st.one_of(
        st.builds("{} {} {}".format, operands, st.sampled_from(OPERATORS), operands),
        st.builds("{}{}".format, st.sampled_from("-!"), operands),
        st.builds(
            "{}({})".format,
            st.sampled_from(["", "I", "offset", "starts_with", "num_range", *FUNCTIONS]),
            st.lists(arguments.map("".join), min_size=1, max_size=3).map(", ".join),
        ),
    )


expressions = st.recursive(
    st.sampled_from([*TABLE.columns, *TABLE.columns, *CONSTANTS]), combine_expressions, max_leaves=4
)


@settings(max_examples=settings().max_examples * 10)
@given(expressions | st.text("xy0~+-*/:^()`'\".,=| eL\\\né²", max_size=10))
@example("time")
def test_arbitrary_formula_is_fitted_or_rejected(right_side):
    with suppress(rp.RelimpError):
        sides = parse_formula(f"y ~ {right_side}")
        assert parse_formula(" ~ ".join(map(deparse, sides))) == sides
        assert -1e-9 <= rp.lm(f"y ~ {right_side}", TABLE).r2 <= 1 + 1e-9


@given(st.text(min_size=1))
@example('a\\n\n`"')
def test_any_name_and_string_round_trips(text):
    sides = (Name(text), Constant(text))
    assert parse_formula(" ~ ".join(map(deparse, sides))) == sides


def test_escape_sequences_have_their_r_meaning():
    assert parse_formula(r"`a\tb` ~ 'caf\u00e9\n'") == (Name("a\tb"), Constant("café\n"))


def test_text_compared_with_a_time_is_read_in_its_zone():
    actual = rp.lm("y ~ I(time >= '2020-01-11')", TABLE).r2
    assert actual == rp.lm("y ~ I(day >= '2020-01-11')", TABLE).r2
