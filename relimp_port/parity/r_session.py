"""`RSession`: R statements that are queued, and then run as one program."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import r_reference
from r_reference import Code, format_call, to_r
from relimp_port.errors import RelimpError
from relimp_port.parity.checks import ROutcome

type PendingOutcome = Callable[[], ROutcome]

BUNDLED_FUNCTIONS, USER_FUNCTIONS = Code("bundled_functions"), Code("user_functions")


def _evaluate_code(code: str) -> Any:
    try:
        return r_reference.evaluate(code)
    except r_reference.RUnavailableError as error:
        raise RelimpError(str(error)) from None
    except r_reference.RError as error:
        raise RelimpError(f"R could not run the comparison: {error}") from None


class RSession:
    """`data_code` defines `data`. The statements after it are the script that a record keeps."""

    def __init__(self, data_code: str, user_code: str | None) -> None:
        self._data_code = data_code
        self._preamble: list[str] = []
        self._statements: list[str] = []
        self._result_count = 0
        self.has_user_functions = user_code is not None
        if user_code is not None:
            functions = format_call("source_functions", user_code.splitlines() or [""])
            self._statements.append(f"{USER_FUNCTIONS} <- {functions}")
        self.versions: dict[str, str] = _evaluate_code("list_versions()")
        names = format_call(
            "list_defined_functions", BUNDLED_FUNCTIONS if user_code is None else USER_FUNCTIONS
        )
        self.function_names: list[str] = _evaluate_code("\n".join([*self._statements, names]))

    def describe_fitter(self, *arguments: object) -> dict[str, Any]:
        """Return R's `fitter`, `package` and `cost`, or {} if it cannot fit such a model."""
        entry = _evaluate_code(format_call("describe_fitter", *arguments)) or {}
        return {name: values[0] for name, values in entry.items()}

    def assign(self, name: str, value: object) -> None:
        """Bind `name` lazily, so that an error is the outcome of the calls that use it."""
        self._statements.append(f'delayedAssign("{name}", {to_r(value)})')

    def queue(self, label: str, code: str, *, is_preamble: bool = False) -> PendingOutcome:
        """Queue `code`. A preamble call runs before all others, and is not in the script."""
        self._result_count += 1
        key = f"{self._result_count}: {label}"
        statements = self._preamble if is_preamble else self._statements
        statements.append(f"results[[{to_r(key)}]] <- capture_outcome({code})")
        return lambda: self._get_outcome(key)

    def build_script(self, data_code: str) -> str:
        """Return stand-alone R code that defines `data` by `data_code`, and prints R's values."""
        lines = [r_reference.read_library(), data_code, "results <- list()", *self._statements]
        return "\n".join([*lines, "print(results, digits = 15)\n"])

    @cached_property
    def _results(self) -> dict[str, Any]:
        lines = [self._data_code, "results <- list()", *self._preamble, *self._statements]
        results: dict[str, Any] = _evaluate_code("\n".join([*lines, "results"]))
        return results

    def _get_outcome(self, key: str) -> ROutcome:
        result = self._results[key]
        if "error" in result:
            return ROutcome(error=result["error"][0] or "no message")
        return ROutcome(result["value"])
