"""The inputs of the kernel for generalised linear models. Importing this does not load numba."""

from typing import NamedTuple, Self

from relimp_port.arrays import FloatArray, IntArray


class GlmProblem(NamedTuple):
    """A concave log-likelihood for each member of a stack. All arrays are C-contiguous.

    With t = offset + intercept + coefficients · columns, a row adds its weight times
    y t - log(1 + exp(t)), or y (t + 1) - exp(t) if `is_poisson`.

    The rows are sorted into segments, each with its own intercept. Adjacent intercepts
    add `gap_weights` times log(1 - exp(lower - upper)), which is all that a cumulative
    logit has beyond a binary one. The parameters are the intercepts, then the coefficients.
    """

    design: FloatArray  # (column, row)
    response: FloatArray  # (row,)
    offset: FloatArray  # (row,)
    weights: FloatArray  # (member, row)
    segment_starts: IntArray  # (segment + 1,)
    intercept_indices: IntArray  # (member, segment); segments can share an intercept.
    gap_weights: FloatArray  # (member, segment - 1)
    is_poisson: bool

    def select_members(self, members: slice | IntArray) -> Self:
        return self._replace(
            weights=self.weights[members],
            intercept_indices=self.intercept_indices[members],
            gap_weights=self.gap_weights[members],
        )


def estimate_fit_seconds(row_count: float, parameter_count: float) -> float:
    """Estimate the CPU time of one fit that starts from its parent subset."""
    return 1e-9 * (row_count + 60) * (4 + 0.5 * parameter_count + 0.025 * parameter_count**2)
