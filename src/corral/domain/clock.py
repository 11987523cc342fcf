"""Time as it is stored: whole microseconds since 1970, which every database compares alike."""

import time
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
LAST = 253_402_300_800 * SECOND - 1
"""The end of the year 9999, beyond which there is no `datetime`."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)


def now() -> int:
    return time.time_ns() // 1000


def utcnow() -> datetime:
    return to_datetime(now())


def to_datetime(micros: int) -> datetime:
    return _EPOCH + micros * _TICK


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _TICK
