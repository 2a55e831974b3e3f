"""Thread quotas, context propagation, cancellation and bounded tasks."""

import signal
import threading
import time
from concurrent.futures import CancelledError

import numpy as np
import pytest

import relimp_port as rp
from relimp_port.kernels import elimination, insertions, subset_enumeration
from relimp_port.kernels.threads import call_interruptibly, get_thread_count, map_in_threads
from relimp_port.progress import ignore_progress, track_progress
from relimp_port.testing import assert_close

TIMEOUT_SECONDS = 10


@pytest.fixture(autouse=True)
def _four_threads(monkeypatch):
    monkeypatch.setenv("RELIMP_THREADS", "4")


def create_correlation_matrix(size):
    rng = np.random.default_rng(size)
    return np.corrcoef(rng.normal(size=(size, 3 * size)) + rng.normal(size=3 * size))


@pytest.mark.parametrize(("item_count", "expected"), [(1, 4), (2, 2), (3, 1), (9, 1)])
def test_workers_divide_the_thread_count(item_count, expected):
    assert set(map_in_threads(lambda _: get_thread_count(), range(item_count))) == {expected}


def test_nested_map_runs_in_the_worker_when_the_pool_is_full():
    def runs_inline(_):
        thread_ids = set(map_in_threads(lambda _: threading.get_ident(), range(8)))
        return thread_ids == {threading.get_ident()}

    assert all(map_in_threads(runs_inline, range(8)))


def test_exactly_one_concurrent_worker_owns_the_progress_bar():
    barrier = threading.Barrier(4, timeout=TIMEOUT_SECONDS)

    def owns_bar(_):
        with track_progress("task") as report_progress:
            barrier.wait()
            return report_progress is not ignore_progress

    with rp.show_progress():
        assert sum(map_in_threads(owns_bar, range(4))) == 1
    assert sum(map_in_threads(owns_bar, range(4))) == 0


@pytest.mark.parametrize(
    "start",
    [lambda task: list(map_in_threads(task, range(2))), lambda task: call_interruptibly(task, 0)],
    ids=["map_in_threads", "call_interruptibly"],
)
@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="requires POSIX signals")
def test_keyboard_interrupt_cancels_nested_tasks(request, start):
    # A background job ignores SIGINT, so route another signal to its handler.
    previous_handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGUSR1, previous_handler))
    is_cancelled = threading.Event()

    def run_until_cancelled(index):
        if index == 0:
            time.sleep(0.05)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        try:
            list(map_in_threads(time.sleep, [0.01] * 3000))
        except CancelledError:
            is_cancelled.set()

    with pytest.raises(KeyboardInterrupt):
        start(run_until_cancelled)
    assert is_cancelled.wait(TIMEOUT_SECONDS)


@pytest.mark.parametrize("widths", [[1] * 9, [3, 1, 4, 1, 1, 1, 1], [5, 2, 6, 3]])
def test_suspending_the_traversal_changes_no_bit(monkeypatch, widths):
    stack = create_correlation_matrix(sum(widths) + 1)[:, :, None].repeat(20, axis=2)
    expected = subset_enumeration.sum_r2_by_size(stack, widths, ignore_progress)
    monkeypatch.setattr(subset_enumeration, "_COST_BUDGET", 1)
    fractions = []
    actual = subset_enumeration.sum_r2_by_size(stack, widths, fractions.append)
    assert actual.tobytes() == expected.tobytes()
    assert len(fractions) > 30
    assert sum(fractions) == pytest.approx(1)


def test_traversal_of_wide_factors_stops_at_the_first_progress_report():
    def interrupt(fraction):
        raise InterruptedError(fraction)

    stack = np.eye(20 * 12 + 1)[:, :, None]
    with pytest.raises(InterruptedError) as raised:
        subset_enumeration.sum_r2_by_size(stack, [12] * 20, interrupt)
    assert raised.value.args[0] < 0.01


def test_blocked_elimination_matches_pseudoinverse_with_dependent_columns():
    columns = np.r_[0:40, 7, 40:89]
    matrix = create_correlation_matrix(89)[np.ix_(columns, columns)]
    inverse = np.linalg.pinv(matrix[:70, :70], rtol=1e-10)
    expected = matrix[70:, 70:] - matrix[70:, :70] @ inverse @ matrix[:70, 70:]
    assert_close(elimination.eliminate_columns(matrix[:, :, None], 70)[:, :, 0], expected)


def test_insertion_gains_do_not_depend_on_the_code_path(monkeypatch):
    widths = np.array([1, 30, 3, 26, 1, 2])
    starts, matrix = np.r_[0, widths.cumsum()], create_correlation_matrix(widths.sum() + 1)

    def compute_r2(terms):
        columns = np.flatnonzero(np.isin(np.arange(6).repeat(widths), terms))
        correlations = matrix[-1, columns]
        return correlations @ np.linalg.solve(matrix[np.ix_(columns, columns)], correlations)

    expected = np.empty((6, 6))
    for term, position in np.ndindex(6, 6):
        predecessors = np.delete(np.arange(6), term)[:position]
        expected[term, position] = compute_r2([*predecessors, term]) - compute_r2(predecessors)
    arguments = matrix, np.arange(len(matrix)), starts, np.zeros(6, int), np.full(6, 5)
    assert_close(insertions.compute_insertion_gains(*arguments), expected)
    monkeypatch.setattr(insertions, "_COST_BUDGET", 1)
    monkeypatch.setattr(insertions, "MAX_BLOCKING_SIZE", 1)
    monkeypatch.setattr(elimination, "MAX_BLOCKING_SIZE", 1)
    assert_close(insertions.compute_insertion_gains(*arguments), expected)
