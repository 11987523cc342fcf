"""Points in time, as people type them."""

import re
from datetime import UTC, datetime, timedelta

from corral.cli.failure import Usage

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def moment(option: str, text: str, *, ahead: bool) -> datetime:
    """A distance from now, such as 30d, or a date or time, which is in UTC unless it says otherwise."""
    try:
        if match := re.fullmatch(r"(\d+) *([smhdw])", text.strip().lower()):
            distance = timedelta(**{_UNITS[match[2]]: int(match[1])})
            return datetime.now(UTC) + (distance if ahead else -distance)
        given = datetime.fromisoformat(text.strip().upper())
    except (ValueError, OverflowError):
        raise Usage(f"{option}: give a span such as 12h, 30d or 4w, or a date such as 2030-01-31.") from None
    return given if given.tzinfo else given.replace(tzinfo=UTC)
