"""The terms that share R²: their columns, their hierarchy, `groups` and `always`."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Self

from relimp_port.errors import RelimpError, build_unknown_name_error, format_names


@dataclass(frozen=True)
class Term:
    """A label, its design columns, and the labels of the terms that must enter before it.

    `members` has the labels of the formula's terms if this term is a group.
    """

    label: str
    columns: tuple[int, ...]
    parents: frozenset[str] = frozenset()
    members: tuple[str, ...] = ()


@dataclass(frozen=True)
class Terms:
    """The terms that share R², and the `always` terms that every submodel contains."""

    shared: tuple[Term, ...]
    always: tuple[Term, ...] = ()

    @classmethod
    def from_variables(
        cls,
        labels: Sequence[str],
        widths: Sequence[int],
        variable_sets: Sequence[frozenset[Hashable]],
    ) -> Self:
        """Assign consecutive columns. A term's parents have a subset of its variables."""
        terms, start = [], 0
        for label, width, variables in zip(labels, widths, variable_sets, strict=True):
            candidates = zip(labels, variable_sets, strict=True) if len(variables) > 1 else ()
            parents = frozenset(name for name, subset in candidates if subset < variables)
            terms.append(Term(label, tuple(range(start, start + width)), parents))
            start += width
        return cls(tuple(terms))

    def __len__(self) -> int:
        return len(self.shared)

    @cached_property
    def labels(self) -> list[str]:
        return [term.label for term in self.shared]

    @cached_property
    def widths(self) -> list[int]:
        return [len(term.columns) for term in self.shared]

    @cached_property
    def columns(self) -> list[int]:
        return [column for term in self.shared for column in term.columns]

    @cached_property
    def always_columns(self) -> list[int]:
        return [column for term in self.always for column in term.columns]

    @cached_property
    def parents(self) -> list[list[int]]:
        """For each term, the indices of the terms that must enter before it."""
        index_by_label = {label: index for index, label in enumerate(self.labels)}
        return [sorted(index_by_label[parent] for parent in term.parents) for term in self.shared]

    @cached_property
    def constrained(self) -> list[int]:
        """The indices of the terms that have a parent or a child, in topological order."""
        graph = {index: parents for index, parents in enumerate(self.parents) if parents}
        return list(TopologicalSorter(graph).static_order()) if graph else []

    def apply_options(self, always: Sequence[str], groups: Mapping[str, Sequence[str]]) -> Terms:
        """Move the `always` terms out of `shared`, and merge each group into one term."""
        if not always and not groups:
            return self
        always_terms = self._find_terms("always", always)
        group_terms = {name: self._find_terms("groups", names) for name, names in groups.items()}
        use_counts = Counter(
            term.label for members in [always_terms, *group_terms.values()] for term in members
        )
        if repeated := [label for label, count in use_counts.items() if count > 1]:
            raise RelimpError(
                f"{format_names(repeated)} is named more than once in `always` and `groups`. "
                "Name each term once."
            )
        always_labels = {term.label for term in always_terms}
        for term in always_terms:
            if missing_parents := sorted(term.parents - always_labels):
                raise RelimpError(
                    f"`always` contains the interaction {term.label!r} but not its lower-order "
                    f"terms. Add {format_names(missing_parents)} to it."
                )
        remaining_terms = [term for term in self.shared if term.label not in always_labels]
        if not remaining_terms:
            raise RelimpError("`always` contains every term. Leave at least one out to share R².")
        return Terms(_merge_groups(remaining_terms, group_terms), tuple(always_terms))

    def _find_terms(self, parameter: str, names: Sequence[str]) -> list[Term]:
        by_label = {term.label: term for term in self.shared}
        by_normalized = {_normalize_label(label): term for label, term in by_label.items()}
        terms = []
        for name in names:
            term = by_label.get(name) or by_normalized.get(_normalize_label(name))
            if term is None:
                raise build_unknown_name_error(f"term for `{parameter}` called", name, self.labels)
            terms.append(term)
        return terms


def _normalize_label(label: str) -> tuple[str, ...]:
    """Remove what R ignores: spaces, backticks and the order within an interaction."""
    return tuple(sorted(label.replace(" ", "").replace("`", "").split(":")))


def _merge_groups(terms: list[Term], group_terms: dict[str, list[Term]]) -> tuple[Term, ...]:
    group_names = {term.label: name for name, members in group_terms.items() for term in members}
    ungrouped_labels = [term.label for term in terms if term.label not in group_names]
    if conflicts := [label for label in ungrouped_labels if label in group_terms]:
        raise RelimpError(
            f"`groups`: the name {format_names(conflicts)} is also a term. Rename the group."
        )
    new_labels = {term.label: group_names.get(term.label, term.label) for term in terms}
    merged: dict[str, Term] = {}
    for term in terms:
        label = new_labels[term.label]
        previous = merged.get(label, Term(label, ()))
        parents = {new_labels[parent] for parent in term.parents if parent in new_labels} - {label}
        members = (*previous.members, term.label) if term.label in group_names else ()
        merged[label] = Term(
            label, previous.columns + term.columns, previous.parents | parents, members
        )
    try:
        TopologicalSorter({label: term.parents for label, term in merged.items()}).prepare()
    except CycleError as cycle:
        raise RelimpError(
            f"`groups`: no order lets each interaction follow its lower-order terms, because "
            f"{format_names(cycle.args[1][:-1])} form a cycle. Take the interactions out of "
            "those groups."
        ) from None
    return tuple(merged.values())
