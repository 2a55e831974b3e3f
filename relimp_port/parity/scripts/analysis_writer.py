"""Write analysis.py: a statement for each step."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from relimp_port.parity.scripts.answers import encode_answer
from relimp_port.parity.scripts.calls import TABLE, PythonCall, convert_random_state
from relimp_port.parity.scripts.data_files import DataDirectory, can_stack, merge_columns
from relimp_port.parity.scripts.many_models import write_many_models
from relimp_port.parity.scripts.models import Columns
from relimp_port.parity.scripts.python_source import (
    LINE_WIDTH,
    Code,
    Namespace,
    format_assignment,
    format_call,
    format_comment,
)
from relimp_port.parity.scripts.steps import Step, is_constant, recover_seed

_RESULT_NAMES = {
    "calc_relimp": "importance",
    "boot_relimp": "run",
    "booteval_relimp": "intervals",
    "mianalyze_relimp": "pooled",
    "relweights": "weights",
    "shrinkage": "cross_validation",
    "rel_weight": "gains",
}
_MAX_NAMED_TABLES = 4

# A value and False, or a sequence with a value for each call and True.
type Argument = tuple[object, bool]


class AnalysisWriter:
    """After `write_step` for each step, `blocks` has the code and `answers` its entries."""

    def __init__(self) -> None:
        self._namespace = Namespace()
        self._references: dict[PythonCall, tuple[str, int | None]] = {}
        self._lines: list[str] = []
        self.data = DataDirectory(self._namespace)
        self.blocks: list[str] = []
        self.print_statements: list[str] = []
        self.answers: dict[str, list[dict[str, Any]]] = {}

    def _assign(self, hint: str, value: object) -> Code:
        name = self._namespace.allocate_name(hint)
        self._lines.append(format_assignment(name, value))
        return Code(name)

    def _write_seed(self, call: PythonCall, name: str) -> int | Code:
        assert call.random_state is not None
        if (seed := recover_seed(call)) is not None:
            return seed
        state = self.data.add_json(convert_random_state(call.random_state), f"{name}_random_state")
        return Code(f"rp.RandomStream.from_r_state({state})")

    def _write_seeds(self, step: Step, name: str) -> Argument:
        calls = step.calls
        if step.uses_stream and not step.continues_stream:
            seed = self._write_seed(calls[0], name)
            stream = seed if isinstance(seed, Code) else f"rp.RandomStream({seed})"
            self._lines.append(f"stream = {stream}")
        if step.uses_stream:
            return Code("stream"), False
        if is_constant([call.random_state for call in calls]):
            return self._write_seed(calls[0], name), False
        if None not in (seeds := list(map(recover_seed, calls))):
            return self.data.add_list(seeds, f"{name}_seeds"), True
        states = [convert_random_state(call.random_state) for call in calls if call.random_state]
        source = self.data.add_json(states, f"{name}_random_states")
        return Code(f"map(rp.RandomStream.from_r_state, {source})"), True

    def _write_table_list(
        self, tables: Sequence[Columns], key_name: str, keys: Sequence[str], hint: str | None
    ) -> Code:
        stacked, key_name = self.data.add_stacked_table(tables, key_name, keys, hint)
        groups = format_call(f"{stacked}.groupby", [key_name], {"sort": False})
        return Code(f"[rows for _, rows in {groups}]")

    def _write_tables(self, step: Step, hint: str | None) -> Argument:
        call = step.calls[0]
        if call.function == "mianalyze_relimp":
            tables = [model.used_columns for model in call.models]
            numbers = [str(number) for number in range(1, len(tables) + 1)]
            return self._assign(
                "imputations", self._write_table_list(tables, "imputation", numbers, hint)
            ), False
        tables, is_matrix = (
            [call.model.used_columns for call in step.calls],
            call.model.is_covariance,
        )
        distinct = {tuple(columns.items()): columns for columns in tables}
        merged = merge_columns(tables) if len(distinct) == 1 or not is_matrix else None
        hint = "covariance" if is_matrix else hint
        if merged is not None:
            return self.data.add_table(merged, hint, is_extensible=not is_matrix), False
        key_name, keys = step.choose_keys()
        is_repeated, unique_tables = len(distinct) < len(tables), list(distinct.values())
        if is_repeated:
            key_name, keys = "table", [str(index) for index in range(len(distinct))]
        is_uniform = is_constant([list(columns) for columns in unique_tables])
        source: object
        if (
            not is_matrix
            and (is_uniform or len(distinct) > _MAX_NAMED_TABLES)
            and can_stack(unique_tables)
        ):
            source = self._write_table_list(unique_tables, key_name, keys, hint)
        elif len(distinct) <= _MAX_NAMED_TABLES:
            source = [
                self.data.add_table(t, hint, is_extensible=not is_matrix) for t in unique_tables
            ]
        else:
            source = self.data.add_table_files(unique_tables, hint)
        if is_repeated:
            positions = {key: index for index, key in enumerate(distinct)}
            indices = [positions[tuple(columns.items())] for columns in tables]
            source = self._select_items(self._assign("distinct_tables", source), indices)
        return source, True

    def _select_items(self, variable: str, indices: Sequence[int]) -> Code:
        selection = self._assign("indices", self.data.add_list(indices, f"{variable}_indices"))
        return Code(f"[{variable}[index] for index in {selection}]")

    def _write_runs(self, step: Step) -> Argument:
        references = [self._references[call.run] for call in step.calls if call.run]
        variable, first_index = references[0]
        if is_constant(references):
            return Code(variable if first_index is None else f"{variable}[{first_index}]"), False
        indices = [index or 0 for _, index in references]
        is_whole = indices == list(range(len(self.answers[variable])))
        return Code(variable) if is_whole else self._select_items(variable, indices), True

    def _write_arguments(
        self, step: Step, name: str, table_hint: str | None
    ) -> dict[str, Argument]:
        rows = [call.positional_arguments | call.keyword_arguments for call in step.calls]
        arguments: dict[str, Argument] = {}
        for parameter, first_value in rows[0].items():
            values = [row[parameter] for row in rows]
            if first_value is TABLE:
                arguments[parameter] = self._write_tables(step, table_hint)
            elif parameter == "run":
                arguments[parameter] = self._write_runs(step)
            elif parameter == "design":
                design = format_call("rp.SurveyDesign", [], first_value, len("design = "))
                arguments[parameter] = self._assign("design", design), False
            elif is_constant(values):
                arguments[parameter] = first_value, False
            else:
                arguments[parameter] = self.data.add_list(values, f"{name}_{parameter}"), True
        if step.calls[0].random_state is not None:
            arguments["seed"] = self._write_seeds(step, name)
        return arguments

    def _write_sequence(self, parameter: str, values: object) -> Code:
        if isinstance(values, Code) and values.isidentifier():
            return values
        has_plural = len(parameter) > 1 and not parameter.endswith("s")
        return self._assign(f"{parameter}s" if has_plural else f"{parameter}_values", values)

    def _write_calls(self, step: Step, name: str, table_hint: str | None) -> str:
        """Return the expression for one call, or a list comprehension for several."""
        call, count = step.calls[0], len(step.items)
        arguments, sequences = {}, {}
        for parameter, (value, is_varying) in self._write_arguments(step, name, table_hint).items():
            arguments[parameter] = value
            if is_varying:
                sequence = self._write_sequence(parameter, value)
                item = self._namespace.get_loop_name(parameter.replace("type", "metrics"))
                arguments[parameter], sequences[item] = Code(item), sequence
        if call.model.is_covariance and "table" in arguments:
            arguments["table"] = Code(f"rp.from_covariance({arguments['table']})")
        positional = [arguments.pop(parameter) for parameter in call.positional_arguments]
        if count == 1:
            return format_call(f"rp.{call.function}", positional, arguments, len(name) + 3)
        iterable = next(iter(sequences.values()), f"range({count})")
        if len(sequences) > 1:
            iterable = format_call("zip", sequences.values(), {"strict": True})
        element = format_call(f"rp.{call.function}", positional, arguments, 4)
        clause = f"for {', '.join(sequences) or '_'} in {iterable}"
        if len(f"{name} = [{element} {clause}]") <= LINE_WIDTH:
            return f"[{element} {clause}]"
        return "[\n" + textwrap.indent(f"{element}\n{clause}", "    ") + "\n]"

    def write_step(self, step: Step) -> None:
        first, function, count = step.items[0], step.calls[0].function, len(step.items)
        hints = [(first.source_hints["target"] or "").partition("[")[0], _RESULT_NAMES[function]]
        if function == "boot_relimp" and count > 1:
            hints = [hint and f"{hint.removesuffix('s')}s" for hint in hints]
        name = self._namespace.allocate_name(*hints)
        location = f"{Path(first.verdict.file).name}, line {first.verdict.line}"
        if first.source_hints["callers"][-1] != first.verdict.line:
            location += f", from line {first.source_hints['callers'][-1]} of the script"
        self._lines = [format_comment(location + (f": {count:,} calls" if count > 1 else ""))]
        reasons = [i.verdict.reason for i in step.items if i.verdict.verdict == "deliberate"]
        self._lines += [format_comment(f"Differs from R: {r}") for r in dict.fromkeys(reasons)]
        table_hint = first.source_hints["table_name"]
        indices: Sequence[int | None] = range(count) if count > 1 else [None]
        self._references |= {
            call: (name, index) for call, index in zip(step.calls, indices, strict=True)
        }
        many = write_many_models(step, self.data, table_hint, len(name) + 3)
        expression, keys = many or (self._write_calls(step, name, table_hint), indices)
        self.blocks.append("\n".join([*self._lines, f"{name} = {expression}"]))
        self.answers[name] = list(map(encode_answer, step.items, keys, strict=True))
        if function != "boot_relimp":
            is_list = count > 1 and not many
            self.print_statements.append(
                f'print(*{name}, sep="\\n\\n")' if is_list else f"print({name})"
            )
