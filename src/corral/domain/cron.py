"""Five-field cron in a time zone, by the wall clock: a skipped time does not fire, and a repeated one fires twice."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from corral.domain import clock
from corral.domain.errors import Invalid

_FIELDS = ("minute", "hour", "day-of-month", "month", "day-of-week")
_VALUE = r"(\d{1,2}|[a-z]{3})"
_TERM = rf"(\*|{_VALUE}(-{_VALUE})?)(/\d{{1,2}})?"
_POSIX = re.compile(rf"{_TERM}(,{_TERM})*", re.ASCII | re.IGNORECASE)
_MAX_LENGTH = 512
_HORIZON = timedelta(days=50 * 366)


@dataclass(frozen=True, slots=True)
class Cron:
    """Times are microseconds, as in `clock`."""

    expression: str
    timezone: str = "UTC"

    @classmethod
    def parse(cls, expression: str, timezone: str = "UTC", *, after: int) -> "Cron":
        """Checks what a person wrote, also that it fires at some time after `after`."""
        _check_zone(timezone)
        _check_fields(expression)
        cron = cls(expression, timezone)
        try:
            fires = cron.next_after(after) is not None
        except CronSimError as error:
            field = str(error).removeprefix("Bad ")
            written = expression.split()[_FIELDS.index(field)]
            raise Invalid(f"The cron expression's {field} field is out of range: {written!r}.") from None
        if not fires:
            raise Invalid(f"The cron expression {expression!r} never fires in {timezone}.")
        return cron

    def next_after(self, moment: int) -> int | None:
        after, zone = clock.to_datetime(moment), ZoneInfo(self.timezone)
        # If the clocks are about to go back, times that the wall clock has passed will come again.
        start = min(_wall(after + ahead, zone) - ahead for ahead in (timedelta(0), timedelta(days=1)))
        repeats: list[datetime] = []
        # The library gets times with no zone, since its own rules for changes of the clocks are Debian's.
        for wall in CronSim(self.expression, start):
            if wall - start > _HORIZON:
                break
            first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
            if _wall(first, zone) != wall:
                continue
            if first > after:
                return clock.to_micros(min([first, *repeats]))
            if second > after:
                repeats.append(second)
        return None

    def slots_after(self, moment: int) -> Iterator[int]:
        slot = self.next_after(moment)
        while slot is not None:
            yield slot
            slot = self.next_after(slot)

    def latest_until(self, moment: int, *, since: int) -> int:
        """The last slot up to `moment`, given that `since` is one. It bisects, as months may lie between them."""
        latest, limit = since, moment
        while (following := self.next_after(latest)) is not None and following <= limit:
            middle = (following + limit) // 2
            later = self.next_after(middle)
            latest, limit = (later, limit) if later is not None and later <= limit else (following, middle)
        return latest


def is_zone(name: str) -> bool:
    return name in _zones()


def _wall(moment: datetime, zone: ZoneInfo) -> datetime:
    return moment.astimezone(zone).replace(tzinfo=None, fold=0)


def _check_fields(expression: str) -> None:
    if len(expression) > _MAX_LENGTH:
        raise Invalid(f"A cron expression has at most {_MAX_LENGTH} characters.")
    fields = expression.split()
    if len(fields) != len(_FIELDS):
        raise Invalid(
            f"A cron expression has five fields ({', '.join(_FIELDS)}), as in '0 9 * * 1-5', "
            f"but {expression!r} has {len(fields)}. Seconds, years and shortcuts such as @daily are not supported."
        )
    for field, written in zip(_FIELDS, fields, strict=True):
        if not _POSIX.fullmatch(written):
            raise Invalid(
                f"The cron expression's {field} field is malformed: {written!r}. "
                "Use *, values, ranges, lists and steps. L, W, # and ? are not supported."
            )


def _check_zone(name: str) -> None:
    if not is_zone(name):
        # Only places are offered: the abbreviation nearest to CEST is EST.
        by_city = {zone.rpartition("/")[2].casefold(): zone for zone in sorted(_zones()) if "/" in zone}
        close = difflib.get_close_matches(name[:64].rpartition("/")[2].casefold(), by_city, n=1, cutoff=0.8)
        hint = f"Did you mean {by_city[close[0]]}?" if close else "Use an IANA name, such as Europe/Paris or UTC."
        raise Invalid(f"Unknown timezone {name[:64]!r}. {hint}")


@cache
def _zones() -> frozenset[str]:
    return frozenset(available_timezones() - {"localtime"})
