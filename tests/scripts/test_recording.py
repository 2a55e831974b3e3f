"""Scripts run as under Rscript, and their calls are found wherever they are."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

import relimp_port as rp
from relimp_port import limits
from relimp_port.parity.scripts.recording import record_script

pytestmark = pytest.mark.r


def list_verdicts(result):
    return [(Path(call.file).name, call.line, call.verdict) for call in result.calls]


def test_calls_are_found_with_their_lines(write_script):
    Path("helper.R").write_text("# A sourced file.\nrelweights(fit)\n")
    result = rp.verify_script(
        write_script("""
        fit <- lm(mpg ~ wt + hp, mtcars)
        for (k in 2:3) shrinkage(fit, k)
        both <- list(relweights(fit),
                     relweights(update(fit, . ~ . + drat)))
        invisible(lapply(list(fit), relweights))
        do.call("rel_weight", list("wt", "mpg", c("wt", "hp"), mtcars))
        source("helper.R")
        local({
          shared <- relweights
          relweights <- function(fit) { on.exit(NULL); fit <- shared(fit); return(fit) }
          relweights(fit)
        })
        parallel::mclapply(1:2, function(i) relweights(fit), mc.cores = 2)
        """)
    )
    lines = [3, 3, 4, 5, 6, 7, 2, 11, 12, 14, 14]
    files = ["script.R"] * 6 + ["helper.R"] + ["script.R"] * 4
    assert list_verdicts(result) == list(zip(files, lines, ["agreed"] * 11, strict=True))
    assert result.calls[1].iteration == {"k": "3"}


def test_recording_changes_no_result_or_random_number(write_script, each_bridge):
    script = write_script("""
        set.seed(5)
        c <- function(...) base::c(...)
        names <- "a variable that masks a base function"
        sink(commandArgs(trailingOnly = TRUE)[1])
        shrinkage(lm(mpg ~ wt + rnorm(30), mtcars[sample(32, 30), ]), k = sample(3:5, 1))
        relweights(lm(mtcars$mpg ~ mtcars[, 4] + besselJ(mtcars$wt, 1)))
        print(withVisible(shrinkage(lm(mpg ~ wt, mtcars)))$visible)
        print(list(runif(2), sys.nframe(), interactive(), ls()))
        print(grep("--file", commandArgs(), value = TRUE))
        plot(1)
        """)
    result = rp.verify_script(script, arguments=["recorded.txt"])
    assert not Path("Rplots.pdf").exists()
    subprocess.run(["Rscript", script, "plain.txt"], check=True, capture_output=True)
    assert Path("recorded.txt").read_text() == Path("plain.txt").read_text()
    assert (result.status, len(result.calls)) == (0, 3)


@pytest.mark.parametrize(
    ("code", "line", "message"),
    [
        ("fail <- function() {\n  stop('no data')\n}\nfail()", 4, "no data"),
        ("x <- c(1,\n  2 3)", 4, "unexpected numeric constant"),
        ("quit(status = 3)", 3, "status = 3"),
        ("tools::pskill(Sys.getpid(), tools::SIGKILL)", 3, "exited with status -9"),
    ],
)
def test_stopped_script_reports_line_and_earlier_calls(write_script, code, line, message):
    result = rp.verify_script(write_script(f"relweights(lm(mpg ~ wt + hp, mtcars))\n{code}"))
    assert list_verdicts(result) == [("script.R", 2, "agreed")]
    assert (result.status, bool(result), result.error.line) == (2, False, line)
    assert message in result.error.message
    assert f"stopped at line {line}" in str(result)


def test_caught_error_and_successful_quit_do_not_fail(write_script):
    result = rp.verify_script(
        write_script("""
        try(relweights(lm(mpg ~ wt + factor(cyl), mtcars)))
        relweights(lm(mpg ~ wt + hp, mtcars))
        quit("no")
        stop("unreachable")
        """)
    )
    assert [call.verdict for call in result.calls] == ["not checked", "agreed"]
    assert result.passed


def test_loop_stores_each_column_once(write_script):
    script = write_script("for (i in 1:50) relweights(lm(rnorm(32) ~ wt + hp, mtcars))")
    calls = list(record_script(Path(script), []).iterate_calls())
    variables = [variable for event, _ in calls for variable in event["models"][0]["variables"]]
    assert len({json.dumps(variable["columns"]) for variable in variables}) == 50 + 2


@pytest.mark.parametrize(
    ("limit", "message"), [("SCRIPT_CALLS", "recorded calls"), ("SCRIPT_VALUES", "values")]
)
def test_endless_loop_stops_at_limit(write_script, monkeypatch, limit, message):
    monkeypatch.setattr(limits, limit, 20)
    with pytest.raises(rp.RelimpError, match=message):
        rp.verify_script(write_script("repeat relweights(lm(mpg ~ wt + hp, mtcars))"))


@pytest.mark.parametrize(
    ("script", "options", "message"),
    [
        ("absent.R", {}, "`script`"),
        (3, {}, "`script`"),
        (__file__, {"arguments": "a"}, "`arguments`"),
    ],
)
def test_invalid_arguments_are_named(script, options, message):
    with pytest.raises(rp.RelimpError, match=message):
        rp.verify_script(script, **options)


def test_call_on_socket_cluster_is_not_a_pass(write_script):
    result = rp.verify_script(
        write_script("""
        relweights(lm(mpg ~ wt + hp, mtcars))
        cluster <- parallel::makeCluster(1)
        parallel::clusterEvalQ(cluster, { source("functions.R"); relweights(lm(swiss)) })
        parallel::stopCluster(cluster)
        """)
    )
    assert list_verdicts(result) == [("script.R", 2, "agreed"), ("script.R", 4, "not checked")]
    assert result.status == 2


def test_saved_files_equal_those_of_rscript(write_script):
    script = write_script("""
        rm(rel_weight)
        build <- function() { shrinkage <- function(fit) 1; list(shrinkage, y ~ x) }
        nested <- build()
        invisible(relweights(lm(mpg ~ wt + hp, mtcars)))
        prefix <- commandArgs(trailingOnly = TRUE)
        dump(c("relweights", "build"), paste0(prefix, ".dump"))
        saveRDS(nested, paste0(prefix, ".rds"), compress = FALSE)
        save(shrinkage, build, file = paste0(prefix, ".rda"), compress = FALSE)
        save.image("image.RData", compress = FALSE)
        file.rename("image.RData", paste0(prefix, ".RData"))
        relweights(lm(mpg ~ wt + hp, mtcars))
        """)
    result = rp.verify_script(script, arguments=["recorded"])
    assert [call.verdict for call in result.calls] == ["agreed"] * 2
    environment = os.environ | {"R_ENABLE_JIT": "0"}
    subprocess.run(["Rscript", script, "plain"], check=True, capture_output=True, env=environment)
    assert Path("recorded.dump").read_text() == Path("plain.dump").read_text()
    for suffix in (".rds", ".rda", ".RData"):
        content = Path(f"recorded{suffix}").read_bytes()
        assert not re.search(b"relimp|run_wrapper|srcfile", content)
    comparison = """
        read <- function(path) mget(sort(setdiff(load(path), "prefix")))
        stopifnot(all.equal(read("recorded.RData"), read("plain.RData")))
        load("recorded.RData")
        stopifnot(all.equal(sum(relweights(lm(mpg ~ wt + hp, mtcars))), 100))
        """
    subprocess.run(["Rscript", "-"], input=comparison, text=True, check=True)


def test_functions_from_files_are_recorded_or_reported(write_script):
    result = rp.verify_script(
        write_script("""
        fit <- lm(mpg ~ wt + hp, mtcars); save(relweights, file = "saved.rda"); rm(relweights)
        (function() { load("saved.rda"); relweights(fit) })()
        (function() { eval(parse("functions.R")); relweights(fit) })()
        { attach("saved.rda"); relweights(fit) }
        helpers <- list(relweights = function(fit) c(50, 50))
        if (FALSE) helpers$relweights(fit)
        print(helpers$relweights(fit))
        """)
    )
    expected = [(3, "agreed"), (4, "agreed"), (5, "agreed"), (8, "not checked")]
    assert [(call.line, call.verdict) for call in result.calls] == expected
    assert result.status == 2
