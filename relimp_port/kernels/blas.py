"""Limit BLAS to one thread for the duration of a call.

Multithreaded BLAS partitions a product differently for each thread count, which changes the
last bits, and its threads spin on the cores that `map_in_threads` needs.
"""

import os
import sys
import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numpy as np  # noqa: F401  # NumPy's BLAS must be loaded before the library search.
lazy import threadpoolctl

from relimp_port.fork_safety import hold_during_fork

# Maps a library's path to its controller and its original thread count.
type _SavedLimits = dict[str, tuple[Any, int]]


class _LimitScope:
    """The active calls that share one BLAS setting, and the values to restore after them."""

    def __init__(self) -> None:
        self.active_calls: set[object] = set()
        self.saved_limits: _SavedLimits = {}

    def enter_call(self, call: object, libraries: list[Any]) -> None:
        self.active_calls.add(call)
        for library in libraries:
            if library.filepath not in self.saved_limits:
                thread_count = library.get_num_threads()
                self.saved_limits[library.filepath] = library, thread_count
                if thread_count != 1:
                    _set_thread_count(library, 1)

    def exit_call(self, call: object) -> None:
        self.active_calls.discard(call)
        if not self.active_calls:
            self.restore_limits()

    def restore_limits(self) -> None:
        for library, thread_count in self.saved_limits.values():
            if thread_count != 1:
                _set_thread_count(library, thread_count)
        self.saved_limits.clear()
        self.active_calls.clear()


class _ThreadLimitScope(_LimitScope, threading.local):
    """A `_LimitScope` with separate state in each thread."""


_lock = threading.RLock()
_process_scope, _thread_scope = _LimitScope(), _ThreadLimitScope()


def _set_thread_count(library: Any, thread_count: int) -> None:
    # For OpenBLAS, the public method ignores every thread but the first that called it.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(thread_count)


def _has_thread_local_limit(library: Any) -> bool:
    api = library.internal_api
    return bool(api == "mkl" or (api == "openblas" and library.threading_layer == "openmp"))


@cache
def _find_libraries(is_scipy_loaded: bool) -> tuple[list[Any], list[Any]]:
    """Return the libraries with a process-wide limit, and those with a thread-local one.

    `is_scipy_loaded` is the cache key, because SciPy loads its own copy of BLAS.
    """
    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
    return (
        [library for library in libraries if not _has_thread_local_limit(library)],
        [library for library in libraries if _has_thread_local_limit(library)],
    )


def limit_blas_threads[**Arguments, Value](
    function: Callable[Arguments, Value],
) -> Callable[Arguments, Value]:
    """Run `function` with single-threaded BLAS. The last call to end restores the setting."""

    @wraps(function)
    def call_with_limit(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Value:
        call = object()
        process_wide, thread_local = _find_libraries("scipy.linalg._flapack" in sys.modules)
        try:
            with _lock:
                _process_scope.enter_call(call, process_wide)
            if thread_local:
                _thread_scope.enter_call(call, thread_local)
            return function(*arguments, **keywords)
        finally:
            with _lock:
                _process_scope.exit_call(call)
            if thread_local:
                _thread_scope.exit_call(call)

    return call_with_limit


def _reset_after_fork() -> None:
    """Restore the settings in a child process, where the parent's calls never end."""
    _process_scope.restore_limits()
    _thread_scope.restore_limits()


hold_during_fork(_lock)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
