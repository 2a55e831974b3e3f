"""Aliases for the array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]
# Named arrays whose first axis is the member of a batch.
type MemberArrays = dict[str, NDArray[Any]]
