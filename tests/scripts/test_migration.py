"""A migrated analysis reproduces R's answers, reads well, and replaces no file."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import relimp_port as rp
from r_reference import to_r
from relimp_port.cli.main import run
from tests.scripts.sources import EXAMPLE_SCRIPT

pytestmark = pytest.mark.r


def migrate_and_check(script):
    """Return the source of analysis.py, after checking its results against R's answers."""
    migration = rp.migrate_script(script, "output")
    assert migration.verification.passed, migration
    results = runpy.run_path("output/analysis.py", run_name="__main__")
    answers = rp.load_r_answers("output/r_answers.json")
    for name, answer in answers.items():
        answer.assert_matches(results[name])
    recorded_count = sum(len(answer.answers) for answer in answers.values())
    assert recorded_count == len(migration.verification.calls)
    return Path("output/analysis.py").read_text("utf-8")


def test_generated_tests_need_no_r_and_detect_an_edit(tmp_path, capsys):
    assert run(["migrate", str(EXAMPLE_SCRIPT), "-o", str(tmp_path)]) == 0
    assert "Data preparation is not translated" in capsys.readouterr().out
    analysis = tmp_path / "analysis.py"
    analysis.write_text(analysis.read_text().replace("seed=1", "seed=2"))
    process = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload", "test_parity.py"],
        cwd=tmp_path,
        env=os.environ | {"R_HOME": str(tmp_path / "absent")},
        capture_output=True,
        text=True,
    )
    assert "1 failed, 1 passed" in process.stdout
    assert "analysis.R, line 26: r2_cv is" in process.stdout


def test_loops_become_many_model_calls(write_script):
    source = migrate_and_check(
        write_script("""
        for (y in c("mpg", "qsec")) few <- relweights(lm(mtcars[[y]] ~ wt + hp, mtcars))
        for (i in 1:200) permuted <- relweights(lm(sample(mpg) ~ wt + hp, mtcars))
        for (gear in 3:5) grouped <- relweights(lm(mpg ~ wt + hp, mtcars[mtcars$gear == gear, ]))
        for (i in 1:20) noisy <- relweights(lm(mpg ~ wt + hp + rnorm(32), mtcars))
        for (y in c("Ozone", "Solar.R")) gaps <- relweights(lm(get(y) ~ Wind + Temp, airquality))
        """)
    )
    assert 'few = rp.relweights("cbind(mpg, qsec) ~ wt + hp", mtcars)' in source
    assert "permuted = rp.relweights(responses, predictor_table)" in source
    assert all(f'by="{name}"' in source for name in ("gear", "i", "y"))
    assert " for " not in source
    cell_count = sum(pd.read_parquet(path).size for path in Path("output/data").iterdir())
    assert cell_count < 32 * (200 + 3 * 20) + 2000


def test_other_loops_stay_loops(write_script):
    source = migrate_and_check(
        write_script("""
        fit <- lm(mpg ~ wt + hp, mtcars)
        set.seed(-7)
        for (i in 1:30) shrinkage(fit)
        for (am in 0:1) shrinkage(lm(mpg ~ wt + hp, mtcars[mtcars$am == am, ]), 4)
        for (seed in 1:15) { set.seed(seed); shrinkage(fit, k = seed + 1) }
        for (i in 1:3) shrinkage(lm(mpg ~ wt, mtcars[sample(32, 30), ]))
        for (f in c("mpg ~ wt + hp", "qsec ~ wt + drat")) relweights(lm(f, mtcars))
        for (i in 1:2) for (d in list(swiss, trees)) relweights(lm(d))
        for (d in list(swiss, trees, stackloss, attitude, rock, longley)) relweights(lm(d))
        sapply(c("wt", "hp"), rel_weight, "mpg", c("wt", "hp"), mtcars)
        relweights(lm(mpg ~ wt * hp, mtcars))
        """)
    )
    assert source.count("rp.RandomStream(-7)") == 1
    assert "seed=stream) for _ in range(30)]" in source
    assert source.count("rp.shrinkage(") == 4
    assert "# Differs from R: The listing takes the model frame" in source


def test_names_stay_text(write_script):
    names = to_r(['"""); raise SystemExit #', "a`b\\{x}", "身長'"])
    script = write_script(
        f"`../import os` <- setNames(mtcars[c(1, 4, 6)], {names})\n"
        f"class <- relweights(lm(reformulate('.', as.name({names}[1])), `../import os`))"
    )
    renamed = Path(script).rename('a\nraise SystemExit # """.R')
    assert "weights = rp.relweights(" in migrate_and_check(renamed)
    assert os.listdir("output/data") == ["import_os.parquet"]


@pytest.mark.parametrize("name", ["analysis.py", "test_parity.py", "r_answers.json", "data"])
def test_existing_file_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(rp.RelimpError, match=f"already has '{name}'"):
        rp.migrate_script(EXAMPLE_SCRIPT, tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_stopped_script_writes_nothing(write_script):
    script = write_script("relweights(lm(mpg ~ wt + hp, mtcars))\nstop('no data')")
    with pytest.raises(rp.RelimpError, match="stopped at line 3: no data"):
        rp.migrate_script(script, "output")
    assert not Path("output").exists()


def test_loop_variables_are_keys_and_callers_are_separate(write_script):
    source = migrate_and_check(
        write_script("""
        analyze <- function(y, rows) relweights(lm(get(y) ~ wt + hp, mtcars[rows, ]))
        for (y in c("mpg", "qsec")) for (am in 0:1) analyze(y, mtcars$am == am)
        for (gear in 3:4) analyze("mpg", mtcars$gear == gear)
        """)
    )
    answers = rp.load_r_answers("output/r_answers.json").values()
    assert [[answer.key for answer in each.answers] for each in answers] == [
        ["mpg, 0", "mpg, 1", "qsec, 0", "qsec, 1"],
        ["3", "4"],
    ]
    assert 'by="y_am"' in source
    assert "line 2, from line 4 of the script" in source
