"""`ModelSpec`: the options that define a model, validated and materialised once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self, TypedDict, Unpack

from relimp_port.choices import Missing, SurveyResampling, list_choices
from relimp_port.errors import RelimpError, validate_choice
from relimp_port.families.callable_statistic import ScoreFunction
from relimp_port.io.tables import Column

type TermNames = str | Iterable[str]
type TermGroups = Mapping[str, TermNames] | Iterable[TermNames]


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """How the rows were sampled. Each part is a column name or an array.

    Parameters
    ----------
    ids : str or array, optional
        The first-stage clusters, numbered within strata or across them. Without it, each
        row is its own cluster.
    strata : str or array, optional
    weights : str or array, optional
    resampling : {"rao-wu", "naive"}
        "rao-wu" is the survey package's `subbootstrap`. "naive" reproduces relaimpo, whose
        intervals are too narrow when strata have few clusters.

    Examples
    --------
    >>> import relimp_port as rp
    >>> design = rp.SurveyDesign(ids="carb", strata="am")
    >>> rp.boot_relimp("mpg ~ wt + hp", "fixtures/mtcars.rda", design=design, b=200, seed=1).b
    200
    """

    ids: Column | None = None
    strata: Column | None = None
    weights: Column | None = None
    resampling: SurveyResampling = "rao-wu"

    def __post_init__(self) -> None:
        validate_choice("resampling", self.resampling, list_choices(SurveyResampling))


class FitOptions(TypedDict, total=False):
    """The keywords of every function that fits a model."""

    weights: Column | None
    design: SurveyDesign | None
    family: str | None
    statistic: str | ScoreFunction | None
    missing: Missing
    responses: TermNames | None


class ModelOptions(FitOptions, total=False):
    """The keywords of every function that shares the fit among terms."""

    always: TermNames | None
    groups: TermGroups | None


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """`ModelOptions` and `by`. `weights` includes those of the design."""

    weights: Column | None = None
    design: SurveyDesign | None = None
    family: str | None = None
    statistic: str | ScoreFunction | None = None
    missing: Missing = "listwise"
    always: tuple[str, ...] = ()
    groups: frozendict[str, tuple[str, ...]] = field(default_factory=frozendict)
    responses: tuple[str, ...] = ()
    by: tuple[Column, ...] = ()

    @classmethod
    def from_options(cls, by: Column | None = None, **options: Unpack[ModelOptions]) -> Self:
        always, groups = options.get("always"), options.get("groups")
        responses = options.get("responses")
        return cls(
            weights=_select_weights(options.get("weights"), options.get("design")),
            design=options.get("design"),
            family=options.get("family"),
            statistic=options.get("statistic"),
            missing=validate_choice(
                "missing", options.get("missing", "listwise"), list_choices(Missing)
            ),
            always=() if always is None else _validate_term_names("always", always),
            groups=frozendict({} if groups is None else _validate_groups(groups)),
            responses=() if responses is None else _validate_term_names("responses", responses),
            by=_split_by_columns(by),
        )

    @property
    def option_columns(self) -> list[Column]:
        """The columns that the options name or pass. `.` does not include them."""
        design_columns = [] if self.design is None else [self.design.ids, self.design.strata]
        return [
            column for column in [self.weights, *self.by, *design_columns] if column is not None
        ]


def _split_by_columns(by: Column | None) -> tuple[Column, ...]:
    """A list of distinct strings names columns: as labels, it would give each row a segment."""
    if isinstance(by, list | tuple) and by:
        are_names = all(isinstance(item, str) for item in by) and len(set(by)) == len(by)
        if are_names or all(getattr(item, "ndim", 0) == 1 for item in by):
            return tuple(by)
    return () if by is None else (by,)


def _select_weights(weights: Column | None, design: SurveyDesign | None) -> Column | None:
    if design is None:
        return weights
    if not isinstance(design, SurveyDesign):
        raise RelimpError(f"`design` must be a SurveyDesign; got {type(design).__name__}.")
    if weights is not None and design.weights is not None:
        raise RelimpError("`weights` and `design` both have weights. Pass them only once.")
    return design.weights if weights is None else weights


def _validate_term_names(parameter: str, names: object) -> tuple[str, ...]:
    if isinstance(names, str):
        return (names,)
    if not isinstance(names, Iterable):
        raise RelimpError(f"`{parameter}` takes a name or a list of names; got {names!r}.")
    return tuple(dict.fromkeys(map(str, names)))


def _validate_groups(groups: TermGroups) -> dict[str, tuple[str, ...]]:
    if isinstance(groups, str) or not isinstance(groups, Iterable):
        raise RelimpError(f"`groups` must look like {{'name': ['a', 'b']}}; got {groups!r}.")
    if not isinstance(groups, Mapping):
        items = list(groups)
        is_one_group = bool(items) and all(isinstance(item, str) for item in items)
        member_lists: list[object] = [items] if is_one_group else [*items]
        return {
            f"G{number}": _validate_group(f"G{number}", members)
            for number, members in enumerate(member_lists, 1)
        }
    return {str(name): _validate_group(name, members) for name, members in groups.items()}


def _validate_group(name: object, members: object) -> tuple[str, ...]:
    if not (names := _validate_term_names("groups", members)):
        raise RelimpError(f"`groups`: the group {str(name)!r} is empty. List its terms.")
    return names
