"""R's side of every comparison: the reference scripts, and the bridge that runs them."""

from r_reference.bridge import (
    RError,
    RUnavailableError,
    evaluate,
    get_bridge_name,
    read_library,
    read_r_sources,
    run_program,
)
from r_reference.literals import Code, format_call, to_r

__all__ = [
    "Code",
    "RError",
    "RUnavailableError",
    "evaluate",
    "format_call",
    "get_bridge_name",
    "read_library",
    "read_r_sources",
    "run_program",
    "to_r",
]
