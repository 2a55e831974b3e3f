"""Random terms, `cbind` responses and column selectors."""

import pytest

from relimp_port import RelimpError
from relimp_port.formula.algebra import expand_formula
from relimp_port.formula.syntax import Name

COLUMNS = ("y", "a", "b", "g", "h", "k")
SURVEY_COLUMNS = ("y1", "y2", "Q5_1", "Q5_10", "Q5_2", "q5_3", "Q6_01", "Q6_02", "w")
RANDOM_TERM_LABELS = {
    "(1 | g)": ["1 | g"],
    "(a | g)": ["1 + a | g"],
    "(1 + a | g)": ["1 + a | g"],
    "(0 + a | g)": ["0 + a | g"],
    "(a - 1 | g)": ["0 + a | g"],
    "(a || g)": ["1 | g", "0 + a | g"],
    "(0 + a * b || g)": ["0 + a | g", "0 + b | g", "0 + a:b | g"],
    "(1 | g/h)": ["1 | h:g", "1 | g"],
    "(1 | g/h/k)": ["1 | k:h:g", "1 | h:g", "1 | g"],
    "(1 | g:h)": ["1 | g:h"],
    "((1 | g) + (1 | factor(h)))": ["1 | g", "1 | factor(h)"],
}


def expand(text, columns=COLUMNS, reserved=()):
    return expand_formula(text, columns, reserved)


@pytest.mark.parametrize(("text", "expected"), RANDOM_TERM_LABELS.items())
def test_random_terms_expand(text, expected):
    formula = expand(f"y ~ a + {text} + b")
    assert [term.label for term in formula.random_terms] == expected
    assert formula.labels == ["a", "b"]
    assert expand(formula.text) == formula


def test_grouping_variables_are_excluded_from_dot():
    formula = expand("y ~ (a | g/h) + . - k")
    assert formula.labels == ["a", "b"]
    assert set(formula.names) == set(COLUMNS)
    term = formula.random_terms[0]
    assert term.has_intercept
    assert (term.slopes, term.grouping) == (((Name("a"),),), (Name("h"), Name("g")))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('y1 ~ num_range("Q5_", 1:2)', "y1 ~ Q5_1 + Q5_2"),
        ('y1 ~ num_range("Q6_", c(2, 1), width = 2)', "y1 ~ Q6_02 + Q6_01"),
        ('Q5_2 ~ starts_with("Q5_")', "Q5_2 ~ Q5_1 + Q5_10 + q5_3"),
        ('Q5_2 ~ num_range("Q5_", 1:2)', "Q5_2 ~ Q5_1"),
        ('y1 ~ starts_with("q", ignore.case = FALSE)', "y1 ~ q5_3"),
        ('y1 ~ starts_with("Q6")^2', "y1 ~ Q6_01 + Q6_02 + Q6_01:Q6_02"),
        ('y1 ~ y2 + Q6_01 - starts_with("Q6")', "y1 ~ y2 - Q6_01 - Q6_02"),
        ('cbind(starts_with("y"), log(Q5_1)) ~ Q5_2', "cbind(y1, y2, log(Q5_1)) ~ Q5_2"),
        ("y1 ~ Q5_1:Q5_10", "y1 ~ Q5_1:Q5_10"),
    ],
)
def test_selectors_expand_to_r_formula(text, expected):
    assert expand(text, SURVEY_COLUMNS, ("w",)).text == expected


def test_response_nodes():
    formula = expand("cbind(y, a) ~ .")
    assert formula.response_nodes == (Name("y"), Name("a"))
    assert formula.labels == ["b", "g", "h", "k"]
    assert expand("y ~ a").response_nodes == (Name("y"),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ a | g", "invalid position"),
        ("y ~ a:(1 | g)", "invalid position"),
        ("y ~ a - (1 | g)", "invalid position"),
        ("y ~ a + (0 | g)", "intercept or a slope"),
        ("y ~ a + (1 | g + h)", "crossed factors"),
        ("y ~ a + (1 | site)", "no column 'site'"),
        ("y ~ (1 | g)", "no predictors"),
        ("cbind() ~ a", "at least one response"),
        ('starts_with("y") ~ a', r"write cbind\("),
        ('y ~ starts_with("z")', "matches none"),
        ('y ~ num_range("a", c(1:999999, 1:999999))', "Too many constants"),
        ('y ~ num_range("a", 1:200000)', "no column 'a1'"),
        pytest.param("y ~ " + '"\\' * 90_000, "character 5", id="unclosed quotes"),
        ("y ~ starts_with(a)", "in quotes"),
        ('y ~ num_range("a", 1:3)', "no column 'a1'"),
    ],
)
def test_invalid_formula_is_rejected(text, message):
    with pytest.raises(RelimpError, match=message):
        expand(text)
