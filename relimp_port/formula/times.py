"""Dates and times as the numbers that R stores for them."""

import re
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pandas as pd

from relimp_port.arrays import FloatArray
from relimp_port.errors import RelimpError

_SECONDS_PER_DAY = 86_400
TIMESTAMP = re.compile(r"\d{4}([-/])\d\d?\1\d\d?( \d\d?:\d\d(:\d\d(\.\d+)?)?)?")


@dataclass(frozen=True)
class TimeScale:
    """Days since 1970 if `time_zone` is None, as R's Date; otherwise seconds, as POSIXct."""

    time_zone: tzinfo | None = None

    def convert_times(self, times: pd.DatetimeIndex) -> FloatArray:
        unit = np.timedelta64(_SECONDS_PER_DAY if self.time_zone is None else 1, "s")
        utc_times = times if times.tz is None else times.tz_convert(None)
        return np.asarray((utc_times.to_numpy() - np.datetime64(0, "s")) / unit, dtype=float)

    def parse_text(self, text: str) -> float:
        try:
            if TIMESTAMP.fullmatch(text):
                return float(self.convert_times(pd.DatetimeIndex([text], tz=self.time_zone))[0])
        except ValueError:
            pass
        raise RelimpError(f"a date must be written as 2020-01-31; got {text[:80]!r}")

    def format_values(self, values: FloatArray) -> list[str]:
        seconds = values * (_SECONDS_PER_DAY if self.time_zone is None else 1)
        times = pd.DatetimeIndex(np.round(seconds * 1e6).astype("datetime64[us]"))
        if self.time_zone is not None:
            times = times.tz_localize("UTC").tz_convert(self.time_zone).tz_localize(None)
        return [str(text) for text in times.astype(str)]
