"""Convert rpy2 objects, through R's own serialisation and the reader of R files."""

from typing import Any

import pandas as pd

from relimp_port.errors import RelimpError
lazy from r_reference.live_objects import serialize_object
lazy from relimp_port.io import r_frames
lazy from relimp_port.io.r_fits import RFit, is_fit
lazy from relimp_port.io.r_serialization import parse_r_data


def convert_live_object(value: Any) -> Any:
    """Return an rpy2 object as a DataFrame, a Series or an `RFit`, and any other unchanged."""
    if not hasattr(type(value), "__sexp__"):
        return value
    parsed = parse_r_data(serialize_object(value)).objects[""]
    if r_frames.is_data_frame(parsed):
        return r_frames.convert_data_frame(parsed)
    if r_frames.is_matrix(parsed):
        return r_frames.convert_matrix(parsed)
    if parsed.type_name in {"REAL", "INT", "LGL", "STR"}:
        return pd.Series(r_frames.convert_vector(parsed, len(value)))
    if is_fit(parsed):
        return RFit.from_value(parsed)
    raise RelimpError(
        "An R object must be a data frame, a matrix, a vector, or an lm or glm fit; got "
        f"{(parsed.classes or [parsed.type_name])[0]!r}. Pass a formula as a Python string."
    )
