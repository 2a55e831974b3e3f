"""Expand a formula into its terms, in R's order and with R's labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

from relimp_port.errors import RelimpError, build_unknown_name_error
from relimp_port.formula.parser import parse_formula
from relimp_port.formula.random_terms import RandomTerm, expand_random_terms, split_random_terms
from relimp_port.formula.selectors import SELECTORS, select_columns
from relimp_port.formula.syntax import Call, Name, Node, Sum, deparse, iterate_nodes
from relimp_port.formula.terms import Product, TermExpander, validate_term_count

# Names that R defines; a column of the same name takes precedence.
BUILT_IN: frozendict[str, float | bool] = frozendict(pi=3.141592653589793, T=True, F=False)


@dataclass(frozen=True)
class Formula:
    """A response, and fixed terms that are products of `variables`, by index.

    `variables` includes those that `-` removed, because R still drops their missing rows.
    """

    response: Node
    variables: tuple[Node, ...]
    terms: tuple[Product, ...]
    offsets: tuple[Node, ...] = ()
    random_terms: tuple[RandomTerm, ...] = ()

    @classmethod
    def from_columns(cls, response: str, predictors: Sequence[str]) -> Self:
        _validate_fixed_term_count(len(predictors))
        terms = tuple((index,) for index in range(len(predictors)))
        return cls(Name(response), tuple(map(Name, predictors)), terms)

    def validate_columns(self, columns: Sequence[str]) -> Self:
        valid_names = {*columns, *BUILT_IN}
        for name in self.names:
            if name not in valid_names:
                raise build_unknown_name_error("column", name, columns)
        return self

    @property
    def response_nodes(self) -> tuple[Node, ...]:
        """The arguments of a `cbind` response, or else the response alone."""
        match self.response:
            case Call("cbind", arguments):
                return arguments
        return (self.response,)

    @cached_property
    def random_variables(self) -> tuple[Node, ...]:
        """The distinct slope and grouping variables of the random terms."""
        return tuple(dict.fromkeys(node for term in self.random_terms for node in term.variables))

    @cached_property
    def nodes(self) -> list[Node]:
        roots = (self.response, *self.variables, *self.offsets, *self.random_variables)
        return [node for root in roots for node in iterate_nodes(root)]

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(node.name for node in self.nodes if isinstance(node, Name)))

    @cached_property
    def r_labels(self) -> list[str]:
        """The labels of the fixed terms, exactly as R prints them."""
        return [":".join(deparse(self.variables[index]) for index in term) for term in self.terms]

    @cached_property
    def labels(self) -> list[str]:
        """`r_labels`, but a term that is one column has that column's name, unquoted."""
        unquoted_labels = [
            format_label(self.variables[term[0]]) if len(term) == 1 else r_label
            for term, r_label in zip(self.terms, self.r_labels, strict=True)
        ]
        is_unique = len(set(unquoted_labels)) == len(unquoted_labels)
        return unquoted_labels if is_unique else self.r_labels

    @property
    def text(self) -> str:
        """The expanded formula, as R code."""
        used = {index for term in self.terms for index in term}
        removed = [deparse(node) for index, node in enumerate(self.variables) if index not in used]
        added = [
            *self.r_labels,
            *(f"offset({deparse(node)})" for node in self.offsets),
            *(f"({term.label})" for term in self.random_terms),
        ]
        return " - ".join([f"{deparse(self.response)} ~ {' + '.join(added)}", *removed])


def format_label(node: Node) -> str:
    return node.name if isinstance(node, Name) else deparse(node)


def _validate_fixed_term_count(term_count: int) -> None:
    validate_term_count(term_count)
    if not term_count:
        raise RelimpError('The formula has no predictors. Name at least one, as in "y ~ a".')


def _collect_names(roots: Iterable[Node]) -> set[str]:
    return {node.name for root in roots for node in iterate_nodes(root) if isinstance(node, Name)}


def _expand_response(response: Node, columns: Sequence[str], reserved: Sequence[str]) -> Node:
    """Replace the selectors in a `cbind` response by the columns that they match."""
    match response:
        case Sum():
            raise RelimpError(
                f"The response must be one expression; got {deparse(response)[:200]}. Write "
                "I(a + b) for a sum, or cbind(a, b) for several responses."
            )
        case Call(function) if function in SELECTORS:
            raise RelimpError(f"To select responses, write cbind({deparse(response)[:200]}).")
        case Call("cbind", arguments, keywords):
            pairs: list[tuple[Node, str]] = []
            for argument, keyword in zip(arguments, keywords, strict=True):
                if isinstance(argument, Call) and argument.function in SELECTORS:
                    pairs += [(Name(n), "") for n in select_columns(argument, columns, reserved)]
                else:
                    pairs.append((argument, keyword))
            if not pairs:
                raise RelimpError("cbind() must have at least one response, as in cbind(y1, y2).")
            return Call("cbind", tuple(node for node, _ in pairs), tuple(key for _, key in pairs))
    return response


@lru_cache(maxsize=64)
def expand_formula(text: str, columns: tuple[str, ...], reserved: tuple[str, ...] = ()) -> Formula:
    """Expand `text` for a table with these `columns`.

    `.` and the selectors leave out `reserved`, the response and the grouping variables.
    """
    response, right_side = parse_formula(text)
    response = _expand_response(response, columns, reserved)
    fixed_part, bars = split_random_terms(right_side)
    excluded = _collect_names([response, *(bar.arguments[1] for bar in bars)]).union(reserved)
    expander = TermExpander(columns, excluded)
    products = () if fixed_part is None else expander.expand_terms(fixed_part)
    if not expander.has_intercept:
        raise RelimpError(
            "The formula has no intercept, so its R² is not a proportion of the variance. "
            "Remove the -1 or +0."
        )
    response_term = (expander.variable_indices.get(response, -1),)  # R drops this term too.
    terms = tuple(product for product in products if product != response_term)
    _validate_fixed_term_count(len(terms))
    variables, offsets = tuple(expander.variable_indices), tuple(expander.offsets)
    random_terms = expand_random_terms(bars, columns, excluded)
    return Formula(response, variables, terms, offsets, random_terms).validate_columns(columns)
