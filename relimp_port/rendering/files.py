"""Validate output paths, and write files atomically."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
lazy import shutil

from relimp_port.errors import RelimpError

type PathLike = str | os.PathLike[str]


def find_input_files(*arguments: object) -> tuple[Path, ...]:
    """Return the existing files among `arguments`, for `validate_output_path`."""
    paths = (argument for argument in arguments if isinstance(argument, str | os.PathLike))
    return tuple(
        Path(path).resolve() for path in map(os.path.expanduser, paths) if os.path.isfile(path)
    )


def validate_output_path(path: PathLike, inputs: Iterable[Path] = ()) -> Path:
    """Return `path` expanded, after checking that it is writable and is none of `inputs`."""
    target = Path(path).expanduser()
    prefix = f"Cannot write {str(target)!r}:"
    if target.is_dir():
        raise RelimpError(f"{prefix} it is a directory. Pass a file path.")
    if not target.parent.is_dir():
        raise RelimpError(f"{prefix} its parent directory does not exist. Create it first.")
    if target.exists():
        if any(source.exists() and target.samefile(source) for source in inputs):
            raise RelimpError(f"{prefix} that would replace the input. Pass another path.")
        if not os.access(target, os.W_OK):
            raise RelimpError(f"{prefix} the file is read-only. Pass another path.")
    return target


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the mode and ACL, and the group and owner where this process may set them."""
    status = source.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)
    shutil.copystat(source, destination)
    os.utime(destination)


def write_file_atomically(path: PathLike, content: bytes) -> None:
    """Write `content` completely or not at all. A replaced file keeps its permissions."""
    target = validate_output_path(path)
    temporary_path = target.resolve().with_name(f".{os.urandom(8).hex()}.part")
    try:
        is_replacement = target.exists()
        if is_replacement and not target.is_file():  # A pipe or a device must not be replaced.
            target.write_bytes(content)
            return
        temporary_path.touch(0o600 if is_replacement else 0o666, exist_ok=False)
        temporary_path.write_bytes(content)
        if is_replacement:
            _copy_permissions(target, temporary_path)
        temporary_path.replace(target.resolve())
    except OSError as error:
        raise RelimpError(f"Cannot write {str(path)!r}: {error.strerror}.") from None
    finally:
        if os.path.exists(temporary_path):
            temporary_path.unlink()
