"""Makes the values of a table's cells that JSON has no type for, as pyarrow gives them."""

import contextlib
import datetime
import decimal
import zoneinfo
from typing import Any

import numpy as np

_EPOCH = datetime.datetime(1970, 1, 1)


def _zone(name: str) -> datetime.tzinfo | None:
    if name == "UTC":
        return datetime.timezone.utc
    return datetime.datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else zoneinfo.ZoneInfo(name)


def _span(count: int, unit: Any) -> Any:
    """A `timedelta`, or NumPy's if that would lose nanoseconds or overflow."""
    exact = np.timedelta64(count, unit)
    span = (np.timedelta64(count // 1000, "us") if unit == "ns" and count % 1000 == 0 else exact).item()
    return span if isinstance(span, datetime.timedelta) else exact


def _moment(count: int, unit: Any, zone: str | None = None) -> Any:
    """A `datetime`, or NumPy's if that would lose nanoseconds or overflow."""
    if isinstance(span := _span(count, unit), datetime.timedelta):
        with contextlib.suppress(OverflowError):
            moment = _EPOCH + span
            return moment.replace(tzinfo=datetime.timezone.utc).astimezone(_zone(zone)) if zone else moment
    return np.datetime64(count, unit)


def make(kind: str, parts: list[Any]) -> Any:
    if kind == "tuple":
        return tuple(parts)
    if kind == "decimal":
        return decimal.Decimal(parts[0])
    if kind == "duration":
        return _span(*parts)
    moment = _moment(*parts)
    if kind == "timestamp" or not isinstance(moment, datetime.datetime):
        return _span(*parts) if kind == "time" else moment
    return moment.date() if kind == "date" else moment.time()
