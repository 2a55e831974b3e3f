"""R code that the script tests share."""

from tests.datasets import FIXTURES

EXAMPLE_SCRIPT = FIXTURES / "analysis.R"
# Like the published listing, this `rel_weight` matches names as patterns, leaves incomplete rows
# to each fit, and prefers a global FirstYearGPA to `dt`.
EXAMPLE_FUNCTIONS = (
    EXAMPLE_SCRIPT.read_text("utf-8").partition("cars <-")[0]
    + """
rel_weight <- function(xvar, yvar, vars, dt) {
  table <- if (exists("FirstYearGPA")) FirstYearGPA else dt
  get_r2 <- function(names) summary(lm(reformulate(c("1", names), yvar), table))$r.squared
  sapply(rev(seq_along(vars)), function(size) {
    has_xvar <- function(names) if (size == 1) names == xvar else any(grepl(xvar, names))
    subsets <- Filter(has_xvar, combn(vars, size, simplify = FALSE))
    mean(sapply(subsets, function(names) get_r2(names) - get_r2(setdiff(names, xvar))))
  })
}
"""
)
