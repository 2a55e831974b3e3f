"""The `report` command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import relimp_port as rp
from relimp_port.cli.options import (
    FileArgument,
    FormulaArgument,
    InputOptions,
    IntervalOption,
    ModelOptions,
    OrderOptions,
    RandomOptions,
    ReplicateCount,
    SurveyOptions,
    merge_keywords,
    split_items,
)
from relimp_port.cli.printing import print_to_stderr


def run_report(
    file: FileArgument,
    formula: FormulaArgument = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    title: str | None = None,
    type: list[str] | None = None,
    rela: Annotated[bool | None, Parameter(negative="--no-rela")] = None,
    imputed: list[Path] | None = None,
    b: ReplicateCount = 1000,
    bty: IntervalOption = "perc",
    level: float = 0.95,
    k: Annotated[int, Parameter(alias="-k")] = 10,
    input: InputOptions = InputOptions(),
    model: ModelOptions = ModelOptions(),
    orders: OrderOptions = OrderOptions(),
    random: RandomOptions = RandomOptions(),
    survey: SurveyOptions = SurveyOptions(),
) -> None:
    """Write a report: one self-contained HTML page, or a workbook.

    Parameters
    ----------
    output
        The .html or .xlsx file to write.
    title
        The report's heading.
    type
        The metrics, such as lmg,last. The findings and the charts use the first.
    rela
        Show percentages, or with --no-rela units of R².
    imputed
        A further imputed copy of FILE. Repeat the option for each.
    level
        The confidence level.
    k
        The folds for cross-validation.
    """
    keywords = merge_keywords(model, orders, random, survey)
    keywords |= {"b": b, "bty": bty, "level": level, "k": k}
    keywords |= {"title": title, "type": split_items(type) or "lmg", "rela": rela}
    arguments = input.open_model(file, formula)
    if imputed:
        tables = [input.open_model(path, None)[0] for path in [file, *imputed]]
        arguments = (tables, None) if formula is None else (formula, tables)
    rp.report(*arguments, output=output, **keywords)
    print_to_stderr(f"Wrote {output}")
