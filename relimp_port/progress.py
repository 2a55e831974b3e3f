"""Progress reporting for long runs. No bar is displayed outside `show_progress`."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

lazy from rich.console import Console
lazy from rich.progress import Progress

lazy from relimp_port.kernels.threads import raise_if_cancelled

type ProgressCallback = Callable[[float], None]

_DISPLAY_DELAY_SECONDS = 0.5
# The task that holds this lock draws the bar; nested and concurrent tasks do not.
_display_lock: ContextVar[threading.Lock | None] = ContextVar("display_lock", default=None)


@contextmanager
def show_progress() -> Iterator[None]:
    """Show a progress bar on stderr for the long runs inside this block.

    Examples
    --------
    >>> import relimp_port as rp
    >>> with rp.show_progress():
    ...     run = rp.boot_relimp("Fertility ~ .", "fixtures/swiss.rda", b=200, seed=1)
    >>> run.b
    200
    """
    with _display_lock.set(_display_lock.get() or threading.Lock()):
        yield


def ignore_progress(fraction: float) -> None:
    """Discard `fraction`. Like every `ProgressCallback`, this is a cancellation point."""
    raise_if_cancelled()


def scale_progress(report_progress: ProgressCallback, share: float) -> ProgressCallback:
    """Return the callback for a subtask that accounts for `share` of the total work."""
    return lambda fraction: report_progress(fraction * share)


@contextmanager
def track_progress(description: str, *, known_size: bool = True) -> Iterator[ProgressCallback]:
    """Yield a thread-safe callback that takes each completed increment, as a fraction of 1."""
    display_lock = _display_lock.get()
    if display_lock is None or not display_lock.acquire(blocking=False):
        yield ignore_progress
        return
    display_time, update_lock = time.monotonic() + _DISPLAY_DELAY_SECONDS, threading.Lock()
    completed_fraction, is_open = 0.0, True
    bar: Progress | None = None

    def report_progress(fraction: float) -> None:
        nonlocal bar, completed_fraction
        raise_if_cancelled()
        with update_lock:
            completed_fraction += fraction
            if bar is None and is_open and time.monotonic() > display_time:
                console = Console(file=sys.stderr)
                bar = Progress(console=console, transient=True, redirect_stdout=False)
                bar.add_task(description, total=1 if known_size else None)
                bar.start()
            if bar is not None:
                bar.update(bar.task_ids[0], completed=completed_fraction)

    try:
        yield report_progress
    finally:
        with update_lock:
            is_open = False
            display_lock.release()
            if bar is not None:
                bar.stop()
