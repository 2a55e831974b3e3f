"""Translate a recorded R call to the arguments of the equivalent Python call, and execute it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

import relimp_port as rp
from relimp_port.errors import RelimpError, format_names
from relimp_port.parity.scripts.models import Model, build_table, read_model
from relimp_port.parity.scripts.recording import Column, ColumnReader, Event, get_scalar

# Stands for the data among the arguments of a call.
TABLE = object()
_DEFAULT_FOLD_COUNT = 10
_FPC_REASON = "The design has `fpc`, and resampling with that correction is not implemented."


@dataclass(frozen=True, eq=False)
class PythonCall:
    """A call of the public function `function`.

    `models` has one model for each imputation. For `booteval_relimp`, `run` is the call whose
    result it evaluates. `labels` has the result's term for each one in R's result, in R's order.
    `global_model` and `r_replicates` are only evidence for the proofs of known differences.
    """

    function: str
    models: tuple[Model, ...]
    options: frozendict[str, Any]
    labels: tuple[str, ...] = ()
    random_state: Column | None = None
    run: PythonCall | None = None
    global_model: Model | None = None
    r_replicates: frozendict[str, Column] = field(default_factory=frozendict)

    @property
    def model(self) -> Model:
        return self.models[0]

    @property
    def positional_arguments(self) -> dict[str, Any]:
        model = self.model
        if self.function == "booteval_relimp":
            return {"run": self.run}
        if self.function == "rel_weight":
            predictors = list(model.labels.values())
            xvar = self.options["xvar"]
            return {"xvar": xvar, "yvar": model.response, "predictors": predictors, "table": TABLE}
        if self.function == "mianalyze_relimp":
            return {"table": TABLE, "formula": model.formula}
        return (
            {"table": TABLE} if model.is_covariance else {"formula": model.formula, "table": TABLE}
        )

    @property
    def keyword_arguments(self) -> dict[str, Any]:
        """The options, with `design` as the keyword arguments of `SurveyDesign`."""
        keywords = {name: value for name, value in self.options.items() if name != "xvar"}
        if self.run is not None:
            return keywords
        if self.model.weights is not None:
            keywords["weights"] = self.model.weights
        if self.model.design is not None:
            keywords["design"] = {**self.model.design, "resampling": "naive"}
        return keywords

    def create_random_stream(self) -> rp.RandomStream | None:
        if self.random_state is None:
            return None
        return rp.RandomStream.from_r_state(convert_random_state(self.random_state))

    def execute(self, stream: rp.RandomStream | None = None, run: Any = None) -> Any:
        """Return the result. `run` is the result of `self.run`."""
        tables = [build_table(model.used_columns) for model in self.models if self.run is None]
        data: Any = tables if self.function == "mianalyze_relimp" else next(iter(tables), run)
        if self.model.is_covariance and self.run is None:
            data = rp.from_covariance(data)
        positional = [
            data if value is TABLE or isinstance(value, PythonCall) else value
            for value in self.positional_arguments.values()
        ]
        keywords = self.keyword_arguments
        if "design" in keywords:
            keywords["design"] = rp.SurveyDesign(**keywords["design"])
        if stream is not None:
            keywords["seed"] = stream
        return getattr(rp, self.function)(*positional, **keywords)


def convert_random_state(column: Column) -> list[int]:
    """Return R's `.Random.seed`. R's integer NA has the bit pattern of -2³¹."""
    return [int(value) for value in np.nan_to_num(column.values, nan=-(2**31))]


def _unwrap_single(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else values


def _list_regressors(model: Model, r_labels: Sequence[str]) -> dict[str, list[str]]:
    """Map relaimpo's name for each regressor to its term labels, in the order of its positions.

    relaimpo splits a matrix variable into its columns, unless the model has a factor.
    """
    r_names = {name: r_name for r_name, name in model.frame_names.items()}
    regressors = {}
    for r_label, terms in model.r_terms.items():
        if len(terms) == 1 or r_label in r_labels or model.has_factors:
            regressors[r_label] = [model.labels[term] for term in terms]
        else:
            regressors |= {":".join(map(r_names.__getitem__, t)): [model.labels[t]] for t in terms}
    return regressors


def _resolve_regressors(
    parameter: str, selectors: Sequence[str | int], regressors: dict[str, list[str]]
) -> list[str]:
    """Return the term labels for R's names or positions, where position 1 is the response."""
    by_selector: dict[str | int, list[str]] = dict(enumerate(regressors.values(), 2))
    by_selector |= {name.strip("`"): labels for name, labels in regressors.items()}
    by_selector |= regressors.items()
    if unknown := [selector for selector in selectors if selector not in by_selector]:
        raise RelimpError(f"`{parameter}` has {format_names(unknown)}, which matches no term.")
    return [label for selector in selectors for label in by_selector[selector]]


