"""run.py's set-up and dispatch, with every subprocess and the package solver replaced."""

import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import run
from tests.datasets import ROOT


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """Return the list of commands that run.py starts, in a clone with only pyproject.toml."""
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    monkeypatch.setattr(run, "ROOT", tmp_path)
    monkeypatch.setattr(run, "ENVIRONMENTS_DIRECTORY", tmp_path / ".envs")
    monkeypatch.chdir(tmp_path)
    started = []

    def record_command(command, env, **options):
        Path(env["PATH"].split(":")[0]).mkdir(parents=True, exist_ok=True)
        started.append([Path(command[0]).name, *command[1:]])
        return 0

    monkeypatch.setattr(run.subprocess, "call", record_command)
    monkeypatch.setattr(
        run.os, "execve", lambda _, command, env: sys.exit(record_command(command, env))
    )
    return started


def run_main(*arguments):
    with pytest.raises(SystemExit) as exit_info:
        sys.exit(run.main(list(arguments)))
    return exit_info.value.code


@pytest.mark.parametrize(
    ("name", "installs_r"), [("calc", False), ("verify", True), ("migrate", True)]
)
def test_r_is_installed_only_for_commands_that_need_it(commands, name, installs_r):
    assert run_main(name, "a file") == 0
    assert commands[-1] == ["relimp", name, "a file"]
    assert any("r-bootstrap" in command for command in commands) == installs_r


def test_environment_is_rebuilt_only_when_dependencies_change(commands):
    run_main("calc")
    first_count = len(commands)
    run_main("calc")
    assert len(commands) == first_count + 1
    project = Path("pyproject.toml")
    project.write_text(project.read_text().replace('"numpy>=', '"numpy>'))
    run_main("calc")
    assert len(commands) == 2 * first_count + 1


def test_failed_setup_exits_with_2_and_is_retried(commands, monkeypatch):
    with monkeypatch.context() as context:
        context.setattr(run.subprocess, "call", lambda *_, **__: 1)
        assert run_main("calc") == 2
    assert run_main("calc") == 0
    assert any("pip" in command for command in commands)


def test_check_stops_at_first_failure(commands, monkeypatch):
    run.prepare_environment(with_r=True)
    monkeypatch.setattr(run.subprocess, "call", lambda command, env: 3 * ("format" in command))
    assert run_main("check") == 3


@pytest.mark.parametrize("is_offered", [True, False])
def test_relaimpo_is_installed_if_the_channel_offers_it(monkeypatch, capsys, is_offered):
    installed = []

    async def solve(channels, specs, virtual_packages):
        if "r-relaimpo" in specs and not is_offered:
            raise LookupError
        return specs

    async def install(records, prefix, show_progress):
        installed.extend(records)

    rattler = SimpleNamespace(
        solve=solve, install=install, VirtualPackage=SimpleNamespace(detect=list)
    )
    monkeypatch.setitem(sys.modules, "rattler", rattler)
    monkeypatch.setitem(sys.modules, "rattler.exceptions", SimpleNamespace(SolverError=LookupError))
    monkeypatch.setattr(sys, "argv", ["-c", "prefix", "r-base"])
    exec(run.CONDA_INSTALL_SCRIPT, {})
    assert installed == ["r-base", "r-relaimpo"][: 1 + is_offered]
    assert capsys.readouterr().out.startswith("Installed" if is_offered else "Did not install")
