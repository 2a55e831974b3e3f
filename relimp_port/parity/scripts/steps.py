"""Group the replayed calls into the statements of a migrated analysis, and choose their seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from relimp_port.parity.scripts.calls import PythonCall, convert_random_state
from relimp_port.parity.scripts.replay import ReplayedCall

# set.seed iterates x -> 69069 x + 1 (mod 2³²), and its 52nd value is the first of the state.
_MULTIPLIER, _MODULUS, _SKIPPED_COUNT = 69069, 2**32, 52
_DEFAULT_GENERATOR_HEADER = [10403, 624]


def is_constant(values: Sequence[object]) -> bool:
    return all(value == values[0] for value in values)


def is_distinct(values: Sequence[object]) -> bool:
    return len(set(values)) == len(values)


@dataclass(eq=False)
class Step:
    """The calls from one position in the script that one Python statement can make."""

    items: list[ReplayedCall] = field(default_factory=list)
    uses_stream: bool = False
    continues_stream: bool = False

    @property
    def calls(self) -> list[PythonCall]:
        return [item.call for item in self.items if item.call is not None]

    @property
    def is_chained(self) -> bool:
        """Whether each call draws on from where the previous one stopped."""
        return all(later.predecessor is earlier.call for earlier, later in pairwise(self.items))

    def choose_keys(self) -> tuple[str, list[str]]:
        """Return a name and a distinct label for each call: the R loop's own items, if possible."""
        iterations = [item.verdict.iteration for item in self.items]
        items_by_name = {
            name: items
            for name in reversed(iterations[0])
            if all(items := [each.get(name, "") for each in iterations]) and not is_constant(items)
        }
        keys = [", ".join(items) for items in zip(*items_by_name.values(), strict=True)]
        if keys and is_distinct(keys):
            return "_".join(items_by_name), keys
        return "iteration", [str(number) for number in range(1, len(self.items) + 1)]


def recover_seed(call: PythonCall) -> int | None:
    """Return the argument of `set.seed`, if nothing was drawn between it and `call`."""
    assert call.random_state is not None
    state = convert_random_state(call.random_state)
    header, words = state[:2], [word % _MODULUS for word in state[2:]]
    is_fresh = all((_MULTIPLIER * a + 1) % _MODULUS == b for a, b in pairwise(words))
    if header != _DEFAULT_GENERATOR_HEADER or not is_fresh:
        return None
    seed, inverse = words[0], pow(_MULTIPLIER, -1, _MODULUS)
    for _ in range(_SKIPPED_COUNT):
        seed = (seed - 1) * inverse % _MODULUS
    return seed - _MODULUS * (seed >= _MODULUS // 2)


def _assign_streams(steps: Sequence[Step]) -> None:
    """Let consecutive calls share one stream wherever R's draws ran on between them."""
    random_steps = [step for step in steps if step.calls[0].random_state is not None]
    for step in random_steps:
        step.uses_stream = len(step.items) > 1 and step.is_chained
    for earlier, later in pairwise(random_steps):
        is_adjacent = later.items[0].predecessor is earlier.items[-1].call
        if is_adjacent and earlier.is_chained and later.is_chained:
            earlier.uses_stream = later.uses_stream = later.continues_stream = True


def group_steps(replayed_calls: Sequence[ReplayedCall]) -> list[Step]:
    steps: dict[object, Step] = {}
    step_by_call: dict[PythonCall | None, Step] = {}
    for item in replayed_calls:
        if (call := item.call) is None:
            continue
        hints = item.source_hints
        location = item.verdict.file, item.verdict.line, hints["column"], hints["callers"]
        signature = call.function, call.model.is_covariance, *call.keyword_arguments
        design = call.model.design if call.run is None else None
        # The imputations are a list already, so each such call is a statement of its own.
        identity = call if call.function == "mianalyze_relimp" else None
        key = location, signature, design, step_by_call.get(call.run), identity
        step_by_call[call] = steps.setdefault(key, Step())
        step_by_call[call].items.append(item)
    _assign_streams(list(steps.values()))
    return list(steps.values())
