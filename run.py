"""Run relimp_port from a clone. It needs only Python, and creates its environments in .envs/.

python run.py calc FILE "y ~ a + b"    any relimp command; only `verify` and `migrate` need R
python run.py test [pytest options]    the whole suite, with live R
python run.py check                    ruff, strict mypy and the import rules
python run.py record                   record R's output again into fixtures/
python run.py bench [names]            time everything beside its peers
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENTS_DIRECTORY = ROOT / ".envs"
CONDA_PACKAGES = (
    "python=3.15 pip r-base=4.5 r-bootstrap r-boot r-survey r-mitools r-mass r-corpcor "
    "r-lme4 r-mumin r-lavaan r-haven r-bit64"
).split()
# Run by the installer's Python, with the prefix and the package specifications as arguments.
CONDA_INSTALL_SCRIPT = """
import asyncio, sys, rattler
from rattler.exceptions import SolverError

async def solve_specs(*specs):
    virtual_packages = rattler.VirtualPackage.detect()
    return await rattler.solve(["conda-forge"], specs, virtual_packages=virtual_packages)

async def install_packages(prefix, *specs):
    try:
        records = await solve_specs(*specs, "r-relaimpo")
        message = "Installed r-relaimpo from conda-forge."
    except SolverError:
        records = await solve_specs(*specs)
        message = "Did not install r-relaimpo: this conda-forge channel has no build for this R."
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
    print(message)

asyncio.run(install_packages(*sys.argv[1:]))
"""
TASKS = {
    "test": [["pytest"]],
    "check": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
    "record": [["python", "-m", "tests.recording"]],
    "bench": [["python", "-m", "benchmarks"]],
}
COMMANDS_WITH_R = {*TASKS, "verify", "migrate"}
PIP_INSTALL = ("python", "-m", "pip", "install", "--quiet")


def build_environment_variables(prefix: Path) -> dict[str, str]:
    """Return the environment variables that activate the environment in `prefix`."""
    subdirectories = ["", "Scripts", "Library/bin"] if os.name == "nt" else ["bin"]
    directories = [*(str(prefix / name) for name in subdirectories), os.environ.get("PATH", "")]
    inherited = {key: value for key, value in os.environ.items() if key != "R_HOME"}
    return inherited | {"PATH": os.pathsep.join(directories), "RPY2_CFFI_MODE": "ABI"}


def resolve_command(prefix: Path, program: str, *arguments: str) -> list[str]:
    search_path = build_environment_variables(prefix)["PATH"]
    return [shutil.which(program, path=search_path) or program, *arguments]


def run_setup_command(prefix: Path, *command: str) -> None:
    variables = build_environment_variables(prefix)
    if subprocess.call(resolve_command(prefix, *command), env=variables, stdout=sys.stderr):
        print("Set-up failed; the cause is above. Run this again to retry.", file=sys.stderr)
        sys.exit(2)


def prepare_environment(with_r: bool) -> Path:
    """Return the prefix of an environment, which is rebuilt when its dependencies change."""
    import tomllib

    prefix = ENVIRONMENTS_DIRECTORY / ("with-r" if with_r else "plain")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    requirements = [project[key] for key in ("dependencies", "optional-dependencies", "scripts")]
    digest = hashlib.sha256(repr([requirements, CONDA_PACKAGES, sys.version, ROOT]).encode())
    marker_path = prefix / digest.hexdigest()
    if marker_path.exists():
        return prefix
    print(f"Setting up {prefix}. This happens once, and takes a minute or two.", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    venv = ENVIRONMENTS_DIRECTORY / "installer" if with_r else prefix
    run_setup_command(venv, sys.executable, "-m", "venv", "--clear", str(venv))
    if with_r:  # Python and R share one prefix, so that they load the same system libraries.
        run_setup_command(venv, *PIP_INSTALL, "py-rattler")
        run_setup_command(venv, "python", "-c", CONDA_INSTALL_SCRIPT, str(prefix), *CONDA_PACKAGES)
    run_setup_command(prefix, *PIP_INSTALL, "--editable", f"{ROOT}[dev]" if with_r else str(ROOT))
    marker_path.touch()
    return prefix


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 15):  # noqa: UP036
        sys.exit("relimp_port needs Python 3.15 or later.")
    if not arguments:
        print(__doc__)
        return 0
    name, *command_arguments = arguments
    prefix = prepare_environment(with_r=name in COMMANDS_WITH_R)
    if name == "bench":  # The peers. ls-spa pins old library versions that it does not need.
        run_setup_command(prefix, *PIP_INSTALL, "pingouin")
        run_setup_command(prefix, *PIP_INSTALL, "--no-deps", "ls-spa")
    *leading_commands, last_command = (
        resolve_command(prefix, *command, *command_arguments)
        for command in TASKS.get(name, [["relimp", name]])
    )
    variables = build_environment_variables(prefix)
    if name in TASKS:
        os.chdir(ROOT)
    for command in leading_commands:
        if exit_status := subprocess.call(command, env=variables):
            return exit_status
    if os.name == "posix":  # Replace this process, so that only the command receives Ctrl-C.
        os.execve(last_command[0], last_command, variables)
    return subprocess.call(last_command, env=variables)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
