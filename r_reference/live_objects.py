"""Serialise an object of the caller's own rpy2 session."""

import tempfile
from pathlib import Path

lazy from rpy2 import rinterface


def serialize_object(value: object) -> bytes:
    """Return the uncompressed output of `saveRDS`. Unlike rpy2's converters, it loses nothing."""
    # rpy2 can copy a raw vector only one byte at a time, so the bytes pass through a file.
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "object.rds")
        rinterface.baseenv["saveRDS"](value, file=str(path), compress=False)
        return path.read_bytes()
