"""Distribute work that releases the GIL over threads, with cooperative cancellation."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import NamedTuple
lazy from concurrent.futures import CancelledError, ThreadPoolExecutor

from relimp_port.errors import validate_integer
from relimp_port.kernels.blas import limit_blas_threads

_MAX_THREADS = 1024


class _WorkerState(NamedTuple):
    """The threads that a task may use, and the cancellation event of each enclosing pool."""

    thread_count: int
    cancellation_events: tuple[threading.Event, ...]


_worker_state: ContextVar[_WorkerState | None] = ContextVar("worker_state", default=None)


def get_thread_count() -> int:
    """Return the number of threads available to the caller. A worker has its pool's quota."""
    if (state := _worker_state.get()) is not None:
        return state.thread_count
    setting = os.environ.get("RELIMP_THREADS", "")
    if not setting:
        return os.process_cpu_count() or 1
    return validate_integer(
        "RELIMP_THREADS", int(setting) if setting.isdecimal() else setting, 1, _MAX_THREADS
    )


def raise_if_cancelled() -> None:
    """End the current task if its result is no longer awaited.

    Only the main thread receives KeyboardInterrupt, so a long task must call this periodically.
    """
    if (state := _worker_state.get()) is not None:
        for event in state.cancellation_events:
            if event.is_set():
                raise CancelledError


@contextmanager
def _open_pool[**Arguments, Output](
    function: Callable[Arguments, Output], worker_count: int
) -> Iterator[tuple[ThreadPoolExecutor, Callable[Arguments, Output]]]:
    """Yield a pool, and `function` bound to the caller's context variables."""
    cancellation, parent, context = threading.Event(), _worker_state.get(), copy_context()
    events = (*(parent.cancellation_events if parent else ()), cancellation)
    context.run(_worker_state.set, _WorkerState(get_thread_count() // worker_count, events))

    @limit_blas_threads
    def run_task(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Output:
        task_context = context.copy()
        task_context.run(raise_if_cancelled)
        return task_context.run(function, *arguments, **keywords)

    pool, is_interrupted = ThreadPoolExecutor(worker_count), False
    try:
        yield pool, run_task
    except KeyboardInterrupt:
        is_interrupted = True
        raise
    finally:
        cancellation.set()
        pool.shutdown(wait=not is_interrupted, cancel_futures=True)


def map_in_threads[Item, Output](
    function: Callable[[Item], Output], items: Iterable[Item], max_threads: int = _MAX_THREADS
) -> Iterator[Output]:
    """Yield `function(item)` in input order, so that the thread count never changes a sum.

    Few items are in flight at once, which bounds memory. Workers inherit the caller's context
    variables and divide its thread count, so nested calls do not oversubscribe.
    """
    worker_count = min(len(items), max_threads) if isinstance(items, Sized) else max_threads
    if worker_count <= 1 or (worker_count := min(worker_count, get_thread_count())) == 1:
        for item in items:
            raise_if_cancelled()
            yield function(item)
        return
    with _open_pool(function, worker_count) as (pool, run_task):
        yield from pool.map(run_task, items, buffersize=worker_count + 1)


def call_interruptibly[**Arguments, Output](
    function: Callable[Arguments, Output], *arguments: Arguments.args, **keywords: Arguments.kwargs
) -> Output:
    """Run a long native call that releases the GIL in a worker, so that Ctrl-C returns at once."""
    with _open_pool(function, 1) as (pool, run_task):
        return pool.submit(run_task, *arguments, **keywords).result()


def split_range(total: int, step: int) -> list[slice]:
    """Partition `range(total)` into consecutive slices of at most `step` items."""
    step = max(step, 1)
    return [slice(start, min(start + step, total)) for start in range(0, total, step)]
