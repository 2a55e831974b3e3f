"""Run R code in a worker process: a shared one for expressions, or a new one for a program."""

import atexit
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_PACKAGE_DIRECTORY = Path(__file__).parent
_RESPONSE_PREFIX = "@response "
_INSTALL_INSTRUCTIONS = (
    "In a clone, `python run.py verify ...` sets up R by itself. Otherwise install R (from CRAN, "
    "conda-forge or your distribution) with its package bootstrap, and put it on the PATH or set "
    "R_HOME."
)


class RUnavailableError(RuntimeError):
    """R could not be started."""


class RError(RuntimeError):
    """R signalled an error, or its process exited."""


def _build_search_path() -> str:
    """Return PATH with this Python's directory, where an inactive conda environment has its R."""
    return os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])


class _Worker:
    def __init__(
        self, name: str, command: Sequence[str | Path], variables: Mapping[str, str]
    ) -> None:
        self.name = name
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [*command, _PACKAGE_DIRECTORY / "R" / "answer.R"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            env={**os.environ, "PATH": _build_search_path(), "RPY2_CFFI_MODE": "ABI", **variables},
            encoding="utf-8",
            errors="replace",
        )
        atexit.register(self.close)
        self.send_request("NULL")

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def close(self, timeout_seconds: float = 5) -> None:
        atexit.unregister(self.close)
        if self._stderr.closed:
            return
        try:
            self._process.communicate(timeout=timeout_seconds)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.__exit__(None, None, None)
        self._stderr.close()

    def _build_exit_error(self) -> RError:
        self._stderr.seek(max(self._stderr.seek(0, os.SEEK_END) - 300, 0))
        last_stderr_line = self._stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
        self.close()
        detail = f": {last_stderr_line}" if last_stderr_line else " and empty stderr."
        return RError(f"The R process exited with status {self._process.returncode}{detail}")

    def _read_response(self) -> Any:
        assert self._process.stdout is not None
        responses = (line for line in self._process.stdout if line.startswith(_RESPONSE_PREFIX))
        if (line := next(responses, None)) is None:
            raise self._build_exit_error()
        response = json.loads(line.removeprefix(_RESPONSE_PREFIX))
        if "error" in response:
            raise RError(response["error"][0])
        return response["value"]

    def send_request(self, code: str, *, is_last: bool = False) -> Any:
        assert self._process.stdin is not None
        try:
            lines = re.split(r"\r\n?|\n", code)
            with suppress(BrokenPipeError):  # R has exited; `_read_response` reports its stderr.
                print(len(lines), *lines, sep="\n", file=self._process.stdin, flush=True)
                if is_last:  # Code that reads stdin must reach its end, instead of blocking.
                    self._process.stdin.close()
                    self._process.stdin = None
            return self._read_response()
        except KeyboardInterrupt:  # The pending response would be read as the next request's.
            self.close(timeout_seconds=0)
            raise


def _start_worker(startup_options: Sequence[str], variables: Mapping[str, str]) -> _Worker:
    """Start rpy2, or else Rscript: rpy2 needs R 4.5, and many distributions ship an older one."""
    if find_spec("rpy2") is not None:
        with suppress(RError):
            command = [sys.executable, "-P", str(_PACKAGE_DIRECTORY / "worker.py")]
            return _Worker(f"rpy2 {version('rpy2')}", [*command, *startup_options], variables)
    r_home = os.environ.get("R_HOME")
    rscript = shutil.which("Rscript", path=Path(r_home, "bin") if r_home else _build_search_path())
    if rscript is None:
        location = f"in R_HOME ({r_home})" if r_home else "on the PATH"
        raise RUnavailableError(
            f"This needs R, and there is none {location}. {_INSTALL_INSTRUCTIONS}"
        )
    try:
        command = [rscript, *startup_options, str(_PACKAGE_DIRECTORY / "R" / "worker.R")]
        return _Worker("Rscript", command, variables)
    except RError as error:
        raise RUnavailableError(
            f"This needs R, which did not start ({error}). {_INSTALL_INSTRUCTIONS}"
        ) from None


_lock = threading.Lock()
_workers: dict[int, _Worker] = {}


def _get_shared_worker() -> _Worker:
    worker = _workers.get(os.getpid())
    if worker is None or not worker.is_running:
        variables = {"LANGUAGE": "en"} | ({"LC_ALL": "C.UTF-8"} if sys.platform == "linux" else {})
        worker = _workers[os.getpid()] = _start_worker(["--no-save", "--no-init-file"], variables)
    return worker


def get_bridge_name() -> str:
    """Return the name of the program that runs R: rpy2 with its version, or Rscript."""
    with _lock:
        return _get_shared_worker().name


@cache
def read_r_sources(*names: str) -> str:
    """Return the concatenated code of the files in this package's R directory with these names."""
    return "\n".join((_PACKAGE_DIRECTORY / "R" / name).read_text("utf-8") for name in names)


def read_library() -> str:
    """Return the code of the reference scripts."""
    return read_r_sources("published.R", "models.R", "explicit_fits.R", "tables.R", "harness.R")


def evaluate(code: str) -> Any:
    """Run `code` in a new R environment that has the reference scripts, and return its value.

    Named vectors and lists become dicts, and other vectors become lists. The process reads no
    .Rprofile and no .RData.
    """
    with _lock:
        return _get_shared_worker().send_request(f"{read_library()}\n{code}")


def run_program(code: str) -> Any:
    """Run `code` in a new R process with Rscript's locale and .Rprofile, and return its value."""
    worker = _start_worker(["--no-save"], {})
    try:
        return worker.send_request(code, is_last=True)
    finally:
        worker.close()
