"""Read a matrix of row indices."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from relimp_port.errors import RelimpError
from relimp_port.io.loading import load_data


def read_index_matrix(path: Path) -> ArrayLike:
    if path.suffix.lower() != ".npy":
        return load_data(path)
    try:
        return np.asarray(np.load(path))
    except (OSError, ValueError, EOFError) as error:
        raise RelimpError(f"Cannot read {path.name!r} as a NumPy array: {error}") from None
