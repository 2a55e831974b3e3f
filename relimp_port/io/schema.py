"""The decimal mark and column types of a whole file, derived from the traits of its cells."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal, Self

from relimp_port.errors import RelimpError
from relimp_port.io.cells import NOT_NUMBER_TRAITS, UNIT_TRAITS, Trait

type ColumnType = Literal["number", "logical", "text"]


@lru_cache(maxsize=1024)
def infer_column_type(traits: Trait, decimal: str) -> ColumnType:
    unit_count = sum(unit in traits for unit in UNIT_TRAITS.values())
    # A bare number beside percentages could be either a fraction or a percentage.
    has_mixed_units = unit_count > 1 or Trait.PERCENT | Trait.NO_UNIT in traits
    if NOT_NUMBER_TRAITS[decimal] not in traits and not has_mixed_units:
        return "number"
    return "text" if Trait.NOT_LOGICAL in traits else "logical"


@dataclass(frozen=True)
class Schema:
    """The traits seen so far in each column, and the types that follow from them.

    `fixed_decimal` is the user's mark, or one that the first rows prove. Without it, the mark
    depends on every cell of every column. Only if `is_decimal_certain` does the mark decide
    whether 1.200 beside 950 has decimals: times such as 9.30 can prove the wrong one.
    """

    traits: tuple[Trait, ...]
    separator: str
    fixed_decimal: str | None
    is_decimal_certain: bool

    @classmethod
    def from_sample(cls, traits: Sequence[Trait], separator: str, decimal: str | None) -> Self:
        schema = cls(tuple(traits), separator, decimal, decimal is not None)
        if decimal or not (decimal := schema._find_proven_decimal()):
            return schema
        # One column, such as version numbers, does not outweigh the separator's usual mark.
        is_usual = (separator, decimal) in {(",", "."), (";", ",")}
        if not is_usual and schema._count_proofs(decimal) < 2:
            return schema
        is_certain = is_usual or separator != ";"
        return replace(schema, fixed_decimal=decimal, is_decimal_certain=is_certain)

    @cached_property
    def decimal(self) -> str:
        if decimal := self.fixed_decimal or self._find_proven_decimal():
            return decimal
        required = Trait.COMMA if self.separator == ";" else Trait.COMMA | Trait.AMBIGUOUS_MARK
        return "," if self.separator != "," and self._count_numeric(",", required) else "."

    @cached_property
    def types(self) -> tuple[ColumnType, ...]:
        return tuple(infer_column_type(traits, self.decimal) for traits in self.traits)

    def widen(self, traits: Sequence[Trait]) -> Self:
        merged = tuple(old | new for old, new in zip(self.traits, traits, strict=True))
        return self if merged == self.traits else replace(self, traits=merged)

    def is_equivalent(self, other: Schema) -> bool:
        """Return whether both schemas convert every cell to the same value."""
        return self is other or (self.decimal, self.types) == (other.decimal, other.types)

    def requires_all_columns(self, indices: Iterable[int]) -> bool:
        """Return whether the values of the columns at `indices` depend on the other columns."""
        marks = Trait.POINT | Trait.COMMA
        return not self.fixed_decimal and any(self.traits[index] & marks for index in indices)

    def validate_decimal(self, names: Mapping[int, str]) -> None:
        """Refuse a file in which nothing shows whether 1,234 has decimals or thousands."""
        if self.separator == "," or self.is_decimal_certain:
            return
        proven = self._find_proven_decimal()
        if (self.separator, proven) == (";", ","):
            return
        for index, name in names.items():
            traits = self.traits[index]
            has_proven_mark = (Trait.POINT if proven == "." else Trait.COMMA) in traits
            fits_both_marks = not traits & (Trait.NOT_POINT_NUMBER | Trait.NOT_COMMA_NUMBER)
            if (
                self.types[index] == "number"
                and Trait.AMBIGUOUS_MARK | Trait.INTEGER in traits
                and (not proven or (has_proven_mark and fits_both_marks))
            ):
                example = "1,234" if Trait.COMMA in traits else "1.234"
                raise RelimpError(
                    f"column {name!r} has numbers of the form {example}, which could have decimals "
                    'or thousands. Set `decimal` (--decimal) to "," or ".".'
                )

    def _count_numeric(self, decimal: str, required: Trait) -> int:
        """Count the columns that have the `required` traits and are numeric under `decimal`."""
        return sum(
            required in traits and infer_column_type(traits, decimal) == "number"
            for traits in self.traits
        )

    def _count_proofs(self, decimal: str) -> int:
        """Count the columns that are numeric only with the mark `decimal`."""
        if decimal == ",":
            return self._count_numeric(",", Trait.NOT_POINT_NUMBER | Trait.NOT_CODE_LIST)
        is_comma_separated = self.separator == ","
        return self._count_numeric(
            ".", Trait.POINT if is_comma_separated else Trait.NOT_COMMA_NUMBER
        )

    def _find_proven_decimal(self) -> str | None:
        """Return the mark that more columns require, or None if no column requires either."""
        point_count, comma_count = map(self._count_proofs, ".,")
        if point_count == comma_count:
            return None if not point_count else "," if self.separator == ";" else "."
        return "." if point_count > comma_count else ","
