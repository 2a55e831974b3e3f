"""A result's main table in Markdown or LaTeX, for a paper."""

import re

from relimp_port.rendering.text import format_single_line
from relimp_port.rendering.view import (
    ResultView,
    find_numeric_columns,
    flatten_index,
    format_table,
)

_PAPER_DECIMALS = 3
_PAPER_HEADINGS = frozendict(
    lmg="LMG", pmvd="PMVD", car="CAR", se="SE", sd="SD", df="df", r2="R²", cv="CV", nobs="n", p="p"
)
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|$~&@^]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # Special after a row's `\\`.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "²": "$^2$", "±": r"$\pm$", "×": r"$\times$"}
    | {"≥": r"$\geq$", "≤": r"$\leq$", "−": "$-$"}
)


def _build_paper_table(view: ResultView) -> tuple[list[list[str]], list[bool], str]:
    """Return the main table's rows, heading first, which columns are numeric, and a note."""
    table = flatten_index(next(iter(view.display_tables.values())))
    if "label" in table:
        table = table.assign(term=table["label"]).drop(columns="label")
    headings = []
    for name in table:
        first, *rest = str(name).split("_")
        words = [_PAPER_HEADINGS.get(word, word) for word in rest]
        first = _PAPER_HEADINGS.get(first, first[:1].upper() + first[1:])
        headings.append(" ".join([first, *words]))
    rows = [headings, *format_table(table, _PAPER_DECIMALS).to_numpy().tolist()]
    cells = [[re.sub(r"^-(?=[\d ]|$)", "−", format_single_line(c)) for c in row] for row in rows]
    note = f"{view.title}. {'; '.join(view.list_metadata_lines(_PAPER_DECIMALS))}."
    return cells, find_numeric_columns(table), format_single_line(note)


def format_markdown(view: ResultView) -> str:
    rows, is_numeric, note = _build_paper_table(view)
    rows = [[_MARKDOWN_SPECIAL.sub(r"\\\g<0>", cell) for cell in row] for row in rows]
    rows.insert(1, ["---:" if flag else ":---" for flag in is_numeric])
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([*lines, "", _MARKDOWN_SPECIAL.sub(r"\\\g<0>", note)])


def format_latex(view: ResultView) -> str:
    """The table needs the booktabs package."""
    rows, is_numeric, note = _build_paper_table(view)
    heading, *body = (" & ".join(c.translate(_LATEX_ESCAPES) for c in row) + r" \\" for row in rows)
    alignment = "".join("r" if flag else "l" for flag in is_numeric)
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{note.translate(_LATEX_ESCAPES)}}}"]
    lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", heading, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}"])
