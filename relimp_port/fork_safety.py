"""Delay a fork until no other thread holds a lock that a call in the child would need.

The child has only the forking thread, so a lock that another thread held is never released.
That includes the module locks of the imports that a first call triggers.
"""

import _imp
import _thread
import os
import sys
import time
from types import FrameType
lazy from contextlib import AbstractContextManager

_POLL_SECONDS = 0.005

_locks: list[AbstractContextManager[object]] = []
_held_locks: list[AbstractContextManager[object]] = []


def hold_during_fork(lock: AbstractContextManager[object]) -> None:
    """Acquire the reentrant `lock` around every fork, before the locks registered earlier."""
    _locks.insert(0, lock)


def _is_importing_for_package(frame: FrameType | None) -> bool:
    """Return whether the stack at `frame` imports this package, or a module on its behalf."""
    is_importing = False
    while frame is not None:
        module_name = frame.f_globals.get("__name__")
        if frame.f_code.co_name == "_find_and_load":
            is_importing, module_name = True, frame.f_locals.get("name")
        if is_importing and str(module_name).startswith("relimp_port"):
            return True
        frame = frame.f_back
    return False


def _release_locks() -> None:
    held_locks = _held_locks.copy()
    _held_locks.clear()
    _imp.release_lock()
    for lock in reversed(held_locks):
        lock.__exit__(None, None, None)


def _acquire_locks() -> None:
    thread_id = _thread.get_ident()
    while True:
        locks = _locks.copy()
        for lock in locks:
            lock.__enter__()
        _imp.acquire_lock()  # No new import can start while this is held.
        _held_locks[:] = locks
        frames = [frame for key, frame in sys._current_frames().items() if key != thread_id]
        if locks == _locks and not any(map(_is_importing_for_package, frames)):
            return
        _release_locks()
        time.sleep(_POLL_SECONDS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_locks, after_in_parent=_release_locks, after_in_child=_release_locks
    )