def _translate_term_options(
    model: Model, r_options: Event, r_labels: Sequence[str]
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Return the options `always` and `groups`, and the Python label for each of `r_labels`."""
    regressors = _list_regressors(model, r_labels)
    always = _resolve_regressors("always", r_options.get("always") or [], regressors)
    # R's result lists the groups first, and treats a group of one regressor as that regressor.
    r_groups = [members for members in r_options.get("groups") or [] if len(members) > 1]
    groups = {
        name: _resolve_regressors("groups", members, regressors)
        for name, members in zip(r_labels, r_groups, strict=False)
    }
    label_by_r_label = {name: name for name in groups}
    assigned = {*always, *chain.from_iterable(groups.values())}
    for name, labels in regressors.items():
        if labels[0] not in assigned:
            label_by_r_label[name] = labels[0] if len(labels) == 1 else name
            groups |= {name: labels} if len(labels) > 1 else {}
    if len(label_by_r_label) != len(r_labels):
        raise RelimpError(
            f"R's result has the terms {format_names(r_labels)}, but its model has "
            f"{format_names(label_by_r_label)}."
        )
    # R rewrites some names, such as those that are not syntactic. They keep their order.
    renamed = (label for name, label in label_by_r_label.items() if name not in r_labels)
    ordered_labels = tuple(label_by_r_label.get(name) or next(renamed) for name in r_labels)
    return {k: v for k, v in {"always": always, "groups": groups}.items() if v}, ordered_labels


def _translate_plain_options(r_options: Event) -> dict[str, Any]:
    options = {
        name: _unwrap_single(r_options[name])
        for name in ("xvar", "type", "b", "k", "bty", "level")
        if r_options.get(name)
    }
    return options | {name: True for name in ("rela", "fixed") if get_scalar(r_options, name)}


def _drop_unused_design(model: Model, function: str) -> Model:
    """Omit the parts of the design that cannot affect the result of `function`."""
    if model.design is None:
        return model
    design = dict(model.design)
    if "weights" in design and np.all(model.columns[design["weights"]].values == 1):
        del design["weights"]
    if function in {"boot_relimp", "mianalyze_relimp"}:
        return replace(model, design=frozendict(design))
    return replace(model, design=None, weights=design.get("weights"))


def translate_call(
    event: Event, reader: ColumnReader, runs: dict[str, PythonCall | None]
) -> PythonCall:
    """Return the Python call for `event`.

    `runs` has the earlier bootstraps by fingerprint, with None for a design that has `fpc`.
    """
    if "unsupported" in event:
        raise RelimpError(get_scalar(event, "unsupported"))
    function = get_scalar(event, "name").replace(".", "_")
    r_options = event["options"] or {}
    options = _translate_plain_options(r_options)
    if function == "booteval_relimp":
        if get_scalar(event, "run") not in runs:
            raise RelimpError("`bootrun` does not come from a recorded call of boot.relimp.")
        if (run := runs[get_scalar(event, "run")]) is None:
            raise RelimpError(_FPC_REASON)
        return PythonCall(function, run.models, frozendict(options), run.labels, run=run)
    models = tuple(_drop_unused_design(read_model(m, reader), function) for m in event["models"])
    labels = tuple(models[0].labels.values())
    if function.endswith("_relimp"):
        term_options, labels = _translate_term_options(
            models[0], r_options, event["result"]["labels"]
        )
        options |= term_options
    elif function == "shrinkage":
        options.setdefault("k", _DEFAULT_FOLD_COUNT)
    else:
        options.pop("k", None)
    position = get_scalar(event, "random_state")
    draws = position is not None and not get_scalar(r_options, "no.CI")
    if draws and get_scalar(r_options, "has_fpc"):
        runs[get_scalar(event["result"], "fingerprint", "")] = None
        raise RelimpError(_FPC_REASON)
    random_state = reader.read_column(position) if draws else None
    call = PythonCall(function, models, frozendict(options), labels, random_state)
    if function == "rel_weight":
        call = replace(call, models=models[:1], global_model=next(iter(models[1:]), None))
    elif function == "boot_relimp":
        positions = event["result"]["replicates"] or {}
        replicates = {metric: reader.read_column(value[0]) for metric, value in positions.items()}
        call = replace(call, r_replicates=frozendict(replicates))
        runs[get_scalar(event["result"], "fingerprint")] = call
    return call
