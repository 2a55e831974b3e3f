"""Each function and command applies every shared option that is defined for it."""

import inspect
from functools import cache

import numpy as np
import pytest

import relimp_port as rp
from relimp_port.cli.commands import COMMANDS
from relimp_port.cli.main import run
from relimp_port.testing import assert_close
from tests.datasets import simulate_survey

FORMULA = "top ~ x0 + x1 + x2 + plan"
TABLE = simulate_survey(200)
TABLE.loc[:9, "x2"] = np.nan

# Each option's keywords and flags.
OPTIONS = {
    "weights": ({"weights": "w"}, "--weights w"),
    "by": ({"by": "market"}, "--by market"),
    "responses": ({"responses": ["y", "top"]}, "--responses y,top"),
    "family": ({"family": "binomial"}, "--family binomial"),
    "statistic": ({"statistic": "adjusted_r2"}, "--statistic adjusted_r2"),
    "missing": ({"missing": "em"}, "--missing em"),
    "always": ({"always": ["x0"]}, "--always x0"),
    "groups": ({"groups": {"g": ["x0", "x1"]}}, "--groups g=x0,x1"),
    "design": ({"design": rp.SurveyDesign("cluster")}, "--ids cluster"),
    "method": ({"method": "sample", "tol": 0.05}, "--method sample --tol 0.05"),
    "type": ({"type": "last"}, "--type last"),
    "rela": ({"rela": True}, "--rela"),
}
# For each function: its command, and the options that are undefined for it.
FUNCTIONS = {
    "calc_relimp": ("calc", "design"),
    "relweights": ("relweights", "design statistic method type rela"),
    "dominance": ("dominance", "design type rela"),
    "shrinkage": ("shrinkage", "always groups method type rela"),
    "commonality": ("commonality -b 40", "method type rela"),
    "boot_relimp": ("boot -b 40", ""),
    "boot_dominance": ("dominance -b 40", "type rela"),
    "noise_test": ("noise -b 40", ""),
    "mianalyze_relimp": ("mianalyze -b 40", ""),
    "permutation_test": ("permute -b 40", "design family missing rela"),
    "report": ("report -b 40", "responses type rela"),
}
CASES = [
    (name, option)
    for name, (_, undefined_options) in FUNCTIONS.items()
    for option in OPTIONS
    if option not in undefined_options.split()
]


def get_formula(option):
    return FORMULA.removeprefix("top ") if option == "responses" else FORMULA


def call_function(name, formula, **options):
    function = getattr(rp, name)
    defaults = {"b": 40, "seed": 1} | ({"type": "lmg"} if name == "noise_test" else {})
    parameters = inspect.signature(function).parameters
    options = {key: value for key, value in defaults.items() if key in parameters} | options
    if name == "mianalyze_relimp":
        return function([TABLE, TABLE], formula, **options)
    return function(formula, TABLE, **options)


@cache
def format_result(name, option=None):
    result = call_function(name, get_formula(option), **OPTIONS.get(option, [{}])[0])
    return result.html if name == "report" else str(result)


@pytest.mark.parametrize(("name", "option"), CASES)
def test_function_applies_option(name, option):
    assert format_result(name, option) != format_result(name)


def test_every_analysis_command_is_covered():
    commands = {command.split()[0] for command, _ in FUNCTIONS.values()}
    assert commands == set(COMMANDS) - {"verify", "migrate"}


@pytest.mark.parametrize(("name", "option"), CASES)
def test_command_applies_option(tmp_path, capsys, name, option):
    TABLE.to_parquet(path := tmp_path / "table.parquet")
    command, *flags = FUNCTIONS[name][0].split()
    flags += ["--seed", "1"] * (name != "relweights")
    flags += ["--type", "lmg"] * (name == "noise_test" and option != "type")
    flags += ["-o", str(tmp_path / "report.html")] * (name == "report")
    inputs = [str(path), str(path), "--formula"] if name == "mianalyze_relimp" else [str(path)]
    status = run([command, *inputs, get_formula(option), *flags, *OPTIONS[option][1].split()])
    output = capsys.readouterr()
    assert status == 0, output.err
    if name == "report":
        assert (tmp_path / "report.html").read_text("utf-8").replace(
            "Data: table.parquet. ", ""
        ) == format_result(name, option)
    elif name == "boot_relimp":
        keywords = OPTIONS[option][0]
        intervals = rp.booteval_relimp(call_function(name, get_formula(option), **keywords))
        assert output.out.split() == str(intervals).split()
    else:
        assert output.out.split() == format_result(name, option).split()


@pytest.mark.parametrize("function", [rp.calc_relimp, rp.commonality])
def test_generator_options_apply_to_every_segment(function):
    actual = function(
        "y ~ x0 + x1 + x2 + w",
        TABLE,
        by="market",
        always=(name for name in ["x0"]),
        groups={"g": iter(["x1", "x2"])},
    )
    for key, segment in TABLE.groupby("market"):
        expected = function(
            "y ~ x0 + x1 + x2 + w", segment, always="x0", groups={"g": ["x1", "x2"]}
        )
        assert_close(actual[key].to_frame(), expected.to_frame())


@pytest.mark.parametrize("value", ["no", "FALSE", None, 2])
@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        (name, parameter.name)
        for name in FUNCTIONS
        for parameter in inspect.signature(getattr(rp, name)).parameters.values()
        if isinstance(parameter.default, bool)
    ],
)
def test_boolean_option_rejects_other_types(name, parameter, value):
    with pytest.raises(rp.RelimpError, match=f"`{parameter}`.*{value!r}"):
        call_function(name, FORMULA, **{parameter: value})
