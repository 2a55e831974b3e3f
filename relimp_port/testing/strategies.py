"""Hypothesis strategies for data sets and models."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from relimp_port.formula.syntax import quote_name

try:
    from hypothesis import strategies as st
except ModuleNotFoundError as error:
    error.add_note("These strategies need the testing extra: pip install hypothesis")
    raise

_SPECIAL_NAMES = [
    "x1",
    "x10",
    "a.b",
    "my var",
    "größe",
    "2nd",
    "a+b",
    "<b>",
    "$x$",
    "=1+1",
    "身長",
    "if",
]
_TERM_EXPRESSIONS = [
    "a", "b", "c.d", "`e f`", "f", "g", "o", "flag", "log(c.d)", "sqrt(c.d)", "exp(a/4)", "I(b^2)",
    "I(a * b)", "scale(b)", "poly(c.d, 2)", "factor(k)", "I(a > 0)", "I(-b^3 + 1/c.d)",
    'I(f == "mid" | b <= 0)', "log(c.d + 1, base = 2)", "I(k^2)", "I(k%%2)", "I(k %in% c(1, 3))",
]  # fmt: skip


@dataclass(frozen=True, eq=False)
class Case:
    """A generated table, with the response first, and a formula for it."""

    formula: str
    data: pd.DataFrame

    @property
    def response(self) -> str:
        return str(self.data.columns[0])

    @property
    def predictors(self) -> list[str]:
        return list(self.data.columns[1:])


def _create_generator_strategy() -> st.SearchStrategy[np.random.Generator]:
    return st.integers(0, 2**32 - 1).map(np.random.default_rng)


@st.composite
def regression_cases(
    draw: st.DrawFn,
    *,
    min_predictors: int = 1,
    max_predictors: int = 5,
    max_rows: int = 80,
    scales: bool = True,
    awkward_names: bool = True,
    missing: bool = True,
) -> Case:
    """Generate numeric data sets that vary in size, correlation, scale, names and missing values.

    Examples
    --------
    >>> from hypothesis import given
    >>> import relimp_port as rp
    >>> from relimp_port.testing import assert_close, regression_cases
    >>> @given(regression_cases())
    ... def test_shares_sum_to_r2(case):
    ...     result = rp.calc_relimp(case.formula, case.data)
    ...     assert_close(result.lmg.sum(), result.r2)
    >>> test_shares_sum_to_r2()
    """
    predictor_count = draw(st.integers(min_predictors, max_predictors))
    generator, column_count = draw(_create_generator_strategy()), predictor_count + 1
    min_row_count = 3 * predictor_count + 20
    row_count = draw(st.integers(min_row_count, max(max_rows, min_row_count)))
    correlation = draw(st.floats(0, 0.95))
    latent = generator.normal(size=(row_count, 1)) * generator.choice([-1, 1], predictor_count)
    noise = generator.normal(size=(row_count, predictor_count))
    x = np.sqrt(correlation) * latent + np.sqrt(1 - correlation) * noise
    signal = draw(st.floats(0, 2)) * x @ generator.normal(size=predictor_count)
    values = np.c_[signal + generator.normal(size=row_count), x]
    if scales:
        exponents = draw(st.lists(st.integers(-6, 6), min_size=column_count, max_size=column_count))
        values = (values + generator.uniform(-20, 20, column_count)) * 10.0 ** np.array(exponents)
    if missing:
        missing_count = draw(st.integers(0, 5))
        rows = generator.integers(row_count, size=missing_count)
        values[rows, generator.integers(column_count, size=missing_count)] = np.nan
    names = ["y", *(f"p{index:03d}" for index in range(predictor_count))]
    if awkward_names and draw(st.booleans()):
        names = [*draw(st.permutations(_SPECIAL_NAMES)), *names][:column_count]
    formula = f"{quote_name(names[0])} ~ {' + '.join(map(quote_name, names[1:]))}"
    return Case(formula, pd.DataFrame(values, columns=names))


@st.composite
def formula_cases(draw: st.DrawFn, *, max_leaves: int = 4) -> Case:
    """Generate R formulas with operators, transforms and factors, and a table for them.

    The design may have dependent columns, and `-` may leave no term at all.
    """
    generator, row_count = draw(_create_generator_strategy()), 400

    def draw_factor(levels: list[str], ordered: bool = False) -> pd.Categorical:
        return pd.Categorical(generator.choice(levels, row_count), levels, ordered)

    columns = {name: generator.normal(size=row_count) for name in ("y", "a", "b", "e f")}
    data = pd.DataFrame(columns | {"c.d": generator.uniform(0.5, 4, row_count)}).assign(
        f=draw_factor(["low", "mid", "high"]),
        g=generator.choice(["u", "v"], row_count),
        o=draw_factor(["small", "medium", "large"], ordered=True),
        flag=generator.random(row_count) < 0.5,
        k=generator.integers(1, 4, row_count),
    )
    data["y"] += data["a"] * (1 + data["flag"]) + data["k"] / 2
    data.loc[: draw(st.integers(-1, 3)), "a"] = np.nan

    def combine_terms(parts: st.SearchStrategy[str]) -> st.SearchStrategy[str]:
        operators = st.sampled_from([" + ", " + ", " * ", ":", " - ", "/"])
        expressions = st.tuples(parts, operators, parts).map("".join)
        return expressions | expressions.map("({})".format) | expressions.map("({})^2".format)

    right_side = draw(
        st.recursive(st.sampled_from(_TERM_EXPRESSIONS), combine_terms, max_leaves=max_leaves)
    )
    prefix = draw(
        st.sampled_from(["y ~ ", "y ~ ", "y ~ offset(b/2) + ", "exp(y/9) ~ ", "y ~ . - k + "])
    )
    return Case(prefix + right_side, data)
