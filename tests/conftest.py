from functools import cache
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

import r_reference
from tests import datasets

matplotlib.use("Agg")

_SHARED_SETTINGS = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=30, derandomize=True, **_SHARED_SETTINGS)
settings.register_profile(
    "deep", max_examples=500, derandomize=False, print_blob=True, **_SHARED_SETTINGS
)
settings.load_profile("quick")

_R_DOCTEST_NAMES = ("verification.verify", "assertions.assert_matches_r")


def pytest_addoption(parser):
    parser.addoption("--r-source", help="an R file with the three functions, to test against too")


def pytest_generate_tests(metafunc):
    if "r_source" in metafunc.fixturenames:
        path = metafunc.config.getoption("--r-source")
        sources = {"bundled": None} | ({"given": Path(path).resolve()} if path else {})
        metafunc.parametrize("r_source", sources.values(), ids=sources)


@cache
def _list_r_versions():
    try:
        return r_reference.evaluate("list_versions()")
    except r_reference.RUnavailableError:
        return {}  # The tests that need R then fail with this same error.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.name.endswith(_R_DOCTEST_NAMES) or item.get_closest_marker("relaimpo"):
            item.add_marker("r")
    live_tests = [item for item in items if item.get_closest_marker("relaimpo")]
    if live_tests and "relaimpo" not in _list_r_versions():
        config.hook.pytest_deselected(items=live_tests)
        items[:] = [item for item in items if item not in live_tests]


def pytest_terminal_summary(terminalreporter):
    reports = [
        report for key in ("passed", "failed") for report in terminalreporter.stats.get(key, [])
    ]
    live_count = sum("relaimpo" in report.keywords for report in reports)
    replayed_count = sum("test_recorded_relaimpo" in report.nodeid for report in reports)
    state = f"ran LIVE in {live_count} tests" if live_count else "did NOT run live"
    terminalreporter.write_line(
        f"relaimpo {state}; its recorded output was replayed in {replayed_count} tests."
    )


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if (pyplot := getattr(matplotlib, "pyplot", None)) is not None:
        pyplot.close("all")


@pytest.fixture
def states():
    return datasets.load_fixture("states")


@pytest.fixture
def swiss():
    return datasets.load_fixture("swiss")


@pytest.fixture
def cars():
    return datasets.load_fixture("cars")


@pytest.fixture
def gpa():
    return datasets.load_fixture("FirstYearGPA")


@pytest.fixture
def survey():
    return datasets.simulate_survey()
