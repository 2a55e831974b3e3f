"""For verification suites: assertions against R, and Hypothesis strategies."""

from relimp_port.testing.assertions import assert_close, assert_matches_r
lazy from relimp_port.testing.strategies import Case, formula_cases, regression_cases

__all__ = ["Case", "assert_close", "assert_matches_r", "formula_cases", "regression_cases"]
