"""The groups of options that the commands share."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

from cyclopts import Parameter

import relimp_port as rp
from relimp_port.choices import IntervalType, Method, Missing, SampleKind, SurveyResampling
from relimp_port.errors import RelimpError
lazy from relimp_port.io.loading import DataFile
lazy from relimp_port.io.na_values import parse_na_arguments
lazy from relimp_port.resampling.intervals import validate_levels

FileArgument = Annotated[
    Path,
    Parameter(help="An R, CSV, TSV, Excel, Parquet, SPSS, Stata or SAS file, or a saved R fit."),
]
FormulaArgument = Annotated[
    str | None,
    Parameter(
        help='An R formula, such as "y ~ a + b". Without one, the first column is the response.'
    ),
]
ReplicateCount = Annotated[int, Parameter(alias="-b", help="The number of bootstrap replicates.")]
IntervalOption = Annotated[IntervalType, Parameter(help="The kind of interval.")]
LevelsOption = Annotated[
    list[str] | None, Parameter(help="Confidence levels, such as 0.9,0.95. The default is 0.95.")
]
FixedOption = Annotated[bool, Parameter(help="Keep the predictors, and resample the residuals.")]


def split_items(texts: list[str] | None) -> list[str] | None:
    """Split at the commas that are outside brackets and backticks."""
    pattern = r"(?:`[^`]*`|\((?:[^()]|\([^()]*\))*\)|[^,])+"
    return texts and [item.strip() for text in texts for item in re.findall(pattern, text)]


def parse_levels(texts: list[str] | None) -> tuple[float, ...]:
    try:
        levels = [float(text) for text in split_items(texts) or ["0.95"]]
    except ValueError:
        raise RelimpError(f"--level takes numbers such as 0.95; got {texts}.") from None
    return validate_levels(levels)


class OptionGroup(Protocol):
    def to_keywords(self) -> dict[str, Any]:
        """Return these options as keyword arguments of a public function."""


def merge_keywords(*groups: OptionGroup) -> dict[str, Any]:
    return {name: value for group in groups for name, value in group.to_keywords().items()}


@Parameter(name="*", group="Input")
@dataclass(kw_only=True, frozen=True)
class InputOptions:
    name: str | None = None
    """The table or sheet to use, where the file has several."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the file is ambiguous."""
    encoding: str | None = None
    """The text encoding of the file, such as cp1251."""
    na_values: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    """Codes or labels that count as missing, as 98,99 or column=98,99. Repeat it for more."""
    matrix: bool = False
    """The file is a covariance or correlation matrix."""
    n: int | None = None
    """The number of observations behind that matrix."""

    def open_model(self, file: Path, formula: str | None) -> tuple[Any, Any]:
        """Return the `model` and `data` arguments of a public function."""
        if self.n is not None and not self.matrix:
            raise RelimpError("--n needs --matrix. Add that, or leave --n out.")
        na_values = parse_na_arguments(self.na_values)
        data_file = DataFile(file, self.name, self.decimal, self.encoding, na_values)
        data = rp.from_covariance(data_file.load(), self.n) if self.matrix else data_file
        return (data, None) if formula is None else (formula, data)


@Parameter(name="*", group="Model")
@dataclass(kw_only=True, frozen=True)
class FitOptions:
    weights: str | None = None
    """The column of weights."""
    by: list[str] | None = None
    """The column of segments, or several as a,b."""
    responses: list[str] | None = None
    """Fit one model for each of these columns, as a,b or a pattern such as 'gene_*'."""
    family: str | None = None
    """gaussian (the default), binomial, poisson or ordinal."""
    statistic: str | None = None
    """What to share: r2, adjusted_r2, mcfadden, cox_snell or nagelkerke."""
    missing: Missing = "listwise"
    """Drop incomplete rows, or estimate the covariances from all rows."""

    def to_keywords(self) -> dict[str, Any]:
        return vars(self) | {"by": split_items(self.by), "responses": split_items(self.responses)}


@Parameter(name="*", group="Model")
@dataclass(kw_only=True, frozen=True)
class ModelOptions(FitOptions):
    always: list[str] | None = None
    """Terms to adjust for, as a,b."""
    groups: Annotated[list[str] | None, Parameter(alias="--group")] = None
    """Terms to treat as one, as name=a,b. Repeat it for more groups."""

    def to_keywords(self) -> dict[str, Any]:
        groups: dict[str, list[str] | None] = {}
        for text in self.groups or []:
            name, separator, members = text.partition("=")
            if not separator or name.strip() in groups:
                raise RelimpError(
                    f"--groups takes name=a,b with a new name each time; got {text!r}."
                )
            groups[name.strip()] = split_items([members])
        term_options = {"always": split_items(self.always), "groups": groups or None}
        return super().to_keywords() | term_options


@Parameter(name="*", group="Metrics")
@dataclass(kw_only=True, frozen=True)
class OrderOptions:
    method: Method = "auto"
    """Exact or sampled LMG. auto is exact up to about 32 terms."""
    tol: float | None = None
    """The largest standard error to accept when sampling."""

    def to_keywords(self) -> dict[str, Any]:
        return dict(vars(self))


@Parameter(name="*", group="Metrics")
@dataclass(kw_only=True, frozen=True)
class MetricOptions(OrderOptions):
    type: list[str] | None = None
    """Any of lmg,pmvd,last,first,betasq,pratt,genizi,car."""
    rela: bool = False
    """Scale each metric to sum to 1."""

    def to_keywords(self) -> dict[str, Any]:
        keywords = vars(self) | {"type": split_items(self.type)}
        return {name: value for name, value in keywords.items() if value is not None}


@Parameter(name="*", group="Random numbers")
@dataclass(kw_only=True, frozen=True)
class RandomOptions:
    seed: int | None = None
    """As in R's set.seed. Without it, one is drawn and shown."""
    sample_kind: SampleKind = "Rejection"
    """Rounding is the sampler of R before 3.6."""

    def to_keywords(self) -> dict[str, Any]:
        is_default = self.sample_kind == "Rejection"
        return {"seed": self.seed if is_default else rp.RandomStream(self.seed, self.sample_kind)}


@Parameter(name="*", group="Survey design")
@dataclass(kw_only=True, frozen=True)
class SurveyOptions:
    ids: str | None = None
    """The column of clusters."""
    strata: str | None = None
    """The column of strata."""
    resampling: SurveyResampling | None = None
    """rao-wu by default; naive reproduces relaimpo."""

    def to_keywords(self) -> dict[str, Any]:
        if not (self.ids or self.strata or self.resampling):
            return {}
        resampling = self.resampling or "rao-wu"
        return {"design": rp.SurveyDesign(self.ids, self.strata, resampling=resampling)}
