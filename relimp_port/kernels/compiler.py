"""The package's only entry point to numba's compiler."""

import ast
import hashlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.compiler_lock import global_compiler_lock

from relimp_port.fork_safety import hold_during_fork
from relimp_port.kernels.threads import call_interruptibly

# No kernel allocates, so reference counting is disabled.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_IMPORT_ROOT = Path(__file__).parents[2]

hold_during_fork(global_compiler_lock)


@cache
def _find_imported_files(path: Path) -> list[Path]:
    """Return the package's source files that the module at `path` imports."""
    module_names = []
    for node in ast.parse(path.read_bytes()).body:
        if isinstance(node, ast.Import):
            module_names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            module_names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    paths = [
        _IMPORT_ROOT / f"{name.replace('.', '/')}.py"
        for name in module_names
        if name.startswith("relimp_port.")
    ]
    return [path for path in paths if path.is_file()]


@cache
def _hash_dependencies(path: Path) -> str:
    """Return a digest of the source at `path` and of its transitive imports in the package."""
    paths, digest = [path], hashlib.sha256()
    for source_path in paths:
        digest.update(source_path.read_bytes())
        paths += sorted(set(_find_imported_files(source_path)).difference(paths))
    return digest.hexdigest()[:16]


@cache
def _create_dispatcher(function: Callable[..., Any]) -> Any:
    try:
        # numba checks only the function's own file, although it inlines code and constants from
        # others. It derives the cache's file name from `__qualname__`.
        function.__qualname__ += "_" + _hash_dependencies(Path(function.__code__.co_filename))
        dispatcher = numba.njit(cache=True, **_OPTIONS)(function)
    except OSError, RuntimeError:  # No source file, or no writable cache directory.
        dispatcher = numba.njit(**_OPTIONS)(function)
    # LLVM runs for seconds without checking signals, and its callbacks discard KeyboardInterrupt.
    dispatcher._compile_for_args = partial(call_interruptibly, dispatcher._compile_for_args)
    return dispatcher


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call, with a disk cache. It runs without the GIL."""
    return cast("Function", _create_dispatcher(function))


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for inlining into other kernels. Python cannot call it."""
    return cast(
        "Function", numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    )
