"""The entry point: its imports, and its exit status after a failed write or Ctrl-C."""

import os
import subprocess
import sys
from textwrap import dedent

import pytest

from tests import datasets

CALC = ["calc", str(datasets.FIXTURES / "swiss.rda")]

pytestmark = pytest.mark.skipif(os.name != "posix", reason="requires POSIX signals and pipes")


def run_entry_point(arguments, setup="", **options):
    code = dedent(setup) + "\nfrom relimp_port.cli.main import main; main()"
    command = [sys.executable, "-c", code, *arguments]
    process = subprocess.run(command, stderr=subprocess.PIPE, text=True, timeout=60, **options)
    return process.returncode, process.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="requires /dev/full")
@pytest.mark.parametrize(("arguments", "unbuffered"), [(CALC, ""), (["--help"], "1")])
def test_full_stdout_exits_with_status_2(arguments, unbuffered):
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with open("/dev/full", "wb") as device:
        status, stderr = run_entry_point(arguments, stdout=device, env=environment)
    assert (status, stderr.count("\n")) == (2, 1)
    assert "No space left on device" in stderr


@pytest.mark.parametrize("arguments", [CALC, ["--help"]])
def test_closed_pipe_exits_silently_with_status_141(arguments):
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "wb") as pipe:
        assert run_entry_point(arguments, stdout=pipe) == (141, "")


@pytest.mark.parametrize(
    ("module_name", "reaction"),
    [("cyclopts", "raise"), ("numpy", "raise ImportError"), ("numpy", "pass")],
    ids=["propagated", "converted", "discarded"],
)
def test_sigint_during_an_import_exits_with_status_130(module_name, reaction):
    setup = f"""
        import signal, sys, time
        signal.signal(signal.SIGINT, signal.default_int_handler)

        class InterruptingFinder:
            def find_spec(self, name, *_):
                if name == {module_name!r}:
                    try:
                        signal.raise_signal(signal.SIGINT)
                    except KeyboardInterrupt:
                        {reaction}
                    while True:
                        time.sleep(0.01)

        sys.meta_path.insert(0, InterruptingFinder())
    """
    assert run_entry_point(CALC, setup) == (130, "Interrupted.\n")


def test_reading_an_r_file_imports_neither_polars_nor_xarray():
    setup = """
        import atexit, sys
        get_modules = lambda: [n for n in sys.modules if n.startswith(("polars.", "xarray."))]
        atexit.register(lambda: sys.stderr.writelines(get_modules()))
    """
    assert run_entry_point(CALC, setup, stdout=subprocess.DEVNULL) == (0, "")
