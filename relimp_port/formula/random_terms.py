"""lme4's random terms, such as `(1 + a | g)`."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from relimp_port.errors import RelimpError
from relimp_port.formula.syntax import Call, Name, Node, Sum, deparse
from relimp_port.formula.terms import TermExpander, validate_term_count


@dataclass(frozen=True)
class RandomTerm:
    """Correlated random effects for each combination of the `grouping` variables.

    Each of `slopes` is a term, as the variables that it multiplies.
    """

    has_intercept: bool
    slopes: tuple[tuple[Node, ...], ...]
    grouping: tuple[Node, ...]

    @property
    def variables(self) -> tuple[Node, ...]:
        return (*(node for slope in self.slopes for node in slope), *self.grouping)

    @property
    def grouping_label(self) -> str:
        return ":".join(map(deparse, self.grouping))

    @property
    def label(self) -> str:
        """The term as R code, without its parentheses."""
        slope_labels = [":".join(map(deparse, slope)) for slope in self.slopes]
        return (
            f"{' + '.join([str(int(self.has_intercept)), *slope_labels])} | {self.grouping_label}"
        )


def split_random_terms(node: Node) -> tuple[Node | None, list[Call]]:
    """Split a right-hand side into its fixed part, if any, and its `|` and `||` calls."""
    match node:
        case Call("(", (Call("|" | "||") as bar,)):
            return None, [bar]
        case Call("(", (inner,)):
            fixed_part, bars = split_random_terms(inner)
            return fixed_part and Call("(", (fixed_part,)), bars
        case Sum(operands, signs):
            fixed_operands, fixed_signs, bars = [], [], []
            for sign, operand in zip(signs, operands, strict=True):
                fixed_part, added = split_random_terms(operand) if sign == "+" else (operand, [])
                bars += added
                if fixed_part is not None:
                    fixed_operands.append(fixed_part)
                    fixed_signs.append(sign)
            return Sum(tuple(fixed_operands), tuple(fixed_signs)), bars
    return node, []


def expand_random_terms(
    bars: Sequence[Call], columns: Sequence[str], excluded: Collection[str]
) -> tuple[RandomTerm, ...]:
    """Expand nested groupings and `||` as lme4 does."""
    terms: dict[RandomTerm, None] = {}
    for bar in bars:
        for term in _expand_bar(bar, columns, excluded):
            terms[term] = None
            validate_term_count(len(terms))
    return tuple(terms)


def _expand_bar(
    bar: Call, columns: Sequence[str], excluded: Collection[str]
) -> Iterator[RandomTerm]:
    effects, grouping = bar.arguments
    expander = TermExpander(columns, excluded)
    products = expander.expand_terms(effects)
    variables = list(expander.variable_indices)
    slopes = tuple(tuple(variables[index] for index in product) for product in products)
    if expander.offsets or not (slopes or expander.has_intercept):
        raise RelimpError(
            f"The random term ({deparse(bar)[:200]}) must have an intercept or a slope, and no "
            "offset. Write, for example, (1 | g) or (0 + a | g)."
        )
    blocks = [(expander.has_intercept, slopes)]
    if bar.function == "||":
        blocks = [(True, ())] * expander.has_intercept + [(False, (slope,)) for slope in slopes]
    groupings = _expand_grouping(grouping)
    for has_intercept, block_slopes in blocks:
        for factors in groupings:
            yield RandomTerm(has_intercept, block_slopes, factors)


def _expand_grouping(node: Node) -> list[tuple[Node, ...]]:
    """Return the groupings in `node`, innermost first: `a/b` gives `b:a` and `a`."""
    match node:
        case Call("(", (inner,)):
            return _expand_grouping(inner)
        case Call("/", (outer, inner)):
            outer_groupings = _expand_grouping(outer)
            nested = [(*factors, *outer_groupings[0]) for factors in _expand_grouping(inner)]
            return nested + outer_groupings
        case Call(":", (left, right)):
            first, second = _expand_grouping(left), _expand_grouping(right)
            if len(first) == len(second) == 1:
                return [first[0] + second[0]]
        case Name(name) if name != ".":
            return [(node,)]
        case Call(function) if function[0].isalpha():
            return [(node,)]
    raise RelimpError(
        f"The grouping of a random term must be a column, or columns joined by `:` or `/`; got "
        f"{deparse(node)[:200]}. For crossed factors, write (1 | a) + (1 | b)."
    )
