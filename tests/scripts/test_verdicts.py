"""A fault fails, and a difference is deliberate only if its known cause reproduces R's result."""

import json
from pathlib import Path

import pytest

import relimp_port as rp
from relimp_port.cli.main import run
from tests.scripts.sources import EXAMPLE_FUNCTIONS, EXAMPLE_SCRIPT

pytestmark = pytest.mark.r

# Each call, and a part of the reason for its deliberate difference.
KNOWN_DIFFERENCES = {
    "relweights(lm(mpg ~ wt * hp, mtcars))": "model frame",
    "relweights(lm(mpg ~ wt + hp, mtcars, weights = carb))": "model frame",
    "set.seed(3); shrinkage(lm(rnorm(30) ~ rnorm(30, 1)), 15)": "sign",
    "rel_weight('x1', 'y', c('x1', 'x10', 'z'), na.omit(air))": "pattern",
    "rel_weight('z', 'y', c('x1', 'z'), air)": "incomplete rows",
    "FirstYearGPA <- na.omit(air); rel_weight('z', 'y', c('x1', 'z'), air[1:50, ])": "global",
}
KNOWN_DIFFERENCES_CODE = "\n".join(
    ["air <- setNames(airquality[1:4], c('y', 'x1', 'x10', 'z'))", *KNOWN_DIFFERENCES]
)


def test_planted_fault_exits_with_1_and_lists_each_value(tmp_path, capsys):
    script = tmp_path / "faulty.R"
    script.write_text(EXAMPLE_SCRIPT.read_text().replace("100 * shares", "100.000001 * shares"))
    assert run(["verify", str(script), "-o", str(tmp_path / "record.json")]) == 1
    output = capsys.readouterr().out
    assert "3 differed, 1 agreed" in output
    assert output.count("weights[") == 9
    assert "response = qsec" in output
    assert json.loads((tmp_path / "record.json").read_text())["status"] == 1


def test_script_without_calls_exits_with_2(write_script, capsys):
    assert run(["verify", write_script("summary(lm(mpg ~ wt, mtcars))")]) == 2
    assert "NOTHING was checked" in capsys.readouterr().out


def test_known_differences_are_deliberate(write_script):
    result = rp.verify_script(write_script(KNOWN_DIFFERENCES_CODE))
    for call, reason in zip(result.calls, KNOWN_DIFFERENCES.values(), strict=True):
        assert call.verdict == "deliberate"
        assert reason in call.reason
    assert result.passed


def test_known_differences_hide_no_fault(write_script):
    Path("functions.R").write_text(
        EXAMPLE_FUNCTIONS.replace("100 * shares", "100.001 * shares")
        .replace("predicted)^2", "predicted)^2 + 1e-5")
        .replace("mean(sapply", "1e-7 + mean(sapply")
    )
    result = rp.verify_script(write_script(KNOWN_DIFFERENCES_CODE))
    assert [call.verdict for call in result.calls] == ["differed"] * len(KNOWN_DIFFERENCES)


def test_printed_and_returned_layouts(write_script):
    layouts = {
        "print(round(w, 2))": "agreed",
        "{ print(round(rev(w), 2)); NULL }": "agreed",
        "{ print(cbind(Weights = signif(w, 4))); NULL }": "agreed",
        "message(sprintf('%s: %.1f%%\\n', names(w), w))": "agreed",
        "message(sprintf('%s: %.1f%%\\n', names(w), w + 0.1))": "differed",
        "data.frame(Weights = sort(w))": "agreed",
        "data.frame(name = names(w), weight = unname(w))": "agreed",
        "unname(w)": "agreed",
        "rev(unname(w))": "differed",
        "w[-1]": "differed",
        "'finished'": "not checked",
    }
    lines = [f"relweights <- function(fit) {body}; relweights(fit)" for body in layouts]
    setup = "fit <- lm(mpg ~ wt + hp + drat, mtcars); w <- relweights(fit)"
    result = rp.verify_script(write_script("\n".join([setup, *lines])))
    assert [call.verdict for call in result.calls[1:]] == list(layouts.values())


def test_unseeded_draws_replay_and_other_generators_do_not_pass(write_script):
    result = rp.verify_script(
        write_script("""
        fit <- lm(mpg ~ wt + hp, mtcars)
        rm(.Random.seed); shrinkage(fit)
        RNGkind(sample.kind = "Rounding"); shrinkage(fit)
        RNGkind("L'Ecuyer-CMRG"); shrinkage(fit)
        """)
    )
    assert [call.verdict for call in result.calls] == ["agreed", "agreed", "not checked"]
    assert result.status == 2
    assert result.to_frame()["line"].tolist() == [3, 4, 5]
    assert result.plot().get_xlabel() == "calls"


@pytest.mark.parametrize(("error", "verdict"), [(0, "agreed"), (0.001, "differed")])
def test_printed_numbers_are_compared_to_digits_shown(write_script, error, verdict):
    Path("functions.R").write_text(
        EXAMPLE_FUNCTIONS.replace("Cross-validated R", "Cross-validated (k = 10) R").replace(
            "predicted)^2", f"predicted)^2 + {error}"
        )
    )
    script = write_script("options(digits = 3, OutDec = ','); shrinkage(lm(mpg ~ wt, mtcars))")
    (call,) = rp.verify_script(script).calls
    assert (call.verdict, call.quantity_count) == (verdict, 2)


def test_seed_set_inside_shrinkage_is_replayed(write_script):
    Path("functions.R").write_text(EXAMPLE_FUNCTIONS.replace("k = 10) {", "k = 10) { set.seed(9)"))
    (call,) = rp.verify_script(write_script("shrinkage(lm(mpg ~ wt + hp, mtcars))")).calls
    assert call.verdict == "agreed"


def test_every_recognized_number_of_relweights_is_compared(write_script):
    layouts = {
        "list(r2 = r2, weights = round(w, 2))": "agreed",
        "list(r2 = sqrt(r2), weights = w)": "differed",
        "c(w, R2 = r2)": "agreed",
        "{ cat('R-square =', r2, '\\n'); w }": "agreed",
        "{ cat('R-square =', sqrt(r2), '\\n'); w }": "differed",
        "{ cat(sprintf('R2: %.1f%%\\n', 100 * r2)); w }": "agreed",
        "{ print(summary(fit)); print(cor(fit$model)); w }": "agreed",
        "{ print(setNames(rev(w), names(w))); w }": "differed",
        "data.frame(Variable = names(w), Raw = raw, Rescaled = w)": "agreed",
        "data.frame(Variable = names(w), Weights = w, Raw = 2 * raw)": "differed",
        "{ print(data.frame(Name = names(w), Percent = w, Raw = raw)); NULL }": "agreed",
        "{ print(data.frame(Raw = 2 * raw, Percent = w)); NULL }": "differed",
        "w / 100": "agreed",
        "w / 101": "differed",
        "list(r2 = r2)": "not checked",
        "list(weights = w, beta = coef(fit)[-1])": "agreed",
    }
    setup = """
        fit <- lm(mpg ~ wt + hp + drat, mtcars); w <- relweights(fit)
        r2 <- summary(fit)$r.squared; raw <- w * r2 / 100
        """
    lines = [f"relweights <- function(fit) {body}; relweights(fit)" for body in layouts]
    calls = rp.verify_script(write_script("\n".join([setup, *lines]))).calls[1:]
    assert {body: call.verdict for body, call in zip(layouts, calls, strict=True)} == layouts
    assert calls[0].reason == ""
    assert calls[-1].reason == "Part of the result was not checked: returned `beta`."
