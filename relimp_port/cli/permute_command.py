"""The `permute` command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import relimp_port as rp
from relimp_port.cli.options import (
    FileArgument,
    FormulaArgument,
    InputOptions,
    ModelOptions,
    OrderOptions,
    RandomOptions,
    merge_keywords,
)
from relimp_port.cli.printing import ExportOptions
lazy from relimp_port.io.index_files import read_index_matrix


def run_permute(
    file: FileArgument,
    formula: FormulaArgument = None,
    /,
    *,
    b: Annotated[int, Parameter(alias="-b")] = 10_000,
    permutations: Path | None = None,
    type: str = "lmg",
    input: InputOptions = InputOptions(),
    model: ModelOptions = ModelOptions(),
    orders: OrderOptions = OrderOptions(),
    random: RandomOptions = RandomOptions(),
    output: ExportOptions = ExportOptions(),
) -> None:
    """Compute permutation p-values for R² and for each share.

    Parameters
    ----------
    b
        The number of permutations.
    permutations
        A .npy file or a table with a header, with your own row indices: one permutation in
        each row, or in each column.
    type
        The metric to test.
    """
    output.validate_paths(file, *filter(None, [permutations]))
    keywords = merge_keywords(model, orders, random)
    keywords |= {"b": b, "type": type}
    indices = None if permutations is None else read_index_matrix(permutations)
    arguments = input.open_model(file, formula)
    output.write_result(rp.permutation_test(*arguments, permutations=indices, **keywords))
