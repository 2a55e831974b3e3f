"""R's term operators: `+ - * : / ^ %in%`, applied to ordered sets of products of variables."""

from collections.abc import Collection, Sequence

from relimp_port import limits
from relimp_port.errors import RelimpError
from relimp_port.formula.selectors import SELECTORS, select_columns
from relimp_port.formula.syntax import Call, Constant, MissingValue, Name, Node, Sum, deparse

# A term, as the ascending indices of its variables.
type Product = tuple[int, ...]
type ProductSet = dict[Product, None]

_LIMIT_ADVICE = "Use fewer terms or a lower order of interaction."


def validate_term_count(term_count: int) -> None:
    limits.enforce_limit(term_count, limits.TERMS, "terms", _LIMIT_ADVICE)


def _validate_product_count(count: int) -> None:
    limits.enforce_limit(count, limits.FORMULA_PRODUCTS, "products in the formula", _LIMIT_ADVICE)


class TermExpander:
    """Expands one right-hand side, and collects its variables and offsets.

    `.` and the selectors range over `columns`, less `excluded`.
    """

    def __init__(self, columns: Sequence[str], excluded: Collection[str]) -> None:
        self._columns, self._excluded = columns, excluded
        self.variable_indices: dict[Node, int] = {}
        self.offsets: dict[Node, None] = {}
        self.has_intercept = True
        self._product_count = 0

    def expand_terms(self, node: Node) -> tuple[Product, ...]:
        """Return the terms of `node` in R's order: by degree, then by first appearance."""
        return tuple(sorted(self._expand(node), key=len))

    def _expand(self, node: Node, is_added: bool = True) -> ProductSet:
        products = self._expand_node(node, is_added)
        validate_term_count(len(products))
        self._product_count += len(products)
        _validate_product_count(self._product_count)
        return products

    def _register_variable(self, node: Node) -> Product:
        return (self.variable_indices.setdefault(node, len(self.variable_indices)),)

    def _expand_node(self, node: Node, is_added: bool) -> ProductSet:
        match node:
            case Name("."):
                names = [name for name in self._columns if name not in self._excluded]
                return {self._register_variable(Name(name)): None for name in names}
            case Constant(0 | 1 as value):
                self.has_intercept = bool(value) == is_added
                return {}
            case Constant() | MissingValue():
                raise RelimpError(
                    f"The constant {deparse(node)[:80]} cannot be a term of the formula. Put "
                    "arithmetic inside I(), and a column name in `backticks`, not in quotes."
                )
            case Sum():
                return self._expand_sum(node, is_added)
            case Call("(" | "+", (operand,)):
                return self._expand(operand, is_added)
            case Call("-", (operand,)):
                self._expand(operand, not is_added)
                return {}
            case Call("offset", (operand,)):
                self.offsets[operand] = None
                return {}
            case Call(function) if function in SELECTORS:
                names = select_columns(node, self._columns, self._excluded)
                return {self._register_variable(Name(name)): None for name in names}
            case Call("^", (base, exponent)):
                return self._expand_power(self._expand(base), exponent)
            case Call("*" | ":" | "/" | "%in%" as operator, (left, right)):
                return self._apply_operator(operator, self._expand(left), self._expand(right))
            case Call("|" | "||"):
                raise RelimpError(
                    f"{deparse(node)[:200]} is in an invalid position in the formula. Add a random "
                    "term in parentheses, as in y ~ a + (1 | g); for a logical 'or' use I(a | b)."
                )
        return {self._register_variable(node): None}

    def _expand_sum(self, node: Sum, is_added: bool) -> ProductSet:
        products: ProductSet = {}
        for sign, operand in zip(node.signs, node.arguments, strict=True):
            for product in self._expand(operand, is_added == (sign == "+")):
                if sign == "+":
                    products[product] = None
                else:
                    products.pop(product, None)
        return products

    def _apply_operator(self, operator: str, left: ProductSet, right: ProductSet) -> ProductSet:
        if not left:  # As in R, `a * 1` is `a`, but `1 * a` is empty.
            return {}
        match operator:
            case "*":
                return left | right | self._interact(left, right)
            case "/":
                return left | self._interact(_merge_products(left), right)
            case "%in%":
                return self._interact(left, _merge_products(right))
        return self._interact(left, right)

    def _interact(self, left: ProductSet, right: ProductSet) -> ProductSet:
        _validate_product_count(len(left) * len(right))
        return {tuple(sorted({*first, *second})): None for first in left for second in right}

    def _expand_power(self, base: ProductSet, exponent: Node) -> ProductSet:
        match exponent:
            case Constant(float(degree)) if degree >= 1:
                products = base
                for _ in range(int(min(degree, len(base))) - 1):
                    products = self._interact(base, products)
                return products
        raise RelimpError(
            f"The exponent of `^` in the formula must be an integer of at least 1; got "
            f"{deparse(exponent)[:80]}. For arithmetic, write I(x^0.5)."
        )


def _merge_products(products: ProductSet) -> ProductSet:
    return {tuple({index for product in products for index in product}): None}
