"""The families by name, and the choice of one for a call."""

from dataclasses import replace

from relimp_port.errors import RelimpError, format_names, validate_choice
from relimp_port.families.base import Family
from relimp_port.families.binomial import BinomialFamily
from relimp_port.families.callable_statistic import CallableFamily, ScoreFunction
from relimp_port.families.gaussian import GaussianFamily
from relimp_port.families.mixed import MixedFamily
from relimp_port.families.ordinal import OrdinalFamily
from relimp_port.families.poisson import PoissonFamily
from relimp_port.formula.algebra import Formula

FAMILIES: frozendict[str, type[Family]] = frozendict(
    gaussian=GaussianFamily,
    binomial=BinomialFamily,
    poisson=PoissonFamily,
    ordinal=OrdinalFamily,
)


def resolve_family(
    name: str | None, statistic: str | ScoreFunction | None, formula: Formula
) -> Family:
    """Return the family for the options `family` and `statistic`."""
    family_type = FAMILIES[
        validate_choice("family", "gaussian" if name is None else name, FAMILIES)
    ]
    if formula.random_terms:
        if family_type is not GaussianFamily:
            raise RelimpError(
                f"`family` must be 'gaussian' for a formula with random terms; got {name!r}. For "
                "clustered data, remove them and pass `design=SurveyDesign(ids=...)`."
            )
        family_type = MixedFamily
    family = family_type(family_type.statistics[0])
    return family if statistic is None else apply_statistic(family, statistic, formula)


def apply_statistic(family: Family, statistic: str | ScoreFunction, formula: Formula) -> Family:
    """Return `family` with another statistic. A function replaces the family."""
    if callable(statistic):
        return CallableFamily.from_function(statistic, formula)
    statistics = {option.name: option for option in family.statistics}
    if not isinstance(statistic, str) or statistic not in statistics:
        raise RelimpError(
            f"`statistic` must be one of {format_names(statistics)} for a "
            f"{family.description} model, or a function; got {statistic!r}."
        )
    return replace(family, statistic=statistics[statistic])
