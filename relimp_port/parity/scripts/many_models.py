"""Write a loop as one call for many responses or many groups, where its calls allow that."""

from relimp_port.formula.syntax import quote_name
from relimp_port.parity.scripts.data_files import DataDirectory, can_stack
from relimp_port.parity.scripts.models import make_unique_name
from relimp_port.parity.scripts.python_source import Code, format_call
from relimp_port.parity.scripts.steps import Step, is_constant, is_distinct

_MANY_MODEL_FUNCTIONS = {"calc_relimp", "relweights"}
_MAX_CBIND_RESPONSES = 8


def _write_many_responses(
    step: Step, data: DataDirectory, table_hint: str | None
) -> tuple[list[object], list[str]]:
    """Return the model arguments and the response names, for calls that share their predictors."""
    models = [call.model for call in step.calls]
    first = models[0]
    predictors = dict(list(first.used_columns.items())[1:])
    names = [make_unique_name(model.response, predictors) for model in models]
    if not is_distinct(names):
        names = [f"{first.response}_{key}" for key in step.choose_keys()[1]]
        names = [make_unique_name(name, predictors) for name in names]
    responses = {
        name: model.columns[model.response] for name, model in zip(names, models, strict=True)
    }
    if len(names) <= _MAX_CBIND_RESPONSES:
        formula = f"cbind({', '.join(map(quote_name, names))}) ~ {first.predictor_formula}"
        return [formula, data.add_table(responses | predictors, table_hint)], names
    return [
        data.add_table(responses, "responses", is_extensible=False),
        data.add_table(predictors, "predictor_table", is_extensible=False),
    ], names


def write_many_models(
    step: Step, data: DataDirectory, table_hint: str | None, column: int
) -> tuple[Code, list[str]] | None:
    """Return the call, which starts at `column`, and the key of each model in its result."""
    calls = step.calls
    first, keywords = calls[0].model, calls[0].keyword_arguments
    if len(calls) == 1 or calls[0].function not in _MANY_MODEL_FUNCTIONS or first.is_covariance:
        return None
    models = [call.model for call in calls]
    tables = [tuple(model.used_columns.items()) for model in models]
    settings = [(call.model.predictor_formula, call.keyword_arguments) for call in calls]
    if not (is_distinct(tables) and is_constant(settings)):
        return None
    shares_predictors = is_constant([table[1:] for table in tables])
    needs_formula = first.has_interactions or first.offsets or first.weights
    positional: list[object]
    if shares_predictors and (len(calls) <= _MAX_CBIND_RESPONSES or not needs_formula):
        positional, keys = _write_many_responses(step, data, table_hint)
    else:
        if not is_constant([model.response for model in models]):
            response = make_unique_name("response", first.columns)
            models = [model.rename_response(response) for model in models]
        if not can_stack(groups := [model.used_columns for model in models]):
            return None
        key_name, keys = step.choose_keys()
        table, keywords["by"] = data.add_stacked_table(groups, key_name, keys, table_hint)
        positional = [models[0].formula, table]
    return format_call(f"rp.{calls[0].function}", positional, keywords, column), keys
