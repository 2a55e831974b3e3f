"""The R process is isolated from the working directory, except where a program needs it."""

import pytest

import r_reference
import relimp_port as rp
from tests import datasets

pytestmark = [pytest.mark.r, pytest.mark.usefixtures("each_bridge")]


def test_rprofile_and_rdata_do_not_change_verify(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    r_reference.run_program(
        "lm.wfit <- function(...) stop('restored'); save(lm.wfit, file='.RData')"
    )
    (tmp_path / ".Rprofile").write_text("cov.wt <- function(...) stop('profile')\n")
    assert rp.verify("mpg ~ wt + hp", datasets.load_fixture("mtcars"), b=5, seed=1).passed
    code = "ls(globalenv())"
    assert r_reference.evaluate(code) == []
    assert r_reference.run_program(code) == ["cov.wt"]


def test_process_exit_reports_status():
    with pytest.raises(r_reference.RError, match="exited with status 3"):
        r_reference.run_program("readLines(file('stdin')); quit('no', 3)")
