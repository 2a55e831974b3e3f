from textwrap import dedent

import pytest

import r_reference
from tests.scripts.sources import EXAMPLE_FUNCTIONS


@pytest.fixture(params=["rpy2", "Rscript"])
def each_bridge(request, monkeypatch):
    """Run a test once for each bridge, with no worker process carried over."""
    workers = {}
    monkeypatch.setattr(r_reference.bridge, "_workers", workers)
    if request.param == "Rscript":
        monkeypatch.setattr(r_reference.bridge, "find_spec", lambda name: None)
    yield
    for worker in workers.values():
        worker.close()


@pytest.fixture
def write_script(tmp_path, monkeypatch):
    """Return a function that writes script.R. Line 1 loads three functions and sets a seed."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "functions.R").write_text(EXAMPLE_FUNCTIONS)

    def write(code):
        (tmp_path / "script.R").write_text(
            f'source("functions.R"); set.seed(1)\n{dedent(code).strip()}\n'
        )
        return "script.R"

    return write
