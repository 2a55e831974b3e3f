"""The docs' code runs, and prints what they show."""

import re
import shlex

import pytest

import r_reference
from relimp_port import limits
from relimp_port.cli.main import run
from relimp_port.formula.functions import FUNCTIONS
from tests.datasets import FIXTURES, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK_PATTERN = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read_page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


@pytest.fixture
def _working_directory_with_fixtures(tmp_path, monkeypatch):
    (tmp_path / "fixtures").symlink_to(FIXTURES)
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("_working_directory_with_fixtures")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(
            page,
            id=page.stem,
            marks=[pytest.mark.r] * (page.stem in {"README", "parity", "scripts"}),
        )
        for page in PAGES
        if CODE_BLOCK_PATTERN.search(page.read_text("utf-8"))
    ],
)
def test_example_output_matches_page(page, capsys):
    namespace = {}
    for language, code in CODE_BLOCK_PATTERN.findall(page.read_text("utf-8")):
        if language == "python":
            capsys.readouterr()
            exec(code, namespace)
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                capsys.readouterr()
                assert run(shlex.split(line.replace("python run.py", "relimp"))[1:]) == 0
        elif language == "text":
            assert capsys.readouterr().out.split() == code.split()


@pytest.mark.relaimpo
def test_relaimpo_script_matches_documented_intervals():
    blocks = CODE_BLOCK_PATTERN.findall(read_page("coming-from-r.md"))
    script, documented_output = blocks[-3][1], blocks[-1][1]
    bounds_expression = "as.numeric(rbind(found@lmg.lower, found@lmg.upper))"
    r_bounds = r_reference.evaluate(f"suppress_plots({{\n{script}}})\n{bounds_expression}")
    assert [round(value, 4) for value in r_bounds] == [
        float(cell) for line in documented_output.splitlines()[1:] for cell in line.split()[-2:]
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    broken_links = []
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path
        heading = f"# {anchor.replace('-', ' ')}\n"
        if not target.exists() or (anchor and heading not in target.read_text("utf-8").lower()):
            broken_links.append(f"{path}#{anchor}")
    assert broken_links == []


def test_documented_limits_match_constants():
    documented_limits = re.findall(r"\| ([\d,]+) \| `(\w+)` \|", read_page("limits.md"))
    constants = {name: value for name, value in vars(limits).items() if name.isupper()}
    assert {name: int(value.replace(",", "")) for value, name in documented_limits} == constants


def test_every_formula_function_is_documented():
    assert set(FUNCTIONS) <= set(re.findall(r"`([\w.]+)`", read_page("formulas.md")))
