"""The values of the enumerated options. The functions and the commands both use these."""

from typing import Any, Literal, TypeAliasType, get_args

type Method = Literal["auto", "exact", "sample"]
type Missing = Literal["listwise", "pairwise", "em"]
type IntervalType = Literal["perc", "basic", "norm", "bca"]
type SampleKind = Literal["Rejection", "Rounding"]
type SurveyResampling = Literal["rao-wu", "naive"]


def list_choices(alias: TypeAliasType) -> tuple[Any, ...]:
    return get_args(alias.__value__)
