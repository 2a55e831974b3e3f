"""`verify` must detect injected faults, and accept only differences that the input triggers."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import r_reference
import relimp_port as rp
from relimp_port.metrics import lmg
from relimp_port.testing import assert_close, assert_matches_r
from tests import datasets

pytestmark = pytest.mark.r

CORRECT_SOURCE = (datasets.ROOT / "r_reference/R/published.R").read_text("utf-8")
# Like the published listing, this reads the model frame and only prints its result.
PRINTING_SOURCE = """
shrinkage <- function(fit, k = 10) {
  columns <- as.matrix(fit$model)
  predictions <- bootstrap::crossval(columns[, -1], columns[, 1], lsfit,
                              function(f, x) cbind(1, x) %*% coef(f), ngroup = k)$cv.fit
  before <- cor(columns[, 1], fitted(fit))^2
  after <- cor(columns[, 1], predictions)^2 + FAULT
  cat("Original:", before, "\\n"); cat(k, "-fold cross-validated:", after, "\\n")
  cat("Change:", before - after, "\\n")
}
"""


@pytest.fixture
def verify_source(tmp_path):
    def run_verify(code, formula, table, **options):
        (tmp_path / "mine.R").write_text(code)
        return rp.verify(formula, table, r_source=tmp_path / "mine.R", seed=1, b=5, **options)

    return run_verify


def list_functions(verdict, result):
    return set(result.to_frame().query("verdict == @verdict")["function"])


@pytest.mark.parametrize(
    ("correct", "faulty", "function"),
    [
        ("length(others):0", "0:length(others)", "rel_weight"),
        ("100 * raw", "100.000001 * raw", "relweights"),
        ("ngroup = k", "ngroup = k + 1", "shrinkage"),
        ("x <- cbind(1, design$x)", "stop('broken')", "shrinkage"),
    ],
)
def test_fault_in_r_function_is_detected(verify_source, states, correct, faulty, function):
    assert verify_source(CORRECT_SOURCE, "Murder ~ .", states).status == 0
    result = verify_source(CORRECT_SOURCE.replace(correct, faulty), "Murder ~ .", states)
    assert (result.status, list_functions("differed", result)) == (1, {function})
    assert not result


def test_fault_in_python_is_detected(monkeypatch, states):
    correct = lmg.compute_lmg_by_position
    monkeypatch.setattr(
        lmg, "compute_lmg_by_position", lambda *arguments: correct(*arguments) * (1 + 1e-8)
    )
    with pytest.raises(AssertionError, match=r"largest difference is in .*Illiteracy"):
        assert_matches_r("Murder ~ .", states, b=5, seed=1)


@pytest.mark.parametrize(
    ("formula", "options", "reason"),
    [
        ("mpg ~ wt * hp", {}, "omits an interaction"),
        ("mpg ~ wt + hp", {"weights": "carb"}, "the weights"),
    ],
)
def test_known_difference_does_not_mask_fault(verify_source, cars, formula, options, reason):
    result = verify_source(PRINTING_SOURCE.replace("FAULT", "0"), formula, cars, **options)
    assert result.passed
    assert reason in str(result)
    assert (
        verify_source(PRINTING_SOURCE.replace("FAULT", "1e-6"), formula, cars, **options).status
        == 1
    )


def test_known_difference_requires_trigger(verify_source, states):
    result = verify_source(PRINTING_SOURCE.replace("FAULT", "0"), "Murder ~ .", states)
    assert result.passed
    assert not list_functions("deliberate", result)
    assert {"rel_weight", "relweights"} <= list_functions("not checked", result)


def test_negative_r2_cv_is_deliberate():
    noise = pd.DataFrame(np.random.default_rng(5).normal(size=(30, 2)), columns=["y", "x"])
    result = rp.verify("y ~ x", noise, k=30, b=5, seed=1)
    assert rp.shrinkage("y ~ x", noise, k=30).r2_cv < 0
    assert result.passed
    assert "loses the sign" in str(result)


def test_no_checks_returns_status_2(verify_source, cars):
    assert (
        verify_source(
            CORRECT_SOURCE[: CORRECT_SOURCE.index("# Johnson")], "mpg ~ wt * hp", cars
        ).status
        == 2
    )
    with pytest.raises(rp.RelimpError, match="defines none"):
        verify_source("x <- 1", "mpg ~ wt", cars)
    with pytest.raises(rp.RelimpError, match="R could not run"):
        verify_source("x <- (", "mpg ~ wt", cars)


def test_record_script_reproduces_r_values_and_escapes_names(tmp_path, states):
    names = ["y", '");stop("ran', "`<b>\\", "</pre>$x$", "=1+1 身長"]
    result = rp.verify(states.set_axis(names, axis=1), b=5, seed=1)
    result.save(tmp_path / "record.json", include_data=True)
    result.save(tmp_path / "record.html")
    record = json.loads((tmp_path / "record.json").read_text())
    assert (record["status"], len(record["data_sha256"])) == (0, 64)
    assert {"R", "relimp_port"} <= set(record["versions"])
    assert "<b>" not in (tmp_path / "record.html").read_text()
    (tmp_path / "script.R").write_text(record["script"])
    rscript = shutil.which("Rscript") or shutil.which("Rscript", path=f"{sys.prefix}/bin")
    process = subprocess.run(
        [rscript, tmp_path / "script.R"], capture_output=True, text=True, check=True, cwd=tmp_path
    )
    assert f"{record['checks'][2]['r']:.13f}"[:-1] in process.stdout


@pytest.fixture(params=["rpy2", "Rscript"])
def bridge(request, monkeypatch):
    if request.param == "Rscript":
        monkeypatch.setattr(r_reference.bridge, "_workers", {})
        monkeypatch.setattr(r_reference.bridge, "find_spec", lambda name: None)
    assert r_reference.get_bridge_name().startswith(request.param)


@pytest.mark.usefixtures("bridge")
def test_r_output_and_errors_do_not_affect_later_requests():
    assert r_reference.evaluate("cat('no line end'); c(a = 1/3, b = -Inf, c = NaN)") == {
        "a": 1 / 3,
        "b": -np.inf,
        "c": None,
    }
    with pytest.raises(r_reference.RError, match='a "cause"'):
        r_reference.evaluate("""stop('a "cause"')""")
    with pytest.raises(r_reference.RError):
        r_reference.evaluate("quit('no')")
    assert rp.verify("mpg ~ wt + hp", datasets.load_fixture("mtcars"), b=5, seed=1).passed


@pytest.mark.usefixtures("bridge")
def test_values_round_trip_through_bridge():
    table = pd.DataFrame(
        {"big": [2**40, 1], "f": pd.Categorical([3, None], [3, 1]), "t": ["é\n'", None]}
    )
    result = r_reference.evaluate(
        f"d <- {r_reference.to_r(table)}; list(d$big, levels(d$f), as.integer(d$f), d$t)"
    )
    assert result == [[2**40, 1], ["3", "1"], [1, None], ["é\n'", None]]


def test_assert_close_rejects_nan_and_empty_input():
    for actual, expected in [([np.nan], [1.0]), ([], []), ([1.0], [1.0, 1.0])]:
        with pytest.raises(AssertionError):
            assert_close(actual, expected)
