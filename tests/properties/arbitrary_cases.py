"""Strategies for tables, formulas and options, of which many are invalid."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import relimp_port as rp
from relimp_port.families.registry import FAMILIES
from relimp_port.metrics.registry import METRICS

COLUMN_NAMES = ["y", "a", "b", "c"]
EDGE_VALUES = [np.nan, np.inf, 0.0, -1.0, 1e300, 1e-300, 1e15, None, "n/a", "", True, [1], 1j]


class Case(NamedTuple):
    table: pd.DataFrame
    formula: str
    options: dict[str, Any]
    metric: str
    fold_count: int | str

    @property
    def has_monotone_statistic(self):
        statistic = self.options.get("statistic")
        return "|" not in self.formula and statistic != "adjusted_r2" and not callable(statistic)


def draw_rare_event(draw, denominator):
    return draw(st.integers(1, denominator)) == denominator


@st.composite
def draw_columns(draw, common_values, default_kind):
    rng, row_count = np.random.default_rng(draw(st.integers(0, 2**16))), len(common_values)
    normal = rng.normal(size=row_count)
    factories = {
        "normal": lambda: normal,
        "positive": lambda: np.exp(normal),
        "scaled": lambda: normal * 10.0 ** draw(st.integers(-200, 200)),
        "shifted": lambda: normal + 10.0 ** draw(st.integers(0, 18)),
        "binary": lambda: normal > draw(st.floats(0, 2)),
        "counts": lambda: pd.array(rng.integers(3, size=row_count), "Int32"),
        "constant": lambda: np.full(row_count, draw(st.sampled_from(EDGE_VALUES[:10]))),
        "text": lambda: rng.choice(["u", "v", "w"], row_count, p=[0.6, 0.35, 0.05]),
        "category": lambda: pd.Categorical(
            rng.integers(3, size=row_count), range(4), draw(st.booleans())
        ),
        "dates": lambda: pd.date_range("2020-01-01", periods=row_count),
        "collinear": lambda: common_values + normal * 10.0 ** -draw(st.integers(2, 20)),
        "incomplete": lambda: np.where(
            rng.random(row_count) < draw(st.floats(0, 1)), np.nan, normal
        ),
    }
    kind = draw(st.sampled_from(list(factories))) if draw_rare_event(draw, 3) else default_kind
    column = pd.Series(factories[kind]())
    if row_count and draw_rare_event(draw, 12):
        column = column.astype(object)
        column.iat[0] = draw(st.sampled_from(EDGE_VALUES))
    return column


@st.composite
def draw_tables(draw, option_columns, response_kind):
    row_count = draw(st.sampled_from([12, 5, 3, 1, 0])) if draw_rare_event(draw, 5) else 60
    common_values = np.random.default_rng(0).normal(size=row_count)
    kinds = dict.fromkeys(COLUMN_NAMES, "normal") | {"y": response_kind} | option_columns
    return pd.DataFrame({k: draw(draw_columns(common_values, kind)) for k, kind in kinds.items()})


def _combine_expressions(expressions):
    operators = st.sampled_from([*"+++*:-/^>&|,=", "==", "%in%"])
    functions = st.sampled_from(
        "I log sqrt scale poly factor offset c mean round ifelse relevel as.numeric eval".split()
        + "cbind cut interaction".split()
    )
    operations = st.tuples(expressions, operators, expressions).map(" ".join)
    calls = st.tuples(functions, expressions | operations)
    return operations | calls.map(lambda call: "{}({})".format(*call))


_atoms = st.sampled_from(
    [*COLUMN_NAMES[1:] * 6, "y", ".", "0", "1", "2", "'u'", "TRUE", "Inf", "undefined"]
)
_expressions = st.recursive(_atoms, _combine_expressions, max_leaves=5)
_arbitrary_formulas = st.one_of(
    _expressions.map("y ~ {}".format),
    st.tuples(_expressions, _expressions).map(" ~ ".join),
    st.text("yabc~+-*/:^()|`'\".,= 1I\\\n", max_size=12),
)
_MIXED_FORMULAS = ["y ~ a + b + (1 | g)", "y ~ a + b + (a | g)", "y ~ a + (1 | g) + (1 | c)"]


def count_terms(_table, terms):
    return len(terms) / 100


# Each option's values, and the default kinds of the columns that it names.
_OPTIONS = {
    "weights": (["w"], {"w": "positive"}),
    "always": ([["a"]], {}),
    "groups": ([{"ab": ["a", "b"]}], {}),
    "family": (list(FAMILIES), {}),
    "missing": (["pairwise", "em"], {"b": "incomplete"}),
    "by": (["s", ["s", "t"]], {"s": "binary", "t": "binary"}),
    "responses": ([["y", "z"]], {"z": "incomplete"}),
    "design": ([rp.SurveyDesign("g"), rp.SurveyDesign(strata="g")], {"g": "counts"}),
}
_RESPONSE_KINDS = {"binomial": "binary", "poisson": "counts", "ordinal": "counts"}


@st.composite
def draw_cases(draw):
    options, option_columns = {}, {}
    for name, (values, column_kinds) in _OPTIONS.items():
        if draw_rare_event(draw, 3 if name == "family" else 5):
            options[name] = draw(st.sampled_from(values))
            option_columns |= column_kinds
    if draw_rare_event(draw, 4):
        statistics = FAMILIES[options.get("family", "gaussian")].statistics
        options["statistic"] = draw(st.sampled_from([*(s.name for s in statistics), count_terms]))
    formula = draw(st.sampled_from(["y ~ a + b", "y ~ .", "y ~ a * b"]))
    if draw_rare_event(draw, 4):
        formula = draw(_arbitrary_formulas)
    elif draw_rare_event(draw, 8):
        formula, option_columns["g"] = draw(st.sampled_from(_MIXED_FORMULAS)), "counts"
    if "responses" in options:
        formula = formula.removeprefix("y ")
    table = draw(draw_tables(option_columns, _RESPONSE_KINDS.get(options.get("family"), "normal")))
    metric = draw(st.sampled_from(list(METRICS))) if draw(st.booleans()) else "lmg"
    return Case(table, formula, options, metric, draw(st.sampled_from([3, "loo"])))
