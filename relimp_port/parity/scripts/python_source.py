"""Format Python source code. Text from a script or its data is always a literal or a comment."""

import builtins
import json
import keyword
import re
import textwrap
from collections.abc import Iterable, Mapping

from relimp_port.parity.scripts.models import make_unique_name

LINE_WIDTH = 100
_RESERVED_NAMES = {*keyword.kwlist, *dir(builtins), "rp", "json", "rows", "path", "index"}
_RESERVED_NAMES |= {"state", "stream", "result", "read_json", "r_answers"}


class Code(str):
    """A Python expression, which `format_value` does not quote."""

    __slots__ = ()


class Namespace:
    """Allocates identifiers, which are also safe as file names on any system."""

    def __init__(self) -> None:
        self._used_names = set(_RESERVED_NAMES)

    def allocate_name(self, *hints: str | None) -> str:
        """Return an unused identifier from the first of `hints` that yields one."""
        words = (re.sub(r"(?<=[a-z])(?=[A-Z])", "_", hint or "").lower() for hint in hints)
        names = (
            re.sub("[^a-z0-9]+", "_", word).lstrip("_0123456789")[:40].rstrip("_") for word in words
        )
        name = next(name for name in names if name and name not in _RESERVED_NAMES)
        name = make_unique_name(name, self._used_names)
        self._used_names.add(name)
        return name

    def get_loop_name(self, hint: str) -> str:
        """Return a name for a comprehension's variable, which later ones may use again."""
        return make_unique_name(hint, self._used_names)


def format_value(value: object) -> str:
    match value:
        case Code():
            return value
        case str() if value.isprintable() and '"' not in value:
            return json.dumps(value, ensure_ascii=False)
        case list() | tuple():
            return f"[{', '.join(map(format_value, value))}]"
        case Mapping():
            items = (f"{format_value(key)}: {format_value(item)}" for key, item in value.items())
            return f"{{{', '.join(items)}}}"
    return repr(value)


def format_call(
    function: str, positional: Iterable[object], keywords: Mapping[str, object], column: int = 0
) -> Code:
    """Return the call, wrapped if it would pass the line width when it starts at `column`."""
    arguments = [*map(format_value, positional)]
    arguments += [f"{name}={format_value(value)}" for name, value in keywords.items()]
    line = ", ".join(arguments)
    if column + len(function) + len(line) + 2 <= LINE_WIDTH:
        return Code(f"{function}({line})")
    body = line if len(line) + 8 <= LINE_WIDTH else ",\n".join(arguments) + ","
    return Code(f"{function}(\n{textwrap.indent(body, '    ')}\n)")


def format_assignment(name: str, value: object) -> str:
    line = f"{name} = {format_value(value)}"
    if len(line) <= LINE_WIDTH or not isinstance(value, list):
        return line
    return "\n".join([f"{name} = [", *(f"    {format_value(item)}," for item in value), "]"])


def format_comment(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.fill(printable, LINE_WIDTH, initial_indent="# ", subsequent_indent="# ")
