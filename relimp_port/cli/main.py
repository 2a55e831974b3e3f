"""Run a command, and convert its outcome to messages and an exit status."""

# Every import that is not already loaded at start-up is lazy, so that `main` handles Ctrl-C.
import _thread
import atexit
import gc
import io
import os
import sys
import time
from types import ModuleType
lazy import signal
lazy import warnings
lazy from contextlib import nullcontext, suppress
lazy from importlib.metadata import version
lazy from typing import NoReturn

lazy from cyclopts import App, CycloptsError, Parameter

lazy from relimp_port.cli.commands import COMMANDS
lazy from relimp_port.cli.printing import print_to_stderr
lazy from relimp_port.errors import RelimpError
lazy from relimp_port.progress import show_progress

_EXIT_ERROR, _EXIT_INTERRUPTED, _EXIT_BROKEN_PIPE = 2, 130, 141
_INTERRUPT_RETRY_SECONDS = 0.2


def _create_app() -> App:
    app = App(
        name="relimp",
        help="Which predictors matter in a regression, and how well the fit will hold up.",
        version=lambda: version("relimp_port"),
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    for index, (name, function) in enumerate(COMMANDS.items()):
        app.command(function, name=name, sort_key=index)
    return app


def _report_error(message: object) -> int:
    with suppress(OSError):  # stderr may be on the same full device as stdout.
        print_to_stderr(f"error: {message}")
    return _EXIT_ERROR


def run(arguments: list[str]) -> int:
    """Run the command in `arguments`, and return its exit status."""
    app = _create_app()
    try:
        with warnings.catch_warnings(), show_progress() if sys.stderr.isatty() else nullcontext():
            warnings.showwarning = lambda message, *_, **__: print_to_stderr(f"warning: {message}")
            command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
            status = command(*bound.args, **bound.kwargs)
            sys.stdout.flush()
    except (RelimpError, CycloptsError) as error:
        return _report_error(error)
    except BrokenPipeError:  # The reader, such as `head`, has closed the pipe.
        return _EXIT_BROKEN_PIPE
    except OSError as error:
        return _report_error(f"An I/O operation failed: {error}")
    except MemoryError:
        return _report_error("Out of memory. Reduce the number of rows, terms or replicates.")
    return int(status or 0)


class _InterruptHandler:
    """Raises KeyboardInterrupt on SIGINT, and again if a library discards it.

    Bare `except` clauses around imports discard it, and so do finalisers. Extension modules
    convert it to ImportError, so `is_triggered` decides the exit status.
    """

    is_triggered = False

    def __call__(self, *_: object) -> None:
        if not self.is_triggered:
            self.is_triggered = True
            sys.unraisablehook = lambda _: None
            _thread.start_new_thread(self._repeat_interrupt, (_thread.get_ident(),))
        raise KeyboardInterrupt

    @staticmethod
    def _repeat_interrupt(thread_id: int) -> None:
        while True:
            time.sleep(_INTERRUPT_RETRY_SECONDS)
            if sys._current_exceptions()[thread_id] is None:  # Never interrupt clean-up code.
                _thread.interrupt_main()


def _skip_unused_imports() -> None:
    """Stop pyreadr and rdata from importing polars and xarray, which slow a short run by half.

    They are output formats that no command requests.
    """
    sys.modules.setdefault("polars", None)  # type: ignore[arg-type]  # The import then fails.
    xarray_stub = ModuleType("xarray")  # rdata's import must succeed.
    vars(xarray_stub)["DataArray"] = type("DataArray", (), {})
    sys.modules.setdefault("xarray", xarray_stub)


def _configure_process() -> None:
    # Garbage collection over the imported libraries would take a fifth of a short run.
    gc.set_threshold(500_000)
    _skip_unused_imports()
    if sys.stderr is None:
        sys.stderr = io.StringIO()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _exit_process(status: int) -> NoReturn:
    """Run the exit handlers and exit, without module teardown or waiting for cancelled workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    atexit._run_exitfuncs()
    with suppress(OSError):
        if status == _EXIT_INTERRUPTED:
            print("Interrupted.", file=sys.stderr)
        elif sys.stdout is not None:
            sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)


def main() -> NoReturn:
    """The entry point of the `relimp` command."""
    handler = _InterruptHandler()
    try:
        _configure_process()
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, handler)
        status = run(sys.argv[1:]) if sys.stdout else _report_error("stdout is closed.")
        _exit_process(_EXIT_INTERRUPTED if handler.is_triggered else status)
    except BaseException as error:
        if handler.is_triggered or isinstance(error, KeyboardInterrupt):
            _exit_process(_EXIT_INTERRUPTED)
        if isinstance(error.__context__, BrokenPipeError):  # rich converts it to SystemExit(1).
            _exit_process(_EXIT_BROKEN_PIPE)
        raise
