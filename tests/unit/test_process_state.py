"""A call leaves BLAS settings, locks, caches and file permissions as it found them."""

import os
import shutil
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import relimp_port as rp
from relimp_port.kernels import blas
from relimp_port.kernels.blas import limit_blas_threads
from relimp_port.kernels.threads import map_in_threads
from relimp_port.rendering.files import write_file_atomically

TIMEOUT_SECONDS = 60

requires_posix = pytest.mark.skipif(os.name != "posix", reason="requires fork and file modes")


def get_blas_thread_counts():
    return {entry["num_threads"] for entry in threadpool_info() if entry["user_api"] == "blas"}


def run_python(code, **options):
    command = [sys.executable, "-W", "ignore", "-c", dedent(code)]
    process = subprocess.run(
        command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, **options
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


@pytest.fixture
def two_blas_threads():
    with threadpool_limits(2):
        if get_blas_thread_counts() != {2}:
            pytest.skip("threadpoolctl cannot control this BLAS")
        yield


def test_blas_limit_applies_when_another_thread_controls_threadpoolctl(two_blas_threads):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limit_blas_threads(get_blas_thread_counts)).result() == {1}
    assert get_blas_thread_counts() == {2}


def test_blas_setting_is_restored_by_the_last_of_overlapping_calls(two_blas_threads):
    has_started, may_finish = threading.Event(), threading.Event()

    @limit_blas_threads
    def outlive_first_call():
        has_started.set()
        may_finish.wait(TIMEOUT_SECONDS)
        return get_blas_thread_counts()

    @limit_blas_threads
    def start_second_call(pool):
        future = pool.submit(outlive_first_call)
        has_started.wait(TIMEOUT_SECONDS)
        return future

    with ThreadPoolExecutor(1) as pool:
        future = start_second_call(pool)
        may_finish.set()
        assert future.result() == {1}
    assert get_blas_thread_counts() == {2}


def test_thread_local_blas_limit_applies_in_each_worker(monkeypatch):
    settings = threading.local()
    library = SimpleNamespace(
        filepath="libmkl_rt.so",
        get_num_threads=lambda: getattr(settings, "thread_count", 8),
        set_num_threads=lambda count: setattr(settings, "thread_count", count),
    )
    monkeypatch.setattr(blas, "_find_libraries", lambda _: ([], [library]))
    monkeypatch.setenv("RELIMP_THREADS", "2")

    @limit_blas_threads
    def get_worker_settings():
        return set(map_in_threads(lambda _: library.get_num_threads(), range(4)))

    assert get_worker_settings() == {1}
    assert library.get_num_threads() == 8


@requires_posix
def test_fork_during_calls_leaves_child_usable_with_original_blas_setting():
    output = run_python("""
        import os, signal, threading, time
        import numpy, threadpoolctl
        from numba.core.compiler_lock import global_compiler_lock
        from relimp_port.kernels import blas, compiler

        get_counts = lambda: [entry["num_threads"] for entry in threadpoolctl.threadpool_info()]
        threadpoolctl.threadpool_limits(2)
        expected, is_locked = get_counts(), threading.Event()

        @blas.limit_blas_threads
        def hold_locks():
            with global_compiler_lock, blas._lock:
                is_locked.set()
                time.sleep(0.2)
            time.sleep(60)

        threading.Thread(target=hold_locks, daemon=True).start()
        is_locked.wait()
        if os.fork() == 0:
            signal.alarm(10)
            with global_compiler_lock:
                is_limited = set(blas.limit_blas_threads(get_counts)()) <= {1}
            os._exit(0 if is_limited and get_counts() == expected else 1)
        print(os.wait()[1])
    """)
    assert output == "0"


@requires_posix
@pytest.mark.parametrize("module_name", ["relimp_port.kernels.blas", "numpy"])
def test_fork_during_a_lazy_import_leaves_child_usable(module_name):
    output = run_python(f"""
        import os, signal, sys, threading, time
        import relimp_port as rp

        has_started = threading.Event()

        def pause_in_module(frame, *_):
            if frame.f_globals.get("__name__") == {module_name!r} and not has_started.is_set():
                has_started.set()
                time.sleep(0.2)
            if has_started.is_set():
                sys.setprofile(None)

        fit_model = lambda: rp.lm([1.0, 3, 2, 5], [[1.0], [2], [3], [4]])
        threading.setprofile(pause_in_module)
        threading.Thread(target=fit_model).start()
        has_started.wait()
        if os.fork() == 0:
            signal.alarm(20)
            fit_model()
            os._exit(0)
        print(os.wait()[1])
    """)
    assert output == "0"


def test_kernel_is_recompiled_only_after_an_imported_file_changes(tmp_path):
    kernels = tmp_path / "relimp_port" / "kernels"
    shutil.copytree(
        Path(rp.__file__).parent, kernels.parent, ignore=shutil.ignore_patterns("*.nb?")
    )
    (kernels / "inner.py").write_text("from relimp_port.kernels.constant import VALUE")
    (kernels / "outer.py").write_text(
        "from relimp_port.kernels.compiler import compile_kernel\n"
        "from relimp_port.kernels.inner import VALUE\n"
        "@compile_kernel\ndef get_value(): return VALUE"
    )
    code = """
        from relimp_port.kernels.outer import get_value
        print(get_value(), len(get_value.stats.cache_hits))
    """
    outputs = []
    for value in (1, 1, 22):
        (kernels / "constant.py").write_text(f"VALUE = {value}")
        outputs.append(run_python(code, cwd=tmp_path))
    assert outputs == ["1 0", "1 1", "22 0"]


@requires_posix
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o666, 0o775])
def test_replaced_file_keeps_its_mode_under_any_umask(tmp_path, mode):
    path = tmp_path / "report.html"
    path.write_bytes(b"old")
    path.chmod(mode)
    os.utime(path, (0, 0))
    previous_umask = os.umask(0o077)
    try:
        write_file_atomically(path, b"new")
    finally:
        os.umask(previous_umask)
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", mode)
    assert path.stat().st_mtime > 0
    assert list(tmp_path.iterdir()) == [path]


@requires_posix
def test_writing_through_a_symlink_keeps_the_link(tmp_path):
    link, target = tmp_path / "link.html", tmp_path / "target.html"
    target.write_bytes(b"old")
    link.symlink_to(target)
    write_file_atomically(link, b"new")
    assert link.is_symlink()
    assert target.read_bytes() == b"new"
